/* One interface to the rows of a Parquet, ORC or Avro file. Damage, and input past a limit, give
 * LM_CORRUPT, and what we can't decode LM_UNSUPPORTED. Errors name the column, and leave naming the
 * file to the caller. */
#pragma once

#include "lakemount/format/source.h"
#include "lakemount/value/vector.h"

/* As the scale of a wanted timestamp of microseconds: in Parquet and ORC, a finer value is then
 * LM_UNSUPPORTED rather than rounded. */
enum {
    LM_NEVER_ROUNDED = 6
};

static inline enum lm_code lm_refuse_rounding(struct lm_error *err)
{
    return lm_fail(err, LM_UNSUPPORTED, "a timestamp has nanoseconds; round it to microseconds");
}

/* Rows that can be decoded apart from the rest: a row group, a stripe, or a run of Avro blocks. */
struct lm_row_group {
    int64_t first_row; /* its position in the file */
    int64_t rows;
};

/* Reads one row group, for one thread at a time. Each format's struct starts with this. */
struct lm_batch_reader {
    /* Gives a reference to the next rows, or NULL after the last. The batch is shaped as wanted is,
     * and may outlive the reader. The batches have exactly the group's rows, or there is an error.
     */
    enum lm_code (*next)(struct lm_batch_reader *reader, struct lm_vector **batch,
                         struct lm_error *err);
    void (*free)(struct lm_batch_reader *reader);
    size_t memory; /* about the most that its buffers will take; known before the first batch */
};

/* An lm_shared that is safe on any thread. Each format's struct starts with this. */
struct lm_data_file {
    struct lm_shared shared;
    /* The file's columns, in the narrowest of Iceberg's types that holds each value exactly, and
     * with LM_NO_FIELD_ID where the file records no id. A column that has no such type is
     * LM_TYPE_OTHER, and the "type" of its source names it: "unknown" if it holds only nulls, which
     * alone can be read. */
    struct lm_field *root;
    int64_t rows;
    struct lm_row_group *groups;
    size_t group_count;
    /* wanted is a copy of root, in the same order, from which children of structs may have been
     * removed. Each struct below the top keeps at least one. A timestamp of nanoseconds may have
     * been changed to one of microseconds, and is then rounded down as it is read, so that years
     * past 2262 fit. wanted and the file outlive the reader. Reads nothing yet. */
    enum lm_code (*read_group)(struct lm_data_file *file, size_t group,
                               const struct lm_field *wanted, struct lm_batch_reader **reader,
                               struct lm_error *err);
};

/* What each format offers. source outlives the file. */
typedef enum lm_code (*lm_data_file_opener)(struct lm_byte_source source, uint64_t size,
                                            struct lm_data_file **file, struct lm_error *err);
