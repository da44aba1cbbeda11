/* A token as a value of its column's type. Nothing is rounded, cut or guessed. */
#pragma once

#include "input/evidence.h"

/* The work on one chunk. */
struct lm_value_reader {
    struct lm_input_chunk *chunk;
    struct lm_evidence *evidence; /* NULL for text that is not the file's own, and so is plain */
    bool asked_for_mark;
    char decimal_mark; /* the answer */
    int nesting;
    size_t nested_values; /* made for this batch */
};

/* These append one row to vector, or say 'column "name": "value" is not ...'. They may change the
 * token's text. */
enum lm_code lm_input_append(struct lm_value_reader *reader, const struct lm_input_column *column,
                             struct lm_text_token *token, struct lm_vector *vector,
                             struct lm_error *err);
/* For a struct, list or map that is not null. */
enum lm_code lm_input_append_nested(struct lm_value_reader *reader,
                                    const struct lm_input_column *column,
                                    struct lm_text_token *token, struct lm_vector *vector,
                                    struct lm_error *err);
/* For a file that is only checked: a string as it was written, or null. */
enum lm_code lm_input_append_as_written(struct lm_value_reader *reader,
                                        const struct lm_input_column *column,
                                        struct lm_text_token *token, struct lm_vector *vector,
                                        struct lm_error *err);

/* Says 'column "name": "text" fault'. */
enum lm_code lm_input_refuse(const struct lm_input_column *column, const char *text,
                             const char *fault, struct lm_error *err);
