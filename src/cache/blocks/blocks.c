/* The blocks in memory, and which of them goes when another is needed. */
#include "cache/blocks/state.h"
#include "lakemount/base/metrics.h"

enum {
    /* Blocks that the kernel has are kept only for readers that bypass its cache. */
    SERVED_BLOCKS_KEPT = 128,
    /* What the rest of the process takes: code and stacks, and each transfer's buffers. */
    PROGRAM_BYTES = 16 << 20,
    CONNECTION_BYTES = 192 << 10,
    MAX_CONNECTIONS = 256,
    SIXTEENTH = LM_BLOCK_SIZE / 16,
};

LM_COUNTER(unused_bytes, "lakemount_cache_unused_bytes_total",
           "Bytes fetched ahead and dropped unread.")

size_t lm_blocks_capacity(const struct lm_block_cache *cache)
{
    int64_t limit = cache->budget->limit;
    int64_t connections = MIN(cache->most_fetches, MAX_CONNECTIONS);
    int64_t overhead = MAX(limit / 8, PROGRAM_BYTES + connections * CONNECTION_BYTES);
    int64_t spare = limit - overhead - MAX(lm_budget_used(cache->budget), 0);
    return (uint64_t)MAX(spare, (int64_t)LM_CACHE_FLOOR) / LM_BLOCK_SIZE;
}

struct lm_block *lm_block_find(const struct lm_cached_object *entry, uint64_t index)
{
    return g_hash_table_lookup(entry->blocks, &index);
}

struct iovec lm_block_bytes(const struct lm_block *block)
{
    uint64_t rest = block->entry->size - block->index * LM_BLOCK_SIZE;
    return (struct iovec){block->bytes, MIN(rest, LM_BLOCK_SIZE)};
}

static uint16_t sixteenths(uint64_t first, uint64_t end)
{
    return (uint16_t)(((1U << end) - 1) & ~((1U << first) - 1));
}

static GQueue *queue_of(const struct lm_block *block)
{
    uint16_t all = sixteenths(0, (lm_block_bytes(block).iov_len + SIXTEENTH - 1) / SIXTEENTH);
    struct lm_block_cache *cache = block->entry->cache;
    return block->served == all ? &cache->served : &cache->unread;
}

void lm_block_mark_served(struct lm_block *block, struct lm_span within)
{
    block->served |= sixteenths(within.start / SIXTEENTH, (within.end + SIXTEENTH - 1) / SIXTEENTH);
}

static void free_block(struct lm_block *block)
{
    lm_pool_give(&block->entry->cache->pool, block->bytes);
    lm_cached_object_release(block->entry);
    g_free(block);
}

static bool evict_oldest(GQueue *queue)
{
    struct lm_block *block = (struct lm_block *)g_queue_pop_head_link(queue);
    if (!block)
        return false;
    if (block->served == 0)
        lm_metric_add(&unused_bytes, (int64_t)lm_block_bytes(block).iov_len);
    g_hash_table_remove(block->entry->blocks, &block->index);
    free_block(block);
    return true;
}

static bool evict(struct lm_block_cache *cache)
{
    return evict_oldest(&cache->served) || evict_oldest(&cache->unread);
}

struct lm_block *lm_block_new(struct lm_cached_object *entry, uint64_t index)
{
    struct lm_block_cache *cache = entry->cache;
    entry->references++;
    if (cache->pool.reusable->len == 0 && (cache->served.length > SERVED_BLOCKS_KEPT ||
                                           cache->pool.resident >= lm_blocks_capacity(cache)))
        evict(cache);

    struct lm_block *block = g_new(struct lm_block, 1);
    *block = (struct lm_block){
        .entry = entry, .index = index, .bytes = lm_pool_take(&cache->pool), .pins = 1};
    cache->pinned++;
    g_hash_table_insert(entry->blocks, &block->index, block);
    return block;
}

void lm_block_pin(struct lm_block *block)
{
    if (block->pins++ > 0)
        return;
    g_queue_unlink(queue_of(block), &block->link);
    block->entry->cache->pinned++;
}

void lm_block_unpin(struct lm_block *block)
{
    if (--block->pins > 0)
        return;
    block->entry->cache->pinned--;
    if (block->entry->erased && !block->failed)
        g_hash_table_remove(block->entry->blocks, &block->index);
    if (block->failed || block->entry->erased)
        free_block(block);
    else
        g_queue_push_tail_link(queue_of(block), &block->link);
}

void lm_block_settle(struct lm_block *block, const struct lm_error *err)
{
    block->fetch = NULL;
    if (err) {
        block->failed = true;
        g_hash_table_remove(block->entry->blocks, &block->index);
    }
    while (block->reads) {
        struct lm_read *read = block->reads->data;
        block->reads = g_slist_delete_link(block->reads, block->reads);
        lm_read_block_settled(read, err);
    }
}

bool lm_blocks_shrink(struct lm_block_cache *cache, size_t target)
{
    if (cache->pool.resident <= target || (cache->pool.reusable->len == 0 && !evict(cache)))
        return false;
    lm_pool_release_one(&cache->pool);
    return true;
}
