/* One value of a primitive type, and its text. */
#pragma once

#include "lakemount/base/error.h"
#include "lakemount/value/type.h"

#include <glib.h>
#include <stdint.h>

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
/* What lm_value_parse expects: "YYYY-MM-DD". */
const char *lm_value_form(enum lm_type_kind kind);
/* Appends the binary form that bounds use. value is not null. */
void lm_value_serialize(struct lm_type type, const struct lm_value *value, GString *out);

struct lm_value lm_value_of_bytes(const void *bytes, size_t length); /* copies them */
struct lm_value lm_value_of_decimal(__int128 unscaled);
__int128 lm_value_unscaled(const struct lm_value *decimal);
