/* Avro schemas, with the field ids and logical types that Avro C's own parser drops. */
#pragma once

#include "lakemount/base/json.h"

enum {
    LM_AVRO_NO_ID = -1,
    LM_AVRO_MAX_SCHEMA_BYTES = 4 << 20,
    LM_AVRO_MAX_DEPTH = 64,
    LM_AVRO_MAX_TYPES = 50000, /* counting each use of a named type in full */
};

/* Kinds follow the encoding: an enum is an int, and a map an array of "key", "value" records. */
enum lm_avro_kind {
    LM_AVRO_NULL,
    LM_AVRO_BOOLEAN,
    LM_AVRO_INT,
    LM_AVRO_LONG,
    LM_AVRO_FLOAT,
    LM_AVRO_DOUBLE,
    LM_AVRO_BYTES,
    LM_AVRO_STRING,
    LM_AVRO_FIXED,
    LM_AVRO_RECORD,
    LM_AVRO_ARRAY,
    LM_AVRO_UNION,
};

struct lm_avro_field {
    const char *name;
    int id; /* "field-id", or LM_AVRO_NO_ID */
    const struct lm_avro_type *type;
    const cJSON *json; /* a record field's declaration */
};

struct lm_avro_type {
    enum lm_avro_kind kind;
    size_t size;                  /* of a fixed */
    const cJSON *json;            /* its declaration; NULL for a union, or for a bare name */
    const char *logical;          /* may be NULL */
    struct lm_avro_field *fields; /* a record's fields, a union's branches, an array's item */
    size_t count;
    /* What to skip to pass one value: records are flattened, and what has no width is left out. */
    const struct lm_avro_type **parts;
    size_t part_count;
    size_t weight; /* the types in it */
    int depth;
};

struct lm_avro_schema {
    const struct lm_avro_type *root;
    cJSON *json;
    GPtrArray *types;
};

/* Refuses recursive types, which no bound on nesting would hold. */
enum lm_code lm_avro_schema_parse(const char *text, size_t length, struct lm_avro_schema **schema,
                                  struct lm_error *err);
void lm_avro_schema_free(struct lm_avro_schema *schema);

/* The id that a declaration has under key, or LM_AVRO_NO_ID. */
int lm_avro_id(const cJSON *json, const char *key);
/* A union's first branch that is not null; any other type is given back. */
const struct lm_avro_type *lm_avro_unwrap(const struct lm_avro_type *type);
/* The field of a record (perhaps an optional one) with that id, else the one with that name unless
 * both have ids. NULL if there is none. */
const struct lm_avro_field *lm_avro_find(const struct lm_avro_type *record, int id,
                                         const char *name);
/* name as a legal Avro name, spelled as Java's Iceberg spells it; g_free it. */
char *lm_avro_legal_name(const char *name);
