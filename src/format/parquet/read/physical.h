/* Values in Parquet's physical types, as those of a vector. */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/value/vector.h"

/* Appends count values of width bytes each. vector has room for their rows. */
enum lm_code lm_physical_append(const struct lm_parquet_node *node, const uint8_t *values,
                                size_t width, size_t count, struct lm_vector *vector,
                                struct lm_error *err);
