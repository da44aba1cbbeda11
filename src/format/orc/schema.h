/* The types in an ORC footer, as Iceberg's types. */
#pragma once

#include "lakemount/base/bytes.h"
#include "lakemount/value/field.h"

enum {
    LM_ORC_MAX_COLUMNS = 50000, /* at all depths */
    LM_ORC_MAX_DEPTH = 64,
};

/* The format fixes these numbers. */
enum lm_orc_kind {
    LM_ORC_BOOLEAN,
    LM_ORC_BYTE,
    LM_ORC_SHORT,
    LM_ORC_INT,
    LM_ORC_LONG,
    LM_ORC_FLOAT,
    LM_ORC_DOUBLE,
    LM_ORC_STRING,
    LM_ORC_BINARY,
    LM_ORC_TIMESTAMP,
    LM_ORC_LIST,
    LM_ORC_MAP,
    LM_ORC_STRUCT,
    LM_ORC_UNION,
    LM_ORC_DECIMAL,
    LM_ORC_DATE,
    LM_ORC_VARCHAR,
    LM_ORC_CHAR,
    LM_ORC_INSTANT,
    LM_ORC_LATER_KIND,
};

/* Columns are numbered from the root, each before its children. */
struct lm_orc_type {
    enum lm_orc_kind kind;
    const struct lm_field *field; /* NULL below a type that Iceberg lacks */
    size_t after;                 /* the first column after it that is not inside it */
};

struct lm_orc_schema {
    struct lm_field *root;
    struct lm_orc_type *types; /* by column */
    size_t count;
    bool has_ids;
};

/* messages has the Type message of each column. Clear the schema whatever the outcome. */
enum lm_code lm_orc_schema_parse(const struct lm_bytes *messages, size_t count,
                                 struct lm_orc_schema *schema, struct lm_error *err);
void lm_orc_schema_clear(struct lm_orc_schema *schema);
