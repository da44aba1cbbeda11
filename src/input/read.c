/* A file as batches: each chunk's rows are read and checked on any thread, then handed on in order.
 */
#include <inttypes.h>

#include "input/notes.h"
#include "input/plain_number.h"
#include "input/values.h"
#include "lakemount/base/notes.h"
#include "lakemount/contract/check/check.h"

enum {
    BATCH_VALUES = LM_BATCH_BYTES / sizeof(int64_t)
};

struct reading {
    struct lm_input_file *file;
    struct lm_input_column *root;
    GArray *other_cells; /* positions in the header that are no column's */
    struct lm_evidence *evidence;
    struct lm_row_checker *checker;
    struct lm_batch_sink sink;
    _Atomic char decimal_mark; /* as lm_input_add_notes takes it */
};

/* Rows of one chunk. */
struct batch {
    struct lm_vector *rows;
    int64_t lines[LM_BATCH_ROWS];
};

static enum lm_code append_absent(struct lm_value_reader *reader,
                                  const struct lm_input_column *column, struct lm_vector *vector,
                                  struct lm_error *err)
{
    struct lm_text_token null = {.kind = LM_TOKEN_NULL};
    if (!column->constant)
        return lm_input_append(reader, column, &null, vector, err);
    lm_vector_append_rows(vector, column->constant, &(uint32_t){0}, 1);
    return LM_OK;
}

/* A column with no name is padding, for as long as it is empty. */
static enum lm_code check_unnamed(const struct reading *self, const struct lm_text_tokens *row,
                                  struct lm_error *err)
{
    for (size_t i = 0; i < self->other_cells->len; i++) {
        size_t cell = g_array_index(self->other_cells, size_t, i);
        if (!lm_token_is_blank(&row->items[cell]))
            return lm_fail(err, LM_INVALID,
                           "column %zu holds \"%.40s\", but has no name in the header; name it or "
                           "remove it (pandas leaves its index out with index=False)",
                           cell + 1, row->items[cell].text);
    }
    return LM_OK;
}

/* What lm_input_append would do with the usual cells. False leaves the cell to that. */
static inline bool append_plain_cell(const struct lm_value_reader *reader,
                                     const struct lm_input_column *column,
                                     const struct lm_text_token *cell, struct lm_vector *vector)
{
    enum lm_type_kind kind = vector->type.kind;
    if (!column->has_plain_cells || cell->kind != LM_TOKEN_CELL || cell->length == 0)
        return false;
    if (kind == LM_TYPE_STRING && reader->chunk->file->syntax.quote) {
        lm_vector_append_bytes(vector, cell->text, cell->length);
        return true;
    }
    struct lm_short_number number;
    int64_t unscaled = 0;
    if ((kind != LM_TYPE_INT && kind != LM_TYPE_LONG && kind != LM_TYPE_DECIMAL) ||
        !lm_read_plain_number(cell, &number) ||
        (number.decimals > 0 &&
         (reader->decimal_mark != '.' || column->terms->type == LM_CONTRACT_INTEGER)) ||
        !lm_short_number_scale(&number, vector->type, &unscaled))
        return false;
    if (kind == LM_TYPE_DECIMAL)
        lm_vector_append_decimal(vector, unscaled);
    else
        lm_vector_append_integer(vector, unscaled);
    return true;
}

/* members has room for a token for each column. */
static enum lm_code append_row(const struct reading *self, struct lm_value_reader *reader,
                               struct lm_text_token *members, struct lm_vector **vectors,
                               struct lm_error *err)
{
    const struct lm_input_column *root = self->root;
    struct lm_text_tokens *row = &reader->chunk->row;
    bool is_json = self->file->is_json;
    bool is_stored = self->file->request.is_stored;
    if (is_json)
        LM_TRY(lm_input_match_members(root, row, members, err));
    else if (!is_stored)
        LM_TRY(check_unnamed(self, row, err));
    for (size_t i = 0; i < root->child_count; i++) {
        const struct lm_input_column *column = &root->children[i];
        if (is_json)
            LM_TRY(members[i].text ? lm_input_append(reader, column, &members[i], vectors[i], err)
                                   : append_absent(reader, column, vectors[i], err));
        else if (column->cell != LM_NO_COLUMN &&
                 (is_stored ||
                  !append_plain_cell(reader, column, &row->items[column->cell], vectors[i])))
            LM_TRY((is_stored ? lm_input_append_as_written : lm_input_append)(
                reader, column, &row->items[column->cell], vectors[i], err));
    }
    return LM_OK;
}

/* On failure too, the batch has the rows before the one at fault. */
static enum lm_code fill_batch(const struct reading *self, struct lm_value_reader *reader,
                               struct batch *batch, struct lm_error *err)
{
    struct lm_input_chunk *chunk = reader->chunk;
    g_autofree struct lm_text_token *members = g_new(struct lm_text_token, self->root->child_count);
    for (reader->nested_values = 0; reader->nested_values < BATCH_VALUES;) {
        bool found = false;
        LM_TRY(lm_input_next_row(chunk, &found, err));
        if (!found)
            break;
        if (append_row(self, reader, members, batch->rows->children, err) != LM_OK)
            return lm_error_wrap(err, "line %" PRId64, chunk->line);
        batch->lines[batch->rows->length++] = chunk->line;
    }
    return LM_OK;
}

static void add_absent_columns(const struct reading *self, struct lm_vector *rows)
{
    for (size_t i = 0; !self->file->is_json && i < rows->child_count; i++) {
        const struct lm_input_column *column = &self->root->children[i];
        if (column->constant) {
            lm_unref(rows->children[i]);
            rows->children[i] = lm_vector_repeat(column->constant, rows->length);
        }
        while (column->cell == LM_NO_COLUMN && rows->children[i]->length < rows->length)
            lm_vector_append_null(rows->children[i]);
    }
}

static enum lm_code read_batch(struct reading *self, struct lm_value_reader *reader,
                               struct lm_error *err)
{
    const struct lm_input_file *file = self->file;
    LM_SCOPED struct lm_vector *rows =
        lm_vector_for_field(self->root->field, file->is_small ? 64 : file->rules.max_records);
    g_autofree struct batch *batch = g_new(struct batch, 1);
    batch->rows = rows;
    enum lm_code code = fill_batch(self, reader, batch, err);
    add_absent_columns(self, rows);
    if (reader->asked_for_mark)
        self->decimal_mark = reader->decimal_mark ?: '?';
    struct lm_checked_batch checked = {
        .columns = self->root->field,
        .rows = rows,
        .path = file->request.path,
        .lines = batch->lines,
        .decimal_mark = file->request.is_stored ? reader->decimal_mark ?: '.' : 0};
    /* A fault that the checker finds is on an earlier line than one that stopped the batch. */
    struct lm_error earlier;
    if (self->checker && lm_check_values(self->checker, &checked, &earlier) != LM_OK) {
        *err = earlier;
        return err->code;
    }
    if (code != LM_OK || rows->length == 0 || !lm_input_take_turn(reader->chunk))
        return code;
    if (self->checker)
        LM_TRY(lm_check_keys(self->checker, &checked, err));
    return self->sink.add ? self->sink.add(self->sink.context, rows, err) : LM_OK;
}

static enum lm_code read_chunk(void *context, struct lm_input_chunk *chunk, struct lm_error *err)
{
    struct reading *self = context;
    struct lm_value_reader reader = {.chunk = chunk, .evidence = self->evidence};
    while (chunk->cursor.at < chunk->cursor.end)
        LM_TRY(read_batch(self, &reader, err));
    return LM_OK;
}

static enum lm_code set_constant(const struct lm_input_file *file, struct lm_input_column *column,
                                 const char *text, struct lm_error *err)
{
    g_autofree char *copy = g_strdup(text);
    struct lm_input_chunk chunk = {.file = file};
    struct lm_value_reader reader = {.chunk = &chunk};
    struct lm_text_token token = {copy, (uint32_t)strlen(copy), LM_TOKEN_JSON_STRING};
    column->constant = lm_vector_for_field(column->field, 1);
    return lm_input_append(&reader, column, &token, column->constant, err);
}

/* Iceberg's directories have "null" for null, and bytes in Base64. */
static enum lm_code take_directory(const struct lm_input_file *file, struct lm_input_column *column,
                                   const char *text, struct lm_error *err)
{
    struct lm_type type = column->field->type;
    if (!text || lm_contract_is_missing(column->terms, text) ||
        (type.kind != LM_TYPE_STRING && strcmp(text, "null") == 0))
        return LM_OK;
    if (type.kind != LM_TYPE_BINARY && type.kind != LM_TYPE_FIXED)
        return set_constant(file, column, text, err);
    struct lm_value value;
    LM_TRY(lm_value_parse(type, text, &value, err));
    column->constant = lm_vector_for_field(column->field, 1);
    lm_vector_append_value(column->constant, &value);
    lm_value_clear(&value);
    return LM_OK;
}

/* Sets what the column is where the file lacks it: its directory's value, or its default. */
static enum lm_code find_constant(const struct lm_input_file *file, struct lm_input_column *column,
                                  struct lm_error *err)
{
    const struct lm_directory_value *directory =
        lm_directory_value_find(file->directories, column->path);
    if (directory && take_directory(file, column, directory->text, err) != LM_OK)
        return lm_error_wrap(err, "its directory");
    const cJSON *fallback = lm_json_get(column->field->source, "write-default");
    if (directory || !fallback)
        return LM_OK;
    g_autofree char *json = lm_json_print(fallback, false);
    if (set_constant(file, column, cJSON_GetStringValue(fallback) ?: json, err) != LM_OK)
        return lm_error_wrap(err, "the table's write-default");
    return LM_OK;
}

static enum lm_code check_contract_fields(const struct reading *self, GPtrArray *others,
                                          struct lm_error *err)
{
    const struct lm_input_file *file = self->file;
    const struct lm_contract *contract = file->request.options->contract;
    for (size_t i = 0; i < contract->field_count; i++) {
        const struct lm_contract_field *field = &contract->fields[i];
        size_t found = lm_name_index_find(self->root->names, field->name, i);
        if ((found != LM_NO_COLUMN &&
             (file->is_json || self->root->children[found].cell != LM_NO_COLUMN)) ||
            lm_check_absent_field(contract, field, file->directories, err) == LM_OK)
            continue;
        if (others->len == 0)
            return err->code;
        return lm_fail(err, LM_INVALID,
                       "%s (its header has \"%.100s\", which the contract does not)", err->text,
                       (char *)others->pdata[0]);
    }
    return lm_check_other_columns(contract, others, file->request.options->notes, err);
}

static enum lm_code check_header(const struct reading *self, struct lm_error *err)
{
    const struct lm_input_file *file = self->file;
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < self->other_cells->len; i++) {
        g_autofree char *name =
            lm_name_trimmed(file->header->pdata[g_array_index(self->other_cells, size_t, i)]);
        if (file->request.is_stored)
            g_ptr_array_add(unlisted, g_steal_pointer(&name));
        else if (*name)
            return lm_input_refuse_unknown(self->root, name, err);
    }
    for (size_t i = 0; i < self->root->child_count; i++) {
        const struct lm_input_column *column = &self->root->children[i];
        if (!column->terms->name && (file->is_json || column->cell != LM_NO_COLUMN))
            g_ptr_array_add(unlisted, g_strdup(column->path));
    }
    return self->checker ? check_contract_fields(self, unlisted, err) : LM_OK;
}

static enum lm_code fill_absent_columns(const struct reading *self, struct lm_error *err)
{
    const struct lm_input_file *file = self->file;
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    for (size_t i = 0; i < self->root->child_count; i++) {
        struct lm_input_column *column = &self->root->children[i];
        if (column->cell != LM_NO_COLUMN)
            continue;
        LM_TRY(find_constant(file, column, err));
        if (file->is_json || file->request.is_stored || column->constant)
            continue;
        if (column->field->required)
            return lm_fail(err, LM_INVALID,
                           "it has no column \"%s\", which the table requires; add it",
                           column->path);
        if (!lm_directory_value_find(file->directories, column->path))
            g_ptr_array_add(absent, column->path);
    }
    g_autofree char *listed = lm_names_in_brief(absent);
    if (absent->len > 0)
        lm_note(file->request.options->notes, "null where a file lacks the column: %s", listed);
    return LM_OK;
}

static void note_unused_directories(const struct reading *self)
{
    const struct lm_input_file *file = self->file;
    for (size_t i = 0; !file->request.is_stored && i < file->directories->len; i++) {
        const struct lm_directory_value *directory = file->directories->pdata[i];
        if (!lm_field_child(self->root->field, directory->key))
            lm_note(file->request.options->notes,
                    "ignored the %s= directories, as no column has that name", directory->key);
    }
}

static size_t count_values(const struct lm_field *field)
{
    size_t count = 1;
    for (size_t i = 0; i < field->children->len; i++)
        count += count_values(lm_field_at(field, i));
    return count;
}

static enum lm_code read_file(const struct lm_input_request *request,
                              const struct lm_field *columns, struct lm_row_checker *checker,
                              struct lm_batch_sink sink, struct lm_error *err)
{
    const struct lm_contract *contract = request->options->contract;
    g_autoptr(lm_input_file) file = NULL;
    if (checker && !request->is_stored)
        LM_TRY(lm_check_column_types(contract, columns, err));
    LM_TRY(lm_input_file_open(request, &file, err));
    g_autoptr(lm_input_column) root = lm_input_columns_new(columns, contract);
    g_autoptr(GArray) other_cells = g_array_new(false, false, sizeof(size_t));
    g_autoptr(lm_evidence) evidence = lm_evidence_new(request, root);
    struct reading self = {file, root, other_cells, evidence, checker, sink, 0};
    LM_TRY(lm_input_match_header(root, file, other_cells, err));
    LM_TRY(check_header(&self, err));
    for (size_t i = 0; i < root->child_count; i++)
        root->children[i].has_plain_cells = lm_input_has_plain_cells(file, root->children[i].terms);
    LM_TRY(fill_absent_columns(&self, err));
    file->rules.max_records = CLAMP(BATCH_VALUES / count_values(columns), 1, LM_BATCH_ROWS);
    LM_TRY(lm_input_for_chunks(file, read_chunk, &self, err));
    note_unused_directories(&self);
    lm_input_add_notes(file, root, self.decimal_mark);
    return LM_OK;
}

enum lm_code lm_input_read(const struct lm_input_options *options, const char *path,
                           struct lm_byte_source source, const struct lm_field *columns,
                           struct lm_row_checker *checker, struct lm_batch_sink sink,
                           struct lm_error *err)
{
    struct lm_input_request request = {options, path, source, false};
    return read_file(&request, columns, checker, sink, err) == LM_OK
               ? LM_OK
               : lm_error_wrap(err, "%s", path);
}

static enum lm_code check_encoding(struct lm_byte_source source, const char *encoding,
                                   struct lm_error *err)
{
    const struct lm_record_rules lines = {.max_records = SIZE_MAX, .max_record_bytes = 4 << 20};
    g_autoptr(lm_text_reader) text = NULL;
    g_autoptr(GString) buffer = g_string_new(NULL);
    LM_TRY(lm_text_reader_open(source, encoding, false, &text, err));
    do {
        struct lm_text_cursor cursor;
        LM_TRY(lm_text_reader_next(text, &lines, buffer, &cursor, err));
        if (strlen(buffer->str) < buffer->len)
            return lm_fail(err, LM_INVALID,
                           "it holds a NUL byte at or after line %" PRId64 ", which text never "
                           "does; remove it, or copy the file again if it is damaged",
                           cursor.line);
    } while (buffer->len > 0);
    return LM_OK;
}

enum lm_code lm_input_check_csv(const struct lm_input_options *options, const char *path,
                                struct lm_byte_source source, struct lm_row_checker *checker,
                                struct lm_error *err)
{
    const struct lm_contract *contract = options->contract;
    struct lm_input_request request = {options, path, source, true};
    g_autoptr(lm_field) columns =
        lm_field_new(LM_NO_FIELD_ID, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    for (size_t i = 0; i < contract->field_count; i++)
        g_ptr_array_add(columns->children,
                        lm_field_new(LM_NO_FIELD_ID, contract->fields[i].name, false,
                                     (struct lm_type){.kind = LM_TYPE_STRING}));
    enum lm_code code = LM_OK;
    if (contract->field_count > 0)
        code = read_file(&request, columns, checker, (struct lm_batch_sink){0}, err);
    else if (contract->encoding)
        code = check_encoding(source, contract->encoding, err);
    return code == LM_OK ? LM_OK : lm_error_wrap(err, "%s", path);
}
