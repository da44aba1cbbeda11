/* What all layers of the cache speak of. */
#pragma once

#include <sys/uio.h>

#include "lakemount/base/budget.h"
#include "lakemount/store/store.h"

enum {
    LM_READ_LIMIT = 4 << 20 /* the most that one lm_reader_read may ask for */
};

struct lm_cache_options {
    struct lm_budget *budget;
    const char *disk_directory; /* exists and is private; NULL for no disk cache */
    uint64_t disk_limit;
};

struct lm_object {
    char *location; /* normalized */
    uint64_t size;
    uint64_t identity; /* with location and size, tells apart objects that reuse a location */
    bool is_parquet;   /* so that it is read ahead by columns */
};

/* err is NULL on success; parts then holds all the bytes asked for, short only at the object's
 * end, and is valid during the call. */
typedef void (*lm_read_reply)(void *context, const struct iovec *parts, int count,
                              const struct lm_error *err);
