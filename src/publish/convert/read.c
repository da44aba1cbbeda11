#include "publish/convert/read.h"

#include <inttypes.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/thread.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/format/avro/data_file.h"
#include "lakemount/format/orc/reader.h"
#include "lakemount/format/parquet/reader.h"
#include "publish/convert/shape.h"

enum lm_row_format lm_staged_format(int stage_fd, const struct lm_staged_file *file)
{
    if (lm_staged_is_parquet(stage_fd, file))
        return LM_ROWS_PARQUET;
    if (lm_input_is_text(file->path))
        return LM_ROWS_TEXT;
    LM_SCOPED_FD int fd = -1;
    struct lm_error ignored;
    char start[4] = {0};
    if (lm_staged_open(stage_fd, file, &fd, &ignored) != LM_OK || read(fd, start, sizeof start) < 0)
        return LM_ROWS_NONE;
    g_autofree char *name = g_ascii_strdown(file->path, -1);
    if (g_str_has_suffix(name, ".avro") || memcmp(start, "Obj\1", 4) == 0)
        return LM_ROWS_AVRO;
    return g_str_has_suffix(name, ".orc") || memcmp(start, "ORC", 3) == 0 ? LM_ROWS_ORC
                                                                          : LM_ROWS_NONE;
}

static enum lm_code open_data(enum lm_row_format format, struct lm_byte_source source,
                              uint64_t size, struct lm_data_file **data, struct lm_error *err)
{
    static const lm_data_file_opener openers[] = {[LM_ROWS_PARQUET] = lm_parquet_open,
                                                  [LM_ROWS_ORC] = lm_orc_open,
                                                  [LM_ROWS_AVRO] = lm_avro_data_open};
    if (!openers[format])
        return lm_fail(err, LM_INVALID,
                       "it is not Parquet, ORC or Avro, and its name does not end in .csv, .tsv or "
                       ".jsonl (perhaps with .gz or .zst); rename or remove it");
    return openers[format](source, size, data, err);
}

enum lm_code lm_staged_columns(int stage_fd, const struct lm_staged_file *file,
                               struct lm_field **columns, struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    LM_SCOPED struct lm_data_file *data = NULL;
    LM_TRY(lm_staged_open(stage_fd, file, &fd, err));
    if (open_data(lm_staged_format(stage_fd, file), lm_descriptor_source(&fd), file->size, &data,
                  err) != LM_OK)
        return lm_error_wrap(err, "%s", file->path);
    *columns = lm_field_copy(data->root);
    return LM_OK;
}

/* One file of Parquet, ORC or Avro. */
struct reader {
    const struct lm_row_reading *reading;
    const char *path;
    struct lm_data_file *data;
    struct lm_shape_options shape;
};

static enum lm_code take_batch(const struct reader *reader, const struct lm_shape *shape,
                               const struct lm_vector *stored, int64_t first_row,
                               struct lm_error *err)
{
    const struct lm_row_reading *reading = reader->reading;
    LM_SCOPED struct lm_vector *batch = NULL;
    size_t row = 0;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    if (lm_shape_apply(shape, stored, &batch, &row, err) != LM_OK)
        return lm_error_wrap(err, "row %" PRId64, first_row + (int64_t)row + 1);
    struct lm_checked_batch checked = {reader->shape.target, batch, reader->path,
                                       .first_row = first_row};
    if (reading->checker) {
        LM_TRY(lm_check_values(reading->checker, &checked, err));
        LM_TRY(lm_check_keys(reading->checker, &checked, err));
    }
    return reading->sink.add ? reading->sink.add(reading->sink.context, batch, err) : LM_OK;
}

static enum lm_code read_group(const struct reader *reader, const struct lm_shape *shape,
                               size_t group, struct lm_error *err)
{
    struct lm_batch_reader *batches = NULL;
    LM_TRY(reader->data->read_group(reader->data, group, reader->shape.stored, &batches, err));
    enum lm_code code = LM_OK;
    for (int64_t row = reader->data->groups[group].first_row; code == LM_OK;) {
        LM_SCOPED struct lm_vector *stored = NULL;
        code = batches->next(batches, &stored, err);
        if (code != LM_OK || !stored)
            break;
        code = take_batch(reader, shape, stored, row, err);
        row += (int64_t)stored->length;
    }
    batches->free(batches);
    return code;
}

/* A decoder can't say which timestamp was finer than a microsecond, but a cast can. */
static enum lm_code explain_failure(const struct reader *failed, size_t group, struct lm_error *err)
{
    g_autoptr(lm_field) stored = lm_field_copy(failed->data->root);
    struct reader reader = {&(struct lm_row_reading){.checker = NULL}, failed->path, failed->data,
                            failed->shape};
    reader.shape.stored = stored;
    reader.shape.narrows_timestamps = false;
    g_autoptr(lm_shape) shape = NULL;
    struct lm_error detailed;
    if (err->code == LM_UNSUPPORTED && lm_shape_new(&reader.shape, &shape, &detailed) == LM_OK &&
        read_group(&reader, shape, group, &detailed) == LM_INVALID)
        *err = detailed;
    return err->code;
}

static enum lm_code check_fields(const struct reader *reader, const struct lm_shape *shape,
                                 struct lm_error *err)
{
    const struct lm_input_options *input = &reader->reading->input;
    const struct lm_field *target = reader->shape.target;
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new();
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < target->children->len; i++) {
        char *name = lm_field_at(target, i)->name;
        if (lm_shape_has(shape, i))
            g_hash_table_add(present, name);
        else if (!lm_directory_value_find(reader->shape.directories, name))
            g_ptr_array_add(absent, name);
        if (lm_shape_has(shape, i) && input->contract && !lm_contract_field(input->contract, name))
            g_ptr_array_add(unlisted, name);
    }
    g_autofree char *listed = lm_names_in_brief(absent);
    if (absent->len > 0 && !reader->reading->is_kept)
        lm_note(input->notes, "null where a file lacks the column: %s", listed);
    if (!input->contract)
        return LM_OK;
    for (size_t i = 0; i < input->contract->field_count; i++) {
        const struct lm_contract_field *field = &input->contract->fields[i];
        if (!g_hash_table_contains(present, field->name))
            LM_TRY(lm_check_absent_field(input->contract, field, reader->shape.directories, err));
    }
    LM_TRY(lm_check_other_columns(input->contract, unlisted, input->notes, err));
    return lm_check_column_types(input->contract, target, err);
}

static void note_unused_directories(const struct reader *reader)
{
    for (guint i = 0; !reader->reading->is_kept && i < reader->shape.directories->len; i++) {
        const struct lm_directory_value *directory = reader->shape.directories->pdata[i];
        if (!lm_field_child(reader->shape.target, directory->key))
            lm_note(reader->reading->input.notes,
                    "ignored the %s= directories, as no column has that name", directory->key);
    }
}

/* The contract's fields that the file or its directories have. */
static struct lm_field *listed_columns(const struct lm_contract *contract,
                                       const struct lm_field *root, GPtrArray *directories)
{
    struct lm_field *columns = lm_field_new(LM_NO_FIELD_ID, "", true, root->type);
    for (size_t i = 0; i < contract->field_count; i++) {
        const char *name = contract->fields[i].name;
        const struct lm_field *stored = lm_field_child(root, name);
        if (stored && stored->type.kind != LM_TYPE_OTHER)
            g_ptr_array_add(columns->children, lm_field_copy(stored));
        else if (stored || lm_directory_value_find(directories, name))
            g_ptr_array_add(columns->children,
                            lm_field_new(stored ? stored->id : LM_NO_FIELD_ID, name, false,
                                         lm_directory_column_type(contract, name)));
    }
    return columns;
}

static bool has_int96(const struct lm_parquet_footer *footer)
{
    for (size_t i = 0; footer && i < footer->node_count; i++) {
        if (footer->nodes[i].physical == LM_PARQUET_INT96)
            return true;
    }
    return false;
}

static enum lm_code read_data(const struct lm_row_reading *reading, enum lm_row_format format,
                              const struct lm_staged_file *file, struct lm_byte_source source,
                              struct lm_error *err)
{
    LM_SCOPED struct lm_data_file *data = NULL;
    g_autoptr(GPtrArray) directories = NULL;
    LM_TRY(open_data(format, source, file->size, &data, err));
    LM_TRY(lm_directory_values(file->path, &directories, err));
    const struct lm_parquet_footer *footer = lm_parquet_footer_of(data);
    if (footer && !reading->is_kept)
        LM_TRY(lm_check_convertible(footer, err));
    g_autoptr(lm_field) stored = lm_field_copy(data->root);
    g_autoptr(lm_field) own =
        reading->columns ? NULL : listed_columns(reading->input.contract, stored, directories);
    /* Only these two can hold a timestamp that is outside the range of nanoseconds. */
    bool narrows = format == LM_ROWS_ORC || has_int96(footer);
    struct reader reader = {reading,
                            file->path,
                            data,
                            {own ?: reading->columns, stored, directories, reading->is_kept,
                             has_int96(footer), narrows, footer}};
    g_autoptr(lm_shape) shape = NULL;
    LM_TRY(lm_shape_new(&reader.shape, &shape, err));
    LM_TRY(check_fields(&reader, shape, err));
    note_unused_directories(&reader);
    for (size_t group = 0; group < data->group_count && !reading->columns_only; group++) {
        if (read_group(&reader, shape, group, err) != LM_OK)
            return explain_failure(&reader, group, err);
    }
    return LM_OK;
}

enum lm_code lm_read_rows(const struct lm_row_reading *reading, enum lm_row_format format,
                          const struct lm_staged_file *file, struct lm_byte_source source,
                          struct lm_error *err)
{
    if (format == LM_ROWS_TEXT && reading->is_kept)
        return lm_input_check_csv(&reading->input, file->path, source, reading->checker, err);
    if (format == LM_ROWS_TEXT)
        return lm_input_read(&reading->input, file->path, source, reading->columns,
                             reading->checker, reading->sink, err);
    return read_data(reading, format, file, source, err) == LM_OK
               ? LM_OK
               : lm_error_wrap(err, "%s", file->path);
}

enum lm_code lm_staged_read_rows(const struct lm_row_reading *reading, int stage_fd,
                                 const struct lm_staged_file *file, struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(stage_fd, file, &fd, err));
    return lm_read_rows(reading, lm_staged_format(stage_fd, file), file, lm_descriptor_source(&fd),
                        err);
}
