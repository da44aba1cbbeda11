#include "view/chunks.h"

#include <string.h>

#include "lakemount/base/metrics.h"

enum {
    OVERHEAD_BYTES = 96 /* the allocator's, and a node of the tree */
};

struct lm_view_chunk_cache {
    struct lm_budget *budget;
    pthread_mutex_t lock; /* guards the rest */
    GTree *chunks;        /* by part and offset; holds a reference to each */
    GQueue recency;       /* oldest first */
};

LM_GAUGE(kept_bytes, "lakemount_rows_kept_bytes", "Memory held by converted rows.")

static void destroy_chunk(void *object)
{
    struct lm_view_chunk *chunk = object;
    g_free(chunk->bytes);
    g_free(chunk);
}

struct lm_view_chunk *lm_view_chunk_new(struct lm_row_fingerprint part, uint64_t offset,
                                        GString *bytes)
{
    struct lm_view_chunk *chunk = g_new(struct lm_view_chunk, 1);
    *chunk = (struct lm_view_chunk){
        .part = part, .offset = offset, .length = bytes->len, .link = {.data = chunk}};
    chunk->bytes = g_realloc(g_string_free(bytes, FALSE), chunk->length);
    lm_shared_init(&chunk->shared, destroy_chunk);
    chunk->shared.bytes = sizeof *chunk + chunk->length + OVERHEAD_BYTES;
    return chunk;
}

bool lm_view_chunk_holds(const struct lm_view_chunk *chunk, struct lm_row_fingerprint part,
                         uint64_t offset)
{
    return chunk && memcmp(&chunk->part, &part, sizeof part) == 0 && offset >= chunk->offset &&
           offset - chunk->offset < chunk->length;
}

int lm_view_chunk_compare(const void *a, const void *b)
{
    const struct lm_view_chunk *first = a;
    const struct lm_view_chunk *second = b;
    int order = memcmp(&first->part, &second->part, sizeof first->part);
    return order ? order : (first->offset > second->offset) - (first->offset < second->offset);
}

static int locate(const void *candidate, const void *wanted)
{
    const struct lm_view_chunk *place = wanted;
    return lm_view_chunk_holds(candidate, place->part, place->offset)
               ? 0
               : lm_view_chunk_compare(wanted, candidate);
}

struct lm_view_chunk *lm_view_chunk_search(GTree *chunks, struct lm_row_fingerprint part,
                                           uint64_t offset)
{
    return g_tree_search(chunks, locate, &(struct lm_view_chunk){.part = part, .offset = offset});
}

struct lm_view_chunk_cache *lm_view_chunk_cache_new(struct lm_budget *budget)
{
    struct lm_view_chunk_cache *cache = g_new0(struct lm_view_chunk_cache, 1);
    cache->budget = budget;
    cache->chunks = g_tree_new(lm_view_chunk_compare);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

static void charge(struct lm_view_chunk_cache *cache, int64_t bytes)
{
    cache->budget->converted += bytes;
    lm_metric_add(&kept_bytes, bytes);
}

static void evict_to(struct lm_view_chunk_cache *cache, uint64_t bytes)
{
    while (cache->recency.head && (uint64_t)cache->budget->converted > bytes) {
        struct lm_view_chunk *chunk = g_queue_pop_head_link(&cache->recency)->data;
        g_tree_remove(cache->chunks, chunk);
        charge(cache, -(int64_t)chunk->shared.bytes);
        lm_unref(chunk);
    }
}

void lm_view_chunk_cache_free(struct lm_view_chunk_cache *cache)
{
    evict_to(cache, 0);
    g_tree_unref(cache->chunks);
    pthread_mutex_destroy(&cache->lock);
    g_free(cache);
}

/* It gives way to metadata and to work, and leaves an eighth of the budget to data blocks. */
uint64_t lm_view_chunk_cache_capacity(const struct lm_view_chunk_cache *cache)
{
    const struct lm_budget *budget = cache->budget;
    int64_t room = budget->limit / 8 * 7 - budget->metadata - budget->working;
    return (uint64_t)CLAMP(room, budget->limit / 16, budget->limit / 2);
}

void lm_view_chunk_cache_trim(struct lm_view_chunk_cache *cache)
{
    LM_LOCKED(&cache->lock);
    evict_to(cache, lm_view_chunk_cache_capacity(cache));
}

void lm_view_chunk_cache_empty(struct lm_view_chunk_cache *cache)
{
    LM_LOCKED(&cache->lock);
    evict_to(cache, 0);
}

void lm_view_chunk_cache_add(struct lm_view_chunk_cache *cache, struct lm_view_chunk *chunk)
{
    LM_LOCKED(&cache->lock);
    if (g_tree_lookup(cache->chunks, chunk))
        return;
    g_tree_insert(cache->chunks, lm_ref(chunk), chunk);
    g_queue_push_tail_link(&cache->recency, &chunk->link);
    charge(cache, (int64_t)chunk->shared.bytes);
    evict_to(cache, lm_view_chunk_cache_capacity(cache));
}

struct lm_view_chunk *lm_view_chunk_cache_find(struct lm_view_chunk_cache *cache,
                                               struct lm_row_fingerprint part, uint64_t offset)
{
    LM_LOCKED(&cache->lock);
    struct lm_view_chunk *chunk = lm_view_chunk_search(cache->chunks, part, offset);
    if (chunk) {
        g_queue_unlink(&cache->recency, &chunk->link);
        g_queue_push_tail_link(&cache->recency, &chunk->link);
    }
    return lm_ref(chunk);
}
