/* A field's constraints, applied to one value. */
#include "contract/parse.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/values.h"

enum {
    SHOWN_CHOICES_BYTES = 200
};

void lm_contract_append_key(const struct lm_contract_field *field, struct lm_bytes text,
                            const struct lm_number *number, GString *key)
{
    if (lm_contract_type_is_ordered(field->type)) {
        lm_number_append_key(number, key);
        g_string_append_c(key, '\0');
    } else {
        g_string_append_len(key, (const char *)&text.length, sizeof text.length);
        g_string_append_len(key, text.data, (gssize)text.length);
    }
}

char *lm_contract_range_violation(const struct lm_contract_field *field,
                                  const struct lm_number *number)
{
    static const char *const phrases[] = {"below", "above", "not above", "not below"};
    for (enum lm_limit_kind kind = 0; kind < LM_LIMIT_KINDS; kind++) {
        const struct lm_limit *limit = &field->limits[kind];
        if (!limit->text)
            continue;
        if (number->is_nan)
            return g_strdup_printf("can't be compared with the %s %s", lm_limit_name(kind),
                                   limit->text);
        int order = lm_number_compare(number, &limit->value);
        bool is_lower = kind == LM_MINIMUM || kind == LM_EXCLUSIVE_MINIMUM;
        if ((is_lower ? order < 0 : order > 0) || (order == 0 && kind >= LM_EXCLUSIVE_MINIMUM))
            return g_strdup_printf("is %s the %s %s%s%s", phrases[kind], lm_limit_name(kind),
                                   limit->text, field->unit ? " " : "",
                                   field->unit ? field->unit : "");
    }
    return NULL;
}

char *lm_contract_length_violation(const struct lm_contract_field *field, int64_t length)
{
    bool too_short = length < field->min_length;
    if (!too_short && (field->max_length < 0 || length <= field->max_length))
        return NULL;
    return g_strdup_printf("has length %" G_GINT64_FORMAT ", but the %s is %" G_GINT64_FORMAT,
                           length, too_short ? "minLength" : "maxLength",
                           too_short ? field->min_length : field->max_length);
}

char *lm_contract_enum_violation(const struct lm_contract_field *field, const GString *key)
{
    if (g_hash_table_contains(field->allowed_keys, key))
        return NULL;
    g_autofree char *choices = lm_json_print(field->allowed, false);
    size_t shown = lm_utf8_prefix(choices, SHOWN_CHOICES_BYTES);
    return g_strdup_printf("is not among the allowed values (enum) %.*s%s", (int)shown, choices,
                           choices[shown] ? "..." : "");
}

char *lm_contract_pattern_violation(const struct lm_contract_field *field, struct lm_bytes text)
{
    g_autoptr(GError) failure = NULL;
    if (lm_utf8_valid_length(text.data, text.length) == text.length &&
        g_regex_match_full(field->pattern, text.data, (gssize)text.length, 0, 0, NULL, &failure))
        return NULL;
    if (!failure)
        return g_strdup_printf("does not match the pattern %s", field->pattern_text);
    return g_strdup_printf("takes too long to match with the pattern %s: the limit is %d million "
                           "steps and %d MiB for a value (a class such as [\\s\\S]* needs far less "
                           "than a repeated group)",
                           field->pattern_text, LM_PATTERN_MAX_STEPS / 1000000,
                           LM_PATTERN_MAX_BYTES >> 20);
}
