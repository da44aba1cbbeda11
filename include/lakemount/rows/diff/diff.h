/* The rows that one version has and another lacks, as multisets. Changes come in the order of
 * their keys, then of their values, whatever the files, the threads and the memory. */
#pragma once

#include "lakemount/rows/diff/columns.h"
#include "lakemount/rows/scan/scan.h"

struct lm_row_diff_side {
    struct lm_scan *scan; /* under one side of an lm_shared_columns; NULL if there are no files */
    GPtrArray *entries;   /* its data files; may be NULL */
};

struct lm_row_diff_options {
    struct lm_row_diff_side from;
    struct lm_row_diff_side to;
    const struct lm_field *columns; /* these two outlive the diff */
    const GArray *key;              /* of lm_key_column; empty if rows are not to be paired */
    struct lm_budget *budget;
};

enum lm_row_change_kind {
    LM_ROW_REMOVED,
    LM_ROW_ADDED,
    LM_ROW_CHANGED, /* the only row removed under some key, and the only row added under it */
    LM_ROW_CHANGE_KINDS
};

struct lm_row_change {
    enum lm_row_change_kind kind;
    int64_t copies;               /* of the same row; 0 after the last change */
    const struct lm_vector *from; /* a batch of one row; NULL if the row was added */
    const struct lm_vector *to;   /* NULL if it was removed */
    const bool *changed;          /* for each column of a changed row */
};

struct lm_row_diff; /* for one thread at a time; after a failure, only free it */

/* Reads the files that the sides do not share, to their end. Honours lm_cancelled. */
enum lm_code lm_row_diff_new(const struct lm_row_diff_options *options, struct lm_row_diff **diff,
                             struct lm_error *err);
void lm_row_diff_free(struct lm_row_diff *diff); /* accepts NULL */
typedef struct lm_row_diff lm_row_diff;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_row_diff, lm_row_diff_free)
/* The change is valid until the next call. */
enum lm_code lm_row_diff_next(struct lm_row_diff *diff, struct lm_row_change *change,
                              struct lm_error *err);

/* The vector of a key column within a batch. */
const struct lm_vector *lm_key_column_vector(const struct lm_key_column *column,
                                             const struct lm_vector *batch);
