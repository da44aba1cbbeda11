#include "lakemount/base/budget.h"

#include <stdatomic.h>

#include "lakemount/base/thread.h"

enum {
    RETRY_MS = 5
};

int64_t lm_budget_used(const struct lm_budget *budget)
{
    return budget->metadata + budget->working + budget->converted;
}

int64_t lm_budget_working_limit(const struct lm_budget *budget)
{
    return budget->limit / 2;
}

static bool reserve_within(struct lm_budget *budget, int64_t bytes, int64_t limit)
{
    int64_t working = budget->working;
    while (working + bytes <= limit) {
        if (atomic_compare_exchange_weak(&budget->working, &working, working + bytes))
            return true;
    }
    return false;
}

bool lm_budget_try_reserve(struct lm_budget *budget, int64_t bytes)
{
    int64_t eighth = budget->limit / 8;
    int64_t left = MAX(eighth, 7 * eighth - budget->metadata);
    return reserve_within(budget, bytes, MIN(left, lm_budget_working_limit(budget)));
}

enum lm_code lm_budget_reserve(struct lm_budget *budget, int64_t bytes, struct lm_error *err)
{
    int64_t limit = MAX(bytes, lm_budget_working_limit(budget));
    enum lm_code code = LM_OK;
    budget->waiting++;
    while (code == LM_OK && !reserve_within(budget, bytes, limit))
        code = lm_sleep_ms(RETRY_MS, err);
    budget->waiting--;
    return code;
}

void lm_budget_charge(struct lm_budget *budget, int64_t bytes)
{
    budget->working += bytes;
}

void lm_budget_release(struct lm_budget *budget, int64_t bytes)
{
    budget->working -= bytes;
}
