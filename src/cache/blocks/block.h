/* The units that every part of the cache counts in. */
#pragma once

#include <stdint.h>

#define LM_KIB UINT64_C(1024)
#define LM_MIB (1024 * LM_KIB)

#define LM_BLOCK_SIZE (64 * LM_KIB)
/* A segment is one file of the disk cache. */
#define LM_SEGMENT_BLOCKS UINT64_C(128)
#define LM_SEGMENT_SIZE (LM_SEGMENT_BLOCKS * LM_BLOCK_SIZE)

enum {
    LM_VERSION_SIZE = 128
};

/* Names an object. It is cut from a SHA-256, since locations come from untrusted metadata. */
struct lm_cache_key {
    uint64_t words[2];
};

struct lm_cache_key lm_cache_key(const char *scope, const char *location, uint64_t size,
                                 uint64_t identity);

struct lm_span {
    uint64_t start;
    uint64_t end;
};

static inline uint64_t lm_blocks_in(uint64_t bytes)
{
    return bytes / LM_BLOCK_SIZE + (bytes % LM_BLOCK_SIZE != 0);
}
