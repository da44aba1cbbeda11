/* A row diff as lines of text, and its totals. docs/reference/row-diff.md has the forms. */
#pragma once

#include "lakemount/rows/diff/diff.h"

struct lm_diff_style {
    const struct lm_field *columns;
    const GArray *key;
    bool json;
    bool printable; /* for a terminal: escapes the control characters that TSV lets through */
};

/* These append one line. JSON has no header, and a change's line stands for one of its copies. */
void lm_diff_append_header(const struct lm_diff_style *style, GString *out);
void lm_diff_append_change(const struct lm_diff_style *style, const struct lm_row_change *change,
                           GString *out);

struct lm_diff_totals;

/* Borrows columns. */
struct lm_diff_totals *lm_diff_totals_new(const struct lm_field *columns);
void lm_diff_totals_free(struct lm_diff_totals *totals); /* accepts NULL */
void lm_diff_totals_add(struct lm_diff_totals *totals, const struct lm_row_change *change);
int64_t lm_diff_totals_rows(const struct lm_diff_totals *totals, enum lm_row_change_kind kind);
/* How much the sum of a column changed, to g_free; NULL unless the column is numeric. It is exact
 * but for floats and doubles. */
char *lm_diff_totals_sum(const struct lm_diff_totals *totals, size_t column);
