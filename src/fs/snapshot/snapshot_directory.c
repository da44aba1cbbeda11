/* snapshots/<id>/ and the directories below it. A node holds only its name, so that the tree can be
 * evicted under it; stat needs no tree at all. */
#include <errno.h>
#include <inttypes.h>

#include "fs/snapshot/nodes.h"
#include "fs/snapshot/snapshot_lru.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

struct directory {
    struct lm_node node;
    struct directory *parent; /* held; NULL at the top */
    char *name;               /* NULL at the top */
    struct lm_dataset *dataset;
    uint64_t table_identity;
    int64_t snapshot_id;
    int64_t committed_ms;
};

struct directory_handle {
    struct lm_handle handle;
    struct directory *node; /* the kernel keeps it while it is open */
    struct lm_tree *tree;
    const struct lm_directory *directory;
    enum lm_listing_detail detail;
};

static struct directory *top_of(struct directory *node)
{
    while (node->parent)
        node = node->parent;
    return node;
}

static int find_snapshot(const struct directory *node, struct lm_table **table,
                         const struct lm_snapshot **snapshot)
{
    int failure = lm_fs_request_table(node->dataset, LM_KNOWN, table);
    if (failure)
        return failure;
    bool same_table = *table && lm_table_identity(*table) == node->table_identity;
    *snapshot = same_table ? lm_metadata_snapshot((*table)->metadata, node->snapshot_id) : NULL;
    return *snapshot ? 0 : ENOENT;
}

/* The kernel refuses a mode 0000 file to anyone but root without asking us, so say why beforehand.
 */
static void announce_withheld(const struct directory *node, const struct lm_tree *tree)
{
    size_t count = 0;
    for (size_t i = 0; tree->deletes && i < tree->file_count; i++)
        count += lm_tree_withholds(tree, &tree->files[i]);
    if (count > 0)
        lm_log(LM_WARNING,
               "%s: snapshot %" PRId64 ": row-level deletes apply to %zu of its files, which can't "
               "be opened; " LM_DELETES_REMEDY,
               lm_dataset_name(node->dataset), node->snapshot_id, count);
}

static int get_tree(struct lm_fs *fs, struct directory *node, struct lm_tree **tree)
{
    *tree = lm_snapshot_lru_tree(fs->snapshot_lru, &top_of(node)->node);
    if (*tree)
        return 0;
    LM_SCOPED struct lm_table *table = NULL;
    const struct lm_snapshot *snapshot = NULL;
    int failure = find_snapshot(node, &table, &snapshot);
    if (failure)
        return failure;
    struct lm_error err;
    if (lm_tree_get(fs->options.context.lake, table, snapshot, tree, &err) != LM_OK) {
        lm_error_wrap(&err, "%s", lm_dataset_name(node->dataset));
        return lm_read_failure(&err);
    }
    announce_withheld(node, *tree);
    return 0;
}

static const struct lm_directory *locate(const struct lm_tree *tree, const struct directory *node)
{
    if (!node->parent)
        return tree->directories;
    const struct lm_directory *parent = locate(tree, node->parent);
    return parent ? lm_tree_find_directory(tree, parent, node->name) : NULL;
}

static void touch(struct lm_fs *fs, struct directory *node, struct lm_tree *tree,
                  const struct lm_directory *directory)
{
    lm_snapshot_lru_touch(fs->snapshot_lru, &top_of(node)->node, tree, &node->node, directory);
}

/* Gives a reference in tree, on failure too. */
static int enter(struct lm_fs *fs, struct directory *node, struct lm_tree **tree,
                 const struct lm_directory **directory)
{
    int failure = get_tree(fs, node, tree);
    if (failure)
        return failure;
    *directory = locate(*tree, node);
    if (!*directory)
        return ESTALE;
    touch(fs, node, *tree, *directory);
    return 0;
}

static struct lm_node *subdirectory_new(struct lm_fs *fs, struct directory *parent,
                                        const char *name)
{
    struct directory model = {
        {.ops = parent->node.ops, .hash = lm_node_hash(parent->node.hash, name)},
        parent,
        (char *)name,
        parent->dataset,
        parent->table_identity,
        parent->snapshot_id,
        parent->committed_ms};
    struct lm_node *node = lm_node_intern(fs, &model);
    lm_snapshot_lru_add_directory(fs->snapshot_lru, &top_of(parent)->node, node);
    return node;
}

static int directory_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                            struct lm_child *child)
{
    LM_SCOPED struct lm_tree *tree = NULL;
    const struct lm_directory *directory = NULL;
    int failure = enter(request->fs, (struct directory *)node, &tree, &directory);
    if (failure)
        return failure;
    const struct lm_file *file = lm_tree_find_file(tree, directory, name);
    if (file) {
        child->node = lm_data_file_new(request->fs, tree, file);
        lm_readdirplus_note_lookup(&request->fs->readdirplus, request->caller.process);
    } else if (lm_tree_find_directory(tree, directory, name)) {
        child->node = subdirectory_new(request->fs, (struct directory *)node, name);
    }
    child->seconds = LM_FOREVER;
    return 0;
}

/* Files come before subdirectories, as they do in the tree's sequence. */
static bool directory_child_at(struct lm_fs_request *request, struct lm_handle *handle,
                               size_t index, struct lm_listed_child *listed)
{
    enum {
        TOUCH_EVERY = 1024
    };
    const struct directory_handle *opened = (struct directory_handle *)handle;
    const struct lm_directory *directory = opened->directory;
    if (index % TOUCH_EVERY == 0)
        touch(request->fs, opened->node, opened->tree, directory);
    listed->child.seconds = LM_FOREVER;
    if (index < directory->file_count) {
        const struct lm_file *file = &opened->tree->files[directory->first_file + index];
        listed->name = file->name;
        listed->type = S_IFREG;
        listed->inode = lm_inode_number(lm_tree_file_hash(opened->tree, file));
        if (opened->detail == LM_LIST_ATTRIBUTES || (opened->detail == LM_LIST_PROBE && index > 0))
            listed->child.node = lm_data_file_new(request->fs, opened->tree, file);
        return true;
    }
    index -= directory->file_count;
    if (index >= directory->directory_count)
        return false;
    listed->name = opened->tree->directories[directory->first_directory + index].name;
    listed->child.node = subdirectory_new(request->fs, opened->node, listed->name);
    return true;
}

static void directory_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    lm_unref(((struct directory_handle *)handle)->tree);
    g_free(handle);
}

static int directory_open(struct lm_fs_request *request, struct lm_node *node,
                          struct fuse_file_info *info, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {.child_at = directory_child_at,
                                             .release = directory_release};
    LM_SCOPED struct lm_tree *tree = NULL;
    const struct lm_directory *directory = NULL;
    int failure = enter(request->fs, (struct directory *)node, &tree, &directory);
    if (failure)
        return failure;
    struct directory_handle opened = {{.ops = &ops},
                                      (struct directory *)node,
                                      g_steal_pointer(&tree),
                                      directory,
                                      lm_readdirplus_choose(&request->fs->readdirplus,
                                                            request->caller.process,
                                                            directory->file_count)};
    *handle = g_memdup2(&opened, sizeof opened);
    /* A kept listing of names alone would leave the next ls -l to look up every file. */
    info->cache_readdir = opened.detail != LM_LIST_NAMES;
    info->keep_cache = 1;
    return 0;
}

static int directory_getattr(struct lm_fs_request *request, struct lm_node *node,
                             struct stat *status)
{
    status->st_mode = lm_read_only_mode(request->fs, S_IFDIR);
    lm_status_set_time(status, ((struct directory *)node)->committed_ms);
    return 0;
}

static void directory_describe(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_node *node,
                               GHashTable *attributes)
{
    const struct directory *top = (struct directory *)node;
    LM_SCOPED struct lm_table *table = NULL;
    const struct lm_snapshot *snapshot = NULL;
    if (top->parent || find_snapshot(top, &table, &snapshot) != 0)
        return;
    g_hash_table_insert(attributes, g_strdup("snapshot"),
                        g_strdup_printf("%" PRId64, snapshot->id));
    if (snapshot->parent_id != LM_NO_SNAPSHOT)
        g_hash_table_insert(attributes, g_strdup("parent"),
                            g_strdup_printf("%" PRId64, snapshot->parent_id));
    const char *operation = lm_snapshot_summary(snapshot, "operation");
    if (operation)
        lm_properties_set(attributes, "operation", operation);
}

static bool directory_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct directory *first = (const struct directory *)a;
    const struct directory *second = (const struct directory *)b;
    return first->parent == second->parent && lm_text_equal(first->name, second->name) &&
           first->dataset == second->dataset && first->table_identity == second->table_identity &&
           first->snapshot_id == second->snapshot_id;
}

static void directory_adopt(struct lm_node *node)
{
    struct directory *directory = (struct directory *)node;
    directory->name = g_strdup(directory->name);
    if (directory->parent)
        directory->parent->node.references++;
}

static void directory_destroy(struct lm_fs *fs, struct lm_node *node)
{
    struct directory *directory = (struct directory *)node;
    g_free(directory->name);
    lm_node_release(fs, directory->parent, 1);
}

struct lm_node *lm_snapshot_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent,
                                          const struct lm_table *table,
                                          const struct lm_snapshot *snapshot)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct directory),
        .attribute_seconds = LM_FOREVER,
        .same = directory_same,
        .adopt = directory_adopt,
        .destroy = directory_destroy,
        .getattr = directory_getattr,
        .lookup = directory_lookup,
        .open = directory_open,
        .describe = directory_describe,
    };
    uint64_t identity = lm_table_identity(table);
    uint64_t hash = lm_node_hash(parent->node.hash ^ identity ^ (uint64_t)snapshot->id, "snapshot");
    struct directory model = {
        {.ops = &ops, .hash = hash}, NULL, NULL, parent->dataset, identity, snapshot->id,
        snapshot->timestamp_ms};
    return lm_node_intern(fs, &model);
}
