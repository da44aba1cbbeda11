/* The pages of one column chunk, checked and expanded one at a time. */
#pragma once

#include "format/parquet/encoding.h"
#include "lakemount/format/compress.h"
#include "lakemount/format/parquet/footer.h"
#include "lakemount/format/source.h"

enum {
    LM_PARQUET_MAX_BUFFERS = 1 << 30, /* for the present pages of all columns together */
    LM_PARQUET_MAX_EXPANSION = 40000  /* of a large page; more than zstd can reach */
};

/* What the columns of one reader share. */
struct lm_page_context {
    struct lm_byte_source source;
    struct lm_decompressor *decompressor;
    size_t memory_limit;
    size_t memory;
    uint64_t expanded; /* the bytes of all pages so far */
};

/* Counts memory that the file's own numbers ask for. LM_CORRUPT past the limit. */
enum lm_code lm_page_charge(struct lm_page_context *context, size_t bytes, struct lm_error *err);

/* g_free its bytes, which are followed by LM_VECTOR_PADDING more. */
struct lm_page_buffer {
    uint8_t *bytes;
    size_t capacity;
};

/* Keeps what it holds. */
enum lm_code lm_page_buffer_grow(struct lm_page_context *context, struct lm_page_buffer *buffer,
                                 size_t capacity, struct lm_error *err);

struct lm_page {
    enum lm_page_type type;
    int encoding;
    int repetition_encoding;
    int definition_encoding;
    int32_t count; /* of values, with nulls */
    /* A v2 page's levels. Those of a v1 page are at the start of its body. */
    struct lm_page_cursor repetitions;
    struct lm_page_cursor definitions;
    struct lm_page_cursor body;
};

struct lm_page_reader {
    struct lm_page_context *context;
    int codec;
    uint64_t offset; /* of what has not been fetched */
    uint64_t end;
    struct lm_page_buffer stored;
    size_t used; /* of stored */
    size_t filled;
    struct lm_page_buffer plain;
};

struct lm_page_reader lm_page_reader_of(struct lm_page_context *context,
                                        const struct lm_parquet_chunk *chunk);
/* The page is valid until the next call. The end of the chunk is an error. */
enum lm_code lm_page_next(struct lm_page_reader *pages, struct lm_page *page, struct lm_error *err);
void lm_page_reader_clear(struct lm_page_reader *pages);

/* Says that a page is damaged, and how. */
enum lm_code lm_page_damaged(struct lm_error *err, const char *how);
