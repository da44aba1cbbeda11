/* One entry of a contract's "fields". */
#include <string.h>

#include "contract/parse.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/values.h"

/* By lm_contract_type. */
static const char *const type_names[] = {"any",      "string", "integer",  "number", "boolean",
                                         "date",     "time",   "datetime", "year",   "yearmonth",
                                         "duration", "object", "array",    "list",   "geopoint",
                                         "geojson",  NULL};

const char *lm_contract_type_name(enum lm_contract_type type)
{
    return type_names[type];
}

bool lm_contract_type_is_ordered(enum lm_contract_type type)
{
    return type >= LM_CONTRACT_INTEGER && type <= LM_CONTRACT_DURATION;
}

const char *lm_limit_name(enum lm_limit_kind kind)
{
    static const char *const names[] = {"minimum", "maximum", "exclusiveMinimum",
                                        "exclusiveMaximum"};
    return names[kind];
}

static enum lm_code parse_type(const char *name, enum lm_contract_type *type, struct lm_error *err)
{
    for (*type = LM_CONTRACT_ANY; type_names[*type]; ++*type)
        if (!name || strcmp(name, type_names[*type]) == 0)
            return LM_OK;
    g_autofree char *known = g_strjoinv(", ", (char **)type_names);
    return lm_fail(err, LM_INVALID, "unknown type \"%s\"; use one of %s", name, known);
}

static bool format_is_known(enum lm_contract_type type, const char *format)
{
    switch (type) {
    case LM_CONTRACT_STRING:
        return g_strv_contains((const char *[]){"email", "uri", "uuid", "binary", NULL}, format);
    case LM_CONTRACT_DATE:
    case LM_CONTRACT_TIME:
    case LM_CONTRACT_DATETIME:
    case LM_CONTRACT_YEARMONTH:
        return strcmp(format, "any") == 0 ||
               (strchr(format, '%') && !lm_datetime_unknown_directive(format));
    case LM_CONTRACT_GEOPOINT:
        return strcmp(format, "array") == 0 || strcmp(format, "object") == 0;
    case LM_CONTRACT_GEOJSON:
        return strcmp(format, "topojson") == 0;
    default:
        return false;
    }
}

static enum lm_code parse_format(struct lm_contract_field *field, struct lm_error *err)
{
    const char *format = lm_json_string(field->json, "format");
    if (!format || strcmp(format, "default") == 0)
        return LM_OK;
    field->format = g_str_has_prefix(format, "fmt:") ? format + strlen("fmt:") : format;
    if (format_is_known(field->type, field->format))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "format \"%s\" is not one for type %s; dates and times take a pattern such as "
                   "\"%%d.%%m.%%Y %%H:%%M:%%S\", and strings email, uri, uuid or binary",
                   format, type_names[field->type]);
}

static enum lm_code parse_spelling(struct lm_contract_field *field, struct lm_error *err)
{
    const cJSON *json = field->json;
    field->decimal_char = lm_json_string(json, "decimalChar");
    field->group_char = lm_json_string(json, "groupChar");
    field->bare_number = !cJSON_IsFalse(lm_json_get(json, "bareNumber"));
    field->true_values = lm_json_get(json, "trueValues");
    field->false_values = lm_json_get(json, "falseValues");
    field->item_delimiter = lm_json_string(json, "delimiter");
    if (field->decimal_char &&
        (strlen(field->decimal_char) != 1 || !strchr(".,", *field->decimal_char) ||
         lm_text_equal(field->decimal_char, field->group_char)))
        return lm_fail(err, LM_INVALID,
                       "\"decimalChar\" must be \".\" or \",\", and not the \"groupChar\"");
    LM_TRY(parse_type(lm_json_string(json, "itemType"), &field->item_type, err));
    if (field->item_type == LM_CONTRACT_LIST || lm_text_equal(field->item_delimiter, ""))
        return lm_fail(err, LM_INVALID, "a list needs a \"delimiter\", and can't hold lists");
    return parse_format(field, err);
}

static const char *literal_text(const cJSON *json)
{
    return cJSON_IsBool(json) ? (cJSON_IsTrue(json) ? "true" : "false") : json->valuestring;
}

static enum lm_code parse_literal(const struct lm_contract_field *field, const char *key,
                                  const cJSON *json, struct lm_number *number, struct lm_error *err)
{
    const char *text = literal_text(json);
    *number = (struct lm_number){0};
    if (text && lm_contract_read(field, text, 0, number) && !number->is_nan)
        return LM_OK;
    /* JSON has one kind of number, so 1e6 and 0.0 are fair bounds for an integer. */
    if (cJSON_IsRaw(json) && field->type == LM_CONTRACT_INTEGER && lm_number_parse(text, number))
        return LM_OK;
    g_autofree char *shown = lm_json_print(json, false);
    g_autofree char *expected = lm_contract_expectation(field);
    return lm_fail(err, LM_INVALID, "\"%s\" has %.80s, which is not %s", key, shown, expected);
}

static enum lm_code parse_limits(struct lm_contract_field *field, const cJSON *constraints,
                                 struct lm_error *err)
{
    for (enum lm_limit_kind kind = 0; kind < LM_LIMIT_KINDS; kind++) {
        const cJSON *json = lm_json_get(constraints, lm_limit_name(kind));
        struct lm_number number;
        if (!json)
            continue;
        if (!lm_contract_type_is_ordered(field->type) || field->type == LM_CONTRACT_BOOLEAN)
            return lm_fail(err, LM_INVALID,
                           "\"%s\" does not apply to type %s; give the field a \"type\" such as "
                           "number, integer or date",
                           lm_limit_name(kind), type_names[field->type]);
        LM_TRY(parse_literal(field, lm_limit_name(kind), json, &number, err));
        field->limits[kind] = (struct lm_limit){json->valuestring, number};
    }
    const struct lm_limit *low = &field->limits[LM_MINIMUM];
    const struct lm_limit *high = &field->limits[LM_MAXIMUM];
    if (low->text && high->text && lm_number_compare(&low->value, &high->value) > 0)
        return lm_fail(err, LM_INVALID, "the minimum %s is above the maximum %s; swap them",
                       low->text, high->text);
    return LM_OK;
}

static enum lm_code parse_pattern(struct lm_contract_field *field, struct lm_error *err)
{
    if (!field->pattern_text)
        return LM_OK;
    /* Compiled alone first, so that its brackets can't pair with those put round it. */
    g_autoptr(GError) failure = NULL;
    g_autoptr(GRegex) alone = g_regex_new(field->pattern_text, 0, 0, &failure);
    g_autofree char *whole =
        g_strdup_printf("(*LIMIT_MATCH=%d)(*LIMIT_HEAP=%d)\\A(?:%s)\\z", LM_PATTERN_MAX_STEPS,
                        LM_PATTERN_MAX_BYTES >> 10, field->pattern_text);
    field->pattern = alone ? g_regex_new(whole, 0, 0, &failure) : NULL;
    return field->pattern ? LM_OK : lm_fail(err, LM_INVALID, "\"pattern\": %s", failure->message);
}

static void free_key(void *key)
{
    g_string_free(key, true);
}

static enum lm_code parse_allowed(struct lm_contract_field *field, struct lm_error *err)
{
    if (!field->allowed)
        return LM_OK;
    field->allowed_keys =
        g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal, free_key, NULL);
    for (const cJSON *item = field->allowed->child; item; item = item->next) {
        const cJSON *literal = lm_json_get(item, "value") ?: item;
        struct lm_number number;
        if (cJSON_IsNull(item))
            continue;
        LM_TRY(parse_literal(field, field->allowed->string, literal, &number, err));
        const char *text = literal_text(literal);
        GString *key = g_string_new(NULL);
        lm_contract_append_key(field, (struct lm_bytes){text, strlen(text)}, &number, key);
        g_hash_table_add(field->allowed_keys, key);
    }
    return LM_OK;
}

static enum lm_code parse_constraints(struct lm_contract *contract, struct lm_contract_field *field,
                                      struct lm_error *err)
{
    const cJSON *constraints = lm_json_get(field->json, "constraints");
    if (constraints)
        LM_TRY(lm_contract_check_keys(contract, constraints, LM_LEVEL_CONSTRAINTS, err));
    field->required = cJSON_IsTrue(lm_json_get(constraints, "required"));
    field->min_length = lm_json_int(constraints, "minLength", -1);
    field->max_length = lm_json_int(constraints, "maxLength", -1);
    field->pattern_text = lm_json_string(constraints, "pattern");
    field->allowed = lm_json_get(constraints, "enum");
    if (!field->allowed)
        field->allowed = lm_json_get(field->json, "categories");
    LM_TRY(parse_limits(field, constraints, err));
    LM_TRY(parse_pattern(field, err));
    return parse_allowed(field, err);
}

enum lm_code lm_contract_field_parse(struct lm_contract *contract, const cJSON *json,
                                     struct lm_contract_field *field, struct lm_error *err)
{
    field->json = json;
    field->name = lm_json_string(json, "name");
    LM_TRY(lm_contract_check_keys(contract, json, LM_LEVEL_FIELD, err));
    if (!field->name || !*field->name)
        return lm_fail(err, LM_INVALID, "it needs a \"name\"");
    field->unit = lm_json_string(json, "unit");
    field->missing_values = lm_json_get(json, "missingValues");
    if (!field->missing_values)
        field->missing_values = lm_json_get(lm_json_get(contract->json, "schema"), "missingValues");
    LM_TRY(parse_type(lm_json_string(json, "type"), &field->type, err));
    LM_TRY(parse_spelling(field, err));
    return parse_constraints(contract, field, err);
}

void lm_contract_field_clear(struct lm_contract_field *field)
{
    g_clear_pointer(&field->pattern, g_regex_unref);
    g_clear_pointer(&field->allowed_keys, g_hash_table_unref);
}
