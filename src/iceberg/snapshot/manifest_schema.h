/* The Avro schemas of manifests and manifest lists, with Java's names and order: some engines
 * accept no other. */
#pragma once

#include "lakemount/format/avro/schema.h"
#include "lakemount/iceberg/partition.h"

/* LM_UNSUPPORTED if spec has a field of unknown type. */
enum lm_code lm_manifest_schema(int format_version, const struct lm_spec *spec, cJSON **schema,
                                struct lm_error *err);
cJSON *lm_manifest_list_schema(int format_version);

/* These add, as optional fields, those of another writer's schema that Iceberg does not define. */
void lm_manifest_schema_extend(cJSON *schema, const struct lm_avro_type *source);
void lm_manifest_list_schema_extend(cJSON *schema, const struct lm_avro_type *source);

/* The bytes of the fixed type that holds a decimal. */
size_t lm_decimal_size(int precision);
/* The type of a partition value that a manifest stores so; LM_TYPE_OTHER if there is none. */
struct lm_type lm_partition_type_of(const struct lm_avro_type *type);
