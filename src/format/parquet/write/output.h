/* A Parquet file under way: its schema, the column chunks sent to its sink, and at last its footer.
 */
#pragma once

#include "lakemount/format/parquet/layout.h"
#include "lakemount/format/source.h"

typedef struct lm_parquet_output {
    struct lm_byte_sink sink;
    int64_t offset;
    struct lm_parquet_footer *footer; /* its schema and writer alone */
    struct lm_parquet_column *layout;
    GPtrArray *leaves;   /* of lm_parquet_column, in the order of their chunks */
    GString *row_groups; /* encoded for the footer */
    size_t row_group_count;
} lm_parquet_output;

/* Starts the file. Clear output whatever the result. */
enum lm_code lm_parquet_output_start(struct lm_parquet_output *output,
                                     const struct lm_field *columns, struct lm_byte_sink sink,
                                     struct lm_error *err);
enum lm_code lm_parquet_output_write(struct lm_parquet_output *output, const void *bytes,
                                     size_t length, struct lm_error *err);
/* Records chunks that have been written. */
void lm_parquet_output_add_group(struct lm_parquet_output *output,
                                 const struct lm_parquet_row_group *group);
enum lm_code lm_parquet_output_finish(struct lm_parquet_output *output, struct lm_error *err);
void lm_parquet_output_clear(struct lm_parquet_output *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_parquet_output, lm_parquet_output_clear)
