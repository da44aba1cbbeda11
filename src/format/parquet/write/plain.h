/* Values in Parquet's PLAIN encoding, except that a boolean takes a byte. */
#pragma once

#include "format/parquet/encoding.h"
#include "lakemount/format/parquet/footer.h"

/* Appends these rows of vector, none of them null. LM_INVALID if one does not fit its type. */
enum lm_code lm_plain_append(const struct lm_parquet_node *node, const struct lm_vector *vector,
                             const uint32_t *rows, size_t count, GString *out,
                             struct lm_error *err);

/* The bytes of the value that starts there. width is 0 for a byte array. */
static inline size_t lm_plain_length(const char *value, size_t width)
{
    return width ? width : sizeof(uint32_t) + lm_load_le32(value);
}

/* The least and the greatest value, as statistics record them. */
struct lm_plain_bounds {
    GString *min; /* NULL until there is a value */
    GString *max;
};

void lm_plain_bounds_widen(struct lm_plain_bounds *bounds, const struct lm_parquet_node *node,
                           const GString *plain);
void lm_plain_bounds_clear(struct lm_plain_bounds *bounds);
