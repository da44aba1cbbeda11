/* Batches to a table's new data files: local Parquet files, split by partition and by size. Memory
 * and descriptors are bounded however many partitions there are. Calls honour lm_cancelled. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/iceberg/snapshot/change.h"
#include "lakemount/value/vector.h"

enum {
    LM_DATA_WRITER_MAX_PARTITIONS = 100000
};

/* All of these outlive the writer. */
struct lm_data_writer_options {
    /* The batches' shape: a schema's root, with any further columns, such as _row_id. */
    const struct lm_field *columns;
    const struct lm_spec *spec;        /* its source columns are among them */
    GHashTable *properties;            /* the table's, for codec, sizes and metrics; may be NULL */
    struct lm_budget *budget;          /* the writer charges at most half of the working limit */
    const char *directory;             /* exists; takes the files */
    const char *prefix;                /* the files are named PREFIX-PARTITION-COUNT.parquet */
    struct lm_scratch_buffer *metrics; /* takes theirs; NULL for a buffer of the writer's own */
};

struct lm_data_writer; /* for one thread at a time; after a failure, only free it */

enum lm_code lm_data_writer_new(const struct lm_data_writer_options *options,
                                struct lm_data_writer **writer, struct lm_error *err);
/* May keep a reference to batch. Within a partition, rows keep their order. A null in a required
 * column gives LM_INVALID, here or from a later call. */
enum lm_code lm_data_writer_add(struct lm_data_writer *writer, const struct lm_vector *batch,
                                struct lm_error *err);
/* Gives an array of lm_new_file that clears them, empty if there were no rows. Each has its
 * partition and metrics, and as its location its name within the directory. They are not synced. */
enum lm_code lm_data_writer_finish(struct lm_data_writer *writer, GArray **files,
                                   struct lm_error *err);
/* Removes the files, unless finish succeeded. Accepts NULL. */
void lm_data_writer_free(struct lm_data_writer *writer);
typedef struct lm_data_writer lm_data_writer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_data_writer, lm_data_writer_free)
