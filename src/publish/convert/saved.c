/* A conversion's record in the state directory. A file's partition and metrics are one GVariant,
 * since as JSON they would take ten times the memory. */
#include "lakemount/stage/record.h"
#include "publish/convert/convert.h"

#define RECORD LM_CONVERTED_DIRECTORY "/conversion.json"
#define VALUE "(bxday)"
#define METRICS "(iiiixxxx" VALUE VALUE ")"
#define ENTRY "(xxa" VALUE "a" METRICS "ax)"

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
    GVariantBuilder columns = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" METRICS));
    for (size_t i = 0; i < entry->partition_count; i++)
        g_variant_builder_add_value(&partition, pack_value(&entry->partition[i]));
    for (size_t i = 0; i < entry->column_count; i++) {
        const struct lm_column_metrics *column = &entry->columns[i];
        g_variant_builder_add(&columns, "(iiiixxxx@" VALUE "@" VALUE ")", column->field_id,
                              (int)column->type.kind, column->type.precision, column->type.scale,
                              column->size, column->values, column->nulls, column->nans,
                              pack_value(&column->lower), pack_value(&column->upper));
    }
    g_autoptr(GVariant) packed = g_variant_ref_sink(g_variant_new(
        "(xxa" VALUE "a" METRICS "@ax)", entry->size, entry->records, &partition, &columns,
        g_variant_new_fixed_array(G_VARIANT_TYPE_INT64, entry->split_offsets, entry->split_count,
                                  sizeof(int64_t))));
    return g_base64_encode(g_variant_get_data(packed), g_variant_get_size(packed));
}

static struct lm_column_metrics unpack_metrics(GVariant *columns, size_t index)
{
    g_autoptr(GVariant) packed = g_variant_get_child_value(columns, index);
    struct lm_column_metrics column = {.lower = unpack_value(packed, 8),
                                       .upper = unpack_value(packed, 9)};
    int kind = 0;
    g_variant_get(packed, "(iiiixxxx**)", &column.field_id, &kind, &column.type.precision,
                  &column.type.scale, &column.size, &column.values, &column.nulls, &column.nans,
                  NULL, NULL);
    column.type.kind = CLAMP(kind, 0, LM_TYPE_OTHER);
    return column;
}

static struct lm_new_file unpack_entry(const char *text)
{
    size_t size = 0;
    void *bytes = g_base64_decode(text, &size);
    g_autoptr(GVariant) packed = g_variant_ref_sink(
        g_variant_new_from_data(G_VARIANT_TYPE(ENTRY), bytes, size, FALSE, g_free, bytes));
    g_autoptr(GVariant) partition = NULL;
    g_autoptr(GVariant) columns = NULL;
    g_autoptr(GVariant) splits = NULL;
    struct lm_new_file entry = {.format = LM_FORMAT_PARQUET};
    g_variant_get(packed, "(xx***)", &entry.size, &entry.records, &partition, &columns, &splits);
    entry.partition_count = g_variant_n_children(partition);
    entry.partition = g_new(struct lm_value, entry.partition_count);
    for (size_t i = 0; i < entry.partition_count; i++)
        entry.partition[i] = unpack_value(partition, i);
    entry.column_count = g_variant_n_children(columns);
    entry.columns = g_new(struct lm_column_metrics, entry.column_count);
    for (size_t i = 0; i < entry.column_count; i++)
        entry.columns[i] = unpack_metrics(columns, i);
    const void *offsets = g_variant_get_fixed_array(splits, &entry.split_count, sizeof(int64_t));
    entry.split_offsets = g_memdup2(offsets, entry.split_count * sizeof(int64_t));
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
        lm_json_set_string(item, "entry", entry);
    }
    return lm_record_write_unsynced(stage->directory, RECORD, record, err);
}

static bool load_file(const struct lm_stage *stage, const cJSON *item,
                      struct lm_conversion *conversion)
{
    struct lm_new_file entry = unpack_entry(lm_json_string(item, "entry") ?: "");
    struct lm_staged_file file = {.path = g_strdup(lm_json_string(item, "path")),
                                  .size = (uint64_t)entry.size,
                                  .local_path = g_strdup(lm_json_string(item, "local-path"))};
    struct lm_error ignored;
    bool intact = file.path && file.local_path && entry.size > 0 &&
                  lm_staged_hash(stage->fd, &file, &ignored) == LM_OK &&
                  g_strcmp0(file.sha256, lm_json_string(item, "sha256")) == 0;
    g_array_append_val(conversion->entries, entry);
    g_array_append_val(conversion->files, file);
    return intact;
}

struct lm_conversion *lm_conversion_load(const struct lm_stage *stage)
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
    cJSON_ArrayForEach(item, lm_json_get(record, "files"))
    {
        if (!load_file(stage, item, conversion))
            return NULL;
    }
    return g_steal_pointer(&conversion);
}
