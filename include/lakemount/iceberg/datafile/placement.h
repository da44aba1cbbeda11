/* A data file within a table: its partition, and the metrics that a manifest records. */
#pragma once

#include "lakemount/iceberg/datafile/parquet_file.h"

/* One file against the final schema and spec. */
struct lm_placement {
    const struct lm_parquet_file *file;
    const struct lm_schema *schema;
    const struct lm_spec *spec;
    GHashTable *columns_by_id; /* the file's column for each field that it has */
    GPtrArray *notes;
};

/* Fills in the partition. */
enum lm_code lm_prove_partition(const struct lm_placement *placement, struct lm_new_file *out,
                                struct lm_error *err);
/* The value that the partition gives to a field that the file lacks, or NULL. */
const struct lm_value *lm_partition_supplies(const struct lm_spec *spec,
                                             const struct lm_new_file *file, int field_id);

struct lm_metrics_sink {
    GHashTable *properties; /* the table's, which say what to collect; may be NULL */
    struct lm_scratch_buffer *buffer;
};

/* Gives out its counts, bounds and split offsets. */
enum lm_code lm_collect_metrics(const struct lm_placement *placement,
                                const struct lm_metrics_sink *sink, struct lm_new_file *out,
                                struct lm_error *err);
/* The same, and its rows, for a file of out->size bytes that our own writer made. Its footer has
 * field ids and counts of NaN, so no page is read. */
enum lm_code lm_collect_written_metrics(int directory_fd, const char *path,
                                        const struct lm_field *columns,
                                        const struct lm_metrics_sink *sink, struct lm_new_file *out,
                                        struct lm_error *err);
/* "id 1..90, name "a".."z"": the bounds of the first columns over all of files. */
enum lm_code lm_describe_bounds(const struct lm_schema *schema, const struct lm_new_file *files,
                                size_t count, GString *out, struct lm_error *err);
