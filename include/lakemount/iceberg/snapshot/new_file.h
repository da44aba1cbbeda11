/* A data file that a commit adds. A commit may add a million, each with the metrics of a hundred
 * columns, so those wait in a scratch buffer until the manifest is written. */
#pragma once

#include "lakemount/base/scratch.h"
#include "lakemount/iceberg/manifest/scan.h"

/* Counts are -1, and bounds not present, when unknown. Bounds are whole, true bounds: the writer
 * truncates them. */
struct lm_column_metrics {
    int field_id;
    struct lm_type type;
    int64_t size;
    int64_t values;
    int64_t nulls;
    int64_t nans;
    struct lm_value lower;
    struct lm_value upper;
};

struct lm_file_metrics {
    struct lm_column_metrics *columns;
    size_t column_count;
    int64_t *split_offsets;
    size_t split_count;
};

struct lm_new_file {
    char *location; /* as it will be recorded */
    int64_t size;
    int64_t records;
    struct lm_value *partition; /* one per field of the table's default spec */
    uint32_t partition_count;
    enum lm_file_format format;
    struct lm_scratch_buffer *metrics_buffer; /* NULL if it has no metrics */
    uint64_t metrics_offset;
    size_t metrics_size;
};

/* Frees its fields, all of which it owns. */
void lm_new_file_clear(struct lm_new_file *file);
/* Copies metrics to buffer. Once for each file. */
enum lm_code lm_new_file_set_metrics(struct lm_new_file *file,
                                     const struct lm_file_metrics *metrics,
                                     struct lm_scratch_buffer *buffer, struct lm_error *err);
/* Gives one allocation that holds all the columns, bounds and offsets. g_free it. */
enum lm_code lm_new_file_metrics(const struct lm_new_file *file, struct lm_file_metrics **metrics,
                                 struct lm_error *err);
