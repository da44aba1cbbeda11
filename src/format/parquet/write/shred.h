/* Takes one primitive column out of a batch, with the levels that record what is above it. */
#pragma once

#include "lakemount/format/parquet/layout.h"
#include "lakemount/value/vector.h"

struct lm_level_arrays {
    uint32_t *definitions;
    uint32_t *repetitions;
    uint32_t *rows;
    size_t count;
    size_t capacity;
};

/* Start with all zeros, and use it again for its buffers. */
struct lm_shredded {
    struct lm_level_arrays levels;
    const struct lm_vector *vector;
    size_t present; /* levels.rows starts with that many: the vector's rows that hold values */
    struct lm_level_arrays spare;
};

/* LM_INVALID for a null in a required column. */
enum lm_code lm_shred(const struct lm_parquet_column *leaf, const struct lm_vector *batch,
                      struct lm_shredded *shredded, struct lm_error *err);
void lm_shredded_clear(struct lm_shredded *shredded);
