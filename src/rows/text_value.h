/* What the text of a batch shares with the text of one value. */
#pragma once

#include "lakemount/rows/text.h"

enum {
    LM_TEXT_MAX_BYTES = 1 << 30 /* of a batch; a nested value's text is abandoned past it */
};

/* Makes room for size more bytes and a NUL, and gives the end of the text. */
static inline char *lm_string_reserve(GString *text, size_t size)
{
    size_t length = text->len;
    if (G_UNLIKELY(length + size >= text->allocated_len))
        g_string_set_size(text, length + size)->len = length;
    return text->str + length;
}

/* Takes in what was written at the end. */
static inline void lm_string_end_at(GString *text, char *end)
{
    *end = '\0';
    text->len = (size_t)(end - text->str);
}

/* The first byte that the format can't write as it is, or end. */
const char *lm_text_find_special(enum lm_text_format format, const char *at, const char *end);
const char *lm_text_null(enum lm_text_format format);
/* What comes before a column's value in a line: a separator, and in JSON its name. */
void lm_text_append_lead(const struct lm_text_options *options, size_t column, GString *out);
const char *lm_text_line_end(const struct lm_text_options *options);
/* As lm_text_append_value, for a cell of a line. */
void lm_text_append_cell(const struct lm_text_options *options, size_t column,
                         const struct lm_vector *vector, size_t row, GString *out);
