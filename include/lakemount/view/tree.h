/* A version's rows in one format, as directories and files. Building it reads manifests alone. */
#pragma once

#include "lakemount/lake/version.h"
#include "lakemount/view/format.h"

/* What a file or a directory is made from. */
struct lm_view_content {
    struct lm_row_fingerprint fingerprint; /* equal wherever the names and the bytes are */
    int64_t mtime_ms;
    uint64_t stored_bytes;
    size_t data_files;
};

struct lm_view_tree {
    /* The view's own names; makes this an lm_shared. The owner of a file is the index in stored of
     * the directory that it shows, or in the parquet view of the data file. */
    struct lm_tree names;
    struct lm_view_content *files;       /* one for each of names.files */
    struct lm_view_content *directories; /* one for each of names.directories */
    struct lm_view_content whole;        /* of the version as one file */

    enum lm_view_format format;
    struct lm_dataset *dataset;
    const struct lm_schema *schema; /* belongs to names.table */
    struct lm_tree *stored;         /* NULL in the empty version, and so is scan */
    struct lm_scan *scan;

    /* The run of consecutive files that was asked for last. Under the lock of the mount's views. */
    size_t run_end;
    size_t run_length;
};

/* Gives a reference, and blocks on a miss. snapshot is NULL for the empty version. */
enum lm_code lm_view_tree_get(struct lm_dataset *dataset, struct lm_table *table,
                              const struct lm_snapshot *snapshot, const struct lm_schema *schema,
                              enum lm_view_format format, struct lm_view_tree **tree,
                              struct lm_error *err);
/* The path in the stored view that holds the same rows as a path in this one. g_free it. */
enum lm_code lm_view_tree_stored_path(const struct lm_view_tree *tree, const char *path,
                                      char **stored_path, struct lm_error *err);
