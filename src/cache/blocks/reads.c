/* A read waits for memory if it must, pins its blocks, parks until they fill, and is answered. */
#include "cache/blocks/state.h"
#include "lakemount/base/metrics.h"

enum {
    MAX_BLOCKS = LM_READ_LIMIT / LM_BLOCK_SIZE + 1
};

LM_COUNTER(hits, "lakemount_cache_hits_total", "Reads answered at once from memory.")
LM_COUNTER(misses, "lakemount_cache_misses_total", "Reads that had to wait.")

struct lm_read {
    struct lm_work job;
    GList link; /* in parked or starved */
    struct lm_read_request request;
    struct lm_error *failure;
    uint64_t first;
    size_t count;
    size_t unfilled;
    struct lm_block *blocks[]; /* pinned; all NULL until the read is admitted */
};

static struct lm_block_cache *cache_of(const struct lm_read *read)
{
    return read->request.ref.cache;
}

static struct lm_span part_of(const struct lm_read *read, size_t i)
{
    uint64_t base = (read->first + i) * LM_BLOCK_SIZE;
    struct lm_span span = read->request.span;
    return (struct lm_span){MAX(span.start, base) - base, MIN(span.end - base, LM_BLOCK_SIZE)};
}

static void release(struct lm_read *read)
{
    struct lm_block_cache *cache = cache_of(read);
    LM_LOCKED(&cache->lock);
    for (size_t i = 0; i < read->count && read->blocks[i]; i++) {
        if (!read->failure && !read->request.speculative)
            lm_block_mark_served(read->blocks[i], part_of(read, i));
        lm_block_unpin(read->blocks[i]);
    }
    lm_cached_object_release(read->request.ref.entry);
    lm_reads_admit_starved(cache);
}

void lm_read_finish(void *finished)
{
    struct lm_read *read = finished;
    struct iovec parts[MAX_BLOCKS];
    size_t count = read->failure ? 0 : read->count;
    for (size_t i = 0; i < count; i++) {
        struct lm_span part = part_of(read, i);
        parts[i] = (struct iovec){read->blocks[i]->bytes + part.start, part.end - part.start};
    }
    read->request.reply(read->request.context, parts, (int)count, read->failure);
    release(read);
    g_free(read->failure);
    g_free(read);
}

static void finish_later(struct lm_read *read)
{
    lm_workers_submit(cache_of(read)->repliers, &read->job, lm_read_finish, false);
}

static void end_waiting(struct lm_read *read, GQueue *queue, const struct lm_error *err)
{
    g_queue_unlink(queue, &read->link);
    if (err) {
        read->failure = g_memdup2(err, sizeof *err);
        for (size_t i = 0; i < read->count && read->blocks[i]; i++)
            read->blocks[i]->reads = g_slist_remove(read->blocks[i]->reads, read);
    }
    finish_later(read);
}

void lm_read_block_settled(struct lm_read *read, const struct lm_error *err)
{
    struct lm_cached_object *entry = read->request.ref.entry;
    if (err && !read->request.speculative && !entry->erased) {
        g_free(entry->failure);
        entry->failure = g_memdup2(err, sizeof *err);
        entry->failed_us = g_get_monotonic_time();
    }
    if (err || --read->unfilled == 0)
        end_waiting(read, &entry->cache->parked, err);
}

static bool is_in_memory(const struct lm_read *read)
{
    for (size_t i = 0; i < read->count; i++) {
        const struct lm_block *block = lm_block_find(read->request.ref.entry, read->first + i);
        if (!block || block->fetch)
            return false;
    }
    return true;
}

static bool has_room(const struct lm_read *read)
{
    struct lm_span around = read->request.around;
    size_t count = lm_blocks_in(around.end) - around.start / LM_BLOCK_SIZE;
    return cache_of(read)->pinned + count <= lm_blocks_capacity(cache_of(read));
}

static void pin_blocks(struct lm_read *read)
{
    /* Those present come first, or making room for the others could evict them. */
    struct lm_cache_ref ref = read->request.ref;
    for (size_t i = 0; i < read->count; i++)
        if ((read->blocks[i] = lm_block_find(ref.entry, read->first + i)))
            lm_block_pin(read->blocks[i]);
    if (is_in_memory(read))
        return;
    struct lm_span around = read->request.around;
    lm_fetch_missing(ref, around.start / LM_BLOCK_SIZE, lm_blocks_in(around.end),
                     !read->request.speculative);
    for (size_t i = 0; i < read->count; i++)
        if (!read->blocks[i])
            lm_block_pin(read->blocks[i] = lm_block_find(ref.entry, read->first + i));
}

/* Returns whether the read can be answered now; otherwise it is parked. */
static bool admit(struct lm_read *read)
{
    const struct lm_cached_object *entry = read->request.ref.entry;
    if (lm_cached_object_is_failing(entry, read->request.opened_us) &&
        (entry->erased || !is_in_memory(read))) {
        read->failure = g_memdup2(entry->failure, sizeof *entry->failure);
        return true;
    }
    pin_blocks(read);
    for (size_t i = 0; i < read->count; i++) {
        struct lm_block *block = read->blocks[i];
        if (!block->fetch)
            continue;
        block->reads = g_slist_prepend(block->reads, read);
        read->unfilled++;
        if (!read->request.speculative)
            lm_fetch_hurry(block->fetch);
    }
    if (read->unfilled > 0)
        g_queue_push_tail_link(&entry->cache->parked, &read->link);
    return read->unfilled == 0;
}

struct lm_read *lm_read_start(const struct lm_read_request *request)
{
    uint64_t first = request->span.start / LM_BLOCK_SIZE;
    size_t count = lm_blocks_in(request->span.end) - first;
    struct lm_read *read = g_malloc0(sizeof *read + count * sizeof(struct lm_block *));
    read->link.data = read;
    read->request = *request;
    read->first = first;
    read->count = count;

    struct lm_block_cache *cache = cache_of(read);
    LM_LOCKED(&cache->lock);
    request->ref.entry->references++;
    bool ready = false;
    if ((cache->starved.length == 0 && has_room(read)) || is_in_memory(read))
        ready = admit(read);
    else
        g_queue_push_tail_link(&cache->starved, &read->link);
    lm_reclaimer_wake(cache, LM_CANCEL_POLL_MS);

    if (!request->speculative) {
        lm_metric_add(ready ? &hits : &misses, 1);
        return ready ? read : NULL;
    }
    if (ready)
        finish_later(read);
    return NULL;
}

void lm_reads_admit_starved(struct lm_block_cache *cache)
{
    while (cache->starved.head && has_room(cache->starved.head->data)) {
        struct lm_read *read = g_queue_pop_head_link(&cache->starved)->data;
        if (admit(read))
            finish_later(read);
    }
}

static void drop_abandoned(GQueue *queue)
{
    for (GList *link = queue->head, *next; link; link = next) {
        next = link->next;
        struct lm_read *read = link->data;
        if (read->request.abandoned && read->request.abandoned(read->request.context)) {
            struct lm_error err;
            lm_fail(&err, LM_CANCELLED, "the read was interrupted");
            end_waiting(read, queue, &err);
        }
    }
}

void lm_reads_drop_abandoned(struct lm_block_cache *cache)
{
    drop_abandoned(&cache->parked);
    drop_abandoned(&cache->starved);
}
