#include "lakemount/base/shared.h"

#include <string.h>

void lm_shared_init(struct lm_shared *shared, void (*destroy)(void *object))
{
    atomic_init(&shared->references, 1);
    shared->bytes = 0;
    shared->destroy = destroy;
}

void *lm_ref(const void *object)
{
    struct lm_shared *shared = (struct lm_shared *)object;
    if (shared)
        atomic_fetch_add_explicit(&shared->references, 1, memory_order_relaxed);
    return shared;
}

void lm_unref(void *object)
{
    struct lm_shared *shared = object;
    if (shared && atomic_fetch_sub_explicit(&shared->references, 1, memory_order_acq_rel) == 1)
        shared->destroy(object);
}

void lm_unref_variable(void *address_of_pointer)
{
    void *object = NULL;
    memcpy(&object, address_of_pointer, sizeof object);
    lm_unref(object);
}
