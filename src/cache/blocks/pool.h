/* Block buffers, mapped as they are needed and then reused, since a fresh page costs more to fault
 * in than to fill. The caller serialises calls, and sets the limit. */
#pragma once

#include <glib.h>

struct lm_pool {
    GPtrArray *slabs;
    size_t split_slabs; /* the first so many use small pages */
    size_t resident;    /* buffers handed out, or warm */
    GPtrArray *warm;    /* free, with their pages */
    GPtrArray *cold;    /* free, without */
};

void lm_pool_init(struct lm_pool *pool);
void lm_pool_clear(struct lm_pool *pool);
char *lm_pool_take(struct lm_pool *pool);
void lm_pool_give(struct lm_pool *pool, char *buffer);
/* Returns one warm buffer's pages to the system. */
void lm_pool_cool(struct lm_pool *pool);
