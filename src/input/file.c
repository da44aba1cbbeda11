#include "input/file.h"

#include <inttypes.h>

#include "lakemount/base/block.h"
#include "lakemount/format/json/members.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

enum {
    MAX_CHECKED_ROW_BYTES = 4 << 20,
    MAX_CONVERTED_ROW_BYTES = 64 << 20
};

static bool has_extension(const char *path, bool compressed, const char *const *extensions)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    if (compressed && (g_str_has_suffix(name, ".gz") || g_str_has_suffix(name, ".zst")))
        *strrchr(name, '.') = '\0';
    return g_strv_contains(extensions, strrchr(name, '.') ?: "");
}

static const char *const csv_extensions[] = {".csv", ".tsv", ".tab", ".psv", NULL};
static const char *const tsv_extensions[] = {".tsv", ".tab", NULL};
static const char *const json_extensions[] = {".jsonl", ".ndjson", ".json", NULL};

bool lm_input_is_csv(const char *path)
{
    return has_extension(path, false, csv_extensions);
}

bool lm_input_is_text(const char *path)
{
    return has_extension(path, true, csv_extensions) || has_extension(path, true, json_extensions);
}

/* The number of cells up to the last that is not blank. */
static size_t filled_width(const struct lm_text_tokens *row)
{
    size_t width = row->count;
    while (width > 0 && row->items[width - 1].kind != LM_TOKEN_NULL &&
           lm_token_is_blank(&row->items[width - 1]))
        width--;
    return width;
}

static enum lm_code skip_lines(struct lm_input_file *file, int64_t until, struct lm_error *err)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    struct lm_record_rules one_line = {.max_records = 1,
                                       .max_record_bytes = file->rules.max_record_bytes};
    for (int64_t line = 1; line < until; line++) {
        struct lm_text_cursor cursor;
        LM_TRY(lm_text_reader_next(file->text, &one_line, buffer, &cursor, err));
        if (cursor.at == cursor.end)
            break;
    }
    return LM_OK;
}

static enum lm_code read_header(struct lm_input_file *file, struct lm_error *err)
{
    g_auto(lm_input_chunk) chunk = {0};
    file->rules.max_records = 1;
    LM_TRY(lm_input_next_chunk(file, &chunk, err));
    LM_TRY(lm_csv_split(&file->syntax, &chunk.cursor, &chunk.row, err));
    file->quotes_all = true;
    for (size_t i = 0, width = filled_width(&chunk.row); i < width; i++) {
        g_ptr_array_add(file->header, g_strdup(chunk.row.items[i].text));
        file->quotes_all &= chunk.row.items[i].kind == LM_TOKEN_QUOTED_CELL;
    }
    return LM_OK;
}

static enum lm_code assume_header(struct lm_input_file *file, struct lm_error *err)
{
    const struct lm_contract *contract = file->request.options->contract;
    const GPtrArray *known = file->known_names->names;
    for (size_t i = 0; i < (contract->field_count ?: known->len); i++)
        g_ptr_array_add(file->header, g_strdup(contract->field_count ? contract->fields[i].name
                                                                     : known->pdata[i]));
    if (file->header->len > 0)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "the contract says that it has no header, but lists no fields to name its "
                   "columns; list them");
}

/* A row of nulls in our own view looks just like the empty row of a spreadsheet. */
static bool keeps_empty_rows(const struct lm_input_file *file)
{
    const struct lm_input_options *options = file->request.options;
    if (file->dialect->skip_blank_rows)
        return cJSON_IsFalse(file->dialect->skip_blank_rows);
    if (!options->table || options->is_new_table || !file->is_plain)
        return false;
    for (size_t i = 0; i < options->table->children->len; i++) {
        const struct lm_field *column = lm_field_at(options->table, i);
        if (column->required && !lm_type_has_bytes(column->type))
            return false;
    }
    for (size_t i = 0; options->contract && i < options->contract->field_count; i++)
        if (options->contract->fields[i].required)
            return false;
    return true;
}

static enum lm_code open_csv(struct lm_input_file *file, struct lm_error *err)
{
    const struct lm_input_request *request = &file->request;
    LM_TRY(lm_input_find_layout(
        file, !request->is_stored && has_extension(request->path, true, tsv_extensions), err));
    file->rules.quote = file->syntax.quote;
    file->rules.comment = file->dialect->comment_prefix;
    file->keeps_empty_rows = keeps_empty_rows(file);
    LM_TRY(skip_lines(file, file->header_line, err));
    return file->dialect->has_header ? read_header(file, err) : assume_header(file, err);
}

static struct lm_name_index *known_names(const struct lm_input_options *options,
                                         bool case_sensitive)
{
    struct lm_name_index *names = lm_name_index_new(case_sensitive);
    for (size_t i = 0; options->table && i < options->table->children->len; i++)
        lm_name_index_add(names, lm_field_at(options->table, i)->name);
    for (size_t i = 0; options->contract && i < options->contract->field_count; i++)
        lm_name_index_add(names, options->contract->fields[i].name);
    return names;
}

enum lm_code lm_input_file_open(const struct lm_input_request *request, struct lm_input_file **file,
                                struct lm_error *err)
{
    static const struct lm_contract_dialect usual = {.quote = '"', .has_header = true};
    const struct lm_contract *contract = request->options->contract;
    g_autoptr(lm_input_file) self = g_new0(struct lm_input_file, 1);
    self->request = *request;
    self->dialect = contract ? &contract->dialect : &usual;
    self->known_names = known_names(request->options, self->dialect->case_sensitive_header);
    self->header = g_ptr_array_new_with_free_func(g_free);
    self->is_json = has_extension(request->path, true, json_extensions);
    self->rules.max_record_bytes =
        request->is_stored ? MAX_CHECKED_ROW_BYTES : MAX_CONVERTED_ROW_BYTES;
    LM_TRY(lm_directory_values(request->path, &self->directories, err));
    LM_TRY(lm_text_reader_open(request->source, contract ? contract->encoding : NULL,
                               !request->is_stored, &self->text, err));
    struct lm_bytes start;
    LM_TRY(lm_text_reader_peek(self->text, &start, err));
    self->is_small = start.length < LM_TEXT_CHUNK_BYTES;
    if (!self->is_json)
        LM_TRY(open_csv(self, err));
    self->rules.max_records = LM_BATCH_ROWS;
    *file = g_steal_pointer(&self);
    return LM_OK;
}

void lm_input_file_free(struct lm_input_file *file)
{
    if (!file)
        return;
    lm_name_index_free(file->known_names);
    lm_text_reader_free(file->text);
    g_clear_pointer(&file->directories, g_ptr_array_unref);
    g_ptr_array_unref(file->header);
    g_free(file);
}

void lm_input_chunk_clear(struct lm_input_chunk *chunk)
{
    if (chunk->buffer)
        g_string_free(chunk->buffer, true);
    lm_text_tokens_clear(&chunk->row);
}

enum lm_code lm_input_next_chunk(struct lm_input_file *file, struct lm_input_chunk *chunk,
                                 struct lm_error *err)
{
    chunk->file = file;
    chunk->buffer = chunk->buffer ?: g_string_new(NULL);
    chunk->findings = (struct lm_input_findings){0};
    return lm_text_reader_next(file->text, &file->rules, chunk->buffer, &chunk->cursor, err);
}

/* Moves the cursor to the next line, and gives the end of this one. */
static char *take_line(struct lm_text_cursor *cursor)
{
    char *end = lm_find_in_line(cursor->at, 0, 0);
    while (!*end)
        end = lm_find_in_line(end + 1, 0, 0);
    cursor->at = lm_past_line_end(end);
    cursor->line++;
    return end;
}

static enum lm_code take_object(struct lm_input_chunk *chunk, bool *found, struct lm_error *err)
{
    char *start = chunk->cursor.at + strspn(chunk->cursor.at, " \t");
    char *end = take_line(&chunk->cursor);
    *end = '\0';
    *found = start < end;
    if (!*found)
        return LM_OK;
    if (*start != '{')
        return lm_fail(err, LM_INVALID,
                       "line %" PRId64 " starts \"%.20s\", but JSON Lines has one object on each "
                       "line; jq -c '.[]' makes that of an array",
                       chunk->line, start);
    if (lm_json_split(start, end, &chunk->row, err) == LM_OK)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "line %" PRId64 ": %s; write one whole object on each line",
                   chunk->line, err->text);
}

static bool repeats_header(const GPtrArray *header, const struct lm_text_tokens *row)
{
    if (header->len < 2 || *row->items[1].text != *(char *)header->pdata[1])
        return false;
    for (size_t i = 0; i < header->len; i++) {
        const char *name = header->pdata[i];
        const char *text = row->items[i].text;
        /* Files that were joined with cat bring their byte order marks. */
        if (strcmp(text + (i == 0 && g_str_has_prefix(text, "\ufeff") ? 3 : 0), name) != 0)
            return false;
    }
    return true;
}

static bool names_totals(const struct lm_text_tokens *row)
{
    const struct lm_text_token *cell = row->items;
    while (cell->length == 0 && cell + 1 < row->items + row->count)
        cell++;
    return cell->text[0] >= 'A' && cell->length <= sizeof "grand totals:" &&
           (g_ascii_strncasecmp(cell->text, "total", 5) == 0 ||
            g_ascii_strncasecmp(cell->text, "grand total", 11) == 0);
}

static enum lm_code check_row(struct lm_input_chunk *chunk, size_t filled, struct lm_error *err)
{
    const struct lm_text_tokens *row = &chunk->row;
    size_t width = chunk->file->header->len;
    if (row->count < width || filled > width)
        return lm_fail(
            err, LM_INVALID,
            "line %" PRId64 " has %zu cell%s where %zu are expected, and starts \"%.40s\"; %s",
            chunk->line, row->count, row->count == 1 ? "" : "s", width, row->items[0].text,
            row->count < width
                ? "complete it or remove it, or copy the file again if it was cut short"
            : chunk->line == chunk->file->header_line + 1
                ? "put quotes round a value that holds the delimiter, or if this line is the "
                  "header, remove the one above"
                : "put quotes round a value that holds the delimiter");
    if (repeats_header(chunk->file->header, row))
        return lm_fail(err, LM_INVALID, "line %" PRId64 " repeats the header; remove it",
                       chunk->line);
    if (names_totals(row))
        chunk->findings.last_totals_line = chunk->line;
    return LM_OK;
}

static enum lm_code take_record(struct lm_input_chunk *chunk, bool *found, struct lm_error *err)
{
    const struct lm_input_file *file = chunk->file;
    const char *comment = file->rules.comment;
    if (comment && strncmp(chunk->cursor.at, comment, strlen(comment)) == 0) {
        take_line(&chunk->cursor);
        return LM_OK;
    }
    LM_TRY(lm_csv_split(&file->syntax, &chunk->cursor, &chunk->row, err));
    size_t filled = filled_width(&chunk->row);
    /* pandas writes "" for the null of a lone column, where spreadsheets leave the line empty. */
    if (!file->request.is_stored && !file->dialect->skip_blank_rows && file->header->len == 1 &&
        file->syntax.quote && chunk->row.items[0].kind == LM_TOKEN_QUOTED_CELL)
        filled = MAX(filled, 1);
    bool is_whole = chunk->row.count >= file->header->len;
    if (filled == 0 && (is_whole || chunk->row.count > 1))
        lm_input_found(chunk, LM_FOUND_EMPTY_ROW);
    *found = filled > 0 || (is_whole && file->keeps_empty_rows);
    return *found ? check_row(chunk, filled, err) : LM_OK;
}

enum lm_code lm_input_next_row(struct lm_input_chunk *chunk, bool *found, struct lm_error *err)
{
    for (*found = false; !*found && chunk->cursor.at < chunk->cursor.end;) {
        chunk->line = chunk->cursor.line;
        LM_TRY((chunk->file->is_json ? take_object : take_record)(chunk, found, err));
    }
    if (*found)
        chunk->findings.last_row_line = chunk->line;
    return LM_OK;
}
