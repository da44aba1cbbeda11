/* A staged Parquet file in Iceberg's terms, and what its statistics prove. */
#pragma once

#include "lakemount/base/notes.h"
#include "lakemount/format/parquet/nan.h"
#include "lakemount/iceberg/snapshot/change.h"

#define LM_WRITE_MICROSECONDS                                                                      \
    "write microseconds (pandas and pyarrow: coerce_timestamps='us'; Spark: "                      \
    "spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS)"

struct lm_staged_file {
    char *path; /* within the stage */
    uint64_t size;
    char *local_path; /* of a converted file, from the stage's directory; else NULL */
    char *sha256;     /* in hexadecimal; NULL until it is needed */
};

/* Shaped as an lm_field is: a list has the child "element", and a map "key" and "value". */
struct lm_column {
    const char *name;
    char *path; /* "address.city" */
    struct lm_type type;
    bool repeated; /* it lies within a list or map */
    bool nullable; /* it, or a group above it, is not required */
    const struct lm_parquet_node *node;
    GPtrArray *children;
    GHashTable *children_by_name; /* NULL for a primitive */
};

/* A key=value directory, decoded. */
struct lm_directory_value {
    char *key;
    char *text; /* NULL for null */
};

typedef struct lm_parquet_file {
    int fd;
    uint64_t size;
    uint8_t *footer_bytes;
    struct lm_parquet_footer *footer;
    struct lm_column *root;
    GPtrArray *directories; /* of lm_directory_value, outermost first */
} lm_parquet_file;

enum lm_parquet_depth {
    LM_FOOTER_ONLY,
    LM_WITH_NANS
};

/* Errors from here and from the checks of a file leave naming it to the caller. */
enum lm_code lm_parquet_file_read(int stage_fd, const struct lm_staged_file *staged,
                                  enum lm_parquet_depth depth, struct lm_parquet_file **file,
                                  struct lm_error *err);
void lm_parquet_file_free(struct lm_parquet_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_parquet_file, lm_parquet_file_free)

/* Refuses a file that engines would fail on or misread. */
enum lm_code lm_check_portable(const struct lm_parquet_file *file, struct lm_error *err);
/* Refuses a file whose values would mean something else in a rewritten one. */
enum lm_code lm_check_convertible(const struct lm_parquet_footer *footer, struct lm_error *err);

/* A column that Iceberg has no type for gets LM_TYPE_OTHER, and no children. */
enum lm_code lm_columns_infer(const struct lm_parquet_footer *footer, struct lm_column **root,
                              struct lm_error *err);
void lm_column_free(struct lm_column *column);
/* NULL if there is none, or parent is NULL. */
const struct lm_column *lm_column_child(const struct lm_column *parent, const char *name);

/* The key=value directories of a staged path, in an array that owns them. */
enum lm_code lm_directory_values(const char *path, GPtrArray **directories, struct lm_error *err);
const struct lm_directory_value *lm_directory_value_find(GPtrArray *directories, const char *key);

typedef struct lm_statistics {
    int64_t size;
    int64_t values; /* with nulls */
    int64_t nulls;  /* -1 if unknown */
    int64_t nans;   /* -1 if unknown */
    /* In Iceberg's units and order. Both present, or neither; NaN lies outside them. */
    struct lm_value lower;
    struct lm_value upper;
    bool has_nan; /* for one row group: it is known to */
    bool exact;   /* for one row group: the writer says that rows have these values */
    bool inexact; /* the writer says that they only enclose the values */
} lm_statistics;

/* Of a primitive column, in one row group or the whole file. */
struct lm_statistics lm_row_group_statistics(const struct lm_parquet_footer *footer,
                                             const struct lm_column *column, size_t row_group);
struct lm_statistics lm_file_statistics(const struct lm_parquet_footer *footer,
                                        const struct lm_column *column);
void lm_statistics_clear(struct lm_statistics *statistics);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_statistics, lm_statistics_clear)
/* Whether the schema or the statistics prove that column, of any type, holds no null. */
bool lm_column_has_no_nulls(const struct lm_parquet_footer *footer, const struct lm_column *column);
/* Widens lower and upper, which may be absent, to take in the other pair. */
void lm_bounds_widen(struct lm_type type, struct lm_value *lower, struct lm_value *upper,
                     const struct lm_value *other_lower, const struct lm_value *other_upper);
