/* The name mapping, by which engines find the columns of files that carry no field ids. Entries are
 * only ever added: files published earlier depend on those that are there. */
#include <string.h>

#include "lakemount/iceberg/datafile/name_mapping.h"

#define MAPPING_PROPERTY "schema.name-mapping.default"

struct extension {
    GHashTable *needed_ids;
    bool changed;
};

static cJSON *array_in(cJSON *entry, const char *key)
{
    cJSON *array = lm_json_get(entry, key);
    return cJSON_IsArray(array) ? array : lm_json_set(entry, key, cJSON_CreateArray());
}

static void index_entries(cJSON *entries, GHashTable *by_id, GHashTable *by_name)
{
    cJSON *entry;
    cJSON_ArrayForEach(entry, entries)
    {
        if (!cJSON_IsObject(entry))
            continue;
        g_hash_table_insert(by_id, GINT_TO_POINTER(lm_json_int(entry, "field-id", -1)), entry);
        const cJSON *name;
        cJSON_ArrayForEach(name, lm_json_get(entry, "names"))
        {
            if (cJSON_IsString(name))
                g_hash_table_insert(by_name, name->valuestring, entry);
        }
    }
}

static enum lm_code extend(struct extension *extension, cJSON *entries,
                           const struct lm_field *parent, struct lm_error *err)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    index_entries(entries, by_id, by_name);
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        cJSON *entry = g_hash_table_lookup(by_id, GINT_TO_POINTER(field->id));
        const cJSON *holder = g_hash_table_lookup(by_name, field->name);
        if (holder && holder != entry) {
            if (!g_hash_table_contains(extension->needed_ids, GINT_TO_POINTER(field->id)))
                continue;
            return lm_fail(err, LM_INVALID,
                           "the table's name mapping gives the name \"%s\" to a column that was "
                           "dropped or renamed, so engines would mix the two up; use the column's "
                           "present name or a new one, or write the files with field ids",
                           field->name);
        }
        if (!entry) {
            entry = lm_json_append_object(entries);
            lm_json_set_int(entry, "field-id", field->id);
        }
        if (!holder) {
            cJSON_AddItemToArray(array_in(entry, "names"), cJSON_CreateString(field->name));
            extension->changed = true;
        }
        if (field->children->len > 0)
            LM_TRY(extend(extension, array_in(entry, "fields"), field, err));
    }
    return LM_OK;
}

static enum lm_code parse_mapping(const struct lm_metadata *metadata, cJSON **mapping,
                                  struct lm_error *err)
{
    const char *text = metadata ? lm_properties_get(metadata->properties, MAPPING_PROPERTY) : NULL;
    if (!text)
        *mapping = cJSON_CreateArray();
    else if (lm_json_parse(text, strlen(text), mapping, err) != LM_OK || !cJSON_IsArray(*mapping))
        return lm_fail(err, LM_CORRUPT,
                       "the table's property " MAPPING_PROPERTY
                       " is not a JSON array; repair it with an engine");
    return LM_OK;
}

enum lm_code lm_name_mapping_extend(const struct lm_table *table, const struct lm_schema *schema,
                                    GHashTable *needed_ids, GHashTable *properties,
                                    struct lm_error *err)
{
    /* A catalog may have renumbered a draft's columns, and no file depends on its mapping yet. */
    g_autoptr(cJSON) mapping = NULL;
    LM_TRY(parse_mapping(table && !table->draft ? table->metadata : NULL, &mapping, err));
    struct extension extension = {.needed_ids = needed_ids};
    LM_TRY(extend(&extension, mapping, schema->root, err));
    if (extension.changed) {
        g_autofree char *text = lm_json_print(mapping, false);
        lm_properties_set(properties, MAPPING_PROPERTY, text);
    }
    return LM_OK;
}

static void collect_names(const cJSON *entries, GHashTable *names)
{
    const cJSON *entry;
    cJSON_ArrayForEach(entry, entries)
    {
        int64_t id = lm_json_int(entry, "field-id", -1);
        collect_names(lm_json_get(entry, "fields"), names);
        if (id < 0 || id > INT32_MAX)
            continue;
        GPtrArray *own = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(names, GINT_TO_POINTER(id), own);
        const cJSON *name;
        cJSON_ArrayForEach(name, lm_json_get(entry, "names"))
        {
            if (cJSON_IsString(name))
                g_ptr_array_add(own, g_strdup(name->valuestring));
        }
    }
}

enum lm_code lm_name_mapping_names(const struct lm_metadata *metadata, GHashTable **names,
                                   struct lm_error *err)
{
    g_autoptr(cJSON) mapping = NULL;
    LM_TRY(parse_mapping(metadata, &mapping, err));
    *names = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    collect_names(mapping, *names);
    return LM_OK;
}
