/* The SQL catalog of PyIceberg and of Java's JdbcCatalog: a row points at each table's metadata. */
#pragma once

#include "catalog/pointer.h"
#include "catalog/sql/database.h"

struct lm_sql_catalog {
    struct lm_catalog base;
    struct lm_database *database;
    char *name;
    char *warehouse; /* normalized; may be NULL */
};

/* A dataset's key in iceberg_tables, and what is there. */
typedef struct lm_sql_entry {
    char *namespace;
    char *table;
    char *pointer; /* metadata_location as recorded; NULL if there is no such table */
    bool is_view;
    bool has_type_column;
} lm_sql_entry;

void lm_sql_entry_clear(lm_sql_entry *entry);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_sql_entry, lm_sql_entry_clear)

enum lm_code lm_sql_catalog_open(const struct lm_catalog_options *options,
                                 struct lm_catalog **catalog, struct lm_error *err);

/* LM_NOT_FOUND only for a name that no row could have. */
enum lm_code lm_sql_look_up(struct lm_sql_catalog *sql, const char *name, lm_sql_entry *entry,
                            struct lm_error *err);
/* Adds the pointer of every table and view to pointers, which owns its strings. */
enum lm_code lm_sql_all_pointers(struct lm_sql_catalog *sql, GPtrArray *pointers,
                                 struct lm_error *err);
/* rows may be NULL. Never gives LM_NOT_FOUND, which would read as "no such dataset". */
enum lm_code lm_sql_run(struct lm_sql_catalog *sql, struct lm_statement statement,
                        lm_sql_rows *rows, struct lm_error *err);

enum lm_code lm_sql_check_name(struct lm_catalog *catalog, const char *name, struct lm_error *err);
enum lm_code lm_sql_create(struct lm_catalog *catalog, const char *name,
                           const struct lm_table_definition *definition, struct lm_table **draft,
                           struct lm_error *err);
enum lm_code lm_sql_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                           const struct lm_commit *commit, struct lm_table **table,
                           struct lm_error *err);
enum lm_code lm_sql_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                         struct lm_error *err);
enum lm_code lm_sql_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                           struct lm_error *err);
