/* Block buffers, mapped as they are needed and then reused, since a fresh page costs more to fault
 * in than to fill. The caller serialises calls, and sets the limit. */
#pragma once

#include <glib.h>

struct lm_pool {
    GPtrArray *slabs;
    size_t split_slabs;   /* the first so many use small pages */
    size_t resident;      /* buffers handed out, or reusable */
    GPtrArray *reusable;  /* free, with their pages */
    GPtrArray *untouched; /* free, without */
};

void lm_pool_init(struct lm_pool *pool);
void lm_pool_clear(struct lm_pool *pool);
char *lm_pool_take(struct lm_pool *pool);
void lm_pool_give(struct lm_pool *pool, char *buffer);
/* Returns one reusable buffer's pages to the system. */
void lm_pool_release_one(struct lm_pool *pool);
