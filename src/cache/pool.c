#include "lakemount/cache/pool.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "lakemount/base/metrics.h"
#include "lakemount/cache/block.h"

#define SMALL_PAGE_BYTES (8 * LM_MIB)
#define STEP_BYTES (16 * LM_MIB)

LM_GAUGE(resident_bytes, "lakemount_cache_memory_bytes", "Memory held for data blocks.")

enum lm_code lm_pool_init(struct lm_pool *pool, size_t slots, struct lm_error *err)
{
    void *base = mmap(NULL, slots * LM_BLOCK_SIZE, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return lm_fail_errno(err, errno, "lower memory=, since that much can't be reserved");
    /* Huge pages are quicker to fault in and to send from, but a light user should not pay for
     * them. */
    if (slots * LM_BLOCK_SIZE > SMALL_PAGE_BYTES)
        madvise((char *)base + SMALL_PAGE_BYTES, slots * LM_BLOCK_SIZE - SMALL_PAGE_BYTES,
                MADV_HUGEPAGE);
    *pool = (struct lm_pool){
        .base = base, .slots = slots, .warm = g_ptr_array_new(), .cold = g_ptr_array_new()};
    return LM_OK;
}

void lm_pool_clear(struct lm_pool *pool)
{
    if (!pool->base)
        return;
    lm_metric_add(&resident_bytes, -(int64_t)(pool->resident * LM_BLOCK_SIZE));
    munmap(pool->base, pool->slots * LM_BLOCK_SIZE);
    g_ptr_array_free(pool->warm, true);
    g_ptr_array_free(pool->cold, true);
    *pool = (struct lm_pool){0};
}

static char *pop(GPtrArray *stack)
{
    return g_ptr_array_steal_index_fast(stack, stack->len - 1);
}

/* Only what is opened counts against ulimit -d and strict overcommit. */
static char *take_untouched(struct lm_pool *pool)
{
    g_assert(pool->touched < pool->slots);
    size_t offset = pool->touched++ * LM_BLOCK_SIZE;
    size_t length = MIN(STEP_BYTES, pool->slots * LM_BLOCK_SIZE - offset);
    if (offset % STEP_BYTES == 0 &&
        mprotect(pool->base + offset, length, PROT_READ | PROT_WRITE) != 0)
        g_error("out of memory for data blocks: lower memory=, or raise the process's limit");
    return pool->base + offset;
}

char *lm_pool_take(struct lm_pool *pool)
{
    if (pool->warm->len > 0)
        return pop(pool->warm);
    pool->resident++;
    lm_metric_add(&resident_bytes, LM_BLOCK_SIZE);
    return pool->cold->len > 0 ? pop(pool->cold) : take_untouched(pool);
}

void lm_pool_give(struct lm_pool *pool, char *buffer)
{
    g_ptr_array_add(pool->warm, buffer);
}

void lm_pool_cool(struct lm_pool *pool)
{
    char *buffer = pop(pool->warm);
    madvise(buffer, LM_BLOCK_SIZE, MADV_DONTNEED);
    g_ptr_array_add(pool->cold, buffer);
    pool->resident--;
    lm_metric_add(&resident_bytes, -(int64_t)LM_BLOCK_SIZE);
}
