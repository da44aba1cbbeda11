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
    struct lm_source source;
    struct lm_range_read range;
    bool urgent;
    bool on_network;
    bool cancelled;
    /* The HTTP thread alone changes these, the first two under the lock. */
    size_t filled;     /* blocks */
    bool mismatched;   /* the bytes are of another version */
    uint64_t received; /* bytes */
    size_t count;
    struct lm_block *blocks[]; /* pinned until filled, or with a disk cache until written */
};

static struct lm_fetch *fetch_new(struct lm_source source, struct lm_block *const *blocks,
                                  size_t count, bool urgent)
{
    struct lm_fetch *fetch = g_malloc0(sizeof *fetch + count * sizeof *blocks);
    fetch->link.data = fetch;
    fetch->source = (struct lm_source){source.entry, lm_ref(source.store)};
    fetch->urgent = urgent;
    fetch->count = count;
    for (size_t i = 0; i < count; i++) {
        fetch->blocks[i] = blocks[i];
        blocks[i]->fetch = fetch;
    }
    source.entry->references++;
    struct lm_cache *cache = source.entry->cache;
    cache->fetches++;
    cache->most_fetches = MAX(cache->most_fetches, cache->fetches);
    return fetch;
}

static void fetch_free(struct lm_fetch *fetch)
{
    struct lm_cache *cache = fetch->source.entry->cache;
    lm_cached_object_release(fetch->source.entry);
    lm_unref(fetch->source.store);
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

static void describe_run(const struct lm_fetch *fetch, size_t count, struct lm_disk_run *run)
{
    run->key = fetch->source.entry->key;
    memcpy(run->version, fetch->range.version, sizeof run->version);
    run->first = fetch->range.offset / LM_BLOCK_SIZE;
    run->count = count;
    for (size_t i = 0; i < count; i++)
        run->blocks[i] = lm_block_bytes(fetch->blocks[i]);
}

static void unpin_filled(struct lm_fetch *fetch)
{
    for (size_t i = 0; i < fetch->filled; i++)
        lm_block_unpin(fetch->blocks[i]);
}

static void write_to_disk(void *job)
{
    struct lm_fetch *fetch = job;
    const struct lm_cached_object *entry = fetch->source.entry;
    struct lm_cache *cache = entry->cache;
    if (fetch->mismatched) {
        /* Otherwise every later mount would take the old version from disk, and fail too. */
        lm_disk_forget(cache->disk, entry->key, entry->size);
    } else {
        struct lm_disk_run run;
        describe_run(fetch, fetch->filled, &run);
        lm_disk_store(cache->disk, &run);
    }
    LM_LOCKED(&cache->lock);
    cache->unwritten -= fetch->filled;
    unpin_filled(fetch);
    fetch_free(fetch);
}

static void keep_on_disk(struct lm_fetch *fetch)
{
    struct lm_cache *cache = fetch->source.entry->cache;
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
    LM_LOCKED(&fetch->source.entry->cache->lock);
    fetch->mismatched = !accept_version(fetch->source.entry, fetch->range.version);
    if (fetch->mismatched)
        lm_store_read_cancel(fetch->source.store, fetch->range.ticket);
}

static void finish_block(struct lm_fetch *fetch)
{
    struct lm_cache *cache = fetch->source.entry->cache;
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
    const char *location = fetch->source.entry->location;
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
    send_request(fetch_new(fetch->source, fetch->blocks + fetch->filled,
                           fetch->count - fetch->filled, true));
    return true;
}

static void fail_unfilled(struct lm_fetch *fetch, const struct lm_error *cause)
{
    struct lm_error err;
    explain(fetch, cause, &err);
    fetch->mismatched = err.code == LM_CORRUPT && fetch->source.entry->version[0] != '\0';
    for (size_t i = fetch->filled; i < fetch->count; i++) {
        lm_block_settle(fetch->blocks[i], &err);
        lm_block_unpin(fetch->blocks[i]);
    }
}

static void on_done(struct lm_range_read *range, const struct lm_error *err)
{
    struct lm_fetch *fetch = fetch_of(range);
    struct lm_cache *cache = fetch->source.entry->cache;
    LM_LOCKED(&cache->lock);
    g_queue_unlink(&fetch->source.entry->fetches, &fetch->link);
    if (fetch->filled < fetch->count && !resume_if_wanted(fetch))
        fail_unfilled(fetch, err);
    if (cache->disk)
        keep_on_disk(fetch);
    else
        fetch_free(fetch);
}

static void send_request(struct lm_fetch *fetch)
{
    struct lm_cached_object *entry = fetch->source.entry;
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
    lm_store_read_start(fetch->source.store, &fetch->range);
}

static void read_from_disk(void *job)
{
    struct lm_fetch *fetch = job;
    struct lm_cache *cache = fetch->source.entry->cache;
    struct lm_disk_run run;
    bool found[LM_SEGMENT_BLOCKS];
    fetch->range.offset = fetch->blocks[0]->index * LM_BLOCK_SIZE;
    describe_run(fetch, fetch->count, &run);
    bool usable = lm_disk_load(cache->disk, &run, found);

    LM_LOCKED(&cache->lock);
    usable = usable && accept_version(fetch->source.entry, run.version);
    for (size_t i = 0; i < fetch->count;) {
        size_t missing = 0;
        while (i + missing < fetch->count && !(usable && found[i + missing]))
            missing++;
        if (missing > 0) {
            send_request(fetch_new(fetch->source, fetch->blocks + i, missing, fetch->urgent));
            i += missing;
        } else {
            lm_block_settle(fetch->blocks[i], NULL);
            lm_block_unpin(fetch->blocks[i++]);
        }
    }
    fetch_free(fetch);
}

void lm_fetch_missing(struct lm_source source, uint64_t first, uint64_t end, bool urgent)
{
    struct lm_cache *cache = source.entry->cache;
    for (uint64_t index = first; index < end;) {
        struct lm_block *run[LM_SEGMENT_BLOCKS];
        size_t count = 0;
        uint64_t stop = MIN(end, (index / LM_SEGMENT_BLOCKS + 1) * LM_SEGMENT_BLOCKS);
        while (index < stop && !lm_block_find(source.entry, index))
            run[count++] = lm_block_new(source.entry, index++);
        if (count == 0) {
            index++;
            continue;
        }
        struct lm_fetch *fetch = fetch_new(source, run, count, urgent);
        if (cache->disk)
            lm_workers_submit(cache->disk_readers, &fetch->job, read_from_disk, urgent);
        else
            send_request(fetch);
    }
}

static size_t blocks_for_read_ahead(const struct lm_cache *cache)
{
    return lm_blocks_capacity(cache) / 4 * 3;
}

uint64_t lm_fetch_allowance(const struct lm_cache *cache)
{
    return blocks_for_read_ahead(cache) / MAX(cache->streams, 1) * LM_BLOCK_SIZE;
}

uint64_t lm_fetch_ahead(struct lm_source source, struct lm_span span, uint64_t request_size)
{
    struct lm_cache *cache = source.entry->cache;
    uint64_t step = lm_blocks_in(request_size);
    uint64_t end = lm_blocks_in(MIN(span.end, source.entry->size));
    for (uint64_t index = span.start / LM_BLOCK_SIZE; index < end;) {
        uint64_t stop = end - index <= step ? end : (index / step + 1) * step;
        if (cache->stopping || cache->starved.length > 0 ||
            cache->fetches >= MAX_FETCHES + FETCHES_PER_STREAM * cache->streams ||
            cache->pinned + (stop - index) > blocks_for_read_ahead(cache) ||
            lm_cached_object_is_failing(source.entry, 0))
            return MAX(span.start, index * LM_BLOCK_SIZE);
        lm_fetch_missing(source, index, stop, false);
        index = stop;
    }
    return span.end;
}

void lm_fetch_hurry(struct lm_fetch *fetch)
{
    if (fetch->on_network && !fetch->urgent)
        lm_store_read_hurry(fetch->source.store, fetch->range.ticket);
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
        lm_store_read_cancel(fetch->source.store, fetch->range.ticket);
    }
}
