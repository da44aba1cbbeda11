/* Parquet's kinds of page, and its encodings of integers. Input must be followed by
 * LM_VECTOR_PADDING readable bytes. */
#pragma once

#include "lakemount/value/vector.h"

enum {
    LM_PARQUET_MAX_PAGE = 512 << 20 /* a dictionary is a page too */
};

enum lm_page_type {
    LM_DATA_PAGE,
    LM_DICTIONARY_PAGE = 2,
    LM_DATA_PAGE_V2
};

enum lm_page_encoding {
    LM_PAGE_PLAIN,
    LM_PAGE_PLAIN_DICTIONARY = 2,
    LM_PAGE_RLE,
    LM_PAGE_BIT_PACKED,
    LM_PAGE_DELTA_BINARY_PACKED,
    LM_PAGE_DELTA_LENGTH_BYTE_ARRAY,
    LM_PAGE_DELTA_BYTE_ARRAY,
    LM_PAGE_RLE_DICTIONARY,
    LM_PAGE_BYTE_STREAM_SPLIT
};

/* The bytes of a page that are still to be read. */
struct lm_page_cursor {
    const uint8_t *at;
    const uint8_t *end;
};

static inline size_t lm_page_left(struct lm_page_cursor in)
{
    return (size_t)(in.end - in.at);
}

/* Moves the next length bytes to part. False if there are fewer. */
bool lm_page_split(struct lm_page_cursor *in, uint64_t length, struct lm_page_cursor *part);
/* The same for bytes that follow their 32-bit length. */
bool lm_page_split_counted(struct lm_page_cursor *in, struct lm_page_cursor *part);

static inline uint32_t lm_load_le32(const void *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return GUINT32_FROM_LE(value);
}

static inline uint64_t lm_load_le64(const void *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return GUINT64_FROM_LE(value);
}

/* The bits that numbers up to highest need. */
static inline unsigned lm_bit_width(uint64_t highest)
{
    return highest ? 64 - (unsigned)__builtin_clzll(highest) : 0;
}

/* Decodes the hybrid of repeated and bit-packed runs, in which levels and indexes are stored. */
struct lm_hybrid {
    struct lm_page_cursor in;
    unsigned width;        /* at most 32 */
    uint64_t left;         /* of this run */
    uint32_t repeated;     /* its value, unless it is packed */
    const uint8_t *packed; /* or NULL */
    uint64_t bit;
    bool high_bit_first; /* as in the deprecated BIT_PACKED levels */
};

/* One packed run with no header, which takes all of in. */
struct lm_hybrid lm_hybrid_packed(struct lm_page_cursor in, unsigned width);
/* False if the input ends first. */
bool lm_hybrid_read(struct lm_hybrid *runs, uint32_t *values, size_t count);
/* Passes over the next count values, if they are one run of value. */
bool lm_hybrid_skip_run(struct lm_hybrid *runs, uint32_t value, size_t count);
/* Appends the encoding of values. */
void lm_hybrid_write(const uint32_t *values, size_t count, unsigned width, GString *out);

/* Decodes DELTA_BINARY_PACKED. Sums wrap, so 32-bit values are right in their low half. */
struct lm_delta_reader {
    struct lm_page_cursor in; /* after the last value, what follows them */
    uint64_t left;            /* values */
    uint64_t miniblocks;      /* in each block */
    uint64_t miniblock_values;
    uint64_t last;
    bool started;
    uint64_t min_delta;
    struct lm_page_cursor widths; /* of the block's further miniblocks */
    const uint8_t *packed;
    uint64_t bit;
    unsigned width;
    uint64_t packed_left;
};

/* These give false for damage. */
bool lm_delta_start(struct lm_delta_reader *delta, struct lm_page_cursor in);
bool lm_delta_read(struct lm_delta_reader *delta, uint64_t *values, size_t count);
