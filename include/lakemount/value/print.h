/* Numbers, dates and times as text, in the forms of docs/reference/text-forms.md. Each function
 * writes at out, adds no NUL, and gives the end of the text. */
#pragma once

#include "lakemount/value/vector.h"

enum {
    LM_PRINT_ROOM = 128 /* what out must have: a function may write past the end that it gives */
};

char *lm_print_integer(char *out, int64_t value);
char *lm_print_decimal(char *out, __int128 unscaled, int scale);
/* The shortest digits that read back as value: "0.1", "100.0", "1e+16", "-0.0", "NaN". */
char *lm_print_real(char *out, double value, bool single_precision);
/* The same digits, always with an exponent. value is finite. */
char *lm_print_scientific(char *out, double value, bool single_precision);
/* A boolean, integer, date, time or timestamp. */
char *lm_print_integral(char *out, enum lm_type_kind kind, int64_t value);
char *lm_print_uuid(char *out, const void *bytes);
/* out must have room for twice length. */
char *lm_print_hex(char *out, const void *bytes, size_t length);

/* One row of a vector of booleans, numbers, dates or times that has no dictionary. */
char *lm_print_row(char *out, const struct lm_vector *vector, size_t row);
/* The length of that text, for less work. */
size_t lm_print_row_length(const struct lm_vector *vector, size_t row);
