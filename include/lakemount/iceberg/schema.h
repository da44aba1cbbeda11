/* Iceberg's types, schemas and single values. */
#pragma once

#include "lakemount/base/json.h"

enum {
    LM_SCHEMA_MAX_DEPTH = 100,
    LM_SCHEMA_MAX_FIELDS = 100000
};

enum lm_type_kind {
    LM_TYPE_BOOLEAN,
    LM_TYPE_INT,
    LM_TYPE_LONG,
    LM_TYPE_FLOAT,
    LM_TYPE_DOUBLE,
    LM_TYPE_DECIMAL,
    LM_TYPE_DATE,
    LM_TYPE_TIME,
    LM_TYPE_TIMESTAMP,
    LM_TYPE_TIMESTAMPTZ,
    LM_TYPE_TIMESTAMP_NS,
    LM_TYPE_TIMESTAMPTZ_NS,
    LM_TYPE_STRING,
    LM_TYPE_UUID,
    LM_TYPE_FIXED,
    LM_TYPE_BINARY,
    LM_TYPE_STRUCT,
    LM_TYPE_LIST,
    LM_TYPE_MAP,
    LM_TYPE_OTHER, /* variant, geometry, unknown, and whatever comes later */
};

struct lm_type {
    enum lm_type_kind kind;
    int precision; /* a decimal's digits, or a fixed's length */
    int scale;
};

/* A list has the one child "element", and a map "key" and "value". */
struct lm_field {
    int id;
    char *name;
    bool required;
    struct lm_type type;
    GPtrArray *children; /* of lm_field, owned; never NULL */
    cJSON *source; /* as parsed, less its children, so that doc and defaults survive; or NULL */
};

struct lm_schema {
    int id;
    struct lm_field *root;       /* a struct with id 0 */
    cJSON *identifier_field_ids; /* may be NULL */
};

struct lm_field *lm_field_new(int id, const char *name, bool required, struct lm_type type);
void lm_field_free(struct lm_field *field);
struct lm_field *lm_field_child(const struct lm_field *parent, const char *name);

struct lm_schema *lm_schema_new(int id);
struct lm_schema *lm_schema_copy(const struct lm_schema *schema);
void lm_schema_free(struct lm_schema *schema);
enum lm_code lm_schema_parse(const cJSON *json, struct lm_schema **schema, struct lm_error *err);
cJSON *lm_schema_to_json(const struct lm_schema *schema);
const struct lm_field *lm_schema_find(const struct lm_schema *schema, int field_id);
int lm_schema_highest_id(const struct lm_schema *schema);
/* Describes the first change that a plain reader of files written under before would miss under
 * after: a rename, a drop or an initial default. NULL if there is none; else g_free it. */
char *lm_schema_hidden_change(const struct lm_schema *before, const struct lm_schema *after);

char *lm_type_name(struct lm_type type);        /* "decimal(9, 2)"; g_free it */
struct lm_type lm_type_parse(const char *name); /* LM_TYPE_OTHER if it is not a known primitive */
/* Whether the types are equal, or Iceberg allows promoting from to to. */
bool lm_type_promotes(struct lm_type from, struct lm_type to);

/* Booleans, integers, dates and times use integer; floats use real; strings, uuids, binaries and
 * decimals (minimal big-endian two's complement) use bytes, which the value owns. */
struct lm_value {
    bool present; /* false is null */
    int64_t integer;
    double real;
    uint8_t *bytes;
    size_t length;
};

struct lm_value lm_value_copy(const struct lm_value *value);
void lm_value_clear(struct lm_value *value);
/* Iceberg's order: null first, -0.0 before 0.0, NaN last and equal to itself. */
int lm_value_compare(struct lm_type type, const struct lm_value *a, const struct lm_value *b);
/* The readable form, unescaped: "2026-09-01", "-0.05". NULL for null; else g_free it. */
char *lm_value_text(struct lm_type type, const struct lm_value *value);
/* The reverse, also with a space in place of T. LM_INVALID says what form was expected. */
enum lm_code lm_value_parse(struct lm_type type, const char *text, struct lm_value *value,
                            struct lm_error *err);
/* Appends the binary form that bounds use. value is not null. */
void lm_value_serialize(struct lm_type type, const struct lm_value *value, GString *out);

/* Which of a value's members a type uses. */
bool lm_type_is_integral(struct lm_type type);
bool lm_type_is_real(struct lm_type type);

struct lm_value lm_value_of_bytes(const void *bytes, size_t length); /* copies them */
struct lm_value lm_value_of_decimal(__int128 unscaled);
__int128 lm_value_unscaled(const struct lm_value *decimal);
