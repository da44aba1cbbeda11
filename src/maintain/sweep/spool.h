/* A list of candidates that moves to a scratch file as it grows, to be read back once. */
#pragma once

#include "maintain/sweep/sweep.h"

struct lm_spool *lm_spool_new(void);
void lm_spool_free(struct lm_spool *spool); /* accepts NULL */
enum lm_code lm_spool_add(struct lm_spool *spool, const struct lm_candidate *candidate,
                          struct lm_error *err);
uint64_t lm_spool_count(const struct lm_spool *spool);
/* Replaces the contents of page with some thousands of lm_candidate, which are valid until the next
 * call. It is empty at the end. */
enum lm_code lm_spool_take(struct lm_spool *spool, GArray *page, struct lm_error *err);
