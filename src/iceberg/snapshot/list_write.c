#include "iceberg/snapshot/manifest_schema.h"
#include "iceberg/snapshot/manifest_write.h"

struct list {
    const struct lm_new_snapshot *snapshot;
    struct lm_avro_writer *writer;
    int64_t next_row_id;
};

enum lm_code lm_list_read_row_ids(const struct lm_manifest_list *list, struct lm_list_row *rows,
                                  struct lm_error *err)
{
    static const struct lm_avro_wanted first_row_id = {520, "first_row_id", NULL, 0};
    g_autoptr(lm_avro_reader) reader = NULL;
    LM_TRY(lm_avro_open(list->stored->str, list->stored->len, &first_row_id, 1, &reader, err));
    for (size_t i = 0; i < list->count; i++) {
        struct lm_avro_value value;
        LM_TRY(lm_avro_next(reader, &value, err));
        rows[i].first_row_id = lm_avro_integer(&value, -1);
    }
    return LM_OK;
}

static enum lm_code add_row(struct list *list, struct lm_avro_slot row,
                            const struct lm_manifest_file *file, int64_t first_row_id,
                            struct lm_error *err)
{
    const struct {
        int since_version;
        const char *name;
        int64_t value;
    } numbers[] = {
        {1, "manifest_length", file->length},
        {1, "partition_spec_id", file->spec_id},
        {2, "content", file->holds_deletes},
        {2, "sequence_number", file->sequence_number},
        {2, "min_sequence_number", file->min_sequence_number},
        {1, "added_snapshot_id", file->added_snapshot_id},
        {1, "added_files_count", file->added_files},
        {1, "existing_files_count", file->existing_files},
        {1, "deleted_files_count", file->deleted_files},
        {1, "added_rows_count", file->added_rows},
        {1, "existing_rows_count", file->existing_rows},
        {1, "deleted_rows_count", file->deleted_rows},
    };
    int version = list->snapshot->metadata->format_version;
    lm_avro_set_text(lm_avro_slot(row, "manifest_path"), file->path);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        if (version >= numbers[i].since_version)
            lm_avro_set_integer(lm_avro_slot(row, numbers[i].name), numbers[i].value);
    }
    if (version >= 3 && !file->holds_deletes && first_row_id < 0) {
        lm_avro_set_integer(lm_avro_slot(row, "first_row_id"), list->next_row_id);
        list->next_row_id = lm_add_clamped(list->next_row_id,
                                           lm_add_clamped(file->added_rows, file->existing_rows));
    }
    return lm_avro_append(list->writer, err);
}

static void set_bound(struct lm_avro_slot slot, struct lm_type type, const struct lm_value *value)
{
    if (!value->present)
        return;
    g_autoptr(GString) bytes = g_string_new(NULL);
    lm_value_serialize(type, value, bytes);
    lm_avro_set_bytes(slot, bytes->str, bytes->len);
}

static enum lm_code add_new(struct list *list, const struct lm_new_manifest *manifest,
                            struct lm_error *err)
{
    struct lm_avro_slot row = lm_avro_begin(list->writer);
    struct lm_avro_slot partitions = lm_avro_slot(row, "partitions");
    lm_avro_set_empty(partitions);
    for (size_t i = 0; i < manifest->spec->count; i++) {
        const struct lm_field_summary *summary = &manifest->summaries[i];
        struct lm_type type = manifest->spec->fields[i].result_type;
        struct lm_avro_slot slot = lm_avro_slot_append(partitions);
        lm_avro_set_integer(lm_avro_slot(slot, "contains_null"), summary->has_null);
        lm_avro_set_integer(lm_avro_slot(slot, "contains_nan"), summary->has_nan);
        set_bound(lm_avro_slot(slot, "lower_bound"), type, &summary->lower);
        set_bound(lm_avro_slot(slot, "upper_bound"), type, &summary->upper);
    }
    return add_row(list, row, &manifest->file, -1, err);
}

/* reader is NULL when the parent's list is inline. */
static enum lm_code add_carried(struct list *list, const struct lm_list_content *content,
                                struct lm_avro_reader *reader, struct lm_error *err)
{
    for (size_t i = 0; content->parent && i < content->parent->count; i++) {
        if (reader)
            LM_TRY(lm_avro_next(reader, NULL, err));
        if (!content->rows[i].carried)
            continue;
        struct lm_avro_slot row = lm_avro_begin(list->writer);
        struct lm_avro_value record = reader ? lm_avro_record(reader) : (struct lm_avro_value){0};
        lm_avro_set_copy(row, &record, NULL);
        LM_TRY(add_row(list, row, &content->rows[i].file, content->rows[i].first_row_id, err));
    }
    return LM_OK;
}

static void set_header(struct lm_avro_writer *writer, const struct lm_new_snapshot *snapshot)
{
    int version = snapshot->metadata->format_version;
    lm_header_set_int(writer, "snapshot-id", snapshot->id);
    if (snapshot->parent_id == LM_NO_SNAPSHOT)
        lm_avro_writer_header(writer, "parent-snapshot-id", "null");
    else
        lm_header_set_int(writer, "parent-snapshot-id", snapshot->parent_id);
    if (version >= 2)
        lm_header_set_int(writer, "sequence-number", snapshot->sequence_number);
    if (version >= 3)
        lm_header_set_int(writer, "first-row-id", snapshot->metadata->next_row_id);
    lm_header_set_int(writer, "format-version", version);
}

enum lm_code lm_list_write(const struct lm_new_snapshot *snapshot,
                           const struct lm_list_content *content, GString **stored,
                           int64_t *assigned_rows, struct lm_error *err)
{
    g_autoptr(cJSON) schema = lm_manifest_list_schema(snapshot->metadata->format_version);
    g_autoptr(lm_avro_reader) reader = NULL;
    const GString *parent = content->parent ? content->parent->stored : NULL;
    if (parent) {
        LM_TRY(lm_avro_open(parent->str, parent->len, NULL, 0, &reader, err));
        lm_manifest_list_schema_extend(schema, lm_avro_root(reader));
    }
    g_autofree char *schema_text = lm_json_print(schema, false);
    g_autoptr(lm_avro_writer) writer = NULL;
    LM_TRY(lm_avro_writer_new(schema_text, &writer, err));
    set_header(writer, snapshot);

    struct list list = {snapshot, writer, snapshot->metadata->next_row_id};
    for (size_t i = 0; i < content->manifest_count; i++)
        LM_TRY(add_new(&list, content->manifests[i], err));
    LM_TRY(add_carried(&list, content, reader, err));
    *assigned_rows = list.next_row_id - snapshot->metadata->next_row_id;
    *stored = lm_avro_finish(writer);
    return LM_OK;
}
