#include <errno.h>

#include "fs/node/fixed_node.h"

bool lm_fixed_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct lm_fixed_node *first = (const struct lm_fixed_node *)a;
    const struct lm_fixed_node *second = (const struct lm_fixed_node *)b;
    return first->dataset == second->dataset && first->variant == second->variant;
}

struct lm_node *lm_fixed_new(struct lm_fs *fs, const struct lm_node_ops *ops,
                             const struct lm_node *parent, const char *name,
                             struct lm_dataset *dataset, int variant)
{
    struct lm_fixed_node model = {
        {.ops = ops, .hash = lm_node_hash(parent ? parent->hash : 0, name)}, dataset, variant};
    return lm_node_intern(fs, &model);
}

int lm_fixed_directory_getattr(struct lm_fs_request *request, struct lm_node *node,
                               struct stat *status)
{
    struct lm_dataset *dataset = ((struct lm_fixed_node *)node)->dataset;
    if (dataset)
        lm_status_set_time(status, lm_dataset_mtime_ms(dataset));
    status->st_mode = lm_read_only_mode(request->fs, S_IFDIR);
    return 0;
}

int lm_ignore_truncation(G_GNUC_UNUSED struct lm_fs_request *request,
                         G_GNUC_UNUSED struct lm_node *node,
                         G_GNUC_UNUSED const struct stat *wanted, int fields,
                         G_GNUC_UNUSED struct lm_handle *handle)
{
    return fields & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) ? EPERM : 0;
}
