#include "lakemount/base/properties.h"

#include "lakemount/base/log.h"

GHashTable *lm_properties_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void lm_properties_set(GHashTable *properties, const char *key, const char *value)
{
    g_hash_table_insert(properties, g_strdup(key), g_strdup(value));
}

const char *lm_properties_get(GHashTable *properties, const char *key)
{
    const char *value = properties ? g_hash_table_lookup(properties, key) : NULL;
    return value && *value ? value : NULL;
}

enum lm_code lm_properties_read_flag(GHashTable *properties, const char *key, bool *value,
                                     struct lm_error *err)
{
    static const char *const truths[] = {"true", "yes", "on", "1", NULL};
    static const char *const falsehoods[] = {"false", "no", "off", "0", NULL};
    const char *text = lm_properties_get(properties, key);
    if (!text)
        return LM_OK;
    g_autofree char *word = g_strstrip(g_ascii_strdown(text, -1));
    if (!g_strv_contains(truths, word) && !g_strv_contains(falsehoods, word))
        return lm_fail(err, LM_INVALID, "%s is \"%.40s\"; set it to true or false", key, text);
    *value = g_strv_contains(truths, word);
    return LM_OK;
}

bool lm_properties_flag(GHashTable *properties, const char *key, bool fallback)
{
    bool value = fallback;
    struct lm_error err;
    if (lm_properties_read_flag(properties, key, &value, &err) != LM_OK)
        lm_log(LM_WARNING, "%s; using the default, %s", err.text, fallback ? "true" : "false");
    return value;
}

static void set_entry(void *key, void *value, void *properties)
{
    lm_properties_set(properties, key, value);
}

void lm_properties_merge(GHashTable *properties, GHashTable *source)
{
    if (source)
        g_hash_table_foreach(source, set_entry, properties);
}

void lm_properties_merge_json(GHashTable *properties, const cJSON *source)
{
    for (const cJSON *item = cJSON_IsObject(source) ? source->child : NULL; item;
         item = item->next) {
        if (cJSON_IsString(item))
            lm_properties_set(properties, item->string, item->valuestring);
    }
}
