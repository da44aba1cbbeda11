/* How one contract differs from another, and which differences break their readers. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/contract.h"

enum {
    SHOWN_BYTES = 120
};

static void change_free(void *pointer)
{
    struct lm_contract_change *change = pointer;
    g_free(change->text);
    g_free(change);
}

static struct lm_contract_change *add_change(GPtrArray *changes, char *text)
{
    struct lm_contract_change *change = g_new0(struct lm_contract_change, 1);
    change->text = text;
    g_ptr_array_add(changes, change);
    return change;
}

static char *abridge(const char *text)
{
    size_t length = text ? lm_utf8_prefix(text, SHOWN_BYTES) : 0;
    return text ? g_strdup_printf("%.*s%s", (int)length, text, text[length] ? "..." : "") : NULL;
}

/* Gives the change, or NULL if there is none. */
static struct lm_contract_change *diff_key(GPtrArray *changes, const char *prefix, const char *key,
                                           const cJSON *before, const cJSON *after)
{
    const cJSON *old_value = lm_json_get(before, key);
    const cJSON *new_value = lm_json_get(after, key);
    g_autofree char *old_text = old_value ? lm_json_print(old_value, false) : NULL;
    g_autofree char *new_text = new_value ? lm_json_print(new_value, false) : NULL;
    if (lm_text_equal(old_text, new_text))
        return NULL;
    g_autofree char *from = abridge(old_text);
    g_autofree char *to = abridge(new_text);
    if (!from)
        return add_change(changes, g_strdup_printf("%s%s set to %s", prefix, key, to));
    if (!to)
        return add_change(changes, g_strdup_printf("%s%s %s removed", prefix, key, from));
    return add_change(changes,
                      g_strdup_printf("%s%s changed from %s to %s", prefix, key, from, to));
}

static void diff_object(GPtrArray *changes, const char *prefix, const cJSON *before,
                        const cJSON *after, const char *const *except)
{
    const cJSON *sides[] = {before, after};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++)
        for (const cJSON *value = sides[i] ? sides[i]->child : NULL; value; value = value->next)
            if (!g_strv_contains(except, value->string) && g_hash_table_add(seen, value->string))
                diff_key(changes, prefix, value->string, before, after);
}

static bool is_stated(const struct lm_contract_field *field, const char *key)
{
    const char *value = lm_json_string(field->json, key);
    return value && (strcmp(key, "unit") == 0 || strcmp(value, "any") != 0);
}

/* Stating a unit or type for the first time breaks nobody. Taking one away does, or it could come
 * back as another in two steps. */
static void diff_field(GPtrArray *changes, const struct lm_contract_field *before,
                       const struct lm_contract_field *after)
{
    g_autofree char *prefix = g_strdup_printf("field \"%s\": ", before->name);
    for (const char *const *key = (const char *[]){"unit", "type", "itemType", NULL}; *key; key++) {
        struct lm_contract_change *change =
            diff_key(changes, prefix, *key, before->json, after->json);
        if (change && is_stated(before, *key)) {
            change->breaking = true;
            change->redefines = is_stated(after, *key);
        }
    }
    diff_object(changes, prefix, before->json, after->json,
                (const char *[]){"unit", "type", "itemType", "constraints", NULL});
    diff_object(changes, prefix, lm_json_get(before->json, "constraints"),
                lm_json_get(after->json, "constraints"), (const char *[]){NULL});
}

GPtrArray *lm_contract_diff(const struct lm_contract *before, const struct lm_contract *after)
{
    GPtrArray *changes = g_ptr_array_new_with_free_func(change_free);
    for (size_t i = 0; i < before->field_count; i++) {
        const struct lm_contract_field *field = &before->fields[i];
        const struct lm_contract_field *successor = lm_contract_field(after, field->name);
        if (successor) {
            diff_field(changes, field, successor);
            continue;
        }
        struct lm_contract_change *change =
            add_change(changes, g_strdup_printf("field \"%s\" dropped", field->name));
        change->breaking = true;
    }
    for (size_t i = 0; i < after->field_count; i++)
        if (!lm_contract_field(before, after->fields[i].name))
            add_change(changes, g_strdup_printf("field \"%s\" added", after->fields[i].name));
    diff_object(changes, "", lm_json_get(before->json, "schema"),
                lm_json_get(after->json, "schema"), (const char *[]){"fields", NULL});
    diff_object(changes, "", before->json, after->json, (const char *[]){"schema", NULL});
    return changes;
}
