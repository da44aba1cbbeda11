/* Converted bytes, kept while memory= has room for them. The least recently used go first. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/rows/scan/scan.h"

/* Consecutive bytes of one part. Immutable but for link. */
struct lm_view_chunk {
    struct lm_shared shared;
    struct lm_row_fingerprint part;
    uint64_t offset; /* within the part */
    size_t length;
    char *bytes;
    GList link;
};

struct lm_view_chunk_cache; /* safe on any thread */

/* Gives a reference, and takes bytes, which is not empty. */
struct lm_view_chunk *lm_view_chunk_new(struct lm_row_fingerprint part, uint64_t offset,
                                        GString *bytes);
/* False if chunk is NULL. */
bool lm_view_chunk_holds(const struct lm_view_chunk *chunk, struct lm_row_fingerprint part,
                         uint64_t offset);
/* The order of a GTree of chunks, and the one in such a tree that has the byte at offset, or NULL.
 */
int lm_view_chunk_compare(const void *a, const void *b);
struct lm_view_chunk *lm_view_chunk_search(GTree *chunks, struct lm_row_fingerprint part,
                                           uint64_t offset);

struct lm_view_chunk_cache *lm_view_chunk_cache_new(struct lm_budget *budget);
void lm_view_chunk_cache_free(struct lm_view_chunk_cache *cache);
/* How many bytes it may hold, given what else uses memory at the moment. */
uint64_t lm_view_chunk_cache_capacity(const struct lm_view_chunk_cache *cache);
/* Evicts down to that capacity. */
void lm_view_chunk_cache_trim(struct lm_view_chunk_cache *cache);
void lm_view_chunk_cache_empty(struct lm_view_chunk_cache *cache);

void lm_view_chunk_cache_add(struct lm_view_chunk_cache *cache, struct lm_view_chunk *chunk);
/* A reference to the chunk that has the byte at offset, or NULL. */
struct lm_view_chunk *lm_view_chunk_cache_find(struct lm_view_chunk_cache *cache,
                                               struct lm_row_fingerprint part, uint64_t offset);
