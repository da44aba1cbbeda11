/* What the files of the block cache share. One lock guards all of it, and is held only to move
 * pointers: bytes are copied, checked and sent without it, while a pin keeps their block alive.
 * It is taken before the locks of the workers, the versions and the store. */
#pragma once

#include "cache/blocks/block_cache.h"
#include "cache/blocks/disk.h"
#include "cache/blocks/pool.h"
#include "cache/blocks/versions.h"
#include "lakemount/base/workers.h"

/* The least that blocks get, however much metadata takes. */
#define LM_CACHE_FLOOR (2 * (LM_READ_LIMIT + LM_BLOCK_SIZE))

struct lm_block_cache {
    /* These are set once. */
    struct lm_budget *budget;
    struct lm_versions *versions;
    struct lm_disk *disk; /* may be NULL, and then its workers are too */
    struct lm_workers *disk_readers;
    struct lm_workers *disk_writer;
    struct lm_workers *repliers;
    pthread_t reclaimer;
    bool reclaimer_started;

    pthread_mutex_t disk_lock; /* keeps erasing and writing apart; taken before lock */

    pthread_mutex_t lock;
    pthread_cond_t changed; /* wakes the reclaimer, and lm_block_cache_free */
    bool stopping;
    int64_t reclaimer_due_ms;
    int64_t last_use_ms;
    GHashTable *entries; /* by key */
    struct lm_pool pool;
    size_t pinned;
    GQueue served;  /* unpinned blocks served in full, which the kernel now holds; oldest first */
    GQueue unread;  /* the other unpinned blocks, oldest first */
    GQueue parked;  /* reads that wait for bytes */
    GQueue starved; /* reads that wait for memory */
    size_t fetches;
    size_t most_fetches; /* at once, since the cache was last idle */
    size_t unwritten;    /* blocks pinned only until the disk has them */
    size_t streams;      /* readers that share the memory for read-ahead */
};

/* One S3 object. Each reader, read, fetch and block of it holds a reference. */
struct lm_cached_object {
    struct lm_block_cache *cache;
    struct lm_cache_key key;
    char *location;
    uint64_t size;
    size_t references;
    size_t readers;
    GHashTable *blocks; /* by index */
    GQueue fetches;     /* those on the network */
    char version[LM_VERSION_SIZE];
    struct lm_error *failure; /* the last that a reader was given */
    int64_t failed_us;
    atomic_bool erased; /* and so no longer in entries */
    void *attachment;   /* an lm_shared, or NULL */
};

struct lm_block {
    GList link; /* in served or unread, while unpinned */
    struct lm_cached_object *entry;
    uint64_t index;
    char *bytes;
    size_t pins;
    struct lm_fetch *fetch; /* NULL once it has filled the block, or failed to */
    GSList *reads;          /* those parked on it */
    bool failed;            /* and so no longer in its entry */
    uint16_t served;        /* a bit for each sixteenth */
};

/* Every function below needs the lock. */

/* blocks.c */
void lm_cached_object_release(struct lm_cached_object *entry);
void lm_cached_object_erase(struct lm_cached_object *entry);
/* Whether it is erased, or a read failed a moment ago and later than since_us. */
bool lm_cached_object_is_failing(const struct lm_cached_object *entry, int64_t since_us);
size_t lm_blocks_capacity(const struct lm_block_cache *cache);
struct lm_block *lm_block_find(const struct lm_cached_object *entry, uint64_t index);
/* An empty, pinned block. Fewer blocks than the capacity were pinned when the caller last asked. */
struct lm_block *lm_block_new(struct lm_cached_object *entry, uint64_t index);
struct iovec lm_block_bytes(const struct lm_block *block);
void lm_block_pin(struct lm_block *block);
void lm_block_unpin(struct lm_block *block);
void lm_block_mark_served(struct lm_block *block, struct lm_span within);
/* Ends a block's fetch, and wakes its reads. err is NULL if it was filled. */
void lm_block_settle(struct lm_block *block, const struct lm_error *err);
/* Gives back one block's memory if more than target blocks are resident. */
bool lm_blocks_shrink(struct lm_block_cache *cache, size_t target);

/* fetch.c */
/* Fetches the blocks in [first, end) that are absent. The caller has checked the capacity. */
void lm_fetch_missing(struct lm_cache_ref ref, uint64_t first, uint64_t end, bool urgent);
void lm_fetch_hurry(struct lm_fetch *fetch);
/* Cancels the large fetches of an entry that nobody reads. */
void lm_fetch_abandon(struct lm_cached_object *entry);

/* reads.c */
void lm_read_block_settled(struct lm_read *read, const struct lm_error *err);
void lm_reads_admit_starved(struct lm_block_cache *cache);
void lm_reads_drop_abandoned(struct lm_block_cache *cache);

/* block_cache.c */
/* Notes that the cache is in use, and wakes the reclaimer thread within delay_ms. */
void lm_reclaimer_wake(struct lm_block_cache *cache, int64_t delay_ms);
