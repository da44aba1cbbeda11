/* A file of a snapshot: one node per object, whichever snapshots list it. */
#include <errno.h>
#include <inttypes.h>

#include "fs/snapshot/nodes.h"
#include "lakemount/base/log.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/object_sizes.h"

struct data_file {
    struct lm_node node;
    /* Where it was last looked up, which is where its reader probably is. Under the table's lock.
     */
    struct lm_tree *tree;
    const struct lm_file *file;
    int64_t mtime_ms;
};

struct data_handle {
    struct lm_handle handle;
    struct lm_reader *reader;
};

/* A reference to the tree that file belongs to. */
static struct lm_tree *place_of(struct lm_fs *fs, struct lm_node *node, const struct lm_file **file)
{
    struct data_file *data = (struct data_file *)node;
    LM_LOCKED(&fs->nodes.lock);
    *file = data->file;
    return lm_ref(data->tree);
}

static int data_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    const struct lm_file *file = NULL;
    LM_SCOPED struct lm_tree *tree = place_of(request->fs, node, &file);
    status->st_mode =
        lm_tree_withholds(tree, file) ? S_IFREG : lm_read_only_mode(request->fs, S_IFREG);
    status->st_size = lm_tree_size(tree, file);
    lm_status_set_time(status, ((struct data_file *)node)->mtime_ms);
    return 0;
}

static void data_describe(struct lm_fs_request *request, struct lm_node *node,
                          GHashTable *attributes)
{
    const struct lm_file *file = NULL;
    LM_SCOPED struct lm_tree *tree = place_of(request->fs, node, &file);
    const struct lm_entry *entry = file->entry;
    g_hash_table_insert(attributes, g_strdup("location"), lm_tree_location(tree, file));
    if (tree->is_fileset) {
        lm_properties_set(attributes, "sha256", ((const struct lm_fileset_row *)entry)->sha256);
        return;
    }
    g_hash_table_insert(attributes, g_strdup("records"),
                        g_strdup_printf("%" PRId64, entry->records));
    lm_properties_set(attributes, "format", lm_file_format_name(entry->format));
    lm_properties_set(attributes, "partition", entry->partition->path);
}

static void reply_read(void *context, const struct iovec *parts, int count,
                       const struct lm_error *err)
{
    g_autofree struct lm_fs_request *request = context;
    if (err)
        fuse_reply_err(request->fuse, lm_read_failure(err));
    else
        fuse_reply_iov(request->fuse, parts, count);
    request->fs->unanswered--;
}

static bool is_abandoned(void *request)
{
    return lm_fs_request_abandoned(request);
}

static void data_read(struct lm_fs_request *request, struct lm_handle *handle, size_t size,
                      off_t offset)
{
    request->fs->unanswered++;
    lm_reader_read(((struct data_handle *)handle)->reader, (uint64_t)offset, size, reply_read,
                   is_abandoned, g_memdup2(request, sizeof *request));
}

static void data_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    lm_reader_close(((struct data_handle *)handle)->reader);
    g_free(handle);
}

static int data_open(struct lm_fs_request *request, struct lm_node *node,
                     struct fuse_file_info *info, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {.read_later = data_read, .release = data_release};
    if (lm_opens_for_writing(info))
        return lm_refuse_change();
    const struct lm_file *file = NULL;
    LM_SCOPED struct lm_tree *tree = place_of(request->fs, node, &file);
    struct lm_object object;
    lm_tree_object(tree, file, &object);
    g_autofree char *location = object.location;
    if (lm_tree_withholds(tree, file)) {
        lm_log(
            LM_ERROR,
            "%s has row-level deletes, so reading it would show deleted rows; " LM_DELETES_REMEDY,
            location);
        return EACCES;
    }
    struct data_handle opened = {{.ops = &ops}, NULL};
    struct lm_error err;
    const struct lm_loader *loader = &request->fs->lake_options->loader;
    if (object.size == 0 &&
        lm_object_confirm_empty(tree->table->store, &object, loader->memo, &err) != LM_OK)
        return lm_read_failure(&err);
    if (lm_reader_open(loader->cache, tree->table->store, &object, &tree->sequence,
                       (size_t)(file - tree->files), request->caller.process, &opened.reader,
                       &err) != LM_OK)
        return lm_read_failure(&err);
    *handle = g_memdup2(&opened, sizeof opened);
    info->keep_cache = 1;
    return 0;
}

static bool data_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct data_file *first = (const struct data_file *)a;
    const struct data_file *second = (const struct data_file *)b;
    return lm_tree_same_file(first->tree, first->file, second->tree, second->file);
}

static void data_adopt(struct lm_node *node)
{
    struct data_file *data = (struct data_file *)node;
    lm_ref(data->tree);
    data->mtime_ms = lm_entry_mtime_ms(data->tree->table, data->file->entry);
}

static void data_refresh(struct lm_node *node, struct lm_node *model)
{
    struct data_file *data = (struct data_file *)node;
    const struct data_file *latest = (struct data_file *)model;
    /* The memo has a reference too, so this never frees a tree under the table's lock. */
    LM_SCOPED struct lm_tree *before = data->tree;
    data->tree = lm_ref(latest->tree);
    data->file = latest->file;
}

static void data_destroy(G_GNUC_UNUSED struct lm_fs *fs, struct lm_node *node)
{
    lm_unref(((struct data_file *)node)->tree);
}

struct lm_node *lm_data_file_new(struct lm_fs *fs, struct lm_tree *tree, const struct lm_file *file)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct data_file),
        .attribute_seconds = LM_FOREVER,
        .same = data_same,
        .adopt = data_adopt,
        .refresh = data_refresh,
        .destroy = data_destroy,
        .getattr = data_getattr,
        .open = data_open,
        .describe = data_describe,
    };
    struct data_file model = {{.ops = &ops, .hash = lm_tree_file_hash(tree, file)}, tree, file, 0};
    return lm_node_intern(fs, &model);
}
