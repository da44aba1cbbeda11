/* snapshots/: every retained snapshot, by id. */
#include <errno.h>
#include <inttypes.h>

#include "fs/node/listing.h"
#include "fs/snapshot/nodes.h"
#include "lakemount/base/text.h"

static int empty_open(G_GNUC_UNUSED struct lm_fs_request *request,
                      G_GNUC_UNUSED struct lm_node *node, G_GNUC_UNUSED struct fuse_file_info *info,
                      struct lm_handle **handle)
{
    *handle = lm_listing_new();
    return 0;
}

static const struct lm_node_ops empty_ops = {
    .size = sizeof(struct lm_fixed_node),
    .attribute_seconds = LM_FOREVER,
    .same = lm_fixed_same,
    .getattr = lm_fixed_directory_getattr,
    .open = empty_open,
};

/* The kernel asks again when the table is next due, so that an expired snapshot goes in time. */
static struct lm_child snapshot_child(struct lm_fs *fs, const struct lm_fixed_node *fixed,
                                      const struct lm_table *table,
                                      const struct lm_snapshot *snapshot)
{
    double seconds = (double)MIN(lm_dataset_recent_for_ms(fixed->dataset), 1000) / 1000;
    return (struct lm_child){lm_snapshot_directory_new(fs, fixed, table, snapshot), seconds};
}

static int snapshots_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                            struct lm_child *child)
{
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    if (g_str_equal(name, LM_EMPTY_SNAPSHOT)) {
        *child = (struct lm_child){lm_fixed_new(request->fs, &empty_ops, node, name, NULL, 0),
                                   LM_FOREVER};
        return 0;
    }
    int64_t id = 0;
    /* A directory has one name, so "007" is not snapshot 7. */
    if (!lm_parse_int64(name, &id) || (name[name[0] == '-'] == '0' && name[1]))
        return ENOENT;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(fixed->dataset, LM_RECENT_OR_KNOWN, &table);
    if (failure)
        return failure;
    const struct lm_snapshot *snapshot = table ? lm_metadata_snapshot(table->metadata, id) : NULL;
    if (!snapshot)
        return ENOENT;
    *child = snapshot_child(request->fs, fixed, table, snapshot);
    return 0;
}

static int snapshots_open(struct lm_fs_request *request, struct lm_node *node,
                          G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(fixed->dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    *handle = lm_listing_new();
    size_t count =
        table && !request->fs->options.hide_snapshots ? table->metadata->snapshot_count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct lm_snapshot *snapshot = &table->metadata->snapshots[i];
        g_autofree char *name = g_strdup_printf("%" PRId64, snapshot->id);
        lm_listing_add(*handle, name, snapshot_child(request->fs, fixed, table, snapshot));
    }
    return 0;
}

struct lm_node *lm_snapshots_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .attribute_seconds = 1,
        .same = lm_fixed_same,
        .getattr = lm_fixed_directory_getattr,
        .lookup = snapshots_lookup,
        .open = snapshots_open,
    };
    return lm_fixed_new(fs, &ops, &parent->node, "snapshots", parent->dataset, 0);
}
