/* Profiles each chunk of each file, and merges the profiles in order. */
#include <inttypes.h>

#include "input/plain_number.h"
#include "input/profile.h"
#include "lakemount/format/json/members.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

struct lm_inference {
    const struct lm_input_options *options;
    struct lm_profile *root;
};

/* The profile of one chunk, while it is made. */
struct profiler {
    const struct lm_input_chunk *chunk;
    struct lm_profile *root;
    size_t columns; /* at every depth */
};

static struct lm_profile *new_root(const struct lm_input_options *options)
{
    struct lm_profile *root = lm_profile_new("");
    root->names =
        lm_name_index_new(options->contract && options->contract->dialect.case_sensitive_header);
    return root;
}

/* Under the name that the table or the contract has for it. */
static struct lm_profile *top_column(const struct lm_input_file *file, struct lm_profile *root,
                                     const char *name, size_t guess, bool *is_new)
{
    const struct lm_input_options *options = file->request.options;
    size_t seen = lm_name_index_find_exact(root->names, name, guess);
    *is_new = false;
    if (seen != LM_NO_COLUMN)
        return root->children->pdata[seen];
    size_t known = lm_name_index_find(file->known_names, name, guess);
    if (known != LM_NO_COLUMN)
        name = file->known_names->names->pdata[known];
    struct lm_profile *column = lm_profile_child(root, name, guess, is_new);
    if (*is_new) {
        column->terms = lm_input_terms(options->contract, name);
        column->is_settled = (options->table && known < options->table->children->len) ||
                             lm_profile_ignores_values(column->terms);
    }
    return column;
}

static enum lm_code observe(struct profiler *self, struct lm_profile *column,
                            struct lm_text_token *token, bool is_nested, struct lm_error *err);

static enum lm_code observe_members(struct profiler *self, struct lm_profile *parent,
                                    const struct lm_text_tokens *members, struct lm_error *err)
{
    bool is_top = parent == self->root;
    for (size_t i = 0; i < members->count; i += 2) {
        const char *name = members->items[i].text;
        bool is_new = false;
        struct lm_profile *column =
            is_top ? top_column(self->chunk->file, parent, name, i / 2, &is_new)
                   : lm_profile_child(parent, name, i / 2, &is_new);
        if (!*name)
            return lm_fail(err, LM_INVALID,
                           "a key is empty, but a column needs a name; give it one");
        if (is_new && ++self->columns > LM_MAX_COLUMNS)
            return lm_profile_check_size(self->root, err);
        LM_TRY(observe(self, column, &members->items[i + 1], !is_top, err));
    }
    return LM_OK;
}

static enum lm_code observe_nested(struct profiler *self, struct lm_profile *column,
                                   const struct lm_text_token *token, struct lm_error *err)
{
    bool is_object = *token->text == '{';
    lm_profile_count(column, self->chunk, token->text,
                     is_object ? LM_CLASS_OBJECT : LM_CLASS_ARRAY);
    g_auto(lm_text_tokens) members = {0};
    if (lm_json_split(token->text, token->text + token->length, &members, err) != LM_OK)
        return lm_error_wrap(err, "column \"%s\"", column->name);
    if (is_object)
        return observe_members(self, column, &members, err);
    column->element = column->element ?: lm_profile_new("element");
    for (size_t i = 0; i < members.count; i++)
        LM_TRY(observe(self, column->element, &members.items[i], true, err));
    return LM_OK;
}

static enum lm_code observe(struct profiler *self, struct lm_profile *column,
                            struct lm_text_token *token, bool is_nested, struct lm_error *err)
{
    column->counts[LM_CLASS_TEXT] += column->is_mostly_text;
    if (column->is_settled || column->is_mostly_text)
        return LM_OK;
    if (token->kind == LM_TOKEN_JSON_NESTED)
        return observe_nested(self, column, token, err);
    /* A blank cell may be null, but JSON has its own word for that. */
    if (token->kind == LM_TOKEN_JSON_STRING && lm_token_is_blank(token))
        lm_profile_count(column, self->chunk, token->text, LM_CLASS_TEXT);
    else if (!lm_input_is_null(self->chunk->file, column->terms, false, token) && token->length > 0)
        lm_profile_observe(column, self->chunk, token, is_nested);
    return LM_OK;
}

/* The profile of each name in the header; NULL where there is no name. g_free the array. */
static struct lm_profile **header_columns(const struct lm_input_file *file, struct lm_profile *root)
{
    struct lm_profile **columns = g_new0(struct lm_profile *, file->header->len + 1);
    for (size_t i = 0; i < file->header->len; i++) {
        const char *written = file->header->pdata[i];
        g_autofree char *name = lm_name_trimmed(written);
        bool ignored = false;
        if (*name)
            columns[i] = top_column(
                file, root,
                lm_name_index_find_exact(file->known_names, written, i) != LM_NO_COLUMN ? written
                                                                                        : name,
                i, &ignored);
    }
    return columns;
}

/* Counts a cell that can teach nothing more. Of a plain number that does not start with a zero,
 * only the counts of digits before and after the point matter. */
static inline bool count_familiar(const struct lm_input_file *file, struct lm_profile *column,
                                  const struct lm_text_token *cell)
{
    column->counts[LM_CLASS_TEXT] += column->is_mostly_text;
    if (column->is_settled || column->is_mostly_text)
        return true;
    struct lm_short_number number;
    if (column->counts[LM_CLASS_NUMBER] == 0 || !lm_input_has_plain_cells(file, column->terms) ||
        !lm_measure_plain_number(cell, &number) || cell->text[number.negative] == '0')
        return false;
    uint64_t shape = UINT64_C(1) << ((number.whole - 1) * LM_WORD_DIGITS + number.decimals);
    bool is_familiar = column->number_shapes & shape;
    column->number_shapes |= shape;
    column->counts[LM_CLASS_NUMBER] += is_familiar;
    return is_familiar;
}

static enum lm_code profile_chunk(void *file_profile, struct lm_input_chunk *chunk,
                                  struct lm_error *err)
{
    const struct lm_input_file *file = chunk->file;
    g_autoptr(lm_profile) root = new_root(file->request.options);
    g_autofree struct lm_profile **columns = header_columns(file, root);
    struct profiler self = {chunk, root, 0};
    for (;;) {
        bool found = false;
        LM_TRY(lm_input_next_row(chunk, &found, err));
        if (!found)
            break;
        if (file->is_json && observe_members(&self, root, &chunk->row, err) != LM_OK)
            return lm_error_wrap(err, "line %" PRId64, chunk->line);
        for (size_t i = 0; i < file->header->len; i++)
            if (columns[i] && !count_familiar(file, columns[i], &chunk->row.items[i]))
                LM_TRY(observe(&self, columns[i], &chunk->row.items[i], false, err));
    }
    if (!lm_input_take_turn(chunk))
        return LM_OK;
    lm_profile_merge(file_profile, root);
    return lm_profile_check_size(file_profile, err);
}

/* Directories give strings, as they do for Parquet, unless the contract says otherwise. */
static void add_directories(const struct lm_input_file *file, struct lm_profile *root)
{
    struct lm_input_chunk chunk = {.file = file, .line = 1};
    for (size_t i = 0; !file->request.options->table && i < file->directories->len; i++) {
        const struct lm_directory_value *directory = file->directories->pdata[i];
        bool is_new = false;
        struct lm_profile *column = top_column(file, root, directory->key, 0, &is_new);
        if (!is_new || !directory->text || column->is_settled)
            continue;
        struct lm_text_token token = {directory->text, (uint32_t)strlen(directory->text),
                                      LM_TOKEN_JSON_LITERAL};
        if (column->terms->type == LM_CONTRACT_ANY)
            lm_profile_count(column, &chunk, token.text, LM_CLASS_TEXT);
        else
            lm_profile_observe(column, &chunk, &token, false);
    }
}

/* The later parts of a file that was split have no header, so a row would become column names. */
static enum lm_code check_related(const struct lm_inference *self, const struct lm_input_file *file,
                                  struct lm_error *err)
{
    if (!self->root->children || file->header->len == 0 || file->known_names->names->len > 0)
        return LM_OK;
    for (size_t i = 0; i < file->header->len; i++)
        if (lm_name_index_find(self->root->names, file->header->pdata[i], i) != LM_NO_COLUMN)
            return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "line %" PRId64 " starts \"%.40s\", and names no column of the files before it; "
                   "add a header, or publish it to another dataset",
                   file->header_line, (char *)file->header->pdata[0]);
}

static enum lm_code add_file(struct lm_inference *self, const struct lm_input_request *request,
                             struct lm_error *err)
{
    g_autoptr(lm_input_file) file = NULL;
    LM_TRY(lm_input_file_open(request, &file, err));
    LM_TRY(check_related(self, file, err));
    g_autoptr(lm_profile) root = new_root(self->options);
    g_autofree struct lm_profile **columns = header_columns(file, root);
    bool needs_values = file->is_json;
    for (size_t i = 0; i < file->header->len; i++)
        needs_values |= columns[i] && !columns[i]->is_settled;
    if (needs_values)
        LM_TRY(lm_input_for_chunks(file, profile_chunk, root, err));
    lm_profile_settle_mark(root, file->syntax.delimiter);
    add_directories(file, root);
    /* In JSON, a field whose key never comes is a column of nulls. */
    const struct lm_contract *contract = self->options->contract;
    for (size_t i = 0; file->is_json && contract && i < contract->field_count; i++)
        top_column(file, root, contract->fields[i].name, i, &(bool){false});
    lm_profile_merge(self->root, root);
    return lm_profile_check_size(self->root, err);
}

enum lm_code lm_inference_add_file(struct lm_inference *inference, const char *path,
                                   struct lm_byte_source source, struct lm_error *err)
{
    struct lm_input_request request = {inference->options, path, source, false};
    return add_file(inference, &request, err) == LM_OK ? LM_OK : lm_error_wrap(err, "%s", path);
}

struct lm_field *lm_inference_columns(const struct lm_inference *inference)
{
    const struct lm_field *table = inference->options->table;
    struct lm_field *root =
        table ? lm_field_copy(table)
              : lm_field_new(LM_NO_FIELD_ID, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    const GPtrArray *columns = inference->root->children;
    for (size_t i = 0; columns && i < columns->len; i++) {
        const struct lm_profile *column = columns->pdata[i];
        if (!table || !lm_field_child(table, column->name))
            g_ptr_array_add(root->children, lm_profile_field(column, inference->options->notes));
    }
    return root;
}

struct lm_inference *lm_inference_new(const struct lm_input_options *options)
{
    struct lm_inference *inference = g_new(struct lm_inference, 1);
    *inference = (struct lm_inference){options, new_root(options)};
    return inference;
}

void lm_inference_free(struct lm_inference *inference)
{
    if (inference)
        lm_profile_free(inference->root);
    g_free(inference);
}
