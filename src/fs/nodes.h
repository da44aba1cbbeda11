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
