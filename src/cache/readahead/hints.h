/* What read-ahead knows of one object, across its handles. */
#pragma once

#include "cache/blocks/block_cache.h"
#include "cache/readahead/chunks.h"
#include "lakemount/base/thread.h"

struct lm_hints {
    struct lm_shared shared;
    /* Guards the rest, and the object's handles. It is taken before the block cache's lock. */
    pthread_mutex_t lock;
    bool read_whole;  /* a file scan expects it to be read through */
    bool footer_read; /* by a column reader, whose next handle finds it in the kernel's cache */
    struct lm_footer_load *footer_load; /* while the footer is on its way */
    struct lm_chunks *chunks;           /* once it is parsed */
};

/* Borrowed, for as long as ref is open. */
struct lm_hints *lm_hints_of(struct lm_cache_ref ref);
