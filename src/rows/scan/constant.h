/* The value of a column that a data file lacks. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/value/vector.h"

/* Appends field's identity partition value, else its initial-default, else null. partition may be
 * NULL. */
enum lm_code lm_append_absent_value(struct lm_vector *vector, const struct lm_field *field,
                                    const struct lm_partition *partition, struct lm_error *err);
/* The value that the partition, which may be NULL, gives to the field; or NULL. */
const struct lm_identity_value *lm_identity_value_of(const struct lm_field *field,
                                                     const struct lm_partition *partition);
