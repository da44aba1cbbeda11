/* Splits CSV, or PostgreSQL's text format, into cells. Quoting is strict, since a stray quote could
 * swallow rows. */
#pragma once

#include "lakemount/format/text_reader.h"
#include "lakemount/format/token.h"

struct lm_csv_syntax {
    char delimiter;
    char quote;      /* 0 for PostgreSQL's text format: backslash escapes, and \N for null */
    bool trims;      /* spaces round a cell are not part of it */
    bool allows_nul; /* within quotes */
};

/* Splits the record at the cursor in place, and moves past it. An empty line is one empty cell.
 * Line breaks within quotes are kept as they are. */
enum lm_code lm_csv_split(const struct lm_csv_syntax *syntax, struct lm_text_cursor *cursor,
                          struct lm_text_tokens *cells, struct lm_error *err);
