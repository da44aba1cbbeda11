#include <inttypes.h>
#include <string.h>

#include "iceberg/manifest/read.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

enum {
    IN_FILE = LM_COLUMN_DATA_FILE + 1,
    MAX_PARTITION_BYTES = 64 << 10
};

static const struct lm_avro_wanted wanted[LM_COLUMN_COUNT] = {
    [LM_COLUMN_STATUS] = {0, "status", NULL, 0},
    [LM_COLUMN_SNAPSHOT_ID] = {1, "snapshot_id", NULL, 0},
    [LM_COLUMN_SEQUENCE_NUMBER] = {3, "sequence_number", "data_sequence_number", 0},
    [LM_COLUMN_FILE_SEQUENCE_NUMBER] = {4, "file_sequence_number", NULL, 0},
    [LM_COLUMN_DATA_FILE] = {2, "data_file", NULL, 0},
    [LM_COLUMN_CONTENT] = {134, "content", NULL, IN_FILE},
    [LM_COLUMN_PATH] = {100, "file_path", NULL, IN_FILE},
    [LM_COLUMN_FORMAT] = {101, "file_format", NULL, IN_FILE},
    [LM_COLUMN_PARTITION] = {102, "partition", NULL, IN_FILE},
    [LM_COLUMN_RECORDS] = {103, "record_count", NULL, IN_FILE},
    [LM_COLUMN_SIZE] = {104, "file_size_in_bytes", NULL, IN_FILE},
    [LM_COLUMN_LOWER_BOUNDS] = {125, "lower_bounds", NULL, IN_FILE},
    [LM_COLUMN_UPPER_BOUNDS] = {128, "upper_bounds", NULL, IN_FILE},
    [LM_COLUMN_KEY_METADATA] = {131, "key_metadata", NULL, IN_FILE},
    [LM_COLUMN_EQUALITY_IDS] = {135, "equality_ids", NULL, IN_FILE},
    [LM_COLUMN_FIRST_ROW_ID] = {142, "first_row_id", NULL, IN_FILE},
    [LM_COLUMN_REFERENCED_FILE] = {143, "referenced_data_file", NULL, IN_FILE},
    [LM_COLUMN_CONTENT_OFFSET] = {144, "content_offset", NULL, IN_FILE},
    [LM_COLUMN_CONTENT_SIZE] = {145, "content_size_in_bytes", NULL, IN_FILE},
};

static enum lm_code choose_spec(struct lm_entry_reader *reader, const struct lm_metadata *metadata,
                                struct lm_error *err)
{
    int64_t id = reader->file->spec_id;
    if (id == LM_UNKNOWN_SPEC &&
        !lm_parse_int64(lm_avro_header(reader->avro, "partition-spec-id"), &id))
        id = 0;
    reader->spec = id >= 0 && id <= INT32_MAX ? lm_metadata_spec(metadata, (int)id) : NULL;
    if (!reader->spec && reader->file->spec_id == LM_UNKNOWN_SPEC && metadata->specs->len == 1)
        reader->spec = metadata->spec;
    if (!reader->spec)
        return lm_fail(err, LM_CORRUPT,
                       "its partition spec %" PRId64 " is not in the table's metadata", id);
    return LM_OK;
}

static const struct lm_avro_field *find_partition_field(const struct lm_avro_type *record,
                                                        const struct lm_partition_field *field)
{
    g_autofree char *legal = lm_avro_legal_name(field->name);
    const struct lm_avro_field *found = lm_avro_find(record, field->field_id, field->name);
    return found ? found : lm_avro_find(record, field->field_id, legal);
}

/* Engines take the values for null, but a directory that said so would contradict the files. */
static void void_missing_fields(struct lm_entry_reader *reader, const GArray *missing)
{
    reader->recorded_spec = lm_spec_copy(reader->spec);
    for (guint i = 0; i < missing->len; i++)
        reader->recorded_spec->fields[g_array_index(missing, size_t, i)].transform = LM_VOID;
    lm_log(LM_WARNING,
           "manifest %s has no values for the partition field %s; showing its files without that "
           "directory",
           reader->file->path, reader->spec->fields[g_array_index(missing, size_t, 0)].name);
}

static enum lm_code match_partition_fields(struct lm_entry_reader *reader, struct lm_error *err)
{
    const struct lm_spec *spec = reader->spec;
    const struct lm_avro_field *column = lm_avro_wanted_field(reader->avro, LM_COLUMN_PARTITION);
    const struct lm_avro_type *record = column ? lm_avro_unwrap(column->type) : NULL;
    size_t count = record && record->kind == LM_AVRO_RECORD ? record->count : 0;
    if (count > LM_SPEC_MAX_FIELDS)
        return lm_fail(err, LM_CORRUPT, "it is past the limit of %d partition fields",
                       LM_SPEC_MAX_FIELDS);
    reader->partition = g_new0(struct lm_value, spec->count);
    reader->spec_field_of = g_new(size_t, count);
    for (size_t i = 0; i < count; i++)
        reader->spec_field_of[i] = spec->count;

    g_autoptr(GArray) missing = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_avro_field *found =
            count ? find_partition_field(record, &spec->fields[i]) : NULL;
        if (found && reader->spec_field_of[found - record->fields] == spec->count)
            reader->spec_field_of[found - record->fields] = i;
        else if (spec->fields[i].transform != LM_VOID)
            g_array_append_val(missing, i);
    }
    /* Some writers number the fields afresh, but all keep the spec's order. */
    for (size_t i = 0; missing->len > 0 && count == spec->count && i < count; i++)
        reader->spec_field_of[i] = i;
    if (missing->len > 0 && count != spec->count)
        void_missing_fields(reader, missing);
    return LM_OK;
}

enum lm_code lm_entry_reader_open(struct lm_entry_reader *reader, const GString *stored,
                                  const struct lm_metadata *metadata,
                                  const struct lm_manifest_file *file, struct lm_error *err)
{
    static const enum lm_entry_column needed[] = {LM_COLUMN_STATUS, LM_COLUMN_PATH, LM_COLUMN_SIZE};
    reader->file = file;
    LM_TRY(lm_avro_open(stored->str, stored->len, wanted, LM_COLUMN_COUNT, &reader->avro, err));
    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
        if (!lm_avro_wanted_field(reader->avro, needed[i]))
            return lm_fail(err, LM_CORRUPT,
                           "it has no %s field, so it is not a manifest of format v1 to v3",
                           wanted[needed[i]].name);
    }
    LM_TRY(choose_spec(reader, metadata, err));
    return match_partition_fields(reader, err);
}

static void clear_partition(struct lm_entry_reader *reader)
{
    for (size_t i = 0; reader->partition && i < reader->spec->count; i++)
        lm_value_clear(&reader->partition[i]);
}

void lm_entry_reader_close(struct lm_entry_reader *reader)
{
    clear_partition(reader);
    g_free(reader->partition);
    g_free(reader->spec_field_of);
    g_clear_pointer(&reader->recorded_spec, lm_spec_free);
    lm_avro_close(reader->avro);
}

static void inherit(struct lm_entry_reader *reader)
{
    const struct lm_manifest_file *file = reader->file;
    bool inherits = reader->status == LM_ADDED || file->sequence_number == 0;
    reader->snapshot_id =
        lm_avro_integer(&reader->columns[LM_COLUMN_SNAPSHOT_ID], file->added_snapshot_id);
    reader->file_sequence_number =
        lm_avro_integer(&reader->columns[LM_COLUMN_FILE_SEQUENCE_NUMBER], -1);
    if (reader->file_sequence_number < 0 && inherits)
        reader->file_sequence_number = file->sequence_number;
    /* An older entry must have its own number. Without it, err towards a delete applying. */
    reader->sequence_number = lm_avro_integer(&reader->columns[LM_COLUMN_SEQUENCE_NUMBER], -1);
    if (reader->sequence_number < 0)
        reader->sequence_number = inherits || reader->content != LM_DATA
                                      ? file->sequence_number
                                      : file->min_sequence_number;
}

enum lm_code lm_entry_reader_next(struct lm_entry_reader *reader, struct lm_error *err)
{
    struct lm_avro_value *columns = reader->columns;
    LM_TRY(lm_avro_next(reader->avro, columns, err));
    int64_t status = lm_avro_integer(&columns[LM_COLUMN_STATUS], -1);
    int64_t content = lm_avro_integer(&columns[LM_COLUMN_CONTENT], LM_DATA);
    reader->records = lm_avro_integer(&columns[LM_COLUMN_RECORDS], -1);
    reader->size = lm_avro_integer(&columns[LM_COLUMN_SIZE], -1);
    if (status < LM_EXISTING || status > LM_DELETED)
        return lm_fail(err, LM_CORRUPT, "an entry has the unknown status %" PRId64, status);
    if (content < LM_DATA || content > LM_EQUALITY_DELETES)
        return lm_fail(err, LM_CORRUPT, "an entry has the unknown content type %" PRId64, content);
    if (content == LM_DATA && reader->file->holds_deletes)
        return lm_fail(err, LM_CORRUPT, "it is listed as a delete manifest, but holds a data file");
    const struct lm_avro_value *path = &columns[LM_COLUMN_PATH];
    if (path->length > LM_PATH_MAX_BYTES)
        return lm_fail(err, LM_CORRUPT, "a path is past the limit of %d bytes", LM_PATH_MAX_BYTES);
    if (status != LM_DELETED && (path->length == 0 || !lm_avro_is_text(path) || reader->size < 0))
        return lm_fail(err, LM_CORRUPT, "an entry's path or size is missing or damaged");
    reader->status = (enum lm_status)status;
    reader->content = (enum lm_content)content;
    inherit(reader);
    return LM_OK;
}

static bool convert(struct lm_type type, const struct lm_avro_value *stored,
                    struct lm_value *value);

/* A value whose column or transform is unknown is kept as its text. */
static bool convert_untyped(const struct lm_avro_value *stored, struct lm_value *value)
{
    struct lm_type type = {.kind = LM_TYPE_LONG};
    if (stored->kind == LM_AVRO_STRING)
        type.kind = LM_TYPE_STRING;
    else if (lm_avro_is_bytes(stored))
        type.kind = LM_TYPE_BINARY;
    else if (stored->kind == LM_AVRO_BOOLEAN)
        type.kind = LM_TYPE_BOOLEAN;
    else if (!lm_avro_is_integer(stored))
        type.kind = LM_TYPE_DOUBLE;
    else if (lm_text_equal(stored->type->logical, "date"))
        type.kind = LM_TYPE_DATE;
    if (!convert(type, stored, value))
        return false;
    if (type.kind != LM_TYPE_STRING) {
        g_autofree char *text = lm_value_text(type, value);
        lm_value_clear(value);
        *value = lm_value_of_bytes(text, strlen(text));
    }
    return true;
}

static bool convert(struct lm_type type, const struct lm_avro_value *stored, struct lm_value *value)
{
    if (type.kind == LM_TYPE_OTHER)
        return convert_untyped(stored, value);
    *value = (struct lm_value){.present = true, .integer = stored->integer, .real = stored->real};
    if (lm_avro_is_integer(stored) || stored->kind == LM_AVRO_BOOLEAN) {
        bool in_milliseconds = lm_text_equal(stored->type->logical, "timestamp-millis") &&
                               (type.kind == LM_TYPE_TIMESTAMP || type.kind == LM_TYPE_TIMESTAMPTZ);
        return lm_type_is_integral(type) &&
               !__builtin_mul_overflow(stored->integer, in_milliseconds ? 1000 : 1,
                                       &value->integer);
    }
    if (!lm_avro_is_bytes(stored))
        return lm_type_is_real(type) &&
               (stored->kind == LM_AVRO_FLOAT || stored->kind == LM_AVRO_DOUBLE);
    bool wants_bytes = !lm_type_is_integral(type) && !lm_type_is_real(type);
    bool spelled_out =
        stored->kind == LM_AVRO_STRING && (!wants_bytes || type.kind == LM_TYPE_DECIMAL ||
                                           (type.kind == LM_TYPE_UUID && stored->length != 16));
    if (spelled_out) {
        g_autofree char *text = g_strndup((const char *)stored->bytes, stored->length);
        struct lm_error ignored;
        return lm_value_parse(type, text, value, &ignored) == LM_OK;
    }
    *value = lm_value_of_bytes(stored->bytes, stored->length);
    return wants_bytes;
}

/* For a value that is stored as another type than its field's, such as 7 for "7". */
static bool convert_through_text(struct lm_entry_reader *reader,
                                 const struct lm_partition_field *field,
                                 const struct lm_avro_value *stored, struct lm_value *value)
{
    struct lm_value untyped = {0};
    bool known = !lm_avro_is_bytes(stored) && convert_untyped(stored, &untyped);
    g_autofree char *text = known ? g_strndup((const char *)untyped.bytes, untyped.length) : NULL;
    lm_value_clear(&untyped);
    lm_value_clear(value);
    struct lm_error ignored;
    if (!text || lm_value_parse(field->result_type, text, value, &ignored) != LM_OK)
        return false;
    if (!reader->warned_of_type)
        lm_log(LM_WARNING, "manifest %s stores the partition field %s as the wrong type",
               reader->file->path, field->name);
    reader->warned_of_type = true;
    return true;
}

enum lm_code lm_entry_reader_partition(struct lm_entry_reader *reader, struct lm_error *err)
{
    clear_partition(reader);
    const struct lm_avro_value *tuple = &reader->columns[LM_COLUMN_PARTITION];
    const struct lm_avro_field *column = lm_avro_wanted_field(reader->avro, LM_COLUMN_PARTITION);
    if (tuple->length > MAX_PARTITION_BYTES)
        return lm_fail(err, LM_CORRUPT, "partition values are past the limit of %d bytes",
                       MAX_PARTITION_BYTES);
    if (tuple->kind != LM_AVRO_RECORD || tuple->type != lm_avro_unwrap(column->type))
        return LM_OK;
    struct lm_avro_members members = lm_avro_members(tuple);
    struct lm_avro_value stored;
    for (size_t i = 0; lm_avro_members_next(&members, &stored); i++) {
        size_t index = reader->spec_field_of[i];
        if (index == reader->spec->count || stored.kind == LM_AVRO_NULL)
            continue;
        const struct lm_partition_field *field = &reader->spec->fields[index];
        if (field->transform != LM_VOID &&
            !convert(field->result_type, &stored, &reader->partition[index]) &&
            !convert_through_text(reader, field, &stored, &reader->partition[index]))
            return lm_fail(err, LM_CORRUPT, "a value of the partition field %s has the wrong type",
                           field->name);
    }
    return LM_OK;
}
