/* A conversion's record in the state directory. A file's size and partition are one GVariant, which
 * keeps any value exact. Its metrics are in its own footer. */
#include "lakemount/iceberg/datafile/placement.h"
#include "lakemount/stage/record.h"
#include "publish/convert/convert.h"

#define RECORD LM_CONVERTED_DIRECTORY "/conversion.json"
#define VALUE "(bxday)"
#define ENTRY "(xa" VALUE ")"

static GVariant *pack_value(const struct lm_value *value)
{
    return g_variant_new(
        "(bxd@ay)", value->present, value->integer, value->real,
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value->bytes, value->length, 1));
}

static struct lm_value unpack_value(GVariant *parent, size_t index)
{
    gboolean present = FALSE;
    int64_t integer = 0;
    double real = 0;
    g_autoptr(GVariant) bytes = NULL;
    g_variant_get_child(parent, index, "(bxd@ay)", &present, &integer, &real, &bytes);
    size_t length = 0;
    const void *data = g_variant_get_fixed_array(bytes, &length, 1);
    struct lm_value value = present ? lm_value_of_bytes(data ?: "", length) : (struct lm_value){0};
    value.integer = integer;
    value.real = real;
    return value;
}

static char *pack_entry(const struct lm_new_file *entry)
{
    GVariantBuilder partition = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" VALUE));
    for (size_t i = 0; i < entry->partition_count; i++)
        g_variant_builder_add_value(&partition, pack_value(&entry->partition[i]));
    g_autoptr(GVariant) packed = g_variant_ref_sink(g_variant_new(ENTRY, entry->size, &partition));
    return g_base64_encode(g_variant_get_data(packed), g_variant_get_size(packed));
}

static struct lm_new_file unpack_entry(const char *text)
{
    size_t size = 0;
    void *bytes = g_base64_decode(text, &size);
    g_autoptr(GVariant) packed = g_variant_ref_sink(
        g_variant_new_from_data(G_VARIANT_TYPE(ENTRY), bytes, size, FALSE, g_free, bytes));
    g_autoptr(GVariant) partition = NULL;
    struct lm_new_file entry = {.format = LM_FORMAT_PARQUET};
    g_variant_get(packed, "(x*)", &entry.size, &partition);
    entry.partition_count = g_variant_n_children(partition);
    entry.partition = g_new(struct lm_value, entry.partition_count);
    for (size_t i = 0; i < entry.partition_count; i++)
        entry.partition[i] = unpack_value(partition, i);
    return entry;
}

enum lm_code lm_conversion_save(const struct lm_stage *stage, struct lm_conversion *conversion,
                                struct lm_error *err)
{
    LM_TRY(lm_staged_hash_all(stage->fd, (void *)conversion->files->data, conversion->files->len,
                              err));
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set_string(record, "key", conversion->key);
    lm_json_set(record, "schema", lm_schema_to_json(conversion->schema));
    cJSON *notes = cJSON_AddArrayToObject(record, "notes");
    for (guint i = 0; i < conversion->notes->len; i++)
        cJSON_AddItemToArray(notes, cJSON_CreateString(conversion->notes->pdata[i]));
    cJSON *rows = cJSON_AddArrayToObject(record, "source-rows");
    for (guint i = 0; i < conversion->source_rows->len; i++)
        cJSON_AddItemToArray(rows,
                             lm_json_new_int(g_array_index(conversion->source_rows, int64_t, i)));
    cJSON *files = cJSON_AddArrayToObject(record, "files");
    for (guint i = 0; i < conversion->files->len; i++) {
        const struct lm_staged_file *file =
            &g_array_index(conversion->files, struct lm_staged_file, i);
        g_autofree char *entry =
            pack_entry(&g_array_index(conversion->entries, struct lm_new_file, i));
        cJSON *item = lm_json_append_object(files);
        lm_json_set_string(item, "path", file->path);
        lm_json_set_string(item, "local-path", file->local_path);
        lm_json_set_string(item, "sha256", file->sha256);
        lm_json_set_string(item, "placement", entry);
    }
    return lm_record_write_unsynced(stage->directory, RECORD, record, err);
}

static bool load_file(const struct lm_stage *stage, const cJSON *item,
                      const struct lm_metrics_sink *metrics, struct lm_conversion *conversion)
{
    struct lm_new_file entry = unpack_entry(lm_json_string(item, "placement") ?: "");
    struct lm_staged_file file = {.path = g_strdup(lm_json_string(item, "path")),
                                  .size = (uint64_t)entry.size,
                                  .local_path = g_strdup(lm_json_string(item, "local-path"))};
    struct lm_error ignored;
    bool intact = file.path && file.local_path && entry.size > 0 &&
                  lm_staged_hash(stage->fd, &file, &ignored) == LM_OK &&
                  g_strcmp0(file.sha256, lm_json_string(item, "sha256")) == 0 &&
                  lm_collect_written_metrics(stage->fd, file.local_path, conversion->schema->root,
                                             metrics, &entry, &ignored) == LM_OK;
    g_array_append_val(conversion->entries, entry);
    g_array_append_val(conversion->files, file);
    return intact;
}

struct lm_conversion *lm_conversion_load(const struct lm_stage *stage, GHashTable *properties)
{
    struct lm_error ignored;
    g_autoptr(cJSON) record = NULL;
    g_autoptr(lm_conversion) conversion = lm_conversion_new();
    if (lm_record_read(stage->directory, RECORD, &record, &ignored) != LM_OK ||
        !lm_json_get(record, "files") ||
        lm_schema_parse(lm_json_get(record, "schema"), &conversion->schema, &ignored) != LM_OK)
        return NULL;
    conversion->key = g_strdup(lm_json_string(record, "key") ?: "");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, lm_json_get(record, "notes"))
        lm_note(conversion->notes, "%s", cJSON_GetStringValue(item) ?: "");
    cJSON_ArrayForEach(item, lm_json_get(record, "source-rows"))
    {
        int64_t rows = 0;
        lm_json_as_int(item, &rows);
        g_array_append_val(conversion->source_rows, rows);
    }
    LM_SCOPED struct lm_scratch_buffer *buffer = lm_scratch_buffer_new();
    cJSON_ArrayForEach(item, lm_json_get(record, "files"))
    {
        if (!load_file(stage, item, &(struct lm_metrics_sink){properties, buffer}, conversion))
            return NULL;
    }
    return g_steal_pointer(&conversion);
}
