/* Encodes one primitive column of one row group, in memory. */
#pragma once

#include "format/parquet/write/output.h"
#include "format/parquet/write/shred.h"
#include "lakemount/format/compress.h"

/* What one thread needs to encode any chunk. */
struct lm_chunk_tools {
    enum lm_parquet_codec codec;
    struct lm_compressor *compressor;
    struct lm_shredded shredded;
    GString *page;
    GString *compressed;
};

struct lm_chunk_tools lm_chunk_tools_new(enum lm_codec codec, int level);
void lm_chunk_tools_clear(struct lm_chunk_tools *tools);

struct lm_chunk_writer;

struct lm_chunk_writer *lm_chunk_writer_new(const struct lm_parquet_column *column);
void lm_chunk_writer_free(struct lm_chunk_writer *writer);
/* batch has at least one row. Errors name the column. */
enum lm_code lm_chunk_writer_add(struct lm_chunk_writer *writer, const struct lm_vector *batch,
                                 struct lm_chunk_tools *tools, struct lm_error *err);
/* The bytes that it holds. They depend on nothing but the rows. */
size_t lm_chunk_writer_held(const struct lm_chunk_writer *writer);
void lm_chunk_writer_close(struct lm_chunk_writer *writer, struct lm_chunk_tools *tools);
/* After closing: writes the pages. chunk borrows its bounds from the writer. */
enum lm_code lm_chunk_writer_send(const struct lm_chunk_writer *writer,
                                  struct lm_parquet_output *output, struct lm_parquet_chunk *chunk,
                                  struct lm_error *err);
