/* An Avro schema as Iceberg's types. */
#pragma once

#include "lakemount/format/avro/schema.h"
#include "lakemount/value/field.h"

/* The columns of a file whose rows are of that record type. A struct's children are the record's
 * fields, all of them and in order. */
struct lm_field *lm_avro_columns(const struct lm_avro_type *record);
/* What one of an integer type's units is in Iceberg's: 1000 for milliseconds, else 1. */
int64_t lm_avro_unit(const struct lm_avro_type *type);
/* An enum's array of names; NULL for other types. */
const cJSON *lm_avro_symbols(const struct lm_avro_type *type);
