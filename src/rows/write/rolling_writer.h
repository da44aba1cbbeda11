/* Writes one partition's rows, and starts a new file whenever one reaches the target size. */
#pragma once

#include "lakemount/format/parquet/writer.h"
#include "lakemount/rows/write/data_writer.h"

/* What all partitions share. */
struct lm_rolling_settings {
    struct lm_data_writer_options table;
    struct lm_parquet_options parquet;
    uint64_t target_bytes;
    int directory_fd;
};

/* Takes the codec and the sizes from the table's properties. A row group gets at most
 * row_group_bytes. */
enum lm_code lm_rolling_settings_read(const struct lm_data_writer_options *options,
                                      size_t row_group_bytes, struct lm_rolling_settings *settings,
                                      struct lm_error *err);

/* Set settings and partition, and all else to zero. */
struct lm_rolling_writer {
    const struct lm_rolling_settings *settings;
    size_t partition;
    GArray *files; /* of lm_new_file, without partition values; NULL until there is one */
    struct lm_parquet_writer *writer; /* of the last file, until it is finished */
    int fd;
};

/* An lm_batch_consumer. */
enum lm_code lm_rolling_writer_add(void *rolling, const struct lm_vector *batch,
                                   struct lm_error *err);
enum lm_code lm_rolling_writer_finish(struct lm_rolling_writer *rolling, struct lm_error *err);
/* Removes the files that are still in its array. */
void lm_rolling_writer_clear(struct lm_rolling_writer *rolling);
