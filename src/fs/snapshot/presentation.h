/* current, snapshots/, refs/, at/ and contracts/ appear in a dataset's directory, and again in each
 * view of its rows. A presentation is what differs between them. */
#pragma once

#include "fs/node/fixed_node.h"
#include "lakemount/lake/tree.h"
#include "lakemount/lake/version_name.h"

/* Which version a directory is in. */
struct lm_shown_version {
    const struct lm_presentation *presentation;
    struct lm_dataset *dataset;
    uint64_t table_identity;
    int64_t snapshot_id;
    int schema_id; /* LM_OWN_SCHEMA where the schema makes no difference */
};

struct lm_presentation {
    int variant; /* for its functions to interpret */
    /* Whether one snapshot looks different under another schema. */
    bool depends_on_schema;
    /* Whether a table has files before its first snapshot. Else snapshots/empty is bare. */
    bool fills_empty_version;
    /* Whether listings give the names of files without their attributes. */
    bool lists_names_alone;

    /* Gives a reference. snapshot is NULL for the empty version. */
    enum lm_code (*get_tree)(struct lm_fs *fs, const struct lm_shown_version *version,
                             struct lm_table *table, const struct lm_snapshot *snapshot,
                             struct lm_tree **tree, struct lm_error *err);
    /* Gives a reference to the node of one of tree's files, or with NULL of the whole version. */
    struct lm_node *(*file_new)(struct lm_fs *fs, const struct lm_shown_version *version,
                                struct lm_tree *tree, const struct lm_file *file);
    uint64_t (*file_hash)(const struct lm_tree *tree, const struct lm_file *file);

    /* The rest may be NULL. */

    /* Whether a file's node stands in for one that can't be made yet, so must not be kept. */
    bool (*is_provisional)(const struct lm_node *file);
    /* Replaces what a subdirectory has by default: the hash of its path, and the commit time. */
    void (*identify_directory)(const struct lm_tree *tree, const struct lm_directory *directory,
                               uint64_t *hash, int64_t *mtime_ms);
    /* "current" for "current.csv"; NULL if name is not that of a whole version's file. g_free it.
     */
    char *(*whole_file_stem)(const struct lm_presentation *presentation, const char *name);
};

/* A fixed name whose children are versions, or lead to them. */
struct lm_versions_node {
    struct lm_fixed_node fixed;
    const struct lm_presentation *presentation;
};
