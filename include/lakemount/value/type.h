/* The types of values, which are Iceberg's. */
#pragma once

#include <stdbool.h>

enum {
    LM_UUID_BYTES = 16,
    LM_MAX_PRECISION = 38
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

char *lm_type_name(struct lm_type type);        /* "decimal(9, 2)"; g_free it */
struct lm_type lm_type_parse(const char *name); /* LM_TYPE_OTHER if it is not a known primitive */
/* Whether the types are equal, or Iceberg allows promoting from to to. */
bool lm_type_promotes(struct lm_type from, struct lm_type to);

/* Which of a value's members a type uses. */
bool lm_type_is_integral(struct lm_type type);
bool lm_type_is_real(struct lm_type type);

/* Strings, uuids, fixeds and binaries. */
static inline bool lm_type_has_bytes(struct lm_type type)
{
    return type.kind >= LM_TYPE_STRING && type.kind <= LM_TYPE_BINARY;
}

static inline bool lm_type_is_nested(struct lm_type type)
{
    return type.kind >= LM_TYPE_STRUCT && type.kind <= LM_TYPE_MAP;
}
