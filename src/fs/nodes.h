/* The nodes of the mount's fixed names. Each function gives a reference. */
#pragma once

#include "fs/node/fixed_node.h"

struct lm_node *lm_root_new(struct lm_fs *fs);
/* .lakemount/ and its query file. */
struct lm_node *lm_about_directory_new(struct lm_fs *fs);
struct lm_node *lm_query_file_new(struct lm_fs *fs, const struct lm_node *parent);

struct lm_node *lm_dataset_directory_new(struct lm_fs *fs, struct lm_dataset *dataset);
struct lm_node *lm_info_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_control_file_new(struct lm_fs *fs, const struct lm_fixed_node *parent);

/* before, which may be NULL, is the dataset's state from before a control command. Call it with no
 * lock held, and from no request on a file or directory of a version. */
void lm_fs_forget_expired(struct lm_fs *fs, struct lm_dataset *dataset,
                          const struct lm_table *before);
/* Logs the command that renames a dataset, and gives EROFS. */
int lm_root_refuse_rename(const char *name, const char *new_name);
