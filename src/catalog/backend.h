/* What each kind of catalog implements, and what they share. Private to this layer. */
#pragma once

#include "catalog/identifier.h"
#include "lakemount/catalog/catalog.h"

/* As in catalog.h. A name has passed lm_identifier_parse, and create repeats the checks of
 * check_name. A read-only base never reaches commit. Sources of one table leave check_name and
 * create NULL. */
struct lm_catalog_ops {
    enum lm_code (*list)(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err);
    enum lm_code (*find)(struct lm_catalog *catalog, const char *name, struct lm_error *err);
    enum lm_code (*load)(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                         struct lm_table **table, struct lm_error *err);
    enum lm_code (*check_name)(struct lm_catalog *catalog, const char *name, struct lm_error *err);
    enum lm_code (*create)(struct lm_catalog *catalog, const char *name,
                           const struct lm_table_definition *definition, struct lm_table **draft,
                           struct lm_error *err);
    enum lm_code (*commit)(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                           const struct lm_commit *commit, struct lm_table **table,
                           struct lm_error *err);
    enum lm_code (*prepare)(const struct lm_table *base, struct lm_error *err); /* may be NULL */
    void (*finish)(const struct lm_table *table);                               /* may be NULL */
    /* Releases the backend's own fields. */
    void (*clear)(struct lm_catalog *catalog);
};

/* Each backend's struct starts with this. */
struct lm_catalog {
    const struct lm_catalog_ops *ops;
    struct lm_store *store; /* not confined */
    GPtrArray *allowed;     /* the local directories that the user named */
};

/* A zeroed backend of size bytes, which lm_catalog_free releases. */
void *lm_catalog_new(size_t size, const struct lm_catalog_ops *ops,
                     const struct lm_catalog_options *options);

/* These set catalog even if they fail, once there is something to free. */
enum lm_code lm_warehouse_open(const struct lm_catalog_options *options, const char *root,
                               struct lm_catalog **catalog, struct lm_error *err);
enum lm_code lm_static_catalog_open(const struct lm_catalog_options *options, const char *file,
                                    struct lm_catalog **catalog, struct lm_error *err);
enum lm_code lm_sql_catalog_open(const struct lm_catalog_options *options,
                                 struct lm_catalog **catalog, struct lm_error *err);
enum lm_code lm_rest_catalog_open(const struct lm_catalog_options *options,
                                  struct lm_catalog **catalog, struct lm_error *err);
/* A source that is the directory of one table. */
struct lm_catalog *lm_lone_table_new(const struct lm_catalog_options *options, const char *root);

enum lm_code lm_catalog_no_table(const char *name, struct lm_error *err);
/* Refuses an identifier with a level that can't be one directory of a new table's location. */
enum lm_code lm_catalog_check_levels(char *const *identifier, struct lm_error *err);
