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

/* A bit for each byte that matched, with the first byte's lowest. */
static inline unsigned lm_block_bits(lm_block matches)
{
#ifdef __SSE2__
    typedef char bytes __attribute__((vector_size(16)));
    return (unsigned)__builtin_ia32_pmovmskb128((bytes)matches);
#else
    uint64_t halves[2];
    memcpy(halves, &matches, sizeof halves);
    for (int i = 0; i < 2; i++) /* the product gathers one bit of each byte in its top byte */
        halves[i] = (GUINT64_FROM_LE(halves[i]) & 0x0101010101010101) * 0x0102040810204080 >> 56;
    return (unsigned)(halves[0] | halves[1] << 8);
#endif
}

enum {
    LM_SPAN_BLOCKS = 4, /* their bits fill 64 */
    LM_SPAN_BYTES = LM_SPAN_BLOCKS * sizeof(lm_block)
};

/* The index of the first match, or the size of a block. */
static inline size_t lm_block_first(lm_block matches)
{
    return (size_t)__builtin_ctz(lm_block_bits(matches) | 1U << sizeof matches);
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
