/* The nodes of snapshots and their links. Each function gives a reference. */
#pragma once

#include "fs/node/fixed_node.h"
#include "lakemount/lake/links.h"
#include "lakemount/lake/tree.h"

struct lm_node *lm_current_link_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_link_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                      const char *name, enum lm_link_kind kind);
struct lm_node *lm_snapshots_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_snapshot_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                          const struct lm_table *table,
                                          const struct lm_snapshot *snapshot);
struct lm_node *lm_data_file_new(struct lm_fs *fs, struct lm_tree *tree,
                                 const struct lm_file *file);

/* Where current leads while there is no snapshot. */
#define LM_EMPTY_SNAPSHOT "empty"

#define LM_DELETES_REMEDY                                                                          \
    "rewrite the files with an engine (OPTIMIZE, rewrite_data_files), or mount with -o "           \
    "deletes=raw to read them as stored"
