/* current, and refs/, at/ and contracts/ with their links. The kernel keeps no link's target, so
 * each path walk gets the answer of that moment, for that caller. */
#include <errno.h>
#include <string.h>

#include "fs/node/listing.h"
#include "fs/snapshot/nodes.h"
#include "lakemount/lake/version.h"

enum {
    CURRENT = -1 /* a variant beside the kinds of link */
};

struct symlink {
    struct lm_versions_node versions;
    char *name;
    char *extension; /* that follows name in the link to a whole version's file; else empty */
};

static struct lm_version_name target_in(const struct symlink *link, const struct lm_table *table)
{
    int variant = link->versions.fixed.variant;
    struct lm_version_name none = {LM_NO_SNAPSHOT, LM_OWN_SCHEMA};
    if (variant == CURRENT)
        return table ? (struct lm_version_name){table->metadata->current_snapshot_id,
                                                table->metadata->schema->id}
                     : none;
    const struct lm_snapshot *snapshot = lm_link_resolve(variant, table, link->name);
    return snapshot
               ? (struct lm_version_name){snapshot->id,
                                          lm_link_schema(variant, table, link->name, snapshot)->id}
               : none;
}

static void write_target(const struct symlink *link, const struct lm_table *table,
                         struct lm_version_name version, GString *target)
{
    if (!link->versions.presentation->depends_on_schema)
        version.schema_id = LM_OWN_SCHEMA;
    g_autofree char *name = lm_version_name_format(lm_version_name_shorten(table, version));
    g_string_append_printf(target, "%ssnapshots/%s%s",
                           link->versions.fixed.variant == CURRENT ? "" : "../", name,
                           link->extension);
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
    int failure = lm_fs_request_table(link->versions.fixed.dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    struct lm_version_name version = target_in(link, table);
    g_autofree char *ref = ref_of(link->versions.fixed.variant, table, link->name);
    struct lm_error err;
    if (ref && lm_pins_resolve(request->fs->options.context.pins, &request->caller,
                               link->versions.fixed.dataset, table, ref, &version, &err) != LM_OK)
        return lm_read_failure(&err);
    if (version.snapshot_id == LM_NO_SNAPSHOT && link->versions.fixed.variant != CURRENT)
        return ENOENT;
    write_target(link, table, version, target);
    return 0;
}

static int link_getattr(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_node *node,
                        struct stat *status)
{
    const struct symlink *link = (struct symlink *)node;
    struct lm_error failure;
    LM_SCOPED struct lm_table *table = lm_dataset_peek(link->versions.fixed.dataset, &failure);
    struct lm_version_name version = target_in(link, table);
    const struct lm_snapshot *snapshot =
        table ? lm_metadata_snapshot(table->metadata, version.snapshot_id) : NULL;
    if (snapshot)
        lm_status_set_time(status, snapshot->timestamp_ms);
    /* Some programs size their readlink buffer by this, so an unknown target counts as the longest.
     */
    g_autoptr(GString) target = g_string_new(NULL);
    write_target(link, table, table ? version : (struct lm_version_name){INT64_MIN, INT_MAX},
                 target);
    status->st_mode = S_IFLNK | 0777;
    status->st_size = (off_t)target->len;
    return 0;
}

static bool link_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct symlink *first = (const struct symlink *)a;
    const struct symlink *second = (const struct symlink *)b;
    return lm_versions_node_same(a, b) && g_str_equal(first->name, second->name) &&
           g_str_equal(first->extension, second->extension);
}

static void link_adopt(struct lm_node *node)
{
    struct symlink *link = (struct symlink *)node;
    link->name = g_strdup(link->name);
    link->extension = g_strdup(link->extension);
}

static void link_destroy(G_GNUC_UNUSED struct lm_fs *fs, struct lm_node *node)
{
    g_free(((struct symlink *)node)->name);
    g_free(((struct symlink *)node)->extension);
}

static const struct lm_node_ops link_ops = {
    .size = sizeof(struct symlink),
    .same = link_same,
    .adopt = link_adopt,
    .destroy = link_destroy,
    .getattr = link_getattr,
    .readlink = link_readlink,
};

/* at/ has a link for each commit, and no run pins them. So the kernel may keep their names and
 * attributes as it does those of snapshots/, and "ls -l" asks only for the targets. */
static const struct lm_node_ops time_link_ops = {
    .size = sizeof(struct symlink),
    .attribute_seconds = 1,
    .same = link_same,
    .adopt = link_adopt,
    .destroy = link_destroy,
    .getattr = link_getattr,
    .readlink = link_readlink,
};

/* name starts with stem. */
static struct lm_node *link_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                const char *name, const char *stem, int variant)
{
    struct lm_node node = {.ops = variant == LM_LINK_TIME ? &time_link_ops : &link_ops,
                           .hash = lm_node_hash(parent->fixed.node.hash, name)};
    struct symlink model = {{{node, parent->fixed.dataset, variant}, parent->presentation},
                            (char *)stem,
                            (char *)name + strlen(stem)};
    return lm_node_intern(fs, &model);
}

struct lm_node *lm_current_link_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                    const char *name)
{
    return link_new(fs, parent, name, "current", CURRENT);
}

static bool has_link(struct lm_fs_request *request, const struct lm_fixed_node *directory,
                     const struct lm_table *table, const char *name)
{
    if (lm_link_resolve(directory->variant, table, name))
        return true;
    /* A run keeps a ref that was dropped after it read it. */
    g_autofree char *ref = ref_of(directory->variant, table, name);
    int64_t id = LM_NO_SNAPSHOT;
    return ref &&
           lm_pins_seen(request->fs->options.context.pins, &request->caller, directory->dataset,
                        ref, &id) &&
           id != LM_NO_SNAPSHOT;
}

static int links_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                        struct lm_child *child)
{
    const struct lm_versions_node *parent = (struct lm_versions_node *)node;
    LM_SCOPED struct lm_table *table = NULL;
    int failure = lm_fs_request_table(parent->fixed.dataset, LM_RECENT_OR_LATELY, &table);
    if (failure)
        return failure;
    /* A ref that is really called "a.csv" comes before the file of a ref called "a". */
    g_autofree char *stem = lm_versions_stem(parent, name);
    if (has_link(request, &parent->fixed, table, name))
        child->node = link_new(request->fs, parent, name, name, parent->fixed.variant);
    else if (!g_str_equal(stem, name) && has_link(request, &parent->fixed, table, stem))
        child->node = link_new(request->fs, parent, name, stem, parent->fixed.variant);
    return child->node ? 0 : ENOENT;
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
    double seconds = fixed->variant == LM_LINK_TIME ? lm_versions_seconds(fixed->dataset) : 0;
    *handle = lm_listing_new();
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        struct lm_node *link =
            link_new(request->fs, (struct lm_versions_node *)node, name, name, fixed->variant);
        lm_listing_add(*handle, name, (struct lm_child){link, seconds});
    }
    return 0;
}

struct lm_node *lm_link_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                      const char *name, enum lm_link_kind kind)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct lm_versions_node),
        .attribute_seconds = 1,
        .same = lm_versions_node_same,
        .getattr = lm_fixed_directory_getattr,
        .lookup = links_lookup,
        .open = links_open,
    };
    return lm_versions_node_new(fs, &ops, parent, name, (int)kind);
}
