/* Fills runs of blocks: from the disk cache if it has them, else with one ranged request. */
#include <string.h>

#include "cache/blocks/state.h"
#include "lakemount/base/metrics.h"

enum {
    /* Read-ahead waits while this many fetches are under way, and some more for each stream. */
    MAX_FETCHES = 128,
    FETCHES_PER_STREAM = 4,
    /* Cancelling closes the connection, which costs more than receiving a few blocks. */
    MIN_BLOCKS_CANCELLED = 16,
};

LM_COUNTER(demand_requests, "lakemount_cache_demand_requests_total",
           "Ranged requests made for a read that was waiting.")
LM_COUNTER(ahead_requests, "lakemount_cache_ahead_requests_total",
           "Ranged requests made ahead of any read.")
LM_COUNTER(fetched_bytes, "lakemount_cache_fetched_bytes_total",
           "Bytes of data files received from the store.")

struct lm_fetch {
    struct lm_work job;
    GList link; /* in its entry's fetches, while on the network */
    struct lm_cache_ref ref;
    struct lm_range_read range;
    bool urgent;
    bool on_network;
    bool cancelled;
    /* The transfer's thread alone changes these, the first two under the lock. */
    size_t filled;     /* blocks */
    bool mismatched;   /* the bytes are of another version */
    uint64_t received; /* bytes */
    size_t count;
    struct lm_block *blocks[]; /* pinned until filled, or with a disk cache until written */
};

static struct lm_fetch *fetch_new(struct lm_cache_ref ref, struct lm_block *const *blocks,
                                  size_t count, bool urgent)
{
    struct lm_fetch *fetch = g_malloc0(sizeof *fetch + count * sizeof *blocks);
    fetch->link.data = fetch;
    fetch->ref = ref;
    lm_ref(ref.store);
    fetch->urgent = urgent;
    fetch->count = count;
    for (size_t i = 0; i < count; i++) {
        fetch->blocks[i] = blocks[i];
        blocks[i]->fetch = fetch;
    }
    ref.entry->references++;
    struct lm_block_cache *cache = ref.cache;
    cache->fetches++;
    cache->most_fetches = MAX(cache->most_fetches, cache->fetches);
    return fetch;
}

static void fetch_free(struct lm_fetch *fetch)
{
    struct lm_block_cache *cache = fetch->ref.cache;
    lm_cached_object_release(fetch->ref.entry);
    lm_unref(fetch->ref.store);
    g_free(fetch);
    cache->fetches--;
    lm_reads_admit_starved(cache);
    if (cache->stopping)
        pthread_cond_broadcast(&cache->changed);
}

static struct lm_fetch *fetch_of(struct lm_range_read *range)
{
    return (struct lm_fetch *)((char *)range - offsetof(struct lm_fetch, range));
}

/* Requests that start together can't name a version yet, so the first answer decides. */
static bool accept_version(struct lm_cached_object *entry, const char *version)
{
    if (entry->version[0] != '\0')
        return strcmp(entry->version, version) == 0;
    if (!lm_versions_agree(entry->cache->versions, entry->key, version))
        return false;
    g_strlcpy(entry->version, version, sizeof entry->version);
    return true;
}

/* Describes the blocks from first, up to end or the end of their segment. */
static void describe_run(const struct lm_fetch *fetch, size_t first, size_t end,
                         struct lm_disk_run *run)
{
    run->key = fetch->ref.entry->key;
    run->location = fetch->ref.entry->location;
    memcpy(run->version, fetch->range.version, sizeof run->version);
    run->first = fetch->range.offset / LM_BLOCK_SIZE + first;
    run->count = MIN(end - first, LM_SEGMENT_BLOCKS - run->first % LM_SEGMENT_BLOCKS);
    for (size_t i = 0; i < run->count; i++)
        run->blocks[i] = lm_block_bytes(fetch->blocks[first + i]);
}

static void unpin_filled(struct lm_fetch *fetch)
{
    for (size_t i = 0; i < fetch->filled; i++)
        lm_block_unpin(fetch->blocks[i]);
}

static void store_filled(const struct lm_fetch *fetch)
{
    LM_LOCKED(&fetch->ref.cache->disk_lock);
    struct lm_disk_run run;
    for (size_t first = 0; first < fetch->filled && !fetch->ref.entry->erased; first += run.count) {
        describe_run(fetch, first, fetch->filled, &run);
        lm_disk_store(fetch->ref.cache->disk, &run);
    }
}

static void write_to_disk(void *job)
{
    struct lm_fetch *fetch = job;
    const struct lm_cached_object *entry = fetch->ref.entry;
    struct lm_block_cache *cache = entry->cache;
    if (fetch->mismatched) {
        /* Otherwise every later mount would take the old version from disk, and fail too. */
        lm_disk_forget(cache->disk, entry->key, entry->size);
    } else {
        store_filled(fetch);
    }
    LM_LOCKED(&cache->lock);
    cache->unwritten -= fetch->filled;
    unpin_filled(fetch);
    fetch_free(fetch);
}

static void keep_on_disk(struct lm_fetch *fetch)
{
    struct lm_block_cache *cache = fetch->ref.cache;
    /* A slow disk holds back read-ahead, but must leave memory for reads. */
    bool keeping_up = cache->unwritten < lm_blocks_capacity(cache) / 2;
    if (fetch->mismatched || (fetch->filled > 0 && keeping_up)) {
        cache->unwritten += fetch->filled;
        lm_workers_submit(cache->disk_writer, &fetch->job, write_to_disk, false);
    } else {
        unpin_filled(fetch);
        fetch_free(fetch);
    }
}

static void check_version(struct lm_fetch *fetch)
{
    LM_LOCKED(&fetch->ref.cache->lock);
    fetch->mismatched = !accept_version(fetch->ref.entry, fetch->range.version);
    if (fetch->mismatched)
        lm_store_read_cancel(fetch->ref.store, fetch->range.ticket);
}

static void finish_block(struct lm_fetch *fetch)
{
    struct lm_block_cache *cache = fetch->ref.cache;
    LM_LOCKED(&cache->lock);
    struct lm_block *block = fetch->blocks[fetch->filled++];
    lm_block_settle(block, NULL);
    if (!cache->disk)
        lm_block_unpin(block);
}

static void on_data(struct lm_range_read *range, const void *bytes, size_t length)
{
    struct lm_fetch *fetch = fetch_of(range);
    lm_metric_add(&fetched_bytes, (int64_t)length);
    if (fetch->received == 0 && !fetch->mismatched)
        check_version(fetch);
    while (length > 0 && !fetch->mismatched && fetch->filled < fetch->count) {
        struct iovec into = lm_block_bytes(fetch->blocks[fetch->filled]);
        size_t held = fetch->received % LM_BLOCK_SIZE;
        size_t taken = MIN(length, into.iov_len - held);
        memcpy((char *)into.iov_base + held, bytes, taken);
        bytes = (const char *)bytes + taken;
        length -= taken;
        fetch->received += taken;
        if (held + taken == into.iov_len)
            finish_block(fetch);
    }
}

static void explain(const struct lm_fetch *fetch, const struct lm_error *cause,
                    struct lm_error *err)
{
    const char *location = fetch->ref.entry->location;
    if (fetch->mismatched)
        lm_fail(err, LM_CORRUPT,
                "%s has changed since it was first read, though a table's files must never change; "
                "restore it, or mount again to read it as it is now",
                location);
    else if (!cause)
        lm_fail(err, LM_IO, "%s: the store sent fewer bytes than were asked for", location);
    else /* The file is listed, so ENOENT or EACCES would blame the wrong thing. */
        lm_fail(err, cause->code == LM_CORRUPT ? LM_CORRUPT : LM_IO, "%s", cause->text);
}

static void send_request(struct lm_fetch *fetch);

/* A read may have come for a block between the cancellation and its taking effect. */
static bool resume_if_wanted(struct lm_fetch *fetch)
{
    if (!fetch->cancelled || fetch->mismatched || !fetch->urgent)
        return false;
    send_request(
        fetch_new(fetch->ref, fetch->blocks + fetch->filled, fetch->count - fetch->filled, true));
    return true;
}

static void fail_unfilled(struct lm_fetch *fetch, const struct lm_error *cause)
{
    struct lm_error err;
    explain(fetch, cause, &err);
    fetch->mismatched = err.code == LM_CORRUPT && fetch->ref.entry->version[0] != '\0';
    for (size_t i = fetch->filled; i < fetch->count; i++) {
        lm_block_settle(fetch->blocks[i], &err);
        lm_block_unpin(fetch->blocks[i]);
    }
}

static void on_done(struct lm_range_read *range, const struct lm_error *err)
{
    struct lm_fetch *fetch = fetch_of(range);
    struct lm_block_cache *cache = fetch->ref.cache;
    LM_LOCKED(&cache->lock);
    g_queue_unlink(&fetch->ref.entry->fetches, &fetch->link);
    if (fetch->filled < fetch->count && !resume_if_wanted(fetch))
        fail_unfilled(fetch, err);
    if (cache->disk)
        keep_on_disk(fetch);
    else
        fetch_free(fetch);
}

static void send_request(struct lm_fetch *fetch)
{
    struct lm_cached_object *entry = fetch->ref.entry;
    uint64_t offset = fetch->blocks[0]->index * LM_BLOCK_SIZE;
    fetch->range = (struct lm_range_read){
        .location = entry->location,
        .object_size = entry->size,
        .offset = offset,
        .length = MIN(fetch->count * LM_BLOCK_SIZE, entry->size - offset),
        .urgent = fetch->urgent,
        .data = on_data,
        .done = on_done,
    };
    memcpy(fetch->range.version, entry->version, sizeof entry->version);
    fetch->on_network = true;
    g_queue_push_tail_link(&entry->fetches, &fetch->link);
    lm_metric_add(fetch->urgent ? &demand_requests : &ahead_requests, 1);
    lm_store_read_start(fetch->ref.store, &fetch->range);
}

static void load_blocks(struct lm_fetch *fetch, bool *found)
{
    struct lm_disk_run run;
    fetch->range.offset = fetch->blocks[0]->index * LM_BLOCK_SIZE;
    for (size_t first = 0; first < fetch->count; first += run.count) {
        describe_run(fetch, first, fetch->count, &run);
        if (!lm_disk_load(fetch->ref.cache->disk, &run, found + first))
            continue;
        LM_LOCKED(&fetch->ref.cache->lock);
        if (!accept_version(fetch->ref.entry, run.version))
            memset(found + first, false, run.count);
    }
}

static void read_from_disk(void *job)
{
    struct lm_fetch *fetch = job;
    g_autofree bool *found = g_new(bool, fetch->count);
    load_blocks(fetch, found);
    LM_LOCKED(&fetch->ref.cache->lock);
    for (size_t i = 0; i < fetch->count;) {
        size_t missing = 0;
        while (i + missing < fetch->count && !found[i + missing])
            missing++;
        if (missing > 0) {
            send_request(fetch_new(fetch->ref, fetch->blocks + i, missing, fetch->urgent));
            i += missing;
        } else {
            lm_block_settle(fetch->blocks[i], NULL);
            lm_block_unpin(fetch->blocks[i++]);
        }
    }
    fetch_free(fetch);
}

void lm_fetch_missing(struct lm_cache_ref ref, uint64_t first, uint64_t end, bool urgent)
{
    g_autofree struct lm_block **run = g_new(struct lm_block *, end - first);
    for (uint64_t index = first; index < end;) {
        size_t count = 0;
        while (index < end && !lm_block_find(ref.entry, index))
            run[count++] = lm_block_new(ref.entry, index++);
        if (count == 0) {
            index++;
            continue;
        }
        struct lm_fetch *fetch = fetch_new(ref, run, count, urgent);
        if (ref.cache->disk)
            lm_workers_submit(ref.cache->disk_readers, &fetch->job, read_from_disk, urgent);
        else
            send_request(fetch);
    }
}

static size_t blocks_for_read_ahead(const struct lm_block_cache *cache)
{
    return lm_blocks_capacity(cache) / 4 * 3;
}

void lm_block_cache_count_stream(struct lm_block_cache *cache, int change)
{
    LM_LOCKED(&cache->lock);
    cache->streams += change;
}

size_t lm_block_cache_streams(struct lm_block_cache *cache)
{
    LM_LOCKED(&cache->lock);
    return cache->streams;
}

uint64_t lm_block_cache_allowance(struct lm_block_cache *cache)
{
    LM_LOCKED(&cache->lock);
    return blocks_for_read_ahead(cache) / MAX(cache->streams, 1) * LM_BLOCK_SIZE;
}

static bool prefetch_blocks(struct lm_cache_ref ref, uint64_t first, uint64_t end)
{
    struct lm_block_cache *cache = ref.cache;
    LM_LOCKED(&cache->lock);
    if (cache->stopping || cache->starved.length > 0 ||
        cache->fetches >= MAX_FETCHES + FETCHES_PER_STREAM * cache->streams ||
        cache->pinned + (end - first) > blocks_for_read_ahead(cache) ||
        lm_cached_object_is_failing(ref.entry, 0))
        return false;
    lm_fetch_missing(ref, first, end, false);
    lm_reclaimer_wake(cache, LM_CANCEL_POLL_MS);
    return true;
}

uint64_t lm_cache_ref_prefetch(struct lm_cache_ref ref, struct lm_span span, uint64_t request_size)
{
    uint64_t step = lm_blocks_in(request_size);
    uint64_t end = lm_blocks_in(MIN(span.end, ref.size));
    for (uint64_t index = span.start / LM_BLOCK_SIZE; index < end;) {
        uint64_t stop = end - index <= step ? end : (index / step + 1) * step;
        if (!prefetch_blocks(ref, index, stop))
            return MAX(span.start, index * LM_BLOCK_SIZE);
        index = stop;
    }
    return span.end;
}

void lm_fetch_hurry(struct lm_fetch *fetch)
{
    if (fetch->on_network && !fetch->urgent)
        lm_store_read_hurry(fetch->ref.store, fetch->range.ticket);
    fetch->urgent = true;
}

static bool is_awaited(const struct lm_fetch *fetch)
{
    for (size_t i = fetch->filled; i < fetch->count; i++)
        if (fetch->blocks[i]->reads)
            return true;
    return false;
}

void lm_fetch_abandon(struct lm_cached_object *entry)
{
    for (GList *link = entry->fetches.head; link; link = link->next) {
        struct lm_fetch *fetch = link->data;
        if (fetch->count - fetch->filled < MIN_BLOCKS_CANCELLED || is_awaited(fetch))
            continue;
        fetch->cancelled = true;
        fetch->urgent = false;
        lm_store_read_cancel(fetch->ref.store, fetch->range.ticket);
    }
}
