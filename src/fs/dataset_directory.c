/* A dataset's directory. */
#include <errno.h>

#include "fs/node/listing.h"
#include "fs/node/parked.h"
#include "fs/nodes.h"
#include "fs/rows/nodes.h"
#include "fs/snapshot/nodes.h"
#include "fs/staging/staged.h"
#include "lakemount/base/log.h"

static int dataset_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                          struct lm_child *child)
{
    struct lm_fs *fs = request->fs;
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    struct lm_versions_node versions = {{{.hash = node->hash}, fixed->dataset, 0},
                                        lm_stored_presentation(fs)};
    *child = (struct lm_child){lm_versions_child(fs, &versions, name), LM_FOREVER};
    if (child->node)
        return 0;
    if (g_str_equal(name, "info"))
        child->node = lm_info_directory_new(fs, fixed);
    else if (g_str_equal(name, "staging"))
        child->node = lm_staging_directory_new(fs, fixed);
    else if (g_str_equal(name, "control"))
        *child = (struct lm_child){lm_control_file_new(fs, fixed), 0};
    return child->node ? 0 : lm_rows_lookup(request, fixed, name, child);
}

static int dataset_open(struct lm_fs_request *request, struct lm_node *node,
                        G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    static const char *const names[] = {"at",   "contracts", "control",   "current", "info",
                                        "refs", "rows",      "snapshots", "staging", NULL};
    /* A dataset that can't be loaded must not look sound. */
    LM_SCOPED struct lm_table *table = NULL;
    int failure =
        lm_fs_request_table(((struct lm_fixed_node *)node)->dataset, LM_RECENT_OR_LATELY, &table);
    if (!failure)
        *handle = lm_listing_of(request, node, names);
    return failure;
}

static int dataset_remove(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_node *node,
                          G_GNUC_UNUSED const char *name, G_GNUC_UNUSED bool is_directory)
{
    lm_log(LM_WARNING,
           "rm in a dataset's directory was refused; to remove the dataset, run: lakemount drop "
           "MOUNTPOINT/%s",
           lm_dataset_name(((struct lm_fixed_node *)node)->dataset));
    return EROFS;
}

static bool mtime_is_old(const struct lm_node *node)
{
    return lm_dataset_mtime_is_old(((const struct lm_fixed_node *)node)->dataset);
}

static void update_mtime(struct lm_parked_request *parked)
{
    lm_dataset_update_mtime(((struct lm_fixed_node *)parked->node)->dataset);
    lm_parked_resume(parked, 0);
}

struct lm_node *lm_dataset_directory_new(struct lm_fs *fs, struct lm_dataset *dataset)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .attribute_seconds = 1,
        .same = lm_fixed_same,
        .is_pending = mtime_is_old,
        .wait = update_mtime,
        .getattr = lm_fixed_directory_getattr,
        .lookup = dataset_lookup,
        .open = dataset_open,
        .remove = dataset_remove,
    };
    return lm_fixed_new(fs, &ops, fs->root, lm_dataset_name(dataset), dataset, 0);
}
