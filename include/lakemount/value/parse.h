/* Booleans, numbers and bytes from their plain text. Each parser takes the whole of the text, or
 * gives false. datetime.h has dates and times, and numeral.h the other spellings of numbers. */
#pragma once

#include "lakemount/value/number.h"

/* A number such as -12.50 with at most 19 digits, as nearly all are. It needs no lm_number. */
struct lm_short_number {
    uint64_t digits; /* 1250 */
    int whole;       /* how many digits stand before the point */
    int decimals;
    bool negative;
};

static inline bool lm_parse_short_number(const char *text, struct lm_short_number *number)
{
    number->negative = *text == '-';
    const char *start = text + number->negative;
    const char *at = start;
    uint64_t digits = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    number->whole = (int)(at - start);
    if (*at == '.' && at[1])
        at++;
    for (start = at; *at >= '0' && *at <= '9'; at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    number->decimals = (int)(at - start);
    number->digits = digits;
    return !*at && number->whole > 0 && number->whole + number->decimals <= 19;
}

/* As lm_parse_exact, for the usual case of 64 bits. False leaves the rest to that. */
static inline bool lm_short_number_scale(const struct lm_short_number *number, struct lm_type type,
                                         int64_t *unscaled)
{
    int zeros = type.scale - number->decimals;
    int room = type.kind == LM_TYPE_DECIMAL ? MIN(type.precision, 18)
               : type.kind == LM_TYPE_INT   ? 9
                                            : 18;
    if (zeros < 0 || number->whole + type.scale > room)
        return false;
    int64_t magnitude = (int64_t)(number->digits * lm_powers_of_ten[zeros]);
    *unscaled = number->negative ? -magnitude : magnitude;
    return true;
}

/* true and false in any case, 1 and 0. */
bool lm_parse_boolean(const char *text, bool *value);
/* An int, long or decimal, as its unscaled value. False if it does not fit exactly. */
bool lm_parse_exact(const char *text, struct lm_type type, __int128 *unscaled);
/* The nearest float or double; false if that is an infinity that text does not name. */
bool lm_parse_real(const char *text, bool single_precision, double *real);
/* The same, but only if the result, printed with as many digits, is the same number. */
bool lm_parse_real_exactly(const char *text, bool single_precision, double *real);
bool lm_parse_uuid(const char *text, uint8_t bytes[LM_UUID_BYTES]);
/* These replace text with the bytes. On failure it is unchanged. */
bool lm_parse_hex(char *text, size_t *length);
bool lm_parse_base64(char *text, size_t *length);

/* The nearest float or double to text that has no plus sign; false if it is out of range. */
bool lm_nearest_real(const char *text, const char *end, bool single_precision, double *real);
