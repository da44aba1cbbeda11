/* Values as Iceberg spells them in the names of partitions, and back. */
#include <math.h>

#include "lakemount/base/text.h"
#include "lakemount/value/datetime.h"
#include "lakemount/value/parse.h"
#include "lakemount/value/print.h"

/* As in the text of rows, but always with a point, and with every whole digit of a float. */
static char *real_text(double real, bool narrow)
{
    char text[LM_PRINT_ROOM];
    bool plain = !isfinite(real) || real == 0 || (fabs(real) >= 1e-4 && fabs(real) < 1e16);
    *(plain ? lm_print_real(text, real, narrow && fabs(real) < 0x1p24)
            : lm_print_scientific(text, real, narrow)) = '\0';
    const char *exponent = strchr(text, 'e');
    if (!exponent || strchr(text, '.'))
        return g_strdup(text);
    return g_strdup_printf("%.*s.0%s", (int)(exponent - text), text, exponent);
}

/* As in the text of rows, but a fraction of a second has no trailing zero. */
static char *integral_text(enum lm_type_kind kind, int64_t integer)
{
    char text[LM_PRINT_ROOM];
    *lm_print_integral(text, kind, integer) = '\0';
    const char *point = strchr(text, '.');
    if (!point)
        return g_strdup(text);
    const char *zone = point + strcspn(point, "+");
    const char *end = zone;
    while (end[-1] == '0')
        end--;
    return g_strdup_printf("%.*s%s", (int)(end - text) - (end == point + 1), text, zone);
}

char *lm_value_text(struct lm_type type, const struct lm_value *value)
{
    char text[LM_PRINT_ROOM];
    if (!value->present)
        return NULL;
    if (lm_type_is_integral(type))
        return integral_text(type.kind, value->integer);
    if (lm_type_is_real(type))
        return real_text(value->real, type.kind == LM_TYPE_FLOAT);
    if (type.kind == LM_TYPE_DECIMAL)
        *lm_print_decimal(text, lm_value_unscaled(value), type.scale) = '\0';
    else if (type.kind == LM_TYPE_UUID && value->length == LM_UUID_BYTES)
        *lm_print_uuid(text, value->bytes) = '\0';
    else if (type.kind == LM_TYPE_STRING || type.kind == LM_TYPE_OTHER)
        return (char *)lm_value_of_bytes(value->bytes, value->length).bytes;
    else
        return g_base64_encode(value->bytes, value->length);
    return g_strdup(text);
}

static bool parse_number(struct lm_type type, const char *text, struct lm_value *value)
{
    __int128 unscaled = 0;
    if (lm_type_is_real(type))
        return lm_parse_real(text, type.kind == LM_TYPE_FLOAT, &value->real);
    if (!lm_parse_exact(text, type, &unscaled))
        return false;
    if (type.kind == LM_TYPE_DECIMAL)
        *value = lm_value_of_decimal(unscaled);
    else
        value->integer = (int64_t)unscaled;
    return type.kind == LM_TYPE_DECIMAL || !strpbrk(text, ".eE");
}

static bool parse_bytes(struct lm_type type, const char *text, struct lm_value *value)
{
    *value = lm_value_of_bytes(text, strlen(text));
    if (type.kind == LM_TYPE_STRING)
        return g_utf8_validate(text, -1, NULL);
    if (type.kind == LM_TYPE_UUID) {
        value->length = LM_UUID_BYTES;
        return lm_parse_uuid(text, value->bytes);
    }
    return lm_parse_base64((char *)value->bytes, &value->length) &&
           (type.kind != LM_TYPE_FIXED || value->length == (size_t)type.precision);
}

static bool parse_datetime(enum lm_type_kind kind, const char *text, int64_t *integer)
{
    /* Iceberg's Java library leaves the sign off a year past 9999. */
    size_t digits = strspn(text, G_CSET_DIGITS);
    g_autofree char *copy = g_strconcat(digits > 4 && digits < 8 ? "+" : "", text, NULL);
    struct lm_datetime datetime;
    return (kind == LM_TYPE_TIME ? lm_datetime_parse_time(text, &datetime)
                                 : lm_datetime_parse(copy, &datetime)) &&
           lm_datetime_to_integer(&datetime, kind, integer);
}

static bool parse(struct lm_type type, const char *text, struct lm_value *value)
{
    bool truth = false;
    if (type.kind == LM_TYPE_BOOLEAN) {
        bool valid = lm_parse_boolean(text, &truth);
        value->integer = truth;
        return valid;
    }
    if (type.kind <= LM_TYPE_DECIMAL)
        return parse_number(type, text, value);
    if (lm_type_is_integral(type))
        return parse_datetime(type.kind, text, &value->integer);
    return lm_type_has_bytes(type) && parse_bytes(type, text, value);
}

const char *lm_value_form(enum lm_type_kind kind)
{
    static const char *const forms[LM_TYPE_OTHER + 1] = {
        [LM_TYPE_BOOLEAN] = "true or false",
        [LM_TYPE_INT] = "a whole number that fits 32 bits",
        [LM_TYPE_LONG] = "a whole number that fits 64 bits",
        [LM_TYPE_FLOAT] = "a number such as 1.5",
        [LM_TYPE_DOUBLE] = "a number such as 1.5",
        [LM_TYPE_DECIMAL] = "digits within its precision and scale",
        [LM_TYPE_DATE] = "YYYY-MM-DD",
        [LM_TYPE_TIME] = "hh:mm:ss",
        [LM_TYPE_TIMESTAMP] = "YYYY-MM-DDThh:mm:ss, with no zone",
        [LM_TYPE_TIMESTAMP_NS] = "YYYY-MM-DDThh:mm:ss, with no zone",
        [LM_TYPE_TIMESTAMPTZ] = "YYYY-MM-DDThh:mm:ss+hh:mm",
        [LM_TYPE_TIMESTAMPTZ_NS] = "YYYY-MM-DDThh:mm:ss+hh:mm",
        [LM_TYPE_STRING] = "UTF-8 text",
        [LM_TYPE_UUID] = "hexadecimal digits in groups of 8-4-4-4-12",
        [LM_TYPE_FIXED] = "its bytes in Base64",
        [LM_TYPE_BINARY] = "its bytes in Base64",
    };
    return forms[kind] ?: "a column of a primitive type";
}

enum lm_code lm_value_parse(struct lm_type type, const char *text, struct lm_value *value,
                            struct lm_error *err)
{
    *value = (struct lm_value){.present = true};
    if (parse(type, text, value))
        return LM_OK;
    lm_value_clear(value);
    g_autofree char *name = lm_type_name(type);
    return lm_fail(err, LM_INVALID, "\"%s\" is not a valid %s; expected %s", text, name,
                   lm_value_form(type.kind));
}
