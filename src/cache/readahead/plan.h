/* What to fetch for one file scan. */
#pragma once

#include "cache/blocks/block_cache.h"
#include "cache/readahead/file_access.h"
#include "cache/readahead/order.h"

enum {
    LM_ACCESSES_KEPT = 6 /* the latest may still be under way, on other threads */
};

#define LM_NO_INDEX SIZE_MAX

struct lm_file_scan {
    struct lm_sequence *sequence; /* NULL for an unused scan */
    enum lm_order_kind kind;
    size_t index;    /* the furthest file read */
    unsigned streak; /* how sure we are of the order */
    size_t stride;   /* its last step, which only for a comparison may be long */
    int64_t used_us;
    struct lm_file_access *accesses[LM_ACCESSES_KEPT]; /* newest first */
    char *path;                                        /* of the newest */
    bool mixed_extensions;
    /* The furthest files whose bytes or footers, and whose columns, have been asked for. */
    size_t fetched_index;
    size_t columns_index;
    /* Set when the same paths are being read in another snapshot, as diff does. */
    struct lm_sequence *compared;
    size_t compared_index;
    unsigned unpaired_accesses;
};

/* Whether two paths end in the same extension. */
bool lm_same_extension(const char *a, const char *b);
/* order is of the scan's kind, and holds its index. */
void lm_file_scan_plan(struct lm_block_cache *cache, struct lm_file_scan *scan,
                       const struct lm_order *order);
