/* The nodes of versions and their links. Each function that gives a node gives a reference. */
#pragma once

#include "fs/snapshot/presentation.h"
#include "lakemount/lake/detached_file.h"
#include "lakemount/lake/links.h"

/* The child of parent that is called current, snapshots, refs, at or contracts; else NULL. */
struct lm_node *lm_versions_child(struct lm_fs *fs, const struct lm_versions_node *parent,
                                  const char *name);

/* The presentation of files as they are stored. */
const struct lm_presentation *lm_stored_presentation(const struct lm_fs *fs);
/* Opens one of a snapshot's objects for reading, whether or not the stored view withholds it. tree
 * tells which files come next, for as long as it stays in memory. It may be NULL. */
int lm_object_open(struct lm_fs_request *request, const struct lm_detached_file *file,
                   const struct lm_tree *tree, struct lm_handle **handle);

/* The rest is for this folder. */

struct lm_node *lm_versions_node_new(struct lm_fs *fs, const struct lm_node_ops *ops,
                                     const struct lm_versions_node *parent, const char *name,
                                     int variant);
bool lm_versions_node_same(const struct lm_node *a, const struct lm_node *b);
/* How long the kernel may keep the name of a version. */
double lm_versions_seconds(struct lm_dataset *dataset);
/* name, less the extension of a whole version's file. g_free it. */
char *lm_versions_stem(const struct lm_versions_node *parent, const char *name);

/* name is "current", with or without such an extension. */
struct lm_node *lm_current_link_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                    const char *name);
struct lm_node *lm_link_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                      const char *name, enum lm_link_kind kind);
struct lm_node *lm_snapshots_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent);
/* The table has the snapshot and the schema that name means. */
struct lm_node *lm_snapshot_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                          const struct lm_table *table,
                                          struct lm_version_name name);
/* The version whose directory is top, as one file that is called name in parent. */
int lm_whole_file_lookup(struct lm_fs *fs, struct lm_node *top, struct lm_node *parent,
                         const char *name, struct lm_node **file);
