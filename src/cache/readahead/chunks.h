/* Where a Parquet file's column chunks lie. Only a hint: a wrong one costs time, never bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cache/blocks/block.h"

struct lm_chunk {
    struct lm_span span;
    uint32_t column;
};

struct lm_chunks {
    size_t count;
    struct lm_chunk items[]; /* by offset; none is empty, overlaps another or leaves the file */
};

/* footer is the Thrift metadata alone. The result, to g_free, is empty if that is not usable. */
struct lm_chunks *lm_chunks_parse(const void *footer, size_t length, uint64_t file_size);
/* The position of the first chunk that ends after offset; count if there is none. */
size_t lm_chunks_find(const struct lm_chunks *chunks, uint64_t offset);
