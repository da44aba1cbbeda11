/* Blocks of S3 objects, in memory and on disk. It fetches the ranges that it is asked for, once
 * however many ask, and guesses nothing. Every call is safe on any thread. */
#pragma once

#include "cache/blocks/block.h"
#include "lakemount/cache/blocks/object.h"

struct lm_block_cache;

enum lm_code lm_block_cache_new(const struct lm_cache_options *options,
                                struct lm_block_cache **cache, struct lm_error *err);
/* Waits for the fetches under way. Accepts NULL. */
void lm_block_cache_free(struct lm_block_cache *cache);
/* NULL if there is no disk cache. */
struct lm_disk *lm_block_cache_disk(const struct lm_block_cache *cache);
struct lm_versions *lm_block_cache_versions(const struct lm_block_cache *cache);
const struct lm_budget *lm_block_cache_budget(const struct lm_block_cache *cache);
/* As lm_cache_erase. */
void lm_block_cache_erase(struct lm_block_cache *cache, const char *const *locations, size_t count);

/* Streams share the memory for fetching ahead equally. change is 1 or -1. */
void lm_block_cache_count_stream(struct lm_block_cache *cache, int change);
size_t lm_block_cache_streams(struct lm_block_cache *cache);
/* The bytes that one stream may hold ahead. */
uint64_t lm_block_cache_allowance(struct lm_block_cache *cache);

/* A counted reference to an object in the cache, and to the store to read it from. */
struct lm_cache_ref {
    struct lm_block_cache *cache;
    struct lm_cached_object *entry;
    struct lm_store *store;
    uint64_t size;
};

struct lm_cache_ref lm_cache_ref_open(struct lm_block_cache *cache, struct lm_store *store,
                                      const struct lm_object *object);
struct lm_cache_ref lm_cache_ref_copy(struct lm_cache_ref ref);
void lm_cache_ref_close(struct lm_cache_ref ref);
/* Counts a reader of the object. When the last one leaves with cancel set, the large fetches that
 * no read waits for are cancelled. */
void lm_cache_ref_join(struct lm_cache_ref ref);
void lm_cache_ref_leave(struct lm_cache_ref ref, bool cancel);
/* The layer above may keep one lm_shared with each object, for as long as the cache knows of it.
 * make is called if there is none yet. The result is borrowed. */
void *lm_cache_ref_attachment(struct lm_cache_ref ref, void *(*make)(void));

/* Fetches span in the background, in requests of about request_size, as far as there is memory for
 * that now. Returns the offset that it reached. */
uint64_t lm_cache_ref_prefetch(struct lm_cache_ref ref, struct lm_span span, uint64_t request_size);

struct lm_read_request {
    struct lm_cache_ref ref; /* borrowed until the reply */
    struct lm_span span;     /* not empty, within the object, and at most LM_READ_LIMIT long */
    struct lm_span around;   /* span, and what is worth having from the same request */
    int64_t opened_us;       /* earlier failures are not held against it */
    bool speculative; /* no program waits for it, and it never replies on the calling thread */
    lm_read_reply reply;
    bool (*abandoned)(void *context); /* polled while it waits; may be NULL */
    void *context;
};

/* Returns the read if it can be answered now: the caller drops its locks, and calls lm_read_finish.
 * Otherwise the reply comes on another thread. */
struct lm_read *lm_read_start(const struct lm_read_request *request);
void lm_read_finish(void *finished);
