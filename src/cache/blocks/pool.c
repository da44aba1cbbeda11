#include "cache/blocks/pool.h"

#include <stdbool.h>
#include <sys/mman.h>

#include "cache/blocks/block.h"
#include "lakemount/base/metrics.h"

#define SLAB_BYTES (8 * LM_MIB)

LM_GAUGE(resident_bytes, "lakemount_cache_memory_bytes", "Memory held for data blocks.")

static void unmap_slab(void *slab)
{
    munmap(slab, SLAB_BYTES);
}

void lm_pool_init(struct lm_pool *pool)
{
    *pool = (struct lm_pool){.slabs = g_ptr_array_new_with_free_func(unmap_slab),
                             .reusable = g_ptr_array_new(),
                             .untouched = g_ptr_array_new()};
}

void lm_pool_clear(struct lm_pool *pool)
{
    lm_metric_add(&resident_bytes, -(int64_t)(pool->resident * LM_BLOCK_SIZE));
    g_ptr_array_free(pool->slabs, true);
    g_ptr_array_free(pool->reusable, true);
    g_ptr_array_free(pool->untouched, true);
}

static char *pop(GPtrArray *stack)
{
    return g_ptr_array_steal_index_fast(stack, stack->len - 1);
}

static void add_slab(struct lm_pool *pool)
{
    char *slab = mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab == MAP_FAILED)
        g_error("out of memory for data blocks: lower memory=, or raise the process's limit");
    /* Huge pages are quicker to fault in and to send from, but too much for a light user. */
    if (pool->slabs->len > 0)
        madvise(slab, SLAB_BYTES, MADV_HUGEPAGE);
    g_ptr_array_add(pool->slabs, slab);
    for (size_t end = SLAB_BYTES; end > 0; end -= LM_BLOCK_SIZE)
        g_ptr_array_add(pool->untouched, slab + end - LM_BLOCK_SIZE);
}

char *lm_pool_take(struct lm_pool *pool)
{
    if (pool->reusable->len > 0)
        return pop(pool->reusable);
    pool->resident++;
    lm_metric_add(&resident_bytes, LM_BLOCK_SIZE);
    if (pool->untouched->len == 0)
        add_slab(pool);
    return pop(pool->untouched);
}

void lm_pool_give(struct lm_pool *pool, char *buffer)
{
    g_ptr_array_add(pool->reusable, buffer);
}

void lm_pool_release_one(struct lm_pool *pool)
{
    char *buffer = pop(pool->reusable);
    /* Otherwise the kernel would in time make a huge page again round the hole. */
    for (; pool->split_slabs < pool->slabs->len; pool->split_slabs++)
        madvise(pool->slabs->pdata[pool->split_slabs], SLAB_BYTES, MADV_NOHUGEPAGE);
    madvise(buffer, LM_BLOCK_SIZE, MADV_DONTNEED);
    g_ptr_array_add(pool->untouched, buffer);
    pool->resident--;
    lm_metric_add(&resident_bytes, -(int64_t)LM_BLOCK_SIZE);
}
