#include "cache/readahead/hints.h"

static void destroy(void *object)
{
    struct lm_hints *hints = object;
    pthread_mutex_destroy(&hints->lock);
    g_free(hints->chunks);
    g_free(hints);
}

static void *make(void)
{
    struct lm_hints *hints = g_new0(struct lm_hints, 1);
    lm_shared_init(&hints->shared, destroy);
    pthread_mutex_init(&hints->lock, NULL);
    return hints;
}

struct lm_hints *lm_hints_of(struct lm_cache_ref ref)
{
    return lm_cache_ref_attachment(ref, make);
}
