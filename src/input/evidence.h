/* What a file's other values show of how to read one that is ambiguous, as 1,234 and 01/02/2026
 * are. The file is searched from its start when that is first asked, and only as far as needed, so
 * the answer does not depend on which chunk asks. Safe on any thread. */
#pragma once

#include "input/columns.h"

typedef struct lm_evidence lm_evidence;

/* Borrows both. */
struct lm_evidence *lm_evidence_new(const struct lm_input_request *request,
                                    const struct lm_input_column *root);
void lm_evidence_free(struct lm_evidence *evidence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_evidence, lm_evidence_free)

/* That of the first number in the file that can have only one; else 0. */
enum lm_code lm_evidence_decimal_mark(struct lm_evidence *evidence, char *mark,
                                      struct lm_error *err);
/* That of the first date in a top-level column that can have only one. */
enum lm_code lm_evidence_date_order(struct lm_evidence *evidence, size_t column,
                                    enum lm_date_order *order, struct lm_error *err);

/* Whether the column holds numbers, with whichever decimal mark the file has. */
bool lm_input_takes_file_mark(const struct lm_input_column *column);
char lm_mark_shown_by(enum lm_numeral_evidence evidence); /* or 0 */
