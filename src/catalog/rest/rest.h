/* The parts of the Iceberg REST catalog. */
#pragma once

#include "catalog/metadata_file.h"
#include "catalog/rest/table_session.h"

struct lm_rest_catalog {
    struct lm_catalog base;
    struct lm_rest_client *client;
};

enum lm_code lm_rest_catalog_open(const struct lm_catalog_options *options,
                                  struct lm_catalog **catalog, struct lm_error *err);

/* Replaces store with a view that has the storage settings and credentials of the catalog, and of
 * loaded, which is its reply for the table at path. scope is the table's directory. */
enum lm_code lm_rest_vend(struct lm_rest_client *client, const char *path, const cJSON *loaded,
                          const char *scope, struct lm_store **store, struct lm_error *err);

/* As lm_vendor's sign, for the table at that path. */
enum lm_code lm_rest_sign(const struct lm_rest_client *client, const char *table,
                          const struct lm_unsigned_request *request, GPtrArray *headers,
                          struct lm_error *err);

/* The table in a successful reply to a load or a create. previous, which may be NULL, is an
 * earlier state whose parts are used again. */
enum lm_code lm_rest_table(struct lm_rest_catalog *rest, const char *path,
                           const lm_rest_reply *reply, struct lm_table *previous,
                           struct lm_table **table, struct lm_error *err);
/* The reply to a commit carries no credentials, so the table keeps those of base. */
enum lm_code lm_rest_committed_table(struct lm_rest_catalog *rest, const char *path,
                                     const lm_rest_reply *reply, struct lm_table *base,
                                     struct lm_table **table, struct lm_error *err);
enum lm_code lm_rest_draft(struct lm_rest_catalog *rest, const char *path,
                           const lm_rest_reply *reply, struct lm_table **draft,
                           struct lm_error *err);

/* Creates the namespace of the first count of levels, and those above it, if they are missing. */
enum lm_code lm_rest_ensure_namespace(const struct lm_rest_client *client, char **levels,
                                      size_t count, struct lm_error *err);

enum lm_code lm_rest_list(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err);
enum lm_code lm_rest_create(struct lm_catalog *catalog, const char *name,
                            const struct lm_table_definition *definition, struct lm_table **draft,
                            struct lm_error *err);
enum lm_code lm_rest_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                            const struct lm_commit *commit, struct lm_table **table,
                            struct lm_error *err);
enum lm_code lm_rest_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                          struct lm_error *err);
enum lm_code lm_rest_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                            struct lm_error *err);
