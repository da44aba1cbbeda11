/* From the columns that a file stores to those of a schema: by field id, else by the name mapping,
 * with promotions applied, and with constants for what the file lacks. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/value/vector.h"

struct lm_projection; /* safe on any thread */

/* A projection borrows all that this points to, but for the array of targets. */
struct lm_projection_options {
    const struct lm_field *stored;
    GHashTable *mapped_names;             /* lm_name_mapping_names's */
    const struct lm_partition *partition; /* may be NULL */
    bool agrees_with_partition;           /* its values are known to be the partition's */
    bool has_fixed_names;                 /* a column with no id is found by the target's name */
    bool needs_every_column;
    const struct lm_field *const *targets; /* structs, which one stored batch serves */
    size_t target_count;
};

enum lm_code lm_projection_new(const struct lm_projection_options *options,
                               struct lm_projection **projection, struct lm_error *err);
void lm_projection_free(struct lm_projection *projection);
typedef struct lm_projection lm_projection;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_projection, lm_projection_free)

/* The stored columns to read. */
const struct lm_field *lm_projection_wanted(const struct lm_projection *projection);
/* The stored column that gives the values of the first target's field with that id; or NULL. */
const struct lm_field *lm_projection_source(const struct lm_projection *projection, int field_id);
/* stored is a batch of the wanted columns. Gives a reference to its rows, shaped as that target. */
enum lm_code lm_projection_apply(const struct lm_projection *projection, size_t target,
                                 const struct lm_vector *stored, struct lm_vector **batch,
                                 struct lm_error *err);
