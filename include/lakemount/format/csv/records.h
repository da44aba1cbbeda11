/* Lines into CSV records, with libcsv. Quoting is strict: a stray quote could swallow rows. */
#pragma once

#include "lakemount/format/text_reader.h"

enum {
    LM_CSV_MAX_CELLS = 20000,
    LM_CSV_MAX_RECORD_BYTES = LM_TEXT_MAX_LINE
};

struct lm_csv_syntax {
    char delimiter;
    char quote;
    bool trims; /* spaces round a cell are not part of it */
};

struct lm_csv_record {
    char **cells; /* the caller may change them; valid until the next line is given */
    size_t count;
    int64_t line; /* where it starts */
};

typedef struct lm_csv lm_csv;

struct lm_csv *lm_csv_new(struct lm_csv_syntax syntax);
void lm_csv_free(struct lm_csv *csv);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_csv, lm_csv_free)

/* Gives the record that line completes, or NULL. An empty line is a record of no cells; a quoted
 * line break becomes LF. Give the end of the lines too, so that an open quote is refused. */
enum lm_code lm_csv_feed(struct lm_csv *csv, const struct lm_text_line *line,
                         const struct lm_csv_record **record, struct lm_error *err);
bool lm_csv_is_within_record(const struct lm_csv *csv);

/* Moves past the white space, ASCII's or not, at the start of text, and cuts it from the end. */
char *lm_csv_trim(char *text);
bool lm_csv_is_blank(const char *text);
