#include "lakemount/base/properties.h"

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

bool lm_properties_flag(GHashTable *properties, const char *key, bool fallback)
{
    static const char *const truths[] = {"true", "yes", "on", "1", NULL};
    const char *value = lm_properties_get(properties, key);
    if (!value)
        return fallback;
    g_autofree char *lowered = g_ascii_strdown(value, -1);
    return g_strv_contains(truths, lowered);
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
