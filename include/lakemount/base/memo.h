/* Immutable lm_shared values by key: each is made once, however many threads ask, and the least
 * recently used go when metadata outgrows half of the budget. One that is still in use stays. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/base/error.h"
#include "lakemount/base/shared.h"

struct lm_memo;

/* Gives a new reference whose bytes field is set. It may use the memo for other keys. */
typedef enum lm_code (*lm_memo_maker)(void *context, void **value, struct lm_error *err);

struct lm_memo *lm_memo_new(struct lm_budget *budget);
void lm_memo_free(struct lm_memo *memo);

/* Gives a reference to key's value. Those who wait share a failure, but it is not remembered. */
enum lm_code lm_memo_get(struct lm_memo *memo, const char *key, lm_memo_maker make, void *context,
                         void **value, struct lm_error *err);
/* Evicts what has fallen out of use, if metadata is over its share. */
void lm_memo_trim(struct lm_memo *memo);
/* Evicts the unused values under key_prefix that nobody has asked for in idle_ms, whatever the
 * budget. */
void lm_memo_expire(struct lm_memo *memo, const char *key_prefix, int64_t idle_ms);
/* A reference to key's value if it is ready, else NULL. */
void *lm_memo_peek(struct lm_memo *memo, const char *key);
