/* What the SQL catalog and the Hive Metastore share. Each keeps only a pointer to a table's current
 * metadata file, so the client writes the next file and then swaps the pointer. */
#pragma once

#include "catalog/metadata_file.h"

/* Below, pointer is the location that the catalog records for name, or NULL if it has no such
 * table.
 */

/* As lm_catalog_load. */
enum lm_code lm_pointer_load(const struct lm_catalog *catalog, const char *name,
                             const char *pointer, struct lm_table *known, struct lm_table **table,
                             struct lm_error *err);
/* LM_OK if base, which may be a draft or NULL, is the state that pointer names. */
enum lm_code lm_pointer_check(const char *name, const char *pointer, const struct lm_table *base,
                              struct lm_error *err);

struct lm_pointer_swap {
    struct lm_catalog *catalog;
    const char *name;
    const struct lm_table *base;
    const char *from; /* NULL for a new table */
    const char *to;
    const struct lm_metadata *next; /* what the file at to holds */
};

/* Sets the pointer only if it is still from. The codes are those of lm_catalog_commit. */
typedef enum lm_code (*lm_pointer_swapper)(const struct lm_pointer_swap *swap,
                                           struct lm_error *err);

/* As lm_catalog_commit. */
enum lm_code lm_pointer_commit(struct lm_catalog *catalog, const char *name, const char *pointer,
                               struct lm_table *base, const struct lm_commit *commit,
                               lm_pointer_swapper swap, struct lm_table **table,
                               struct lm_error *err);

/* A draft at usual_home, or beside it if one of the locations in taken lies there. A renamed table
 * keeps its directory, and its orphan clean-up would delete the new table's files. */
enum lm_code lm_pointer_draft(const struct lm_catalog *catalog, const char *usual_home,
                              const GPtrArray *taken, const struct lm_table_definition *definition,
                              struct lm_table **draft, struct lm_error *err);
/* Checks warehouse=, which may be NULL, and the keys for it. */
enum lm_code lm_pointer_check_warehouse(const struct lm_catalog *catalog, const char *warehouse,
                                        struct lm_error *err);
/* For want of a warehouse, tries the S3 endpoint and keys on one of the catalog's locations. It
 * leaves them alone if any location is local, since the mount is then of use without S3. */
enum lm_code lm_pointer_check_keys(const struct lm_catalog *catalog, const GPtrArray *locations,
                                   struct lm_error *err);
