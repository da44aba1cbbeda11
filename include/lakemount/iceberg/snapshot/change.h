/* Turns added and removed files into manifests, a manifest list and a commit. */
#pragma once

#include "lakemount/iceberg/commit.h"
#include "lakemount/iceberg/snapshot/new_file.h"

struct lm_change {
    int64_t snapshot_id;
    const char *branch;
    int64_t parent_id;              /* the branch's head; for a new branch, where it starts */
    const struct lm_schema *schema; /* the snapshot's: the table's, or one that this commit adds */
    const struct lm_new_file *added;
    size_t added_count;
    bool remove_all;
    /* These two are sets of data files' recorded paths, or NULL. With none to remove, the change
     * reads no manifest that it does not merge. */
    GHashTable *removed;
    GHashTable *restored; /* added again, with the entries that they had in restored_from */
    int64_t restored_from;
    /* The added files hold exactly the rows of the removed ones: the operation is a replace, and
     * the delete files that then apply to nothing go too. */
    bool keeps_rows;
    GHashTable *summary; /* properties to record beside the standard ones */
};

/* Writes the manifests and list of one attempt, and adds add-snapshot and set-snapshot-ref, with
 * their requirements, to commit. Every object that it writes, on failure too, is named in written
 * (normalized, owned), for the caller to delete if the commit certainly failed. */
enum lm_code lm_change_write(const struct lm_loader *loader, const struct lm_table *base,
                             const struct lm_change *change, struct lm_commit *commit,
                             GPtrArray *written, struct lm_error *err);
