/* Decimal numbers of any size, compared exactly. */
#pragma once

#include "lakemount/value/vector.h"

enum {
    LM_NUMBER_DIGITS = 100
};

extern const uint64_t lm_powers_of_ten[20];

/* sign * 0.digits * 10^exponent. digits has no leading or trailing zero, so equal numbers have
 * equal fields. */
struct lm_number {
    int sign; /* -1, 0 or 1 */
    int exponent;
    bool is_nan;
    char digits[LM_NUMBER_DIGITS + 1];
};

/* "-12.5", ".5", "1e-3", "NaN", "-INF". False beyond LM_NUMBER_DIGITS significant digits. */
bool lm_number_parse(const char *text, struct lm_number *number);
struct lm_number lm_number_from_int(int64_t value);
/* An instant or a time of day, as its seconds since 1970 or since midnight. */
struct lm_number lm_number_from_time(int64_t seconds, int nanoseconds);
/* The shortest decimal that reads back as value: the 0.1 that the writer meant. */
struct lm_number lm_number_from_real(double value, bool single_precision);
/* A row, not null, of a vector of booleans, numbers, dates or times. */
struct lm_number lm_number_from_row(const struct lm_vector *vector, size_t row);
bool lm_number_is_whole(const struct lm_number *number);
/* Neither may be NaN. */
int lm_number_compare(const struct lm_number *a, const struct lm_number *b);
/* Appends bytes that are equal exactly when the numbers are. */
void lm_number_append_key(const struct lm_number *number, GString *key);
