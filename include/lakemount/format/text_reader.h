/* Streams text in any encoding as lines of UTF-8, in bounded memory. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/format/source.h"

enum {
    LM_TEXT_MAX_LINE = 4 << 20
};

struct lm_text_line {
    const char *text; /* valid until the next call, with no NUL within; NULL at the end */
    size_t length;    /* without the LF, CRLF or CR */
    int64_t number;   /* from 1 */
};

typedef struct lm_text_reader lm_text_reader;

/* Also takes Python's names, such as utf-8-sig and latin-1. */
bool lm_encoding_is_known(const char *name);

/* encoding is what the contract says, or NULL for UTF-8 and UTF-16. LM_INVALID if the text plainly
 * has another. */
enum lm_code lm_text_reader_open(struct lm_byte_source source, const char *encoding,
                                 struct lm_text_reader **reader, struct lm_error *err);
void lm_text_reader_free(struct lm_text_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_text_reader, lm_text_reader_free)

enum lm_code lm_text_reader_next(struct lm_text_reader *reader, struct lm_text_line *line,
                                 struct lm_error *err);
/* The name of the encoding being read: "UTF-16LE". */
const char *lm_text_reader_encoding(const struct lm_text_reader *reader);
