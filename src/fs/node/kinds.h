/* How each kind of node is made. Each function gives a reference to the node. */
#pragma once

#include "fs/node/session.h"
#include "lakemount/lake/links.h"
#include "lakemount/lake/tree.h"

/* A node that is always there: a name below a dataset, or below the root. */
struct lm_fixed_node {
    struct lm_node node;
    struct lm_dataset *dataset; /* NULL outside datasets */
    int variant;                /* for its kind to interpret */
};

bool lm_fixed_same(const struct lm_node *a, const struct lm_node *b);
struct lm_node *lm_fixed_new(struct lm_fs *fs, const struct lm_node_ops *ops,
                             const struct lm_node *parent, const char *name,
                             struct lm_dataset *dataset, int variant);
/* A read-only directory, dated by its dataset's last known change. */
int lm_fixed_directory_getattr(struct lm_fs_request *request, struct lm_node *node,
                               struct stat *status);

/* An open directory whose children were all made when it was opened. Reading it from the start
 * a second time runs its node's open again. */
struct lm_handle *lm_listing_new(void);
/* Takes child's reference. */
void lm_listing_add(struct lm_handle *listing, const char *name, struct lm_child child);
/* A name that the kernel must look up for itself. */
void lm_listing_add_name(struct lm_handle *listing, const char *name, mode_t type, uint64_t inode);
/* A listing of what node's own lookup gives for each of names, which ends with NULL. */
struct lm_handle *lm_listing_of(struct lm_fs_request *request, struct lm_node *node,
                                const char *const *names);

struct lm_node *lm_root_new(struct lm_fs *fs);
struct lm_node *lm_dataset_directory_new(struct lm_fs *fs, struct lm_dataset *dataset);
struct lm_node *lm_about_directory_new(struct lm_fs *fs);

/* The children of a dataset's directory. */
struct lm_node *lm_current_link_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_link_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                      const char *name, enum lm_link_kind kind);
struct lm_node *lm_snapshots_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_info_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_staging_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_control_file_new(struct lm_fs *fs, const struct lm_fixed_node *parent);

struct lm_node *lm_query_file_new(struct lm_fs *fs, const struct lm_node *parent);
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

/* Copies the part of text that a read at offset asks for. */
void lm_text_read(const GString *text, char *buffer, size_t *size, off_t offset);
/* For files that take commands: a shell truncates them first, and that changes nothing. */
int lm_ignore_truncation(struct lm_fs_request *request, struct lm_node *node,
                         const struct stat *wanted, int fields, struct lm_handle *handle);
