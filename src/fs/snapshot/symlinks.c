/* current, and refs/, at/ and contracts/ with their links. The kernel keeps no link's target, so
 * each path walk gets the answer of that moment, for that caller. */
#include <errno.h>
#include <inttypes.h>

#include "fs/node/listing.h"
#include "fs/snapshot/nodes.h"

enum {
    CURRENT = -1 /* a variant beside the kinds of link */
};

struct symlink {
    struct lm_fixed_node fixed;
    char *name;
};

static int64_t target_in(const struct symlink *link, const struct lm_table *table)
{
    if (link->fixed.variant == CURRENT)
        return table ? table->metadata->current_snapshot_id : LM_NO_SNAPSHOT;
    const struct lm_snapshot *snapshot = lm_link_resolve(link->fixed.variant, table, link->name);
    return snapshot ? snapshot->id : LM_NO_SNAPSHOT;
}

static void write_target(const struct symlink *link, int64_t id, GString *target)
{
    g_string_append(target, link->fixed.variant == CURRENT ? "snapshots/" : "../snapshots/");
    if (id == LM_NO_SNAPSHOT)
        g_string_append(target, LM_EMPTY_SNAPSHOT);
    else
        g_string_append_printf(target, "%" PRId64, id);
}

/* The ref that a run would pin, or NULL for the links that are not refs. g_free it. */
static char *ref_of(int variant, const struct lm_table *table, const char *name)
{
    if (variant != LM_LINK_REF)
        return variant == CURRENT ? g_strdup(LM_MAIN_BRANCH) : NULL;
    const struct lm_snapshot_ref *ref = lm_link_ref(table, name);
    return ref ? g_strdup(ref->name) : g_uri_unescape_string(name, NULL);
}

static int link_readlink(struct lm_fs_request *request, struct lm_node *node, GString *target)
{
    const struct symlink *link = (struct symlink *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(link->fixed.dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    int64_t id = target_in(link, table);
    g_autofree char *ref = ref_of(link->fixed.variant, table, link->name);
    struct lm_error err;
    if (ref && lm_pins_resolve(request->fs->options.context.pins, &request->caller,
                               link->fixed.dataset, table, ref, &id, &err) != LM_OK)
        return lm_read_failure(&err);
    if (id == LM_NO_SNAPSHOT && link->fixed.variant != CURRENT)
        return ENOENT;
    write_target(link, id, target);
    return 0;
}

static int link_getattr(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_node *node,
                        struct stat *status)
{
    const struct symlink *link = (struct symlink *)node;
    struct lm_error failure;
    LM_SCOPED struct lm_table *table = lm_dataset_peek(link->fixed.dataset, &failure);
    int64_t id = target_in(link, table);
    const struct lm_snapshot *snapshot = table ? lm_metadata_snapshot(table->metadata, id) : NULL;
    if (snapshot)
        lm_status_set_time(status, snapshot->timestamp_ms);
    /* Some programs size their readlink buffer by this, so an unknown target counts as the longest.
     */
    g_autoptr(GString) target = g_string_new(NULL);
    write_target(link, table ? id : INT64_MIN, target);
    status->st_mode = S_IFLNK | 0777;
    status->st_size = (off_t)target->len;
    return 0;
}

static bool link_same(const struct lm_node *a, const struct lm_node *b)
{
    return lm_fixed_same(a, b) &&
           g_str_equal(((const struct symlink *)a)->name, ((const struct symlink *)b)->name);
}

static void link_adopt(struct lm_node *node)
{
    struct symlink *link = (struct symlink *)node;
    link->name = g_strdup(link->name);
}

static void link_destroy(G_GNUC_UNUSED struct lm_fs *fs, struct lm_node *node)
{
    g_free(((struct symlink *)node)->name);
}

static struct lm_node *link_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                const char *name, int variant)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct symlink),
        .same = link_same,
        .adopt = link_adopt,
        .destroy = link_destroy,
        .getattr = link_getattr,
        .readlink = link_readlink,
    };
    struct symlink model = {
        {{.ops = &ops, .hash = lm_node_hash(parent->node.hash, name)}, parent->dataset, variant},
        (char *)name};
    return lm_node_intern(fs, &model);
}

struct lm_node *lm_current_link_new(struct lm_fs *fs, const struct lm_fixed_node *parent)
{
    return link_new(fs, parent, "current", CURRENT);
}

static int links_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        struct lm_child *child)
{
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(fixed->dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    if (!lm_link_resolve(fixed->variant, table, name)) {
        /* A run keeps a ref that was dropped after it read it. */
        g_autofree char *ref = ref_of(fixed->variant, table, name);
        int64_t id = LM_NO_SNAPSHOT;
        if (!ref ||
            !lm_pins_seen(request->fs->options.context.pins, &request->caller, fixed->dataset, ref,
                          &id) ||
            id == LM_NO_SNAPSHOT)
            return ENOENT;
    }
    child->node = link_new(request->fs, fixed, name, fixed->variant);
    return 0;
}

static int links_open(struct lm_fs_request *request, struct lm_node *node,
                      G_GNUC_UNUSED struct fuse_file_info *info, struct lm_handle **handle)
{
    const struct lm_fixed_node *fixed = (struct lm_fixed_node *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(fixed->dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    g_autoptr(GPtrArray) names = lm_links_list(fixed->variant, table);
    *handle = lm_listing_new();
    for (guint i = 0; i < names->len; i++)
        lm_listing_add(
            *handle, names->pdata[i],
            (struct lm_child){link_new(request->fs, fixed, names->pdata[i], fixed->variant), 0});
    return 0;
}

struct lm_node *lm_link_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                      const char *name, enum lm_link_kind kind)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_fixed_node),
        .attribute_seconds = 1,
        .same = lm_fixed_same,
        .getattr = lm_fixed_directory_getattr,
        .lookup = links_lookup,
        .open = links_open,
    };
    return lm_fixed_new(fs, &ops, &parent->node, name, parent->dataset, (int)kind);
}
