#include "fs/housekeeping.h"

#include "fs/rows/drop_behind.h"
#include "fs/snapshot/snapshot_lru.h"
#include "fs/staging/known_stages.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/heap.h"

enum {
    TICK_MS = 200,
    EXPIRY_INTERVAL_MS = 5000,
};

struct lm_housekeeping {
    struct lm_fs *fs;
    pthread_t thread;
    pthread_mutex_t lock; /* for the condition alone */
    pthread_cond_t stop;
};

static void wait_for_tick(struct lm_housekeeping *housekeeping)
{
    LM_LOCKED(&housekeeping->lock);
    if (!housekeeping->fs->stopping)
        lm_cond_wait_ms(&housekeeping->stop, &housekeeping->lock, TICK_MS);
}

static void *run(void *argument)
{
    struct lm_housekeeping *housekeeping = argument;
    struct lm_fs *fs = housekeeping->fs;
    struct lm_heap_trimmer trimmer = {0};
    int64_t expired_ms = lm_monotonic_ms();
    while (!fs->stopping) {
        bool evicted = lm_snapshot_lru_evict(fs->snapshot_lru);
        if (!evicted)
            wait_for_tick(housekeeping);
        lm_known_stages_sweep(fs->known_stages);
        lm_drop_behind_sweep(fs);
        if (lm_monotonic_ms() - expired_ms > EXPIRY_INTERVAL_MS) {
            lm_trees_expire(fs->options.context.lake);
            expired_ms = lm_monotonic_ms();
        }
        lm_memo_trim(fs->lake_options->loader.memo);
        if (!evicted)
            lm_lake_drop_idle_tables(fs->options.context.lake);
        lm_heap_trim(&trimmer, fs->lake_options->budget->limit);
    }
    return NULL;
}

static void free_housekeeping(struct lm_housekeeping *housekeeping)
{
    pthread_cond_destroy(&housekeeping->stop);
    pthread_mutex_destroy(&housekeeping->lock);
    g_free(housekeeping);
}

enum lm_code lm_housekeeping_start(struct lm_fs *fs, struct lm_housekeeping **started,
                                   struct lm_error *err)
{
    struct lm_housekeeping *housekeeping = g_new0(struct lm_housekeeping, 1);
    housekeeping->fs = fs;
    pthread_mutex_init(&housekeeping->lock, NULL);
    lm_cond_init(&housekeeping->stop);
    if (lm_thread_start(&housekeeping->thread, "lm-evict", run, housekeeping, err) != LM_OK) {
        free_housekeeping(housekeeping);
        return err->code;
    }
    *started = housekeeping;
    return LM_OK;
}

void lm_housekeeping_stop(struct lm_housekeeping *housekeeping)
{
    if (!housekeeping)
        return;
    {
        LM_LOCKED(&housekeeping->lock);
        pthread_cond_signal(&housekeeping->stop);
    }
    pthread_join(housekeeping->thread, NULL);
    free_housekeeping(housekeeping);
}
