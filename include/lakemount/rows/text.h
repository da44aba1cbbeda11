/* Batches as lines of text. The bytes are the same on every machine and in every release. */
#pragma once

#include "lakemount/rows/stream.h"

enum lm_text_format {
    LM_TEXT_CSV,
    LM_TEXT_TSV,
    LM_TEXT_JSONL,
    LM_TEXT_EXCEL,
    LM_TEXT_FORMATS
};

const char *lm_text_format_name(enum lm_text_format format);      /* "excel" */
const char *lm_text_format_extension(enum lm_text_format format); /* ".csv" */
bool lm_text_format_parse(const char *name, enum lm_text_format *format);

struct lm_text_options {
    enum lm_text_format format;
    const struct lm_field *columns;
    bool length_only; /* counts the bytes, and does not keep them */
};

/* Appends what comes before the first row: nothing for JSON Lines. */
void lm_text_append_header(const struct lm_text_options *options, GString *out);
/* Sets each piece's length and, unless length_only, its bytes. Borrows options. */
struct lm_batch_mapper lm_text_mapper(const struct lm_text_options *options);

/* These write the same bytes as the mapper, more slowly. */
/* One row of a batch, with its line end. */
void lm_text_append_row(const struct lm_text_options *options, const struct lm_vector *batch,
                        size_t row, GString *out);
/* One value of any type, or null, quoted and escaped as it is in a line. */
void lm_text_append_value(enum lm_text_format format, const struct lm_field *field,
                          const struct lm_vector *vector, size_t row, GString *out);
