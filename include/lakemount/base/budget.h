/* The mount's one memory budget. Metadata takes what it needs, work on rows may take up to half,
 * and data blocks get the rest. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

struct lm_budget {
    int64_t limit;             /* memory= */
    _Atomic int64_t metadata;  /* held by tables, manifests, trees and inodes */
    _Atomic int64_t working;   /* reserved by scans, conversions and other work under way */
    _Atomic int64_t converted; /* held by bytes of rows/, which give way to both */
    _Atomic int waiting;       /* threads that wait for memory; idle work should make room */
    _Atomic int trees_waiting; /* the same, for those that need metadata to give way */
    _Atomic int evictable;     /* snapshots that will give way once they are idle */
};

/* What data blocks can't have. */
int64_t lm_budget_used(const struct lm_budget *budget);
/* The most that all work together may reserve. */
int64_t lm_budget_working_limit(const struct lm_budget *budget);

/* Waits for its turn, and honours lm_cancelled. More than the working limit is granted once nothing
 * else is reserved. Whoever already holds a reservation must not wait for another. */
enum lm_code lm_budget_reserve(struct lm_budget *budget, int64_t bytes, struct lm_error *err);
/* False if there is no room now. Metadata can take some of it, but always leaves an eighth. */
bool lm_budget_try_reserve(struct lm_budget *budget, int64_t bytes);
/* Counts memory that is needed whether or not there is room. */
void lm_budget_charge(struct lm_budget *budget, int64_t bytes);
void lm_budget_release(struct lm_budget *budget, int64_t bytes);
