/* A column under another type, with no value changed. */
#pragma once

#include "lakemount/value/vector.h"

/* Whether values of the primitive type from can be held exactly by to, if they are in its range. A
 * timestamp with a zone and one without count as the same number of ticks. */
bool lm_type_casts(struct lm_type from, struct lm_type to);
/* Gives a reference. If a value does not fit, the error says which, and row says where. */
enum lm_code lm_vector_cast(const struct lm_vector *vector, struct lm_type to,
                            struct lm_vector **cast, size_t *row, struct lm_error *err);

static inline bool lm_type_equal(struct lm_type a, struct lm_type b)
{
    return a.kind == b.kind && a.precision == b.precision && a.scale == b.scale;
}
