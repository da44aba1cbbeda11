/* Batches to a Parquet file, laid out as Iceberg's specification asks. The same batches and options
 * give the same bytes, on any number of threads. */
#pragma once

#include "lakemount/format/compress.h"
#include "lakemount/format/source.h"
#include "lakemount/value/vector.h"

struct lm_parquet_options {
    const struct lm_field *columns; /* a struct; outlives the writer */
    enum lm_codec codec;            /* none, gzip, snappy or zstd */
    int level;                      /* 0 for the codec's usual one */
    size_t row_group_bytes;         /* of pages, finished or not; 0 for 16 MiB */
    size_t threads;                 /* that encode columns side by side; 0 for the caller alone */
};

struct lm_parquet_writer; /* for one thread at a time; after a failure, only free it */

/* About the most memory that a writer with these options takes. */
size_t lm_parquet_writer_memory(const struct lm_parquet_options *options);

/* LM_UNSUPPORTED for a column that Parquet can't hold. */
enum lm_code lm_parquet_writer_new(const struct lm_parquet_options *options,
                                   struct lm_byte_sink sink, struct lm_parquet_writer **writer,
                                   struct lm_error *err);
/* batch is shaped as the columns, and the writer may keep a reference to it. A null in a required
 * column gives LM_INVALID, here or from a later call. */
enum lm_code lm_parquet_writer_add(struct lm_parquet_writer *writer, const struct lm_vector *batch,
                                   struct lm_error *err);
/* About how long the file would be if it ended here. */
uint64_t lm_parquet_writer_size(const struct lm_parquet_writer *writer);
enum lm_code lm_parquet_writer_finish(struct lm_parquet_writer *writer, struct lm_error *err);
void lm_parquet_writer_free(struct lm_parquet_writer *writer); /* accepts NULL */
typedef struct lm_parquet_writer lm_parquet_writer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_parquet_writer, lm_parquet_writer_free)
