#include "input/columns.h"

#include "lakemount/base/text.h"

const struct lm_contract_field *lm_input_terms(const struct lm_contract *contract, const char *name)
{
    static const struct lm_contract_field none = {.bare_number = true};
    return contract ? lm_contract_field(contract, name) ?: &contract->unlisted : &none;
}

bool lm_input_is_listed_null(const struct lm_input_file *file,
                             const struct lm_contract_field *terms, bool is_string,
                             const struct lm_text_token *token)
{
    /* "" is the empty string even where an empty cell is null. */
    if (token->length == 0 && token->kind != LM_TOKEN_CELL && is_string && !file->request.is_stored)
        return false;
    struct lm_text_token trimmed = lm_token_trimmed(*token);
    g_autofree char *copy = trimmed.length < token->length && (!is_string || trimmed.length == 0)
                                ? g_strndup(trimmed.text, trimmed.length)
                                : NULL;
    const char *text = copy ?: token->text;
    return (token->kind <= LM_TOKEN_QUOTED_CELL &&
            lm_text_equal(text, file->dialect->null_sequence)) ||
           (terms->missing_values &&
            (lm_contract_is_missing(terms, token->text) || lm_contract_is_missing(terms, text)));
}

static void init_column(struct lm_input_column *self, const struct lm_field *field, char *path,
                        const struct lm_contract *contract)
{
    bool is_struct = field->type.kind == LM_TYPE_STRUCT;
    self->field = field;
    self->path = path;
    self->cell = LM_NO_COLUMN;
    self->child_count = field->children->len;
    self->children = g_new0(struct lm_input_column, self->child_count);
    if (is_struct)
        self->names = lm_name_index_new(contract && contract->dialect.case_sensitive_header);
    for (size_t i = 0; i < self->child_count; i++) {
        struct lm_input_column *child = &self->children[i];
        const char *name = lm_field_at(field, i)->name;
        init_column(child, lm_field_at(field, i),
                    g_strconcat(path ?: "", path ? "." : "", name, NULL), NULL);
        child->index = i;
        child->terms = lm_input_terms(contract, name);
        child->has_plain_numbers = !child->terms->decimal_char && !child->terms->group_char;
        if (is_struct)
            lm_name_index_add(self->names, name);
    }
}

struct lm_input_column *lm_input_columns_new(const struct lm_field *field,
                                             const struct lm_contract *contract)
{
    struct lm_input_column *root = g_new0(struct lm_input_column, 1);
    init_column(root, field, NULL, contract);
    return root;
}

static void clear_column(struct lm_input_column *self)
{
    for (size_t i = 0; i < self->child_count; i++)
        clear_column(&self->children[i]);
    lm_name_index_free(self->names);
    lm_unref(self->constant);
    g_free(self->children);
    g_free(self->path);
}

void lm_input_columns_free(struct lm_input_column *root)
{
    if (root)
        clear_column(root);
    g_free(root);
}

enum lm_code lm_input_match_header(struct lm_input_column *root, const struct lm_input_file *file,
                                   GArray *others, struct lm_error *err)
{
    const struct lm_contract *contract = file->request.options->contract;
    const struct lm_contract_field *previous = NULL;
    for (size_t i = 0; i < file->header->len; i++) {
        size_t found = lm_name_index_find(root->names, file->header->pdata[i], i);
        if (found == LM_NO_COLUMN) {
            g_array_append_val(others, i);
            continue;
        }
        struct lm_input_column *column = &root->children[found];
        if (column->cell != LM_NO_COLUMN)
            return lm_fail(err, LM_INVALID,
                           "columns %zu and %zu of the header are both \"%s\"; rename one",
                           column->cell + 1, i + 1, column->path);
        column->cell = i;
        if (!column->terms->name)
            continue;
        if (contract->fixes_column_order && previous && column->terms < previous)
            return lm_fail(err, LM_INVALID,
                           "column \"%s\" comes after \"%s\", but the contract's fieldsMatch is "
                           "exact; reorder the columns",
                           column->path, previous->name);
        previous = column->terms;
    }
    return LM_OK;
}

enum lm_code lm_input_refuse_unknown(const struct lm_input_column *parent, const char *name,
                                     struct lm_error *err)
{
    const GPtrArray *names = parent->names->names;
    g_autofree const char **candidates = g_new0(const char *, names->len + 1);
    for (size_t i = 0; i < names->len; i++)
        candidates[i] = names->pdata[i];
    const char *meant = lm_text_suggest(name, candidates);
    g_autofree char *hint = meant ? g_strdup_printf(" (did you mean \"%s\"?)", meant) : NULL;
    return lm_fail(err, LM_INVALID, "column \"%s%s%.100s\" is not in the table%s; %s",
                   parent->path ?: "", parent->path ? "." : "", name, hint ?: "",
                   parent->path ? "remove it, or add it to the table with an engine"
                                : "rename or remove it, or add it with evolve=yes");
}

enum lm_code lm_input_match_members(const struct lm_input_column *column,
                                    const struct lm_text_tokens *members,
                                    struct lm_text_token *values, struct lm_error *err)
{
    for (size_t i = 0; i < column->child_count; i++)
        values[i] = (struct lm_text_token){.kind = LM_TOKEN_NULL};
    size_t next = 0;
    for (size_t i = 0; i < members->count; i += 2) {
        const char *name = members->items[i].text;
        size_t found = lm_name_index_find(column->names, name, next);
        if (found == LM_NO_COLUMN || strlen(name) != members->items[i].length)
            return lm_input_refuse_unknown(column, name, err);
        if (values[found].text)
            return lm_fail(err, LM_INVALID, "column \"%s\" is given twice; keep one",
                           column->children[found].path);
        values[found] = members->items[i + 1];
        next = found + 1;
    }
    return LM_OK;
}
