#include "lakemount/contract/cell.h"

#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/value/numeral.h"

enum {
    SHOWN_CHOICES_BYTES = 200
};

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

bool lm_cell_is_missing(const struct lm_contract_field *field, const char *text)
{
    return field->missing_values ? is_listed(field->missing_values, text) : !*text;
}

static bool parse_number(const struct lm_contract_field *field, const char *text, char decimal_mark,
                         struct lm_number *number)
{
    struct lm_numeral_style style = {
        .decimal_mark = field->decimal_char ? *field->decimal_char : decimal_mark,
        .group_mark = field->group_char,
        .decorated = !field->bare_number,
        .whole = field->type != LM_CONTRACT_NUMBER,
    };
    if (!field->decimal_char && field->group_char && *field->group_char == style.decimal_mark)
        style.decimal_mark = style.decimal_mark == '.' ? ',' : '.';
    return lm_numeral_parse(text, &style, number);
}

static bool parse_boolean(const struct lm_contract_field *field, const char *text,
                          struct lm_number *number)
{
    bool yes = field->true_values ? is_listed(field->true_values, text)
                                  : strcmp(text, "1") == 0 || g_ascii_strcasecmp(text, "true") == 0;
    bool no = field->false_values
                  ? is_listed(field->false_values, text)
                  : strcmp(text, "0") == 0 || g_ascii_strcasecmp(text, "false") == 0;
    *number = lm_number_from_int(yes);
    return yes || no;
}

static bool is_email(const char *text)
{
    const char *at = strchr(text, '@');
    return at && at > text && at[1] && !strchr(at + 1, '@') && !strpbrk(text, " \t\n,;");
}

static bool is_base64(const char *text)
{
    size_t body = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/");
    size_t padding = strspn(text + body, "=");
    return !text[body + padding] && padding <= 2 && (body + padding) % 4 == 0;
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

static bool parse_collection(enum lm_contract_type type, const char *text, struct lm_cell *cell)
{
    g_autoptr(cJSON) json = parse_json(text);
    cell->length = cJSON_GetArraySize(json);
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

static bool parse_list(const struct lm_contract_field *field, const char *text,
                       struct lm_cell *cell)
{
    struct lm_contract_field item_field = {.type = field->item_type, .bare_number = true};
    g_auto(GStrv) items = g_strsplit(text, field->item_delimiter ? field->item_delimiter : ",", -1);
    cell->length = g_strv_length(items);
    for (char **item = items; *item; item++) {
        struct lm_cell ignored;
        if (!lm_cell_parse(&item_field, g_strstrip(*item), '.', &ignored))
            return false;
    }
    return true;
}

static bool parse_ordered(const struct lm_contract_field *field, const char *text,
                          char decimal_mark, struct lm_number *number)
{
    int64_t duration_ms = 0;
    switch (field->type) {
    case LM_CONTRACT_INTEGER:
    case LM_CONTRACT_NUMBER:
        return parse_number(field, text, decimal_mark, number);
    case LM_CONTRACT_YEAR:
        return strlen(text) == 4 && strspn(text, G_CSET_DIGITS) == 4 &&
               lm_number_parse(text, number);
    case LM_CONTRACT_BOOLEAN:
        return parse_boolean(field, text, number);
    case LM_CONTRACT_DURATION:
        if (!lm_duration_parse(text, &duration_ms))
            return false;
        *number = lm_number_from_int(duration_ms);
        return true;
    default:
        return lm_moment_parse(field->type, field->format, text, number);
    }
}

bool lm_cell_parse(const struct lm_contract_field *field, const char *text, char decimal_mark,
                   struct lm_cell *cell)
{
    cell->text = text;
    cell->length = -1;
    cell->has_number = lm_contract_type_is_ordered(field->type);
    switch (field->type) {
    case LM_CONTRACT_ANY:
    case LM_CONTRACT_STRING:
        return !field->format || fits_string_format(field->format, text);
    case LM_CONTRACT_OBJECT:
    case LM_CONTRACT_ARRAY:
    case LM_CONTRACT_GEOJSON:
        return parse_collection(field->type, text, cell);
    case LM_CONTRACT_LIST:
        return parse_list(field, text, cell);
    case LM_CONTRACT_GEOPOINT:
        return parse_geopoint(field->format, text);
    default:
        return parse_ordered(field, text, decimal_mark, &cell->number);
    }
}

bool lm_cell_parse_plain(const struct lm_contract_field *field, const char *text,
                         struct lm_cell *cell)
{
    struct lm_contract_field plain = {.type = field->type, .group_char = "", .bare_number = true};
    if (lm_contract_type_is_ordered(field->type) && lm_cell_parse(&plain, text, '.', cell))
        return true;
    /* Marks of thousands count only where the field declares them: "1,500" is no plain number. */
    struct lm_contract_field own = *field;
    own.group_char = field->group_char ? field->group_char : "";
    return lm_cell_parse(&own, text, '.', cell);
}

char *lm_cell_expectation(const struct lm_contract_field *field)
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

void lm_cell_append_key(const struct lm_cell *cell, GString *key)
{
    if (cell->has_number)
        lm_number_append_key(&cell->number, key);
    else
        g_string_append(key, cell->text);
    g_string_append_c(key, '\0');
}

char *lm_cell_range_violation(const struct lm_contract_field *field, const struct lm_cell *cell)
{
    static const char *const phrases[] = {"below", "above", "not above", "not below"};
    for (enum lm_limit_kind kind = 0; kind < LM_LIMIT_KINDS; kind++) {
        const struct lm_limit *limit = &field->limits[kind];
        if (!limit->text)
            continue;
        if (cell->number.is_nan)
            return g_strdup_printf("can't be compared with the %s %s", lm_limit_name(kind),
                                   limit->text);
        int order = lm_number_compare(&cell->number, &limit->value);
        bool is_lower = kind == LM_MINIMUM || kind == LM_EXCLUSIVE_MINIMUM;
        if ((is_lower ? order < 0 : order > 0) || (order == 0 && kind >= LM_EXCLUSIVE_MINIMUM))
            return g_strdup_printf("is %s the %s %s%s%s", phrases[kind], lm_limit_name(kind),
                                   limit->text, field->unit ? " " : "",
                                   field->unit ? field->unit : "");
    }
    return NULL;
}

static char *length_violation(const struct lm_contract_field *field, const struct lm_cell *cell)
{
    if (field->min_length < 0 && field->max_length < 0)
        return NULL;
    int64_t length = cell->length >= 0 ? cell->length : g_utf8_strlen(cell->text, -1);
    bool too_short = length < field->min_length;
    if (!too_short && (field->max_length < 0 || length <= field->max_length))
        return NULL;
    return g_strdup_printf("has length %" G_GINT64_FORMAT ", but the %s is %" G_GINT64_FORMAT,
                           length, too_short ? "minLength" : "maxLength",
                           too_short ? field->min_length : field->max_length);
}

static char *choice_violation(const struct lm_contract_field *field, const struct lm_cell *cell)
{
    if (!field->allowed_keys)
        return NULL;
    g_autoptr(GString) key = g_string_new(NULL);
    lm_cell_append_key(cell, key);
    if (g_hash_table_contains(field->allowed_keys, key))
        return NULL;
    g_autofree char *choices = lm_json_print(field->allowed, false);
    size_t shown = lm_utf8_prefix(choices, SHOWN_CHOICES_BYTES);
    return g_strdup_printf("is not among the allowed values (enum) %.*s%s", (int)shown, choices,
                           choices[shown] ? "..." : "");
}

static char *pattern_violation(const struct lm_contract_field *field, const struct lm_cell *cell)
{
    g_autoptr(GError) failure = NULL;
    if (!field->pattern || g_regex_match_full(field->pattern, cell->text, -1, 0, 0, NULL, &failure))
        return NULL;
    return g_strdup_printf("%s the pattern %s",
                           failure ? "takes too long to match with" : "does not match",
                           field->pattern_text);
}

char *lm_cell_violation(const struct lm_contract_field *field, const struct lm_cell *cell)
{
    char *violation = lm_cell_range_violation(field, cell);
    if (!violation)
        violation = length_violation(field, cell);
    if (!violation)
        violation = choice_violation(field, cell);
    return violation ? violation : pattern_violation(field, cell);
}
