/* The rows of a staged file of any format, as batches of a table's columns. Errors name the file,
 * the line or row, the column and the value. */
#pragma once

#include "lakemount/input/input.h"
#include "lakemount/stage/contents.h"

enum lm_row_format {
    LM_ROWS_NONE,
    LM_ROWS_TEXT,
    LM_ROWS_PARQUET,
    LM_ROWS_ORC,
    LM_ROWS_AVRO,
};

enum lm_row_format lm_staged_format(int stage_fd, const struct lm_staged_file *file);

/* The columns of a Parquet, ORC or Avro file, for the caller to free. */
enum lm_code lm_staged_columns(int stage_fd, const struct lm_staged_file *file,
                               struct lm_field **columns, struct lm_error *err);

struct lm_row_reading {
    struct lm_input_options input;
    /* For a file that is kept as it is, NULL means those of its own that the contract lists. */
    const struct lm_field *columns;
    struct lm_row_checker *checker; /* may be NULL */
    struct lm_batch_sink sink;      /* may be all zeros */
    bool is_kept;                   /* the file is only checked, and will be committed as it is */
    bool columns_only;              /* stop once the file's columns are known to fit */
};

enum lm_code lm_staged_read_rows(const struct lm_row_reading *reading, int stage_fd,
                                 const struct lm_staged_file *file, struct lm_error *err);
/* The same for any bytes. */
enum lm_code lm_read_rows(const struct lm_row_reading *reading, enum lm_row_format format,
                          const struct lm_staged_file *file, struct lm_byte_source source,
                          struct lm_error *err);
