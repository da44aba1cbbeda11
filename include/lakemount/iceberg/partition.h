/* Partition specs, their transforms, and partition tuples. */
#pragma once

#include "lakemount/iceberg/schema.h"

enum lm_transform {
    LM_IDENTITY,
    LM_BUCKET,
    LM_TRUNCATE,
    LM_YEAR,
    LM_MONTH,
    LM_DAY,
    LM_HOUR,
    LM_VOID,
    LM_UNKNOWN_TRANSFORM,
};

enum {
    LM_SPEC_MAX_FIELDS = 1000,
    LM_FIRST_PARTITION_FIELD_ID = 1000
};

struct lm_partition_field {
    int field_id;
    int source_id;
    char *name;
    char *transform_text; /* "bucket[16]" */
    enum lm_transform transform;
    int parameter;
    struct lm_type source_type; /* from the newest schema that has the column; else LM_TYPE_OTHER */
    struct lm_type result_type;
};

struct lm_spec {
    int id;
    size_t count;
    struct lm_partition_field *fields;
};

struct lm_spec *lm_spec_new(int id);
/* Adds a field, numbered from 1000. LM_INVALID if the transform does not fit the column. */
enum lm_code lm_spec_add(struct lm_spec *spec, const struct lm_field *source, const char *name,
                         const char *transform_text, struct lm_error *err);
/* json is a spec, or v1's bare array of fields. columns maps ids to their lm_field. */
enum lm_code lm_spec_parse(const cJSON *json, GHashTable *columns, struct lm_spec **spec,
                           struct lm_error *err);
struct lm_spec *lm_spec_copy(const struct lm_spec *spec);
void lm_spec_free(struct lm_spec *spec);
bool lm_spec_is_unpartitioned(const struct lm_spec *spec); /* no field but void ones */
cJSON *lm_spec_to_json(const struct lm_spec *spec);

/* LM_UNSUPPORTED for an unknown transform. */
enum lm_code lm_transform_apply(const struct lm_partition_field *field,
                                const struct lm_value *source, struct lm_value *result,
                                struct lm_error *err);

/* "ts_day=2026-09-01/region=EU" for one value per field of spec, escaped so that pyarrow and DuckDB
 * read the values back. Void fields are left out; null is __HIVE_DEFAULT_PARTITION__. g_free it. */
char *lm_partition_path(const struct lm_spec *spec, const struct lm_value *values);
/* Text that is equal exactly when spec and values are, across type promotions. g_free it. */
char *lm_partition_key(const struct lm_spec *spec, const struct lm_value *values);
