/* The cache's life, and the keeper: a thread that ends interrupted reads and gives memory back. */
#include <string.h>

#include "cache/readahead/file_scan.h"
#include "cache/blocks/state.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/location.h"

enum {
    REPLIERS = 2,
    DISK_READERS = 4,
    IDLE_RELEASE_MS = 30 * 1000,
    SHRINK_POLL_MS = 250,
    VERSIONS_SHARE = 64, /* of the budget */
    MAX_VERSION_BYTES = 256 << 20,
};

#define NEVER INT64_MAX

void lm_cache_remind(struct lm_cache *cache, int64_t delay_ms)
{
    cache->last_use_ms = lm_monotonic_ms();
    if (cache->last_use_ms + delay_ms < cache->keeper_due_ms) {
        cache->keeper_due_ms = cache->last_use_ms + delay_ms;
        pthread_cond_broadcast(&cache->changed);
    }
}

static bool shrink_once(struct lm_cache *cache)
{
    LM_LOCKED(&cache->lock);
    bool idle = lm_monotonic_ms() - cache->last_use_ms > IDLE_RELEASE_MS;
    if (idle)
        cache->most_fetches = cache->fetches;
    return lm_blocks_shrink(cache, idle ? 0 : lm_blocks_capacity(cache));
}

/* Sleeps until the next round is due, and does the part of it that needs the lock. */
static bool start_round(struct lm_cache *cache, bool walking)
{
    LM_LOCKED(&cache->lock);
    if (cache->parked.length > 0 || cache->starved.length > 0)
        cache->keeper_due_ms = lm_monotonic_ms() + LM_CANCEL_POLL_MS;
    else if (cache->pool.resident > 0 || walking)
        cache->keeper_due_ms = lm_monotonic_ms() + SHRINK_POLL_MS;
    else
        cache->keeper_due_ms = NEVER;
    for (int64_t wait; !cache->stopping && (wait = cache->keeper_due_ms - lm_monotonic_ms()) > 0;)
        lm_cond_wait_ms(&cache->changed, &cache->lock, MIN(wait, 3600 * 1000));
    lm_reads_drop_abandoned(cache);
    lm_reads_admit_starved(cache);
    return !cache->stopping;
}

static void *keep(void *argument)
{
    struct lm_cache *cache = argument;
    while (start_round(cache, lm_walks_expire(cache->walks)))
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

static enum lm_code start_disk(struct lm_cache *cache, const struct lm_cache_options *options,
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

static enum lm_code start(struct lm_cache *cache, const struct lm_cache_options *options,
                          struct lm_error *err)
{
    cache->versions =
        lm_versions_new(MIN(options->budget->limit / VERSIONS_SHARE, MAX_VERSION_BYTES));
    if (options->disk_directory)
        LM_TRY(start_disk(cache, options, err));
    LM_TRY(lm_workers_new("lm-reply", REPLIERS, &cache->repliers, err));
    LM_TRY(lm_walks_new(cache, &cache->walks, err));
    LM_TRY(lm_thread_start(&cache->keeper, "lm-cache", keep, cache, err));
    cache->keeper_started = true;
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

enum lm_code lm_cache_new(const struct lm_cache_options *options, struct lm_cache **cache,
                          struct lm_error *err)
{
    struct lm_cache *made = g_new0(struct lm_cache, 1);
    made->budget = options->budget;
    made->entries = g_hash_table_new(hash_key, keys_equal);
    lm_pool_init(&made->pool);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    if (start(made, options, err) != LM_OK) {
        lm_cache_free(made);
        return err->code;
    }
    *cache = made;
    return LM_OK;
}

static void wait_for_fetches(struct lm_cache *cache)
{
    LM_LOCKED(&cache->lock);
    cache->stopping = true;
    pthread_cond_broadcast(&cache->changed);
    while (cache->fetches > 0 || cache->starved.length > 0)
        lm_cond_wait_ms(&cache->changed, &cache->lock, LM_CANCEL_POLL_MS);
}

void lm_cache_free(struct lm_cache *cache)
{
    if (!cache)
        return;
    wait_for_fetches(cache);
    if (cache->keeper_started)
        pthread_join(cache->keeper, NULL);
    lm_walks_free(cache->walks);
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
    g_free(cache);
}

enum lm_code lm_cache_get(struct lm_cache *cache, struct lm_store *store, const char *scope,
                          const char *location, size_t limit, GString **content,
                          struct lm_error *err)
{
    if (!cache->disk || lm_location_is_local(location))
        return lm_store_get(store, location, limit, content, NULL, err);
    struct lm_cache_key key = lm_cache_key(scope, location, 0, 0);
    if ((*content = lm_disk_get(cache->disk, key, limit)))
        return LM_OK;
    LM_TRY(lm_store_get(store, location, limit, content, NULL, err));
    lm_disk_put(cache->disk, key, *content);
    return LM_OK;
}

void lm_cache_forget(struct lm_cache *cache, const char *scope, const char *location)
{
    if (cache->disk)
        lm_disk_remove(cache->disk, lm_cache_key(scope, location, 0, 0));
}
