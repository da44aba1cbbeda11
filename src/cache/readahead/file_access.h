/* What a handle has read of its file, from which the next files' reads are guessed. */
#pragma once

#include "lakemount/base/thread.h"
#include "lakemount/cache/readahead/sequence.h"

enum {
    LM_COLUMN_WORDS = 8,
    LM_MAX_COLUMNS = 64 * LM_COLUMN_WORDS /* later ones are not fetched ahead */
};

struct lm_columns {
    uint64_t words[LM_COLUMN_WORDS];
};

static inline bool lm_columns_has(const struct lm_columns *columns, size_t column)
{
    return column < LM_MAX_COLUMNS && (columns->words[column / 64] >> column % 64 & 1);
}

static inline void lm_columns_add(struct lm_columns *columns, size_t column)
{
    if (column < LM_MAX_COLUMNS)
        columns->words[column / 64] |= UINT64_C(1) << column % 64;
}

struct lm_parts_read {
    uint64_t head; /* bytes read in order from the start */
    bool footer;   /* it read a Parquet footer before the data */
    struct lm_columns columns;
};

struct lm_file_access {
    struct lm_shared shared;
    size_t index; /* in its sequence */
    uint64_t size;
    pthread_mutex_t lock; /* guards read; no other is taken under it */
    struct lm_parts_read read;
};

static inline struct lm_parts_read lm_file_access_parts(struct lm_file_access *access)
{
    LM_LOCKED(&access->lock);
    return access->read;
}
