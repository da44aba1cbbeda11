/* Streams a text file in any encoding as chunks of UTF-8, in bounded memory. A chunk holds whole
 * records, so that chunks can be parsed on several threads. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/bytes.h"
#include "lakemount/format/source.h"

enum {
    LM_TEXT_CHUNK_BYTES = 512 << 10 /* unless one record is longer */
};

/* A record ends at an LF, CRLF or CR that is not in quotes. */
struct lm_record_rules {
    char quote;          /* 0 for none */
    const char *comment; /* quotes don't count in a line that starts with this; may be NULL */
    size_t max_records;  /* in a chunk */
    size_t max_record_bytes;
};

/* Text for a parser to change in place. It ends with a line end, and a block of zeros follows. */
struct lm_text_cursor {
    char *at;
    char *end;
    int64_t line; /* of at, from 1 */
};

typedef struct lm_text_reader lm_text_reader;

/* encoding is what the contract says, or NULL. LM_INVALID if the bytes are plainly in another, or
 * are not text. If decompresses, they may be in gzip or zstd. */
enum lm_code lm_text_reader_open(struct lm_byte_source source, const char *encoding,
                                 bool decompresses, struct lm_text_reader **reader,
                                 struct lm_error *err);
void lm_text_reader_free(struct lm_text_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_text_reader, lm_text_reader_free)

/* Puts the next records in buffer. At the end of the text, the cursor is empty. */
enum lm_code lm_text_reader_next(struct lm_text_reader *reader, const struct lm_record_rules *rules,
                                 GString *buffer, struct lm_text_cursor *cursor,
                                 struct lm_error *err);
/* At least a chunk of what comes next, or the rest. It is valid until the next call. */
enum lm_code lm_text_reader_peek(struct lm_text_reader *reader, struct lm_bytes *text,
                                 struct lm_error *err);
/* LM_INVALID if the text that was peeked at stops short because what follows is damaged. */
enum lm_code lm_text_reader_check(const struct lm_text_reader *reader, struct lm_error *err);
/* The name of the encoding being read: "UTF-16LE". */
const char *lm_text_reader_encoding(const struct lm_text_reader *reader);
bool lm_text_reader_had_mark(const struct lm_text_reader *reader); /* a byte order mark */

/* A cursor on a copy of text, which buffer holds. */
struct lm_text_cursor lm_text_cursor_of(GString *buffer, struct lm_bytes text, int64_t line);

/* What follows the line end at at. */
static inline char *lm_past_line_end(const char *at)
{
    return (char *)at + (at[0] == '\r' && at[1] == '\n' ? 2 : 1);
}
