#include "rows/admission.h"

#include <stdatomic.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/thread.h"

enum {
    POLL_MS = 2,
    STALL_MS = 500,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards waiters */
static GQueue waiters = G_QUEUE_INIT;
static _Atomic int64_t last_progress_ms;

void lm_admission_note_progress(void)
{
    last_progress_ms = lm_monotonic_ms();
}

bool lm_admit_ahead(struct lm_budget *budget, int64_t bytes)
{
    LM_LOCKED(&lock);
    return waiters.length == 0 && lm_budget_try_reserve(budget, bytes);
}

static bool take_turn(const GList *waiter, struct lm_budget *budget, int64_t bytes)
{
    LM_LOCKED(&lock);
    if (waiters.head != waiter)
        return false;
    if (!lm_budget_try_reserve(budget, bytes)) {
        if (budget->working > 0 && lm_monotonic_ms() - last_progress_ms < STALL_MS)
            return false;
        lm_budget_charge(budget, bytes);
    }
    lm_admission_note_progress();
    return true;
}

static void set_waiting(GList *waiter, bool waiting)
{
    LM_LOCKED(&lock);
    if (waiting)
        g_queue_push_tail_link(&waiters, waiter);
    else
        g_queue_unlink(&waiters, waiter);
}

enum lm_code lm_admit_needed(struct lm_budget *budget, int64_t bytes, struct lm_error *err)
{
    GList waiter = {0};
    enum lm_code code = LM_OK;
    budget->waiting++;
    set_waiting(&waiter, true);
    while (code == LM_OK && !take_turn(&waiter, budget, bytes))
        code = lm_sleep_ms(POLL_MS, err);
    set_waiting(&waiter, false);
    budget->waiting--;
    return code;
}
