/* Escaping, parsing and formatting of text. Returned strings are the caller's to g_free. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Valid UTF-8 on one line: control characters and stray bytes become \xNN. */
char *lm_text_printable(const char *text);
/* The length of the longest prefix within limit bytes that splits no character. */
size_t lm_utf8_prefix(const char *text, size_t limit);
/* Appends one TSV cell: backslash, tab, CR and LF are written \\, \t, \r and \n. NULL is empty. */
void lm_text_append_tsv(GString *out, const char *cell);
char *lm_text_hex(const void *bytes, size_t length);
bool lm_text_equal(const char *a, const char *b); /* either may be NULL */
/* Orders an array of strings bytewise, for qsort and g_ptr_array_sort. */
int lm_text_compare_indirect(const void *a, const void *b);
/* The candidate that word is probably a mistyping of, or NULL. candidates ends with NULL. */
const char *lm_text_suggest(const char *word, const char *const *candidates);

/* The whole of text as a decimal integer; false on overflow or anything else. */
bool lm_parse_int64(const char *text, int64_t *value);
/* "512M", "1.5GiB", "4096": powers of 1024. */
bool lm_parse_size(const char *text, uint64_t *bytes);
char *lm_format_size(uint64_t bytes); /* "1.5 MiB" */
