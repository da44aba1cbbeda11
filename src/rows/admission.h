/* Shares the working memory among streams. A stream that nobody reads keeps what it has, so one
 * that waits for memory gives up waiting once no other stream moves. */
#pragma once

#include "lakemount/base/budget.h"

/* Reserves for work ahead of need. False if there is no room, or if needed work waits for it. */
bool lm_admit_ahead(struct lm_budget *budget, int64_t bytes);
/* Reserves for work that a caller waits for, in turn. Honours lm_cancelled. */
enum lm_code lm_admit_needed(struct lm_budget *budget, int64_t bytes, struct lm_error *err);
/* Tells those who wait that a stream has moved, and so will give its memory back. */
void lm_admission_note_progress(void);
