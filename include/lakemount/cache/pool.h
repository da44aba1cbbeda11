/* Block buffers, cut from one mapping and reused, since a fresh page costs more to fault in than
 * to fill. The caller serialises calls. */
#pragma once

#include <glib.h>

#include "lakemount/base/error.h"

struct lm_pool {
    char *base;
    size_t slots;
    size_t touched;  /* slots from here on were never handed out */
    size_t resident; /* handed out, or warm */
    GPtrArray *warm; /* free, with their pages */
    GPtrArray *cold; /* free, without */
};

enum lm_code lm_pool_init(struct lm_pool *pool, size_t slots, struct lm_error *err);
void lm_pool_clear(struct lm_pool *pool);
/* Fewer than slots are out. */
char *lm_pool_take(struct lm_pool *pool);
void lm_pool_give(struct lm_pool *pool, char *buffer);
/* Returns one warm buffer's pages to the system. */
void lm_pool_cool(struct lm_pool *pool);
