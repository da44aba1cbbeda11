#include "lakemount/base/weak.h"

#include "lakemount/base/thread.h"

struct lm_weak {
    struct lm_shared shared;
    pthread_mutex_t lock; /* guards target; no other is taken under it */
    struct lm_shared *target;
};

struct lm_weak *lm_weak_new(void *target)
{
    struct lm_weak *weak = g_new(struct lm_weak, 1);
    *weak = (struct lm_weak){.lock = PTHREAD_MUTEX_INITIALIZER, .target = target};
    lm_shared_init(&weak->shared, g_free);
    return weak;
}

void lm_weak_clear(struct lm_weak *weak)
{
    LM_LOCKED(&weak->lock);
    weak->target = NULL;
}

void *lm_weak_get(struct lm_weak *weak)
{
    if (!weak)
        return NULL;
    LM_LOCKED(&weak->lock);
    /* With no references left, the target is on its way to lm_weak_clear. */
    for (unsigned count = weak->target ? weak->target->references : 0; count > 0;) {
        if (atomic_compare_exchange_weak(&weak->target->references, &count, count + 1))
            return weak->target;
    }
    return NULL;
}
