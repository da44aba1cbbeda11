/* Searches text sixteen bytes at a time. Comparing a block with a byte gives a block of matches. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

typedef signed char lm_block __attribute__((vector_size(16)));

static inline lm_block lm_block_load(const void *bytes)
{
    lm_block block;
    memcpy(&block, bytes, sizeof block);
    return block;
}

/* The index of the first match, or the size of a block. */
static inline size_t lm_block_first(lm_block matches)
{
#ifdef __SSE2__
    typedef char bytes __attribute__((vector_size(16)));
    return (size_t)__builtin_ctz((unsigned)__builtin_ia32_pmovmskb128((bytes)matches) | 0x10000);
#else
    uint64_t halves[2];
    memcpy(halves, &matches, sizeof halves);
    if (halves[0])
        return (size_t)__builtin_ctzll(GUINT64_FROM_LE(halves[0])) / 8;
    return halves[1] ? (size_t)__builtin_ctzll(GUINT64_FROM_LE(halves[1])) / 8 + 8 : 16;
#endif
}

/* The first LF, CR, NUL, one or other. There must be one, with a block's room from it on. */
static inline char *lm_find_in_line(const char *at, char one, char other)
{
    for (;; at += sizeof(lm_block)) {
        lm_block in = lm_block_load(at);
        size_t index = lm_block_first((in == '\n') | (in == '\r') | (in == 0) |
                                      (in == (signed char)one) | (in == (signed char)other));
        if (index < sizeof in)
            return (char *)at + index;
    }
}
