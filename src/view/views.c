/* The state that a mount's views share, and the thread that watches over it. */
#include "lakemount/base/clock.h"
#include "view/chunks.h"
#include "view/size_jobs.h"
#include "view/spill.h"

enum {
    QUIET_TICK_MS = 1000,
    EXPIRY_INTERVAL_MS = 5000,
    IDLE_MS = 30 * 1000,
};

/* False once the mount is stopping. */
static bool wait_for_tick(struct lm_views *views)
{
    LM_LOCKED(&views->lock);
    bool is_quiet = views->jobs.length == 0 && views->options->budget->converted == 0;
    if (!views->stopping)
        lm_cond_wait_ms(&views->changed, &views->lock,
                        is_quiet ? QUIET_TICK_MS : LM_CANCEL_POLL_MS);
    return !views->stopping;
}

/* A file holds its tree, and a tree an old state of its table. The sizes of parts stay. */
static void expire(struct lm_views *views, int64_t idle_ms)
{
    lm_memo_expire(views->options->loader.memo, LM_VIEW_FILE_KEY, idle_ms);
    lm_memo_expire(views->options->loader.memo, LM_VIEW_TREE_KEY, idle_ms);
}

void lm_views_drop_converted(struct lm_views *views)
{
    lm_view_chunk_cache_empty(views->chunks);
    lm_view_spills_expire(views->spills, 0);
}

static void *monitor(void *argument)
{
    struct lm_views *views = argument;
    for (int64_t expired_ms = lm_monotonic_ms(); wait_for_tick(views);) {
        lm_size_jobs_sweep(views);
        lm_view_chunk_cache_trim(views->chunks);
        if (lm_monotonic_ms() - expired_ms > EXPIRY_INTERVAL_MS) {
            expire(views, IDLE_MS);
            lm_view_spills_expire(views->spills, IDLE_MS);
            expired_ms = lm_monotonic_ms();
        }
    }
    return NULL;
}

static void destroy(struct lm_views *views)
{
    lm_view_chunk_cache_free(views->chunks);
    lm_view_spills_free(views->spills);
    pthread_cond_destroy(&views->changed);
    pthread_mutex_destroy(&views->lock);
    g_free(views);
}

enum lm_code lm_views_new(const struct lm_lake_options *options, uint64_t size_limit,
                          struct lm_views **views, struct lm_error *err)
{
    struct lm_views *made = g_new0(struct lm_views, 1);
    made->options = options;
    made->size_limit = size_limit;
    made->chunks = lm_view_chunk_cache_new(options->budget);
    made->spills = lm_view_spills_new();
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    if (lm_thread_start(&made->monitor, "lm-rows-wait", monitor, made, err) != LM_OK) {
        destroy(made);
        return err->code;
    }
    *views = made;
    return LM_OK;
}

void lm_views_free(struct lm_views *views)
{
    if (!views)
        return;
    {
        LM_LOCKED(&views->lock);
        views->stopping = true;
        pthread_cond_broadcast(&views->changed);
    }
    pthread_join(views->monitor, NULL);
    lm_size_jobs_stop(views);
    expire(views, 0);
    destroy(views);
}
