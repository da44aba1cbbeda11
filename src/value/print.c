#include "lakemount/value/print.h"

#include <math.h>

#include "lakemount/base/clock.h"
#include "lakemount/value/number.h"

#define PUT(out, literal) mempcpy(out, literal, sizeof(literal) - 1)

enum {
    E8 = 100000000,
    LAST_PLAIN_DAY = 2932896,  /* 9999-12-31 */
    FIRST_PLAIN_DAY = -719528, /* 0000-01-01 */
};

static uint64_t magnitude_of(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static int count_digits(uint64_t value)
{
    int estimate = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233 / 4096 is log10(2) */
    return estimate + ((value | 1) >= lm_powers_of_ten[estimate]);
}

/* The eight digits of value, one to a byte, with the first in the lowest. Each step halves every
 * group of digits at once, dividing by a multiplication and a shift. */
static inline uint64_t spread_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = (twos * 103 >> 10) & 0x000f000f000f000f;
    return high | (twos - 10 * high) << 8;
}

static inline char *put_last_digits(char *out, uint64_t digits, int count)
{
    uint64_t text = GUINT64_TO_LE((digits | 0x3030303030303030) >> (64 - 8 * count));
    memcpy(out, &text, sizeof text);
    return out + count;
}

/* Exactly width digits, from 1 to 20, which are enough for value. */
static inline char *put_digits(char *out, uint64_t value, int width)
{
    if (width <= 8)
        return put_last_digits(out, spread_digits((uint32_t)value), width);
    uint64_t high = value / E8;
    if (width > 16)
        out = put_last_digits(out, spread_digits((uint32_t)(high / E8)), width - 16);
    out = put_last_digits(out, spread_digits((uint32_t)(high % E8)), MIN(width - 8, 8));
    return put_last_digits(out, spread_digits((uint32_t)(value % E8)), 8);
}

static inline char *put_sign(char *out, bool negative)
{
    *out = '-';
    return out + negative;
}

static inline char *put_pair(char *out, char before, unsigned value)
{
    out[0] = before;
    out[1] = (char)('0' + value / 10);
    out[2] = (char)('0' + value % 10);
    return out + 3;
}

char *lm_print_integer(char *out, int64_t value)
{
    uint64_t magnitude = magnitude_of(value);
    return put_digits(put_sign(out, value < 0), magnitude, count_digits(magnitude));
}

static char *put_wide_decimal(char *out, unsigned __int128 magnitude, int scale)
{
    char digits[LM_PRINT_ROOM];
    char *end = digits + sizeof digits;
    char *start = end;
    for (; magnitude > 0; magnitude /= lm_powers_of_ten[18]) {
        char part[24];
        put_digits(part, (uint64_t)(magnitude % lm_powers_of_ten[18]), 18);
        start = memcpy(start - 18, part, 18);
    }
    while (end - start <= scale)
        *--start = '0';
    while (end - start > scale + 1 && *start == '0')
        start++;
    out = mempcpy(out, start, (size_t)(end - start - scale));
    return scale > 0 ? mempcpy(PUT(out, "."), end - scale, (size_t)scale) : out;
}

char *lm_print_decimal(char *out, __int128 unscaled, int scale)
{
    unsigned __int128 magnitude =
        unscaled < 0 ? -(unsigned __int128)unscaled : (unsigned __int128)unscaled;
    out = put_sign(out, unscaled < 0);
    if (magnitude > UINT64_MAX || scale > 19)
        return put_wide_decimal(out, magnitude, scale);
    uint64_t whole = (uint64_t)magnitude / lm_powers_of_ten[scale];
    uint64_t fraction = (uint64_t)magnitude % lm_powers_of_ten[scale];
    out = put_digits(out, whole, count_digits(whole));
    return scale > 0 ? put_digits(PUT(out, "."), fraction, scale) : out;
}

/* Prices and the like have few decimals. No two numbers of up to 15 digits share a double, so such
 * digits are the shortest if they read back. Gives NULL for other values. */
static char *put_short_double(char *out, double magnitude)
{
    if (magnitude >= 1e11)
        return NULL;
    int64_t scaled = (int64_t)(magnitude * 1e4 + 0.5);
    if ((double)scaled / 1e4 != magnitude)
        return NULL;
    uint64_t whole = (uint64_t)scaled / 10000;
    uint64_t fraction = spread_digits((uint32_t)(scaled % 10000));
    out = put_last_digits(PUT(put_digits(out, whole, count_digits(whole)), "."), fraction, 4);
    return out - __builtin_clzll(fraction | UINT64_C(1) << 32) / 8;
}

/* Rewrites "1.25e+02", at out, as "125.0" if the exponent is from -4 to 15. */
static char *drop_exponent(char *out, char *end)
{
    if (end[-4] != 'e')
        return end;
    int exponent = (end[-3] == '-' ? -1 : 1) * ((end[-2] - '0') * 10 + end[-1] - '0');
    if (exponent < -4 || exponent > 15)
        return end;
    int count = MAX((int)(end - 4 - out) - 1, 1);
    char digits[48];
    digits[0] = out[0];
    memcpy(digits + 1, out + 2, 16);
    memset(digits + count, '0', 24);
    if (exponent < 0) {
        strcpy(out, "0.000");
        return (char *)memcpy(out + 1 - exponent, digits, 24) + count;
    }
    int whole = exponent + 1;
    memcpy(out, digits, 16);
    out[whole] = '.';
    return (char *)memcpy(out + whole + 1, digits + whole, 16) + MAX(count - whole, 1);
}

char *lm_print_real(char *out, double value, bool single_precision)
{
    if (isnan(value))
        return PUT(out, "NaN");
    out = put_sign(out, signbit(value));
    if (isinf(value))
        return PUT(out, "Infinity");
    char *end = single_precision ? NULL : put_short_double(out, fabs(value));
    return end ?: drop_exponent(out, lm_print_scientific(out, fabs(value), single_precision));
}

static inline char *put_date(char *out, int64_t days)
{
    struct lm_date date = lm_date_from_days(days);
    if (G_LIKELY(date.year >= 0 && date.year <= 9999)) {
        out = put_digits(out, (uint64_t)date.year, 4);
    } else {
        uint64_t year = magnitude_of(date.year);
        *out++ = date.year < 0 ? '-' : '+';
        out = put_digits(out, year, MAX(count_digits(year), 4));
    }
    return put_pair(put_pair(out, '-', (unsigned)date.month), '-', (unsigned)date.day);
}

/* What follows the hour. */
static inline char *put_rest_of_time(char *out, uint64_t ticks, int decimals)
{
    uint64_t per_second = decimals == 6 ? 1000000 : 1000000000;
    unsigned seconds = (unsigned)(ticks / per_second % 3600);
    out = put_pair(put_pair(out, ':', seconds / 60), ':', seconds % 60);
    return put_digits(PUT(out, "."), ticks % per_second, decimals);
}

/* Some writers store 24:00:00, so a time outside the day is shown as it is. */
static char *put_time(char *out, int64_t micros)
{
    uint64_t hours = magnitude_of(micros) / 3600000000;
    out = put_digits(put_sign(out, micros < 0), hours, MAX(count_digits(hours), 2));
    return put_rest_of_time(out, magnitude_of(micros), 6);
}

static inline char *put_timestamp(char *out, int64_t ticks, int decimals)
{
    int64_t per_hour = decimals == 6 ? 3600000000 : 3600000000000;
    int64_t of_day = ticks % (24 * per_hour);
    of_day += of_day < 0 ? 24 * per_hour : 0;
    out = put_date(out, lm_floor_div(ticks, 24 * per_hour));
    out = put_pair(out, 'T', (unsigned)(of_day / per_hour));
    return put_rest_of_time(out, (uint64_t)of_day, decimals);
}

char *lm_print_integral(char *out, enum lm_type_kind kind, int64_t value)
{
    switch (kind) {
    case LM_TYPE_BOOLEAN:
        return (char *)memcpy(out, &"falsetrue"[5 * (value != 0)], 5) + 5 - (value != 0);
    case LM_TYPE_DATE:
        return put_date(out, CLAMP(value, INT32_MIN, INT32_MAX));
    case LM_TYPE_TIME:
        return put_time(out, value);
    case LM_TYPE_TIMESTAMP:
        return put_timestamp(out, value, 6);
    case LM_TYPE_TIMESTAMPTZ:
        return PUT(put_timestamp(out, value, 6), "+00:00");
    case LM_TYPE_TIMESTAMP_NS:
        return put_timestamp(out, value, 9);
    case LM_TYPE_TIMESTAMPTZ_NS:
        return PUT(put_timestamp(out, value, 9), "+00:00");
    default:
        return lm_print_integer(out, value);
    }
}

char *lm_print_hex(char *out, const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *at = bytes; length > 0; length--, at++) {
        *out++ = digits[*at >> 4];
        *out++ = digits[*at & 15];
    }
    return out;
}

char *lm_print_uuid(char *out, const void *bytes)
{
    const uint8_t *in = bytes;
    out = lm_print_hex(out, in, 4);
    for (size_t at = 4; at < 10; at += 2)
        out = lm_print_hex(PUT(out, "-"), in + at, 2);
    return lm_print_hex(PUT(out, "-"), in + 10, 6);
}

char *lm_print_row(char *out, const struct lm_vector *vector, size_t row)
{
    enum lm_type_kind kind = vector->type.kind;
    if (kind == LM_TYPE_INT || kind == LM_TYPE_LONG)
        return lm_print_integer(out, vector->integers[row]);
    if (kind == LM_TYPE_DECIMAL)
        return lm_print_decimal(out, vector->decimals[row], vector->type.scale);
    if (kind == LM_TYPE_FLOAT || kind == LM_TYPE_DOUBLE)
        return lm_print_real(out, vector->reals[row], kind == LM_TYPE_FLOAT);
    return lm_print_integral(out, kind, vector->integers[row]);
}

static bool has_plain_year(int64_t days)
{
    return days >= FIRST_PLAIN_DAY && days <= LAST_PLAIN_DAY;
}

size_t lm_print_row_length(const struct lm_vector *vector, size_t row)
{
    enum lm_type_kind kind = vector->type.kind;
    int scale = vector->type.scale;
    if (kind == LM_TYPE_INT || kind == LM_TYPE_LONG)
        return (vector->integers[row] < 0) + count_digits(magnitude_of(vector->integers[row]));
    if (kind == LM_TYPE_DECIMAL && vector->decimals[row] == (int64_t)vector->decimals[row]) {
        int digits = count_digits(magnitude_of((int64_t)vector->decimals[row]));
        return (vector->decimals[row] < 0) + MAX(digits, scale + 1) + (scale > 0);
    }
    if (kind == LM_TYPE_DATE && has_plain_year(vector->integers[row]))
        return strlen("2026-09-01");
    if ((kind == LM_TYPE_TIMESTAMP || kind == LM_TYPE_TIMESTAMPTZ) &&
        has_plain_year(lm_floor_div(vector->integers[row], 86400000000)))
        return strlen("2026-09-01T14:30:00.000000") +
               (kind == LM_TYPE_TIMESTAMPTZ ? strlen("+00:00") : 0);
    char text[LM_PRINT_ROOM];
    return (size_t)(lm_print_row(text, vector, row) - text);
}
