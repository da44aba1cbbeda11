/* Nodes whose names are part of the layout, such as refs/ and control. */
#pragma once

#include "fs/node/session.h"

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
/* For files that take commands: a shell truncates them first, and that changes nothing. */
int lm_ignore_truncation(struct lm_fs_request *request, struct lm_node *node,
                         const struct stat *wanted, int fields, struct lm_handle *handle);
