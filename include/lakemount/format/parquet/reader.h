/* The rows of a Parquet file, a page at a time. */
#pragma once

#include "lakemount/format/data_file.h"
#include "lakemount/format/parquet/footer.h"

/* An lm_data_file_opener. Reads the end of the file, and more only if the footer is longer. */
enum lm_code lm_parquet_open(struct lm_byte_source source, uint64_t size,
                             struct lm_data_file **file, struct lm_error *err);
/* NULL if file is of another format. */
const struct lm_parquet_footer *lm_parquet_footer_of(const struct lm_data_file *file);
