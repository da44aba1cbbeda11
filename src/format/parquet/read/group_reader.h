/* Assembles the columns of one row group into batches. */
#pragma once

#include "lakemount/format/data_file.h"
#include "lakemount/format/parquet/layout.h"

/* wanted is as for lm_data_file's read_group. Borrows all of these. */
enum lm_code lm_parquet_read_group(struct lm_byte_source source,
                                   const struct lm_parquet_column *root,
                                   const struct lm_parquet_row_group *group,
                                   const struct lm_field *wanted, struct lm_batch_reader **reader,
                                   struct lm_error *err);
