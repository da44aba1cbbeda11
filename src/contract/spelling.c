/* Text as the value of a contract's field, in Table Schema's types and spellings. */
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/values.h"
#include "lakemount/value/parse.h"

static bool is_listed(const cJSON *list, const char *text)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, list)
    {
        if (lm_text_equal(cJSON_IsString(item) ? item->valuestring : lm_json_string(item, "value"),
                          text))
            return true;
    }
    return false;
}

bool lm_contract_is_missing(const struct lm_contract_field *field, const char *text)
{
    return field->missing_values ? is_listed(field->missing_values, text) : !*text;
}

bool lm_contract_leaves_mark_open(const struct lm_contract_field *field)
{
    return (field->type == LM_CONTRACT_NUMBER || field->type == LM_CONTRACT_INTEGER) &&
           !field->decimal_char && !(field->group_char && strpbrk(field->group_char, ".,"));
}

struct lm_numeral_style lm_contract_numeral_style(const struct lm_contract_field *field,
                                                  char decimal_mark)
{
    if (field->decimal_char)
        decimal_mark = *field->decimal_char;
    else if (field->group_char && strpbrk(field->group_char, ".,"))
        decimal_mark = *field->group_char == '.' ? ',' : '.';
    return (struct lm_numeral_style){.decimal_mark = decimal_mark,
                                     .group_mark = field->group_char,
                                     .decorated = !field->bare_number,
                                     .whole = field->type == LM_CONTRACT_INTEGER};
}

bool lm_contract_read_boolean(const struct lm_contract_field *field, const char *text, bool *value)
{
    bool plain = false;
    bool is_plain = lm_parse_boolean(text, &plain);
    *value = field->true_values ? is_listed(field->true_values, text) : is_plain && plain;
    return *value ||
           (field->false_values ? is_listed(field->false_values, text) : is_plain && !plain);
}

const char *lm_contract_date_format(const struct lm_contract_field *field)
{
    return field->format && strchr(field->format, '%') ? field->format : NULL;
}

static bool parse_datetime(const struct lm_contract_field *field, const char *text,
                           struct lm_datetime *datetime)
{
    if (lm_contract_date_format(field))
        return lm_datetime_parse_format(text, field->format, datetime);
    if (field->type == LM_CONTRACT_TIME)
        return lm_datetime_parse_time(text, datetime);
    if (field->type == LM_CONTRACT_YEARMONTH)
        return strlen(text) == strlen("2026-09") &&
               lm_datetime_parse_format(text, "%Y-%m", datetime);
    bool any = field->format != NULL;
    if (!(any ? lm_datetime_parse_loosely(text, datetime) : lm_datetime_parse(text, datetime)))
        return false;
    if (datetime->time_parts > 0)
        return field->type == LM_CONTRACT_DATETIME;
    return !datetime->has_zone && (any || field->type == LM_CONTRACT_DATE);
}

static bool read_datetime(const struct lm_contract_field *field, const char *text,
                          struct lm_number *number)
{
    struct lm_datetime read;
    if (!parse_datetime(field, text, &read))
        return false;
    if (field->type == LM_CONTRACT_DATE || field->type == LM_CONTRACT_YEARMONTH)
        read = (struct lm_datetime){.days = read.days};
    *number = lm_number_from_time(read.days * 86400 + read.seconds - read.offset, read.nanoseconds);
    return true;
}

static bool is_email(const char *text)
{
    const char *at = strchr(text, '@');
    return at && at > text && at[1] && !strchr(at + 1, '@') && !strpbrk(text, " \t\n,;");
}

static bool is_base64(const char *text)
{
    g_autofree char *copy = g_strdup(text);
    size_t length = 0;
    return lm_parse_base64(copy, &length);
}

static bool fits_string_format(const char *format, const char *text)
{
    if (lm_text_equal(format, "email"))
        return is_email(text);
    if (lm_text_equal(format, "uuid"))
        return g_uuid_string_is_valid(text);
    if (lm_text_equal(format, "binary"))
        return is_base64(text);
    if (lm_text_equal(format, "uri")) {
        g_autofree char *scheme = g_uri_parse_scheme(text);
        return scheme && !strpbrk(text, " \t\n");
    }
    return true;
}

static cJSON *parse_json(const char *text)
{
    cJSON *json = NULL;
    struct lm_error ignored;
    return lm_json_parse(text, strlen(text), &json, &ignored) == LM_OK ? json : NULL;
}

static bool parse_collection(enum lm_contract_type type, const char *text)
{
    g_autoptr(cJSON) json = parse_json(text);
    if (type == LM_CONTRACT_ARRAY)
        return cJSON_IsArray(json);
    return cJSON_IsObject(json) && (type == LM_CONTRACT_OBJECT || lm_json_string(json, "type"));
}

static bool parse_geopoint(const char *format, const char *text)
{
    g_autofree char *bracketed = format ? g_strdup(text) : g_strdup_printf("[%s]", text);
    g_autoptr(cJSON) json = parse_json(bracketed);
    bool named = lm_text_equal(format, "object");
    double longitude = 0;
    double latitude = 0;
    return cJSON_GetArraySize(json) == 2 && cJSON_IsObject(json) == named &&
           lm_json_as_double(named ? lm_json_get(json, "lon") : json->child, &longitude) &&
           lm_json_as_double(named ? lm_json_get(json, "lat") : json->child->next, &latitude) &&
           ABS(longitude) <= 180 && ABS(latitude) <= 90;
}

static bool parse_list(const struct lm_contract_field *field, const char *text)
{
    struct lm_contract_field item_field = {.type = field->item_type, .bare_number = true};
    g_auto(GStrv) items = g_strsplit(text, field->item_delimiter ?: ",", -1);
    for (char **item = items; *item; item++) {
        struct lm_number ignored;
        if (!lm_contract_read(&item_field, g_strstrip(*item), '.', &ignored))
            return false;
    }
    return true;
}

static bool read_ordered(const struct lm_contract_field *field, const char *text, char decimal_mark,
                         struct lm_number *number)
{
    struct lm_numeral_style style = lm_contract_numeral_style(field, decimal_mark);
    struct lm_numeral numeral;
    int64_t duration_ms = 0;
    bool truth = false;
    bool valid = false;
    switch (field->type) {
    case LM_CONTRACT_INTEGER:
    case LM_CONTRACT_NUMBER:
        if (!lm_numeral_parse(text, &style, &numeral))
            return false;
        *number = numeral.number;
        return true;
    case LM_CONTRACT_YEAR:
        return strlen(text) == 4 && strspn(text, G_CSET_DIGITS) == 4 &&
               lm_number_parse(text, number);
    case LM_CONTRACT_BOOLEAN:
        valid = lm_contract_read_boolean(field, text, &truth);
        *number = lm_number_from_int(truth);
        return valid;
    case LM_CONTRACT_DURATION:
        valid = lm_duration_parse(text, &duration_ms);
        *number = lm_number_from_int(duration_ms);
        return valid;
    default:
        return read_datetime(field, text, number);
    }
}

/* Marks of thousands count only where the field declares them: "1,500" is no plain number. */
static bool read_plain_or_own(const struct lm_contract_field *field, const char *text,
                              struct lm_number *number)
{
    struct lm_contract_field plain = {.type = field->type, .group_char = "", .bare_number = true};
    struct lm_contract_field own = *field;
    own.group_char = field->group_char ?: "";
    return read_ordered(&plain, text, '.', number) || read_ordered(&own, text, '.', number);
}

bool lm_contract_read(const struct lm_contract_field *field, const char *text, char decimal_mark,
                      struct lm_number *number)
{
    switch (field->type) {
    case LM_CONTRACT_ANY:
    case LM_CONTRACT_STRING:
        return !field->format || fits_string_format(field->format, text);
    case LM_CONTRACT_OBJECT:
    case LM_CONTRACT_ARRAY:
    case LM_CONTRACT_GEOJSON:
        return parse_collection(field->type, text);
    case LM_CONTRACT_LIST:
        return parse_list(field, text);
    case LM_CONTRACT_GEOPOINT:
        return parse_geopoint(field->format, text);
    default:
        return decimal_mark ? read_ordered(field, text, decimal_mark, number)
                            : read_plain_or_own(field, text, number);
    }
}

int64_t lm_contract_length(const struct lm_contract_field *field, const char *text)
{
    if (field->type == LM_CONTRACT_LIST) {
        g_auto(GStrv) items = g_strsplit(text, field->item_delimiter ?: ",", -1);
        return g_strv_length(items);
    }
    if (field->type >= LM_CONTRACT_OBJECT && field->type != LM_CONTRACT_GEOPOINT) {
        g_autoptr(cJSON) json = parse_json(text);
        return cJSON_GetArraySize(json);
    }
    int64_t characters = 0;
    for (; *text; text++)
        characters += (*text & 0xc0) != 0x80;
    return characters;
}

char *lm_contract_expectation(const struct lm_contract_field *field)
{
    static const char *const expectations[LM_CONTRACT_GEOJSON + 1] = {
        [LM_CONTRACT_INTEGER] = "an integer",
        [LM_CONTRACT_NUMBER] = "a number",
        [LM_CONTRACT_BOOLEAN] = "a boolean (\"trueValues\" and \"falseValues\" list others)",
        [LM_CONTRACT_DATE] = "a date like 2026-09-30 (others need a \"format\" like %d.%m.%Y)",
        [LM_CONTRACT_TIME] = "a time like 18:30:00 (others need a \"format\" like %I:%M %p)",
        [LM_CONTRACT_DATETIME] = "a datetime like 2026-09-30T18:30:00 (others need a \"format\")",
        [LM_CONTRACT_YEAR] = "a year of four digits",
        [LM_CONTRACT_YEARMONTH] = "a month such as 2026-09",
        [LM_CONTRACT_DURATION] = "a duration such as P1DT12H",
        [LM_CONTRACT_OBJECT] = "a JSON object",
        [LM_CONTRACT_ARRAY] = "a JSON array",
        [LM_CONTRACT_LIST] = "a list of the field's \"itemType\"",
        [LM_CONTRACT_GEOPOINT] = "a longitude and a latitude",
        [LM_CONTRACT_GEOJSON] = "a GeoJSON object",
    };
    const char *type = lm_contract_type_name(field->type);
    if (field->format)
        return g_strdup_printf("a %s in the contract's format \"%s\"", type, field->format);
    if (field->decimal_char && field->type == LM_CONTRACT_NUMBER)
        return g_strdup_printf("a number with the contract's decimalChar \"%s\"",
                               field->decimal_char);
    return g_strdup(expectations[field->type] ? expectations[field->type] : type);
}
