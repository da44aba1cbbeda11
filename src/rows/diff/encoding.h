/* Values as bytes that sort as the values do, and from which the values can be read back. Null
 * comes first and NaN last. Maps that hold the same pairs in another order are equal. */
#pragma once

#include "lakemount/value/vector.h"

void lm_sortable_append(const struct lm_vector *vector, size_t row, GString *out);
/* Appends the value at bytes, which lm_sortable_append wrote, and gives its end. */
const uint8_t *lm_sortable_read(const uint8_t *bytes, struct lm_vector *vector);

static inline int lm_sortable_compare(struct lm_bytes a, struct lm_bytes b)
{
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}
