/* snapshots/<id>/ and the directories below it. A node holds only its name, so that the tree can be
 * evicted under it; stat needs no tree at all. */
#include <errno.h>
#include <inttypes.h>

#include "fs/snapshot/nodes.h"
#include "fs/snapshot/snapshot_lru.h"
#include "lakemount/base/text.h"

struct directory {
    struct lm_node node;
    struct directory *parent; /* held; NULL at the top */
    char *name;               /* NULL at the top */
    struct lm_shown_version version;
    uint64_t inode_hash; /* unlike the node's hash, it may be the same in another version */
    int64_t mtime_ms;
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

/* Leaves snapshot NULL for the empty version. */
static int find_snapshot(const struct lm_shown_version *version, struct lm_table **table,
                         const struct lm_snapshot **snapshot)
{
    int failure = lm_fs_request_table(version->dataset, LM_KNOWN, table);
    if (failure)
        return failure;
    if (!*table || lm_table_identity(*table) != version->table_identity)
        return ENOENT;
    *snapshot = lm_metadata_snapshot((*table)->metadata, version->snapshot_id);
    return *snapshot || version->snapshot_id == LM_NO_SNAPSHOT ? 0 : ENOENT;
}

static int get_tree(struct lm_fs *fs, struct directory *node, struct lm_tree **tree)
{
    *tree = lm_snapshot_lru_tree(fs->snapshot_lru, &top_of(node)->node);
    if (*tree)
        return 0;
    LM_SCOPED struct lm_table *table = NULL;
    const struct lm_snapshot *snapshot = NULL;
    int failure = find_snapshot(&node->version, &table, &snapshot);
    if (failure)
        return failure;
    struct lm_error err;
    if (node->version.presentation->get_tree(fs, &node->version, table, snapshot, tree, &err) !=
        LM_OK) {
        lm_error_wrap(&err, "%s", lm_dataset_name(node->version.dataset));
        return lm_read_failure(&err);
    }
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
                  const struct lm_directory *directory, const struct lm_file *file)
{
    lm_snapshot_lru_touch(fs->snapshot_lru, &top_of(node)->node, tree, &node->node, directory,
                          file);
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
    touch(fs, node, *tree, *directory, NULL);
    return 0;
}

static struct lm_node *subdirectory_new(struct lm_fs *fs, struct directory *parent,
                                        const struct lm_tree *tree,
                                        const struct lm_directory *directory)
{
    uint64_t hash = lm_node_hash(parent->node.hash, directory->name);
    struct directory model = {{.ops = parent->node.ops, .hash = hash},
                              .parent = parent,
                              .name = (char *)directory->name,
                              .version = parent->version,
                              .inode_hash = hash,
                              .mtime_ms = parent->mtime_ms};
    const struct lm_presentation *presentation = parent->version.presentation;
    if (presentation->identify_directory)
        presentation->identify_directory(tree, directory, &model.inode_hash, &model.mtime_ms);
    struct lm_node *node = lm_node_intern(fs, &model);
    lm_snapshot_lru_add_directory(fs->snapshot_lru, &top_of(parent)->node, node);
    return node;
}

static struct lm_child file_child(struct lm_fs *fs, struct directory *parent, struct lm_tree *tree,
                                  const struct lm_file *file)
{
    if (file)
        touch(fs, parent, tree, &tree->directories[file->directory], file);
    const struct lm_presentation *presentation = parent->version.presentation;
    struct lm_node *node = presentation->file_new(fs, &parent->version, tree, file);
    bool is_provisional = presentation->is_provisional && presentation->is_provisional(node);
    return (struct lm_child){node, is_provisional ? 0 : LM_FOREVER};
}

int lm_whole_file_lookup(struct lm_fs *fs, struct lm_node *top, struct lm_node *parent,
                         const char *name, struct lm_node **file)
{
    LM_SCOPED struct lm_tree *tree = NULL;
    const struct lm_directory *directory = NULL;
    int failure = enter(fs, (struct directory *)top, &tree, &directory);
    if (failure)
        return failure;
    lm_snapshot_lru_add_whole_file(fs->snapshot_lru, top, parent, name);
    *file = file_child(fs, (struct directory *)top, tree, NULL).node;
    return 0;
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
    const struct lm_directory *below = file ? NULL : lm_tree_find_directory(tree, directory, name);
    child->seconds = LM_FOREVER;
    if (file) {
        *child = file_child(request->fs, (struct directory *)node, tree, file);
        lm_readdirplus_note_lookup(&request->fs->readdirplus, request->caller.process);
    } else if (below) {
        child->node = subdirectory_new(request->fs, (struct directory *)node, tree, below);
    }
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
        touch(request->fs, opened->node, opened->tree, directory, NULL);
    listed->child.seconds = LM_FOREVER;
    if (index < directory->file_count) {
        const struct lm_file *file = &opened->tree->files[directory->first_file + index];
        listed->name = file->name;
        listed->type = S_IFREG;
        listed->inode =
            lm_inode_number(opened->node->version.presentation->file_hash(opened->tree, file));
        if (opened->detail == LM_LIST_ATTRIBUTES || (opened->detail == LM_LIST_PROBE && index > 0))
            listed->child = file_child(request->fs, opened->node, opened->tree, file);
        return true;
    }
    index -= directory->file_count;
    if (index >= directory->directory_count)
        return false;
    const struct lm_directory *below =
        &opened->tree->directories[directory->first_directory + index];
    listed->name = below->name;
    listed->child.node = subdirectory_new(request->fs, opened->node, opened->tree, below);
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
    bool names_alone = ((struct directory *)node)->version.presentation->lists_names_alone;
    struct directory_handle opened = {{.ops = &ops},
                                      (struct directory *)node,
                                      g_steal_pointer(&tree),
                                      directory,
                                      names_alone ? LM_LIST_NAMES
                                                  : lm_readdirplus_choose(&request->fs->readdirplus,
                                                                          request->caller.process,
                                                                          directory->file_count)};
    *handle = g_memdup2(&opened, sizeof opened);
    /* A kept listing of names alone would leave the next ls -l to look up every file. */
    info->cache_readdir = names_alone || opened.detail != LM_LIST_NAMES;
    info->keep_cache = 1;
    return 0;
}

static int directory_getattr(struct lm_fs_request *request, struct lm_node *node,
                             struct stat *status)
{
    status->st_mode = lm_read_only_mode(request->fs, S_IFDIR);
    status->st_ino = lm_inode_number(((struct directory *)node)->inode_hash);
    lm_status_set_time(status, ((struct directory *)node)->mtime_ms);
    return 0;
}

static void directory_describe(G_GNUC_UNUSED struct lm_fs_request *request, struct lm_node *node,
                               GHashTable *attributes)
{
    const struct directory *top = (struct directory *)node;
    LM_SCOPED struct lm_table *table = NULL;
    const struct lm_snapshot *snapshot = NULL;
    if (top->parent || find_snapshot(&top->version, &table, &snapshot) != 0 || !snapshot)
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
           first->version.presentation == second->version.presentation &&
           first->version.dataset == second->version.dataset &&
           first->version.table_identity == second->version.table_identity &&
           first->version.snapshot_id == second->version.snapshot_id &&
           first->version.schema_id == second->version.schema_id;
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

struct lm_node *lm_snapshot_directory_new(struct lm_fs *fs, const struct lm_versions_node *parent,
                                          const struct lm_table *table, struct lm_version_name name)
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
    struct lm_shown_version version = {parent->presentation, parent->fixed.dataset,
                                       lm_table_identity(table), name.snapshot_id, LM_OWN_SCHEMA};
    if (parent->presentation->depends_on_schema)
        version.schema_id = lm_version_name_schema(table, name)->id;
    /* The kernel allows a directory one name, so each spelling of a version has its own node. */
    uint64_t seed = parent->fixed.node.hash ^ version.table_identity ^ (uint64_t)name.snapshot_id;
    uint64_t hash = lm_node_hash(seed + (uint64_t)name.schema_id - LM_OWN_SCHEMA, "snapshot");
    const struct lm_snapshot *snapshot = lm_metadata_snapshot(table->metadata, name.snapshot_id);
    struct directory model = {{.ops = &ops, .hash = hash},
                              .version = version,
                              .inode_hash = hash,
                              .mtime_ms = snapshot ? snapshot->timestamp_ms
                                                   : table->metadata->last_updated_ms};
    return lm_node_intern(fs, &model);
}
