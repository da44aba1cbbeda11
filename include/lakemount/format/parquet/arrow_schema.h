/* The Arrow schema that pyarrow, pandas and Polars embed in a Parquet footer. Readers built on
 * Arrow restore its types in place of Parquet's own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct lm_arrow_field {
    enum {
        LM_ARROW_OTHER,
        LM_ARROW_TIMESTAMP,
        LM_ARROW_DURATION,
        LM_ARROW_RARE_DECIMAL, /* of other than 128 bits */
        LM_ARROW_LIST_VIEW,
        LM_ARROW_FIXED_LIST,
        LM_ARROW_CATEGORIES
    } type;
    char name[128];     /* cut short if need be */
    char time_zone[64]; /* empty if there is none */
    char extension[64]; /* its name, or empty */
};

typedef void (*lm_arrow_visitor)(void *context, const struct lm_arrow_field *field);

/* Calls visit for each field at any depth. What can't be decoded is passed over. */
void lm_arrow_schema_visit(const uint8_t *base64, size_t length, lm_arrow_visitor visit,
                           void *context);
