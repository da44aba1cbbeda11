/* A count for each distinct row, which may be negative. A row whose count returns to 0 is
 * forgotten, so versions that are read side by side and mostly agree need little memory. What does
 * not fit is sorted and spilled. */
#pragma once

#include "lakemount/base/budget.h"
#include "rows/diff/spill.h"

struct lm_tally;

/* Charges what it uses to budget, and grows only while all tallies together are within limit. */
struct lm_tally *lm_tally_new(struct lm_budget *budget, size_t limit);
void lm_tally_free(struct lm_tally *tally); /* accepts NULL */
/* Equal rows have equal hashes. Rows with equal hashes are still compared. */
enum lm_code lm_tally_add(struct lm_tally *tally, struct lm_counted_row row, uint32_t hash,
                          struct lm_error *err);
/* Ends the adding. */
enum lm_code lm_tally_sort(struct lm_tally *tally, struct lm_error *err);
/* Gives the rows in bytewise order. Each is valid until the next call. */
enum lm_code lm_tally_next(struct lm_tally *tally, struct lm_counted_row *row,
                           struct lm_error *err);
