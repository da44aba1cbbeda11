/* Which value of a file's row each wanted column takes, and how it is spelled. */
#pragma once

#include "input/file.h"
#include "lakemount/contract/values.h"

struct lm_input_column {
    const struct lm_field *field;
    char *path;                            /* "address.city" */
    const struct lm_contract_field *terms; /* one of type any if the contract has none */
    bool has_plain_numbers;                /* the terms give numbers no spelling of their own */
    bool has_plain_cells;                  /* nor do they or the dialect give null one */
    struct lm_input_column *children;
    size_t child_count;
    struct lm_name_index *names; /* of a struct's children */

    /* At the top. */
    size_t index;
    size_t cell;                /* in a CSV file's rows, or LM_NO_COLUMN */
    struct lm_vector *constant; /* one row, for where the file gives no value; NULL for null */
};

/* field and contract, which may be NULL, outlive the result. */
struct lm_input_column *lm_input_columns_new(const struct lm_field *field,
                                             const struct lm_contract *contract);
void lm_input_columns_free(struct lm_input_column *root);
typedef struct lm_input_column lm_input_column;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_input_column, lm_input_columns_free)

/* Sets each cell from the header. Adds the positions in the header of other names to others. */
enum lm_code lm_input_match_header(struct lm_input_column *root, const struct lm_input_file *file,
                                   GArray *others, struct lm_error *err);
/* Sets values, one for each child of a struct, from the members of a JSON object. The text of one
 * that is absent is NULL. */
enum lm_code lm_input_match_members(const struct lm_input_column *column,
                                    const struct lm_text_tokens *members,
                                    struct lm_text_token *values, struct lm_error *err);
enum lm_code lm_input_refuse_unknown(const struct lm_input_column *parent, const char *name,
                                     struct lm_error *err);

const struct lm_contract_field *lm_input_terms(const struct lm_contract *contract,
                                               const char *name);
bool lm_input_is_listed_null(const struct lm_input_file *file,
                             const struct lm_contract_field *terms, bool is_string,
                             const struct lm_text_token *token);

/* Whether a cell with no quotes that is not blank means what it says. */
static inline bool lm_input_has_plain_cells(const struct lm_input_file *file,
                                            const struct lm_contract_field *terms)
{
    return !terms->decimal_char && !terms->group_char && !terms->missing_values &&
           !file->dialect->null_sequence;
}

/* Whether token stands for no value. Trims it, unless it is a string's: spaces are part of a
 * string, but not of a number or date. */
static inline bool lm_input_is_null(const struct lm_input_file *file,
                                    const struct lm_contract_field *terms, bool is_string,
                                    struct lm_text_token *token)
{
    if (token->kind == LM_TOKEN_NULL)
        return true;
    if (G_UNLIKELY(terms->missing_values || file->dialect->null_sequence) &&
        lm_input_is_listed_null(file, terms, is_string, token))
        return true;
    if (!is_string)
        lm_token_trim(token);
    return token->length == 0 && !terms->missing_values &&
           (!is_string || token->kind == LM_TOKEN_CELL);
}
