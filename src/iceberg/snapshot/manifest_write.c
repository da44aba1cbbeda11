#include "iceberg/snapshot/manifest_write.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "iceberg/snapshot/manifest_schema.h"

enum {
    V1_BLOCK_SIZE = 64 << 20 /* required, though nothing reads it */
};

void lm_new_manifest_clear(struct lm_new_manifest *manifest)
{
    for (size_t i = 0; manifest->summaries && i < manifest->spec->count; i++) {
        lm_value_clear(&manifest->summaries[i].lower);
        lm_value_clear(&manifest->summaries[i].upper);
    }
    if (manifest->stored)
        g_string_free(manifest->stored, TRUE);
    lm_spec_free(manifest->spec);
    g_free(manifest->summaries);
    g_free(manifest->file.path);
    *manifest = (struct lm_new_manifest){0};
}

void lm_header_set_int(struct lm_avro_writer *writer, const char *key, int64_t value)
{
    g_autofree char *text = g_strdup_printf("%" PRId64, value);
    lm_avro_writer_header(writer, key, text);
}

static bool has_sources(const struct lm_schema *schema, const struct lm_spec *spec)
{
    for (size_t i = 0; i < spec->count; i++) {
        if (!lm_schema_find(schema, spec->fields[i].source_id))
            return false;
    }
    return true;
}

/* Readers bind the header's spec to the header's schema, so an old spec may need an old schema. */
static const struct lm_schema *schema_for(const struct lm_new_snapshot *snapshot,
                                          const struct lm_spec *spec)
{
    const struct lm_schema *schema = snapshot->schema;
    for (guint i = snapshot->metadata->schemas->len; !has_sources(schema, spec); i--) {
        if (i == 0)
            return snapshot->schema;
        schema = snapshot->metadata->schemas->pdata[i - 1];
    }
    return schema;
}

/* The commit may also promote a partition's column. */
static struct lm_spec *promoted_spec(const struct lm_spec *spec, const struct lm_schema *schema)
{
    struct lm_spec *copy = lm_spec_copy(spec);
    for (size_t i = 0; i < copy->count; i++) {
        struct lm_partition_field *field = &copy->fields[i];
        const struct lm_field *source = lm_schema_find(schema, field->source_id);
        bool keeps_type = field->transform == LM_IDENTITY || field->transform == LM_TRUNCATE;
        if (source && keeps_type && lm_type_promotes(field->source_type, source->type))
            field->source_type = field->result_type = source->type;
    }
    return copy;
}

static enum lm_code start(const struct lm_new_snapshot *snapshot, const struct lm_spec *spec,
                          struct lm_new_manifest *manifest, cJSON **avro_schema,
                          struct lm_error *err)
{
    manifest->spec = promoted_spec(spec, snapshot->schema);
    manifest->summaries = g_new0(struct lm_field_summary, spec->count);
    manifest->file.spec_id = spec->id;
    manifest->file.sequence_number = snapshot->sequence_number;
    manifest->file.min_sequence_number = snapshot->sequence_number;
    manifest->file.added_snapshot_id = snapshot->id;
    return lm_manifest_schema(snapshot->metadata->format_version, manifest->spec, avro_schema, err);
}

static enum lm_code open_writer(const struct lm_new_snapshot *snapshot,
                                const struct lm_schema *schema,
                                const struct lm_new_manifest *manifest, const cJSON *avro_schema,
                                struct lm_avro_writer **writer, struct lm_error *err)
{
    g_autofree char *avro_text = lm_json_print(avro_schema, false);
    LM_TRY(lm_avro_writer_new(avro_text, writer, err));
    g_autoptr(cJSON) schema_json = lm_schema_to_json(schema);
    g_autoptr(cJSON) spec_json = lm_spec_to_json(manifest->spec);
    g_autofree char *schema_text = lm_json_print(schema_json, false);
    g_autofree char *spec_text = lm_json_print(lm_json_get(spec_json, "fields"), false);
    lm_avro_writer_header(*writer, "schema", schema_text);
    lm_header_set_int(*writer, "schema-id", schema->id);
    lm_avro_writer_header(*writer, "partition-spec", spec_text);
    lm_header_set_int(*writer, "partition-spec-id", manifest->spec->id);
    lm_header_set_int(*writer, "format-version", snapshot->metadata->format_version);
    if (snapshot->metadata->format_version >= 2)
        lm_avro_writer_header(*writer, "content",
                              manifest->file.holds_deletes ? "deletes" : "data");
    return LM_OK;
}

static void finish(struct lm_avro_writer *writer, struct lm_new_manifest *manifest)
{
    manifest->stored = lm_avro_finish(writer);
    manifest->file.length = (int64_t)manifest->stored->len;
}

static void replace_value(struct lm_value *value, const struct lm_value *with)
{
    lm_value_clear(value);
    *value = lm_value_copy(with);
}

static void summarize(struct lm_field_summary *summary, struct lm_type type,
                      const struct lm_value *value)
{
    bool is_nan = value->present && lm_type_is_real(type) && isnan(value->real);
    summary->has_null |= !value->present;
    summary->has_nan |= is_nan;
    if (!value->present || is_nan)
        return;
    if (!summary->lower.present || lm_value_compare(type, value, &summary->lower) < 0)
        replace_value(&summary->lower, value);
    if (lm_value_compare(type, value, &summary->upper) > 0)
        replace_value(&summary->upper, value);
}

static void set_decimal(struct lm_avro_slot slot, struct lm_type type, const struct lm_value *value)
{
    struct lm_value minimal = lm_value_of_decimal(lm_value_unscaled(value));
    uint8_t bytes[sizeof(__int128)];
    size_t size = MAX(lm_decimal_size(type.precision), minimal.length);
    memset(bytes, minimal.bytes[0] & 0x80 ? 0xff : 0, size);
    memcpy(bytes + size - minimal.length, minimal.bytes, minimal.length);
    lm_avro_set_bytes(slot, bytes, size);
    lm_value_clear(&minimal);
}

static void set_partition(struct lm_avro_slot data_file, struct lm_new_manifest *manifest,
                          const struct lm_value *values)
{
    struct lm_avro_slot tuple = lm_avro_slot(data_file, "partition");
    for (size_t i = 0; i < manifest->spec->count; i++) {
        struct lm_type type = manifest->spec->fields[i].result_type;
        summarize(&manifest->summaries[i], type, &values[i]);
        if (!values[i].present)
            continue;
        struct lm_avro_slot slot = lm_avro_slot_at(tuple, i);
        if (lm_type_is_integral(type))
            lm_avro_set_integer(slot, values[i].integer);
        else if (lm_type_is_real(type))
            lm_avro_set_real(slot, values[i].real);
        else if (type.kind == LM_TYPE_DECIMAL)
            set_decimal(slot, type, &values[i]);
        else
            lm_avro_set_bytes(slot, values[i].bytes, values[i].length);
    }
}

/* Sets what every entry has, and gives its data_file. */
static struct lm_avro_slot set_entry(struct lm_avro_slot entry,
                                     const struct lm_new_snapshot *snapshot, enum lm_status status,
                                     int64_t snapshot_id)
{
    lm_avro_set_integer(lm_avro_slot(entry, "status"), status);
    lm_avro_set_integer(lm_avro_slot(entry, "snapshot_id"), snapshot_id);
    struct lm_avro_slot data_file = lm_avro_slot(entry, "data_file");
    if (snapshot->metadata->format_version == 1)
        lm_avro_set_integer(lm_avro_slot(data_file, "block_size_in_bytes"), V1_BLOCK_SIZE);
    return data_file;
}

enum lm_code lm_manifest_write_added(const struct lm_new_snapshot *snapshot,
                                     const struct lm_new_file *files, size_t count,
                                     struct lm_new_manifest *manifest, struct lm_error *err)
{
    g_autoptr(cJSON) avro_schema = NULL;
    g_autoptr(lm_avro_writer) writer = NULL;
    LM_TRY(start(snapshot, snapshot->metadata->spec, manifest, &avro_schema, err));
    LM_TRY(open_writer(snapshot, schema_for(snapshot, manifest->spec), manifest, avro_schema,
                       &writer, err));
    g_autoptr(GHashTable) modes =
        lm_metrics_modes(snapshot->schema, snapshot->metadata->properties);
    for (const struct lm_new_file *file = files; file < files + count; file++) {
        if (file->partition_count != manifest->spec->count)
            return lm_fail(err, LM_CONFLICT,
                           "the table's partitioning has changed since %s was checked",
                           file->location);
        if (strlen(file->location) > LM_PATH_MAX_BYTES ||
            !g_utf8_validate(file->location, -1, NULL))
            return lm_fail(err, LM_INVALID,
                           "the path %s is not UTF-8 of at most %d bytes; rename the file",
                           file->location, LM_PATH_MAX_BYTES);
        struct lm_avro_slot data_file =
            set_entry(lm_avro_begin(writer), snapshot, LM_ADDED, snapshot->id);
        g_autofree char *format = g_ascii_strup(lm_file_format_name(file->format), -1);
        lm_avro_set_text(lm_avro_slot(data_file, "file_path"), file->location);
        lm_avro_set_text(lm_avro_slot(data_file, "file_format"), format);
        lm_avro_set_integer(lm_avro_slot(data_file, "record_count"), file->records);
        lm_avro_set_integer(lm_avro_slot(data_file, "file_size_in_bytes"), file->size);
        set_partition(data_file, manifest, file->partition);
        g_autofree struct lm_file_metrics *metrics = NULL;
        LM_TRY(lm_new_file_metrics(file, &metrics, err));
        lm_manifest_write_metrics(data_file, metrics, modes);
        if (lm_avro_append(writer, err) != LM_OK)
            return lm_error_wrap(err, "%s", file->location);
        lm_manifest_file_count(&manifest->file, LM_ADDED, file->records, snapshot->sequence_number);
    }
    finish(writer, manifest);
    return LM_OK;
}

struct rewrite {
    const struct lm_new_snapshot *snapshot;
    struct lm_new_manifest *manifest;
    struct lm_avro_writer *writer;
    int64_t next_row_id; /* that the source's next entry would inherit; or -1 */
    const struct lm_spec *typed_spec;
};

/* Whatever the entry inherited from its old manifest is written out. */
static enum lm_code keep_entry(struct rewrite *rewrite, struct lm_entry_reader *reader,
                               enum lm_status status, struct lm_error *err)
{
    const struct lm_new_snapshot *snapshot = rewrite->snapshot;
    if (!lm_avro_is_integer(&reader->columns[LM_COLUMN_RECORDS]) ||
        !lm_avro_is_text(&reader->columns[LM_COLUMN_FORMAT]))
        return lm_fail(err, LM_CORRUPT, "an entry lacks its record count or file format");
    LM_TRY(lm_entry_reader_partition(reader, err));
    struct lm_avro_value record = lm_avro_record(reader->avro);
    struct lm_avro_slot entry = lm_avro_begin(rewrite->writer);
    lm_avro_set_copy(entry, &record, lm_avro_wanted_field(reader->avro, LM_COLUMN_PARTITION));
    if (status == LM_ADDED) {
        /* A restored file is new to the table: no earlier delete applies, and its rows get new ids.
         */
        reader->sequence_number = reader->file_sequence_number = snapshot->sequence_number;
        if (snapshot->metadata->format_version >= 3)
            lm_avro_set_null(lm_avro_slot(lm_avro_slot(entry, "data_file"), "first_row_id"));
    }
    bool takes_new_id = status != LM_EXISTING || reader->snapshot_id == LM_NO_SNAPSHOT;
    struct lm_avro_slot data_file =
        set_entry(entry, snapshot, status, takes_new_id ? snapshot->id : reader->snapshot_id);
    set_partition(data_file, rewrite->manifest, reader->partition);
    /* Bounds are values of the file's rows, and this entry outlives an erasure of the file. */
    if (status == LM_DELETED) {
        lm_avro_set_null(lm_avro_slot(data_file, "lower_bounds"));
        lm_avro_set_null(lm_avro_slot(data_file, "upper_bounds"));
    }
    if (snapshot->metadata->format_version >= 2) {
        lm_avro_set_integer(lm_avro_slot(entry, "sequence_number"), reader->sequence_number);
        if (reader->file_sequence_number >= 0)
            lm_avro_set_integer(lm_avro_slot(entry, "file_sequence_number"),
                                reader->file_sequence_number);
    }
    if (rewrite->next_row_id >= 0 &&
        !lm_avro_is_integer(&reader->columns[LM_COLUMN_FIRST_ROW_ID])) {
        lm_avro_set_integer(lm_avro_slot(data_file, "first_row_id"), rewrite->next_row_id);
        rewrite->next_row_id = lm_add_clamped(rewrite->next_row_id, MAX(reader->records, 0));
    }
    lm_manifest_file_count(&rewrite->manifest->file, status, reader->records,
                           reader->sequence_number);
    return lm_avro_append(rewrite->writer, err);
}

static enum lm_code keep_entries(struct rewrite *rewrite, const struct lm_manifest_source *source,
                                 struct lm_error *err)
{
    g_auto(lm_entry_reader) reader = {0};
    LM_TRY(lm_entry_reader_open(&reader, source->stored, rewrite->snapshot->metadata, source->file,
                                err));
    reader.spec = rewrite->typed_spec;
    rewrite->next_row_id = source->file->holds_deletes ? -1 : source->first_row_id;
    int64_t expected = lm_manifest_file_live(source->file);
    int64_t live = 0;
    for (size_t left = lm_avro_count(reader.avro); left > 0; left--) {
        LM_TRY(lm_entry_reader_next(&reader, err));
        if (reader.status == LM_DELETED || live++ >= expected)
            continue;
        enum lm_status status =
            source->removed && source->removed[live - 1] ? LM_DELETED : LM_EXISTING;
        if (!source->restored || source->restored[live - 1])
            LM_TRY(keep_entry(rewrite, &reader, source->restored ? LM_ADDED : status, err));
    }
    if (live != expected)
        return lm_fail(err, LM_CORRUPT,
                       "it holds %" PRId64 " live files in place of %" PRId64
                       ", so it is truncated or damaged; restore it",
                       live, expected);
    return LM_OK;
}

static enum lm_code add_unknown_fields(cJSON *avro_schema, const struct lm_manifest_source *source,
                                       struct lm_error *err)
{
    g_autoptr(lm_avro_reader) reader = NULL;
    LM_TRY(lm_avro_open(source->stored->str, source->stored->len, NULL, 0, &reader, err));
    lm_manifest_schema_extend(avro_schema, lm_avro_root(reader));
    return LM_OK;
}

/* Once a dropped column's schemas have been cleaned out of the metadata, only the manifest itself
 * has the type of its partition values. Sets schema to its own, if the table's would not do. */
static enum lm_code recover_types(const struct lm_metadata *metadata,
                                  const struct lm_manifest_source *source, struct lm_spec *spec,
                                  struct lm_schema **schema, struct lm_error *err)
{
    g_auto(lm_entry_reader) reader = {0};
    for (struct lm_partition_field *field = spec->fields; field < spec->fields + spec->count;
         field++) {
        if (field->source_type.kind != LM_TYPE_OTHER || field->transform >= LM_VOID)
            continue;
        if (!reader.avro)
            LM_TRY(lm_entry_reader_open(&reader, source->stored, metadata, source->file, err));
        const struct lm_avro_field *tuple = lm_avro_wanted_field(reader.avro, LM_COLUMN_PARTITION);
        const struct lm_avro_type *record = tuple ? lm_avro_unwrap(tuple->type) : NULL;
        for (size_t i = 0; record && record->kind == LM_AVRO_RECORD && i < record->count; i++) {
            if (spec->fields + reader.spec_field_of[i] == field &&
                field->result_type.kind == LM_TYPE_OTHER)
                field->source_type = field->result_type =
                    lm_partition_type_of(record->fields[i].type);
        }
    }
    const char *text = reader.avro ? lm_avro_header(reader.avro, "schema") : NULL;
    g_autoptr(cJSON) json = NULL;
    struct lm_error ignored;
    if (text && lm_json_parse(text, strlen(text), &json, &ignored) == LM_OK)
        lm_schema_parse(json, schema, &ignored);
    return LM_OK;
}

static enum lm_code write_kept(const struct lm_new_snapshot *snapshot, const struct lm_spec *spec,
                               const struct lm_schema *own_schema,
                               const struct lm_manifest_source *sources, size_t count,
                               struct lm_new_manifest *manifest, struct lm_error *err)
{
    manifest->file.holds_deletes = sources->file->holds_deletes;
    g_autoptr(cJSON) avro_schema = NULL;
    LM_TRY(start(snapshot, spec, manifest, &avro_schema, err));
    for (size_t i = 0; i < count; i++) {
        if (add_unknown_fields(avro_schema, &sources[i], err) != LM_OK)
            return lm_error_wrap(err, "manifest %s", sources[i].file->path);
    }
    g_autoptr(lm_avro_writer) writer = NULL;
    const struct lm_schema *schema = own_schema ?: schema_for(snapshot, spec);
    LM_TRY(open_writer(snapshot, schema, manifest, avro_schema, &writer, err));
    struct rewrite rewrite = {snapshot, manifest, writer, -1, spec};
    for (size_t i = 0; i < count; i++) {
        if (keep_entries(&rewrite, &sources[i], err) != LM_OK)
            return lm_error_wrap(err, "cannot rewrite manifest %s", sources[i].file->path);
    }
    finish(writer, manifest);
    return LM_OK;
}

enum lm_code lm_manifest_write_kept(const struct lm_new_snapshot *snapshot,
                                    const struct lm_manifest_source *sources, size_t count,
                                    struct lm_new_manifest *manifest, struct lm_error *err)
{
    const struct lm_spec *spec = lm_metadata_spec(snapshot->metadata, sources->file->spec_id);
    if (!spec)
        return lm_fail(err, LM_CORRUPT, "the partition spec of manifest %s is missing",
                       sources->file->path);
    struct lm_spec *typed = lm_spec_copy(spec);
    struct lm_schema *own_schema = NULL;
    enum lm_code code = recover_types(snapshot->metadata, sources, typed, &own_schema, err);
    if (code == LM_OK)
        code = write_kept(snapshot, typed, own_schema, sources, count, manifest, err);
    g_clear_pointer(&own_schema, lm_schema_free);
    lm_spec_free(typed);
    return code;
}
