/* A Parquet file made of another one's column chunks under a new schema, and of constant columns.
 */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/format/source.h"
#include "lakemount/value/vector.h"

struct lm_parquet_splice {
    const struct lm_field *columns;
    const struct lm_parquet_footer *footer;
    struct lm_byte_source source;
    /* For each primitive of columns, in order: the stored one that has its type and is nested as it
     * is, or NULL if it lies in a constant column. */
    const struct lm_parquet_node *const *kept;
    /* Shaped as columns, with the constants in its first row. NULL if no row needs one. */
    const struct lm_vector *constants;
};

enum {
    LM_PARQUET_SPLICE_MEMORY = 4 << 20
};

enum lm_code lm_parquet_splice_write(const struct lm_parquet_splice *splice,
                                     struct lm_byte_sink sink, struct lm_error *err);
