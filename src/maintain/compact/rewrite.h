/* Chooses the files of a snapshot to compact, and writes their rows to new objects. */
#pragma once

#include "lakemount/iceberg/provenance.h"
#include "lakemount/iceberg/snapshot/change.h"
#include "lakemount/lake/tree.h"
#include "lakemount/stage/state.h"

/* Set the first two, and zero the rest. */
struct lm_rewrite {
    struct lm_dataset *dataset;
    struct lm_task_progress *progress;

    struct lm_table *table; /* whose schema and spec the new files have */
    struct lm_tree *tree;
    GPtrArray
        *passes; /* each an array of the lm_entry that are read, written and uploaded together */
    GHashTable *sources; /* their lm_file, by recorded path */
    int64_t source_bytes;

    char *upload;       /* the directory of the new objects, as in a summary */
    GArray *added;      /* of lm_new_file */
    GPtrArray *written; /* normalized locations */
};

/* path is a directory of the snapshot, or NULL for all of it. Reads manifests, and some footers. */
enum lm_code lm_rewrite_plan(struct lm_rewrite *rewrite, struct lm_table *table,
                             const struct lm_snapshot *snapshot, const char *path,
                             struct lm_error *err);
/* Its local files go below work_directory. */
enum lm_code lm_rewrite_run(struct lm_rewrite *rewrite, const char *work_directory,
                            struct lm_error *err);
/* Deletes the new objects, which no commit may use. */
void lm_rewrite_discard(struct lm_rewrite *rewrite);
void lm_rewrite_clear(struct lm_rewrite *rewrite);
