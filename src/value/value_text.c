/* Values in Iceberg's readable form, and back. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/value/value.h"

enum {
    DAY_SECONDS = 86400,
    UUID_BYTES = 16
};

static int64_t ticks_per_second(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMP_NS || type.kind == LM_TYPE_TIMESTAMPTZ_NS ? 1000000000
                                                                                    : 1000000;
}

static bool has_zone(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMPTZ || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
}

static void append_date(GString *out, int64_t days)
{
    struct lm_date date = lm_date_from_days(CLAMP(days, INT32_MIN, INT32_MAX));
    const char *sign = date.year > 9999 ? "+" : "";
    g_string_append_printf(out, "%s%04" PRId64 "-%02d-%02d", date.year < 0 ? "-" : sign,
                           ABS(date.year), date.month, date.day);
}

static void append_time(GString *out, int64_t ticks, int64_t per_second)
{
    int64_t per_day = per_second * DAY_SECONDS;
    ticks = (ticks % per_day + per_day) % per_day;
    int seconds = (int)(ticks / per_second);
    g_string_append_printf(out, "%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
    ticks %= per_second;
    if (ticks > 0)
        g_string_append_c(out, '.');
    for (int64_t weight = per_second / 10; ticks > 0; ticks %= weight, weight /= 10)
        g_string_append_c(out, (char)('0' + ticks / weight));
}

/* The fewest digits that read back as the same number. */
static void append_real(GString *out, double real, bool narrow)
{
    if (!isfinite(real)) {
        g_string_append(out, isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
        return;
    }
    bool plain = real == 0 || (fabs(real) >= 1e-4 && fabs(real) < 1e16);
    char text[64];
    for (int decimals = 1; decimals <= 21; decimals++) {
        char format[16];
        g_snprintf(format, sizeof format, "%%.%d%c", decimals, plain ? 'f' : 'e');
        double back = g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, real), NULL);
        if (narrow ? (float)back == (float)real : back == real)
            break;
    }
    g_string_append(out, text);
}

static void append_decimal(GString *out, __int128 unscaled, int scale)
{
    unsigned __int128 magnitude =
        unscaled < 0 ? -(unsigned __int128)unscaled : (unsigned __int128)unscaled;
    for (int place = 0; magnitude > 0 || place <= scale; place++, magnitude /= 10) {
        if (place == scale && scale > 0)
            g_string_prepend_c(out, '.');
        g_string_prepend_c(out, (char)('0' + magnitude % 10));
    }
    if (unscaled < 0)
        g_string_prepend_c(out, '-');
}

char *lm_value_text(struct lm_type type, const struct lm_value *value)
{
    if (!value->present)
        return NULL;
    GString *out = g_string_new(NULL);
    if (type.kind == LM_TYPE_BOOLEAN) {
        g_string_append(out, value->integer ? "true" : "false");
    } else if (type.kind == LM_TYPE_INT || type.kind == LM_TYPE_LONG) {
        g_string_append_printf(out, "%" PRId64, value->integer);
    } else if (lm_type_is_real(type)) {
        append_real(out, value->real, type.kind == LM_TYPE_FLOAT);
    } else if (type.kind == LM_TYPE_DECIMAL) {
        append_decimal(out, lm_value_unscaled(value), type.scale);
    } else if (type.kind == LM_TYPE_DATE) {
        append_date(out, value->integer);
    } else if (type.kind == LM_TYPE_TIME) {
        append_time(out, value->integer, ticks_per_second(type));
    } else if (lm_type_is_integral(type)) {
        append_date(out, lm_floor_div(value->integer, ticks_per_second(type) * DAY_SECONDS));
        append_time(g_string_append_c(out, 'T'), value->integer, ticks_per_second(type));
        g_string_append(out, has_zone(type) ? "+00:00" : "");
    } else if (type.kind == LM_TYPE_UUID && value->length == UUID_BYTES) {
        g_string_append(out, lm_uuid_format(value->bytes).text);
    } else if (value->length > 0 && (type.kind == LM_TYPE_STRING || type.kind == LM_TYPE_OTHER)) {
        g_string_append_len(out, (const char *)value->bytes, (gssize)value->length);
    } else if (value->length > 0) {
        g_autofree char *encoded = g_base64_encode(value->bytes, value->length);
        g_string_append(out, encoded);
    }
    return g_string_free(out, FALSE);
}

static bool take(const char **text, const char *choices)
{
    bool found = **text && strchr(choices, **text);
    *text += found;
    return found;
}

static bool take_number(const char **text, int fewest, int most, int64_t limit, int64_t *number)
{
    int digits = 0;
    for (*number = 0; digits < most && g_ascii_isdigit(**text); digits++)
        *number = *number * 10 + (*(*text)++ - '0');
    return digits >= fewest && *number <= limit;
}

static bool take_date(const char **text, int64_t *days)
{
    bool negative = **text == '-';
    bool is_signed = take(text, "+-");
    int64_t year = 0;
    int64_t month = 0;
    int64_t day = 0;
    if (!take_number(text, 4, is_signed ? 6 : 4, INT32_MAX, &year) || !take(text, "-") ||
        !take_number(text, 2, 2, 12, &month) || !take(text, "-") ||
        !take_number(text, 2, 2, 31, &day) || month == 0)
        return false;
    *days = lm_date_to_days((struct lm_date){negative ? -year : year, (int)month, (int)day});
    return lm_date_from_days(*days).day == day;
}

static bool take_time(const char **text, int64_t per_second, int64_t *ticks)
{
    int64_t hour = 0;
    int64_t minute = 0;
    int64_t second = 0;
    if (!take_number(text, 2, 2, 23, &hour) || !take(text, ":") ||
        !take_number(text, 2, 2, 59, &minute) ||
        (take(text, ":") && !take_number(text, 2, 2, 59, &second)))
        return false;
    *ticks = (hour * 3600 + minute * 60 + second) * per_second;
    if (!take(text, "."))
        return true;
    for (int64_t weight = per_second / 10; g_ascii_isdigit(**text); weight /= 10, (*text)++) {
        if (weight == 0 && **text != '0')
            return false;
        *ticks += weight * (**text - '0');
    }
    return true;
}

static bool take_zone(const char **text, int64_t *offset_s)
{
    int sign = **text == '-' ? -1 : 1;
    if (take(text, "Zz") || !take(text, "+-"))
        return true;
    int64_t hours = 0;
    int64_t minutes = 0;
    if (!take_number(text, 2, 2, 23, &hours))
        return false;
    take(text, ":");
    if (**text && !take_number(text, 2, 2, 59, &minutes))
        return false;
    *offset_s = sign * (hours * 3600 + minutes * 60);
    return true;
}

static bool parse_timestamp(struct lm_type type, const char *text, int64_t *ticks)
{
    int64_t per_second = ticks_per_second(type);
    int64_t days = 0;
    int64_t of_day = 0;
    int64_t offset_s = 0;
    if (!take_date(&text, &days) ||
        (take(&text, "Tt ") && !take_time(&text, per_second, &of_day)) ||
        (has_zone(type) && !take_zone(&text, &offset_s)) || *text)
        return false;
    __int128 total = (__int128)(days * DAY_SECONDS - offset_s) * per_second + of_day;
    *ticks = (int64_t)total;
    return total == *ticks;
}

static bool parse_real(const char *text, bool narrow, double *real)
{
    char *end = NULL;
    *real = g_ascii_strtod(text, &end);
    if (narrow)
        *real = (float)*real;
    bool overflowed = isinf(*real) && !strpbrk(text, "iI");
    return end != text && !*end && !g_ascii_isspace(*text) && !strpbrk(text, "xX(") && !overflowed;
}

static bool parse_decimal(struct lm_type type, const char *text, struct lm_value *value)
{
    bool negative = *text == '-';
    take(&text, "+-");
    size_t whole = strspn(text, "0123456789");
    const char *fraction = text + whole + (text[whole] == '.');
    size_t decimals = strspn(fraction, "0123456789");
    if (whole + decimals == 0 || fraction[decimals])
        return false;
    size_t scale = (size_t)type.scale;
    if (decimals > scale && strspn(fraction + scale, "0") < decimals - scale)
        return false;
    __int128 unscaled = 0;
    int significant = 0;
    for (size_t i = 0; i < whole + scale; i++) {
        int digit = i < whole              ? text[i] - '0'
                    : i - whole < decimals ? fraction[i - whole] - '0'
                                           : 0;
        if ((unscaled > 0 || digit > 0) && ++significant > type.precision)
            return false;
        unscaled = unscaled * 10 + digit;
    }
    *value = lm_value_of_decimal(negative ? -unscaled : unscaled);
    return true;
}

static bool parse_uuid(const char *text, struct lm_value *value)
{
    if (!g_uuid_string_is_valid(text))
        return false;
    uint8_t bytes[UUID_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++, text += 2) {
        take(&text, "-");
        bytes[i] = (uint8_t)(g_ascii_xdigit_value(text[0]) << 4 | g_ascii_xdigit_value(text[1]));
    }
    *value = lm_value_of_bytes(bytes, sizeof bytes);
    return true;
}

static bool parse_base64(struct lm_type type, const char *text, struct lm_value *value)
{
    gsize length = 0;
    g_autofree guchar *bytes = g_base64_decode(text, &length);
    g_autofree char *again = g_base64_encode(bytes, length);
    if (strcmp(again, text) != 0 || (type.kind == LM_TYPE_FIXED && length != (gsize)type.precision))
        return false;
    *value = lm_value_of_bytes(bytes, length);
    return true;
}

/* Gives NULL, or the form that was expected. */
static const char *parse(struct lm_type type, const char *text, struct lm_value *value)
{
    switch (type.kind) {
    case LM_TYPE_BOOLEAN:
        value->integer = g_ascii_strcasecmp(text, "true") == 0;
        return value->integer || g_ascii_strcasecmp(text, "false") == 0 ? NULL : "true or false";
    case LM_TYPE_INT:
        return lm_parse_int64(text, &value->integer) && value->integer == (int32_t)value->integer
                   ? NULL
                   : "a whole number that fits 32 bits";
    case LM_TYPE_LONG:
        return lm_parse_int64(text, &value->integer) ? NULL : "a whole number that fits 64 bits";
    case LM_TYPE_FLOAT:
    case LM_TYPE_DOUBLE:
        return parse_real(text, type.kind == LM_TYPE_FLOAT, &value->real) ? NULL
                                                                          : "a number such as 1.5";
    case LM_TYPE_DECIMAL:
        return parse_decimal(type, text, value) ? NULL : "digits within its precision and scale";
    case LM_TYPE_DATE:
        return take_date(&text, &value->integer) && !*text ? NULL : "YYYY-MM-DD";
    case LM_TYPE_TIME:
        return take_time(&text, ticks_per_second(type), &value->integer) && !*text ? NULL
                                                                                   : "hh:mm:ss";
    case LM_TYPE_TIMESTAMP:
    case LM_TYPE_TIMESTAMP_NS:
        return parse_timestamp(type, text, &value->integer) ? NULL
                                                            : "YYYY-MM-DDThh:mm:ss, with no zone";
    case LM_TYPE_TIMESTAMPTZ:
    case LM_TYPE_TIMESTAMPTZ_NS:
        return parse_timestamp(type, text, &value->integer) ? NULL : "YYYY-MM-DDThh:mm:ss+hh:mm";
    case LM_TYPE_STRING:
        *value = lm_value_of_bytes(text, strlen(text));
        return g_utf8_validate(text, -1, NULL) ? NULL : "UTF-8 text";
    case LM_TYPE_UUID:
        return parse_uuid(text, value) ? NULL : "hexadecimal digits in groups of 8-4-4-4-12";
    case LM_TYPE_FIXED:
    case LM_TYPE_BINARY:
        return parse_base64(type, text, value) ? NULL : "its bytes in Base64";
    default:
        return "a column of a primitive type";
    }
}

enum lm_code lm_value_parse(struct lm_type type, const char *text, struct lm_value *value,
                            struct lm_error *err)
{
    *value = (struct lm_value){.present = true};
    const char *expected = parse(type, text, value);
    if (!expected)
        return LM_OK;
    lm_value_clear(value);
    g_autofree char *name = lm_type_name(type);
    return lm_fail(err, LM_INVALID, "\"%s\" is not a valid %s; expected %s", text, name, expected);
}
