/* From the columns of a Parquet, ORC or Avro file to a table's, with no value changed. Errors name
 * the column, and leave naming the file to the caller. */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/value/vector.h"

struct lm_shape_options {
    const struct lm_field *target;
    struct lm_field *stored; /* a copy of the file's columns, which becomes the columns to read */
    GPtrArray *directories;  /* of the file's path, for columns that it lacks */
    bool is_kept;   /* the file is committed as it is, so ids decide and others are ignored */
    bool has_int96; /* whose timestamps are instants, though they record no zone */
    bool narrows_timestamps; /* read nanoseconds as microseconds, which have a wider range */
    const struct lm_parquet_footer *footer; /* NULL for other formats */
};

typedef struct lm_shape lm_shape;

/* Borrows target and stored. */
enum lm_code lm_shape_new(const struct lm_shape_options *options, struct lm_shape **shape,
                          struct lm_error *err);
void lm_shape_free(struct lm_shape *shape);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_shape, lm_shape_free)
/* Whether the file has the target's column at index. */
bool lm_shape_has(const struct lm_shape *shape, size_t index);
/* Gives a reference. If a value does not fit, row says where. */
enum lm_code lm_shape_apply(const struct lm_shape *shape, const struct lm_vector *stored,
                            struct lm_vector **batch, size_t *row, struct lm_error *err);

/* The child of parent that a file's column of that name goes to, or NULL. guess is a likely index.
 */
struct lm_field *lm_match_column(const struct lm_field *parent, const char *name, size_t guess);
/* Refuses a column whose type Iceberg lacks. One that holds only nulls passes. */
enum lm_code lm_check_readable(const struct lm_field *stored, const char *path,
                               struct lm_error *err);
