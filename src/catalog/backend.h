/* What each kind of catalog implements, and what they share. Private to this layer. */
#pragma once

#include "catalog/identifier.h"
#include "lakemount/catalog/catalog.h"

/* As in catalog.h. A name has passed lm_identifier_parse, and create repeats the checks of
 * check_name. A read-only base never reaches commit. Sources of one table leave check_name and
 * create NULL. A load that gives LM_CONFLICT is tried again. */
struct lm_catalog_ops {
    bool is_directory;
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
    enum lm_code (*drop)(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                         struct lm_error *err);
    /* May be NULL. LM_EXISTS needs no text. */
    enum lm_code (*rename)(struct lm_catalog *catalog, const char *name, const char *new_name,
                           struct lm_error *err);
    /* Releases the backend's own fields. */
    void (*clear)(struct lm_catalog *catalog);
};

/* Each backend's struct starts with this. */
struct lm_catalog {
    const struct lm_catalog_ops *ops;
    struct lm_store *store; /* not confined */
    GPtrArray *allowed;     /* the local directories that the user named */
};

/* A zeroed backend of size bytes, which lm_catalog_free releases. A backend's open function gives
 * it to its caller at once, so that the caller frees it after a failure. */
void *lm_catalog_new(size_t size, const struct lm_catalog_ops *ops,
                     const struct lm_catalog_options *options);

enum lm_code lm_catalog_no_table(const char *name, struct lm_error *err);
enum lm_code lm_catalog_lost_race(const char *table, struct lm_error *err);
/* Refuses an identifier with a level that can't be one directory of a new table's location. */
enum lm_code lm_catalog_check_levels(char *const *identifier, struct lm_error *err);
/* The same for a name, which must also have a namespace. */
enum lm_code lm_catalog_check_qualified(const char *name, struct lm_error *err);
