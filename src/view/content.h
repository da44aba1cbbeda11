/* Works out what each file and directory of a view is made from, without reading data. */
#pragma once

#include "lakemount/view/tree.h"

/* The owner of the one file of a version that has no data files. */
#define LM_NO_DATA UINT32_MAX

/* Sets the tree's files, directories and whole. */
void lm_view_tree_describe(struct lm_view_tree *tree, const struct lm_metadata *metadata,
                           const struct lm_snapshot *snapshot);
/* The lm_entry of each data file that file is made from, in order. NULL means the whole version. */
GPtrArray *lm_view_data_files(const struct lm_view_tree *tree, const struct lm_file *file);
