/* snapshots/: every retained snapshot, by id. */
#include <errno.h>
#include <string.h>

#include "fs/node/listing.h"
#include "fs/snapshot/nodes.h"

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

static struct lm_child version_child(struct lm_fs *fs, const struct lm_versions_node *parent,
                                     const struct lm_table *table, struct lm_version_name name)
{
    return (struct lm_child){lm_snapshot_directory_new(fs, parent, table, name),
                             lm_versions_seconds(parent->fixed.dataset)};
}

static bool has_version(const struct lm_table *table, struct lm_version_name name)
{
    return table &&
           (name.snapshot_id == LM_NO_SNAPSHOT ||
            lm_metadata_snapshot(table->metadata, name.snapshot_id)) &&
           lm_version_name_schema(table, name);
}

static int snapshots_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                            struct lm_child *child)
{
    const struct lm_versions_node *parent = (struct lm_versions_node *)node;
    g_autofree char *stem = lm_versions_stem(parent, name);
    struct lm_version_name version;
    if (!lm_version_name_parse(stem, &version) ||
        (version.schema_id != LM_OWN_SCHEMA && !parent->presentation->depends_on_schema))
        return ENOENT;
    if (version.snapshot_id == LM_NO_SNAPSHOT && !parent->presentation->fills_empty_version) {
        *child = (struct lm_child){lm_fixed_new(request->fs, &empty_ops, node, name, NULL, 0),
                                   LM_FOREVER};
        return 0;
    }
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(parent->fixed.dataset, LM_RECENT_OR_KNOWN, &table);
    if (failure)
        return failure;
    if (!has_version(table, version))
        return ENOENT;
    *child = version_child(request->fs, parent, table, version);
    if (g_str_equal(stem, name))
        return 0;
    struct lm_node *top = g_steal_pointer(&child->node);
    failure = lm_whole_file_lookup(request->fs, top, node, name, &child->node);
    lm_node_release(request->fs, top, 1);
    return failure;
}

static int snapshots_open(struct lm_fs_request *request, struct lm_node *node,
                          G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    const struct lm_versions_node *parent = (struct lm_versions_node *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(parent->fixed.dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    *handle = lm_listing_new();
    size_t count =
        table && !request->fs->options.hide_snapshots ? table->metadata->snapshot_count : 0;
    for (size_t i = 0; i < count; i++) {
        struct lm_version_name version = {table->metadata->snapshots[i].id, LM_OWN_SCHEMA};
        g_autofree char *name = lm_version_name_format(version);
        lm_listing_add(*handle, name, version_child(request->fs, parent, table, version));
    }
    return 0;
}

static void snapshots_forget_expired(struct lm_fs *fs, struct lm_node *node,
                                     const struct lm_expired *expired)
{
    /* The kernel keeps these names for less time than a state stays in memory. */
    if (!expired->before)
        return;
    const struct lm_metadata *before = expired->before->metadata;
    for (size_t i = 0; i < before->snapshot_count; i++) {
        struct lm_version_name version = {before->snapshots[i].id, LM_OWN_SCHEMA};
        if (!lm_expired_has(expired, ((struct lm_fixed_node *)node)->dataset, version.snapshot_id))
            continue;
        g_autofree char *name = lm_version_name_format(version);
        fuse_lowlevel_notify_inval_entry(fs->session, (uintptr_t)node, name, strlen(name));
    }
}

struct lm_node *lm_snapshots_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_versions_node),
        .attribute_seconds = 1,
        .same = lm_versions_node_same,
        .getattr = lm_fixed_directory_getattr,
        .forget_expired = snapshots_forget_expired,
        .lookup = snapshots_lookup,
        .open = snapshots_open,
    };
    return lm_versions_node_new(fs, &ops, parent, "snapshots", 0);
}
