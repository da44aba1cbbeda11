/* The Hive Metastore as a catalog. A namespace is a database, so a name has exactly two parts. */
#pragma once

#include "catalog/hive/table.h"

#define LM_HIVE_LOCK_PROPERTY "engine.hive.lock-enabled"

enum lm_code lm_hive_catalog_open(const struct lm_catalog_options *options,
                                  struct lm_catalog **catalog, struct lm_error *err);

/* table stays NULL if name has none, Iceberg or not. */
enum lm_code lm_hive_get_table(lm_hive_session *session, const char *name, lm_wire_value **table,
                               struct lm_error *err);
/* As recorded; empty if it has none. LM_NOT_FOUND if there is no such database. */
enum lm_code lm_hive_database_location(lm_hive_session *session, const char *database,
                                       char **location, struct lm_error *err);
/* Adds the names of all Iceberg tables, and the locations of all tables. Either may be NULL. */
enum lm_code lm_hive_list(struct lm_hive_catalog *hive, GPtrArray *names, GPtrArray *locations,
                          struct lm_error *err);

enum lm_code lm_hive_check_name(struct lm_catalog *catalog, const char *name, struct lm_error *err);
enum lm_code lm_hive_create(struct lm_catalog *catalog, const char *name,
                            const struct lm_table_definition *definition, struct lm_table **draft,
                            struct lm_error *err);
enum lm_code lm_hive_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                            const struct lm_commit *commit, struct lm_table **table,
                            struct lm_error *err);
enum lm_code lm_hive_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                          struct lm_error *err);
enum lm_code lm_hive_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                            struct lm_error *err);
