/* Reads one primitive column of one row group: its values, and the levels that place them in the
 * structs, lists and maps above it. Errors leave naming the column to the caller. */
#pragma once

#include "format/parquet/read/page.h"
#include "lakemount/format/parquet/layout.h"

struct lm_leaf_reader;

/* Those of the rows gathered so far. A column at the top keeps none. */
struct lm_leaf_levels {
    uint32_t *definitions;
    uint32_t *repetitions; /* NULL outside lists and maps */
    size_t count;
};

/* type is the column's, or has microseconds in place of its nanoseconds. Borrows the rest. */
struct lm_leaf_reader *lm_leaf_reader_new(struct lm_page_context *context,
                                          const struct lm_parquet_column *column,
                                          struct lm_type type,
                                          const struct lm_parquet_chunk *chunk);
void lm_leaf_reader_free(struct lm_leaf_reader *leaf);
typedef struct lm_leaf_reader lm_leaf_reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_leaf_reader, lm_leaf_reader_free)

/* Lowers *rows, but not below one, to the next rows that take about that many bytes. */
enum lm_code lm_leaf_reader_fit(struct lm_leaf_reader *leaf, size_t bytes, size_t *rows,
                                struct lm_error *err);
/* Gathers that many more rows, and adds what they take to *bytes, which it keeps near or below
 * LM_ROW_MAX_BYTES. An entry of a dictionary counts each time that it is used. */
enum lm_code lm_leaf_reader_gather(struct lm_leaf_reader *leaf, size_t rows, size_t *bytes,
                                   struct lm_error *err);
struct lm_leaf_levels lm_leaf_reader_levels(const struct lm_leaf_reader *leaf);
/* Hands over the gathered values. Their levels stay until more rows are gathered. */
struct lm_vector *lm_leaf_reader_take(struct lm_leaf_reader *leaf);
/* After the row group's last row: an error if the column goes on. */
enum lm_code lm_leaf_reader_end(struct lm_leaf_reader *leaf, struct lm_error *err);
