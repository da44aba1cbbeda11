/* Which directories of a warehouse are tables, and what they are called. Paths here are relative
 * to the warehouse's root. */
#pragma once

#include "lakemount/store/store.h"

enum {
    LM_WAREHOUSE_DEPTH = 8 /* levels of namespace, and the table */
};

struct lm_warehouse_layout {
    struct lm_store *store;
    const char *root;
};

/* The subdirectories of path that may be namespaces or tables, and start with prefix. Stops after
 * limit entries, unless that is 0. */
enum lm_code lm_warehouse_children(const struct lm_warehouse_layout *layout, const char *path,
                                   const char *prefix, size_t limit, GPtrArray **children,
                                   struct lm_error *err);
enum lm_code lm_warehouse_is_table(const struct lm_warehouse_layout *layout, const char *path,
                                   bool *is_table, struct lm_error *err);

/* The tables below path, sorted by lm_warehouse_compare. Those in the set trusted, which may be
 * NULL, are not looked into again. */
enum lm_code lm_warehouse_discover(const struct lm_warehouse_layout *layout, const char *path,
                                   GHashTable *trusted, GPtrArray **tables, struct lm_error *err);
/* The paths where a table with that usual name could be, sorted likewise. top, unless NULL, stands
 * in for a listing of the root. */
enum lm_code lm_warehouse_candidates(const struct lm_warehouse_layout *layout, const char *name,
                                     const GPtrArray *top, GPtrArray **paths, struct lm_error *err);
/* The path for a new table; LM_INVALID if it would hide a table or be hidden by one. */
enum lm_code lm_warehouse_place(const struct lm_warehouse_layout *layout, char *const *identifier,
                                char **path, struct lm_error *err);

/* a/b, a.b and a.db/b are all usually "a.b". Of those that exist the first in this order has that
 * name, and the others have their exact names, in which dots are escaped. */
char *lm_warehouse_usual_name(const char *path);
char *lm_warehouse_exact_name(const char *path);
int lm_warehouse_compare(const void *address_of_a, const void *address_of_b);
