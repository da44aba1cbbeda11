/* Starting and stopping, and the reclaimer: a thread that ends interrupted reads and frees memory.
 */
#include <string.h>

#include "cache/blocks/state.h"
#include "lakemount/base/clock.h"

enum {
    REPLIERS = 2,
    DISK_READERS = 4,
    IDLE_RELEASE_MS = 30 * 1000,
    SHRINK_POLL_MS = 250,
    VERSIONS_SHARE = 64, /* of the budget */
    MAX_VERSION_BYTES = 256 << 20,
};

#define NEVER INT64_MAX

void lm_reclaimer_wake(struct lm_block_cache *cache, int64_t delay_ms)
{
    cache->last_use_ms = lm_monotonic_ms();
    if (cache->last_use_ms + delay_ms < cache->reclaimer_due_ms) {
        cache->reclaimer_due_ms = cache->last_use_ms + delay_ms;
        pthread_cond_broadcast(&cache->changed);
    }
}

static bool shrink_once(struct lm_block_cache *cache)
{
    LM_LOCKED(&cache->lock);
    bool idle = lm_monotonic_ms() - cache->last_use_ms > IDLE_RELEASE_MS;
    if (idle)
        cache->most_fetches = cache->fetches;
    return lm_blocks_shrink(cache, idle ? 0 : lm_blocks_capacity(cache));
}

/* Sleeps until the next round is due, and does the part of it that needs the lock. */
static bool start_round(struct lm_block_cache *cache)
{
    LM_LOCKED(&cache->lock);
    if (cache->parked.length > 0 || cache->starved.length > 0)
        cache->reclaimer_due_ms = lm_monotonic_ms() + LM_CANCEL_POLL_MS;
    else if (cache->pool.resident > 0)
        cache->reclaimer_due_ms = lm_monotonic_ms() + SHRINK_POLL_MS;
    else
        cache->reclaimer_due_ms = NEVER;
    for (int64_t wait;
         !cache->stopping && (wait = cache->reclaimer_due_ms - lm_monotonic_ms()) > 0;)
        lm_cond_wait_ms(&cache->changed, &cache->lock, MIN(wait, 3600 * 1000));
    lm_reads_drop_abandoned(cache);
    lm_reads_admit_starved(cache);
    return !cache->stopping;
}

static void *reclaim(void *argument)
{
    struct lm_block_cache *cache = argument;
    while (start_round(cache))
        while (shrink_once(cache))
            continue;
    return NULL;
}

struct trim_job {
    struct lm_work job;
    struct lm_disk *disk;
};

static void trim_disk(void *job)
{
    g_autofree struct trim_job *trim = job;
    lm_disk_trim(trim->disk);
}

static enum lm_code start_disk(struct lm_block_cache *cache, const struct lm_cache_options *options,
                               struct lm_error *err)
{
    LM_TRY(lm_disk_open(options->disk_directory, options->disk_limit, &cache->disk, err));
    LM_TRY(lm_workers_new("lm-disk-read", DISK_READERS, &cache->disk_readers, err));
    LM_TRY(lm_workers_new("lm-disk-write", 1, &cache->disk_writer, err));
    struct trim_job *trim = g_new0(struct trim_job, 1);
    trim->disk = cache->disk;
    lm_workers_submit(cache->disk_writer, &trim->job, trim_disk, false);
    return LM_OK;
}

static enum lm_code start(struct lm_block_cache *cache, const struct lm_cache_options *options,
                          struct lm_error *err)
{
    cache->versions =
        lm_versions_new(MIN(options->budget->limit / VERSIONS_SHARE, MAX_VERSION_BYTES));
    if (options->disk_directory)
        LM_TRY(start_disk(cache, options, err));
    LM_TRY(lm_workers_new("lm-reply", REPLIERS, &cache->repliers, err));
    LM_TRY(lm_thread_start(&cache->reclaimer, "lm-cache", reclaim, cache, err));
    cache->reclaimer_started = true;
    return LM_OK;
}

static guint hash_key(const void *key)
{
    return (guint)((const struct lm_cache_key *)key)->words[0];
}

static gboolean keys_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct lm_cache_key)) == 0;
}

enum lm_code lm_block_cache_new(const struct lm_cache_options *options,
                                struct lm_block_cache **cache, struct lm_error *err)
{
    struct lm_block_cache *made = g_new0(struct lm_block_cache, 1);
    made->budget = options->budget;
    made->entries = g_hash_table_new(hash_key, keys_equal);
    lm_pool_init(&made->pool);
    pthread_mutex_init(&made->disk_lock, NULL);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    if (start(made, options, err) != LM_OK) {
        lm_block_cache_free(made);
        return err->code;
    }
    *cache = made;
    return LM_OK;
}

static void wait_for_fetches(struct lm_block_cache *cache)
{
    LM_LOCKED(&cache->lock);
    cache->stopping = true;
    pthread_cond_broadcast(&cache->changed);
    while (cache->fetches > 0 || cache->starved.length > 0)
        lm_cond_wait_ms(&cache->changed, &cache->lock, LM_CANCEL_POLL_MS);
}

void lm_block_cache_free(struct lm_block_cache *cache)
{
    if (!cache)
        return;
    wait_for_fetches(cache);
    if (cache->reclaimer_started)
        pthread_join(cache->reclaimer, NULL);
    lm_workers_free(cache->repliers);
    lm_workers_free(cache->disk_readers);
    lm_workers_free(cache->disk_writer);
    while (lm_blocks_shrink(cache, 0))
        continue;
    lm_disk_free(cache->disk);
    lm_versions_free(cache->versions);
    lm_pool_clear(&cache->pool);
    g_hash_table_destroy(cache->entries);
    pthread_cond_destroy(&cache->changed);
    pthread_mutex_destroy(&cache->lock);
    pthread_mutex_destroy(&cache->disk_lock);
    g_free(cache);
}

struct lm_disk *lm_block_cache_disk(const struct lm_block_cache *cache)
{
    return cache->disk;
}

struct lm_versions *lm_block_cache_versions(const struct lm_block_cache *cache)
{
    return cache->versions;
}

const struct lm_budget *lm_block_cache_budget(const struct lm_block_cache *cache)
{
    return cache->budget;
}

static void erase_from_memory(struct lm_block_cache *cache, GHashTable *locations)
{
    LM_LOCKED(&cache->lock);
    g_autoptr(GList) entries = g_hash_table_get_values(cache->entries);
    for (GList *link = entries; link; link = link->next) {
        struct lm_cached_object *entry = link->data;
        if (g_hash_table_contains(locations, entry->location))
            lm_cached_object_erase(entry);
    }
    while (cache->pool.reusable->len > 0)
        lm_pool_release_one(&cache->pool);
}

void lm_block_cache_erase(struct lm_block_cache *cache, const char *const *locations, size_t count)
{
    g_autoptr(GHashTable) set = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++)
        g_hash_table_add(set, (void *)locations[i]);
    erase_from_memory(cache, set);
    if (!cache->disk || count == 0)
        return;
    LM_LOCKED(&cache->disk_lock);
    lm_disk_erase(cache->disk, locations, count);
    /* A reader may meanwhile have loaded blocks from the disk. */
    erase_from_memory(cache, set);
}
