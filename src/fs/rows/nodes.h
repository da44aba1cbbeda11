/* The nodes of rows/. Each function that gives a node gives a reference. */
#pragma once

#include "fs/snapshot/presentation.h"
#include "lakemount/view/format.h"

/* A dataset's "rows" and the directory that it leads to; ENOENT for any other name. */
int lm_rows_lookup(struct lm_fs_request *request, const struct lm_fixed_node *dataset,
                   const char *name, struct lm_child *child);

const struct lm_presentation *lm_rows_presentation(enum lm_view_format format);
