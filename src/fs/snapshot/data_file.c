/* A file of a snapshot: one node per object, whichever snapshots list it. */
#include <errno.h>
#include <inttypes.h>

#include "fs/node/parked.h"
#include "fs/snapshot/nodes.h"
#include "fs/snapshot/warnings.h"
#include "lakemount/base/log.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/object_sizes.h"

struct data_file {
    struct lm_node node;
    /* Where it was last looked up, which is where its reader probably is. Under the table's lock.
     */
    struct lm_detached_file file;
    int64_t mtime_ms;
    struct lm_dataset *dataset;
    int refused_schema; /* under which schema=strict withholds it; else LM_OWN_SCHEMA */
    bool is_unjudged;   /* by schema=strict, which could not load the table */
};

struct data_handle {
    struct lm_handle handle;
    struct lm_reader *reader;
};

static struct lm_detached_file file_of(struct lm_fs *fs, const struct lm_node *node)
{
    const struct data_file *data = (const struct data_file *)node;
    LM_LOCKED(&fs->nodes.lock);
    lm_detached_file_hold(&data->file);
    return data->file;
}

static char *location_of(const struct lm_detached_file *file)
{
    struct lm_object object;
    lm_detached_file_object(file, &object);
    return object.location;
}

static bool has_other_columns(const struct lm_node *node)
{
    return ((const struct data_file *)node)->refused_schema != LM_OWN_SCHEMA;
}

static int data_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    LM_SCOPED_DETACHED struct lm_detached_file file = file_of(request->fs, node);
    status->st_mode = file.withholding || has_other_columns(node)
                          ? S_IFREG
                          : lm_read_only_mode(request->fs, S_IFREG);
    status->st_size = file.size;
    lm_status_set_time(status, ((struct data_file *)node)->mtime_ms);
    return 0;
}

static void data_describe(struct lm_fs_request *request, struct lm_node *node,
                          GHashTable *attributes)
{
    LM_SCOPED_DETACHED struct lm_detached_file file = file_of(request->fs, node);
    const struct lm_entry *entry = file.entry;
    g_hash_table_insert(attributes, g_strdup("location"), location_of(&file));
    if (file.origin->is_fileset) {
        lm_properties_set(attributes, "sha256", ((const struct lm_fileset_row *)entry)->sha256);
        return;
    }
    g_hash_table_insert(attributes, g_strdup("records"),
                        g_strdup_printf("%" PRId64, entry->records));
    lm_properties_set(attributes, "format", lm_file_format_name(entry->format));
    lm_properties_set(attributes, "partition", entry->partition->path);
}

static void data_read(struct lm_fs_request *request, struct lm_handle *handle, size_t size,
                      off_t offset)
{
    lm_reader_read(((struct data_handle *)handle)->reader, (uint64_t)offset, size,
                   lm_parked_reply_read, lm_parked_is_abandoned, lm_park(request));
}

static void data_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    lm_reader_close(((struct data_handle *)handle)->reader);
    g_free(handle);
}

int lm_object_open(struct lm_fs_request *request, const struct lm_detached_file *file,
                   const struct lm_tree *tree, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {.read_later = data_read, .release = data_release};
    struct lm_object object;
    lm_detached_file_object(file, &object);
    G_GNUC_UNUSED g_autofree char *location = object.location;
    struct data_handle opened = {{.ops = &ops}, NULL};
    struct lm_error err;
    const struct lm_loader *loader = &request->fs->lake_options->loader;
    struct lm_store *store = file->origin->table->store;
    if (object.size == 0 && lm_object_confirm_empty(store, &object, loader->memo, &err) != LM_OK)
        return lm_read_failure(&err);
    if (lm_reader_open(loader->cache, store, &object, tree ? tree->origin->tree : NULL, file->index,
                       request->caller.process, &opened.reader, &err) != LM_OK)
        return lm_read_failure(&err);
    *handle = g_memdup2(&opened, sizeof opened);
    return 0;
}

static int refuse_withheld(const struct data_file *data, const struct lm_detached_file *file)
{
    g_autofree char *location = location_of(file);
    struct lm_version_name version = {file->origin->snapshot_id, data->refused_schema};
    g_autofree char *remedy =
        lm_rows_remedy(data->dataset, lm_version_name_shorten(file->origin->table, version));
    if (file->withholding)
        lm_log(LM_ERROR,
               "%s has row-level deletes, so reading it would show deleted rows; "
               "%s, " LM_DELETES_REMEDY,
               location, remedy);
    else
        lm_log(LM_ERROR,
               "%s may have other columns than the table; %s, or mount without -o schema=strict to "
               "read it as stored",
               location, remedy);
    return EACCES;
}

static int data_open(struct lm_fs_request *request, struct lm_node *node,
                     struct fuse_file_info *info, struct lm_handle **handle)
{
    if (lm_opens_for_writing(info))
        return lm_refuse_change();
    const struct data_file *data = (struct data_file *)node;
    LM_SCOPED_DETACHED struct lm_detached_file file = file_of(request->fs, node);
    if (file.withholding || has_other_columns(node))
        return refuse_withheld(data, &file);
    if (data->is_unjudged) {
        g_autofree char *location = location_of(&file);
        lm_log(LM_ERROR,
               "schema=strict can't check the columns of %s, since its table can't be loaded; open "
               "it again once %s can be read",
               location, lm_dataset_name(data->dataset));
        return EIO;
    }
    LM_SCOPED struct lm_tree *tree = lm_detached_file_tree(&file, data->dataset);
    if (tree)
        lm_warn_of_misreading(request->fs, data->dataset, tree);
    info->keep_cache = 1;
    return lm_object_open(request, &file, tree, handle);
}

static bool data_same(const struct lm_node *a, const struct lm_node *b)
{
    const struct data_file *first = (const struct data_file *)a;
    const struct data_file *second = (const struct data_file *)b;
    return first->refused_schema == second->refused_schema &&
           first->is_unjudged == second->is_unjudged &&
           lm_detached_file_equal(&first->file, &second->file);
}

static void data_adopt(struct lm_node *node)
{
    lm_detached_file_hold(&((struct data_file *)node)->file);
}

/* The model takes the old references, so that nothing is freed under the table's lock. */
static void data_refresh(struct lm_node *node, struct lm_node *model)
{
    struct lm_detached_file before = ((struct data_file *)node)->file;
    ((struct data_file *)node)->file = ((struct data_file *)model)->file;
    ((struct data_file *)model)->file = before;
}

static void data_destroy(G_GNUC_UNUSED struct lm_fs *fs, struct lm_node *node)
{
    lm_detached_file_clear(&((struct data_file *)node)->file);
}

static void data_forget_expired(struct lm_fs *fs, struct lm_node *node,
                                const struct lm_expired *expired)
{
    LM_SCOPED_DETACHED struct lm_detached_file file = file_of(fs, node);
    if (lm_expired_has(expired, ((struct data_file *)node)->dataset, file.origin->snapshot_id))
        fuse_lowlevel_notify_inval_inode(fs->session, (uintptr_t)node, 0, 0);
}

static struct lm_node *data_file_new(struct lm_fs *fs, const struct lm_shown_version *version,
                                     struct lm_tree *tree, const struct lm_file *file)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct data_file),
        .attribute_seconds = LM_FOREVER,
        .same = data_same,
        .adopt = data_adopt,
        .refresh = data_refresh,
        .destroy = data_destroy,
        .forget_expired = data_forget_expired,
        .getattr = data_getattr,
        .open = data_open,
        .describe = data_describe,
    };
    struct data_file model = {{.ops = &ops, .hash = lm_tree_file_hash(tree, file)},
                              .file = lm_tree_detach(tree, file),
                              .mtime_ms = lm_tree_mtime_ms(tree, file->entry),
                              .dataset = version->dataset,
                              .refused_schema = LM_OWN_SCHEMA};
    enum lm_columns_verdict verdict =
        fs->options.strict_schema ? lm_judge_columns(fs, version, tree, file) : LM_SAME_COLUMNS;
    if (verdict == LM_OTHER_COLUMNS) {
        model.refused_schema = version->schema_id;
        model.node.hash = lm_node_hash(model.node.hash, "withheld");
    } else if (verdict == LM_COLUMNS_UNKNOWN) {
        model.is_unjudged = true;
        model.node.hash = lm_node_hash(model.node.hash, "unjudged");
    }
    struct lm_node *node = lm_node_intern(fs, &model);
    lm_detached_file_clear(&model.file);
    return node;
}

static bool is_unjudged(const struct lm_node *node)
{
    return ((const struct data_file *)node)->is_unjudged;
}

static enum lm_code get_tree(struct lm_fs *fs, const struct lm_shown_version *version,
                             struct lm_table *table, const struct lm_snapshot *snapshot,
                             struct lm_tree **tree, struct lm_error *err)
{
    LM_TRY(lm_tree_get(fs->options.context.lake, table, snapshot, tree, err));
    lm_warn_of_withheld_files(version->dataset, *tree);
    return LM_OK;
}

const struct lm_presentation *lm_stored_presentation(const struct lm_fs *fs)
{
    static const struct lm_presentation usual = {
        .get_tree = get_tree, .file_new = data_file_new, .file_hash = lm_tree_file_hash};
    static const struct lm_presentation strict = {.depends_on_schema = true,
                                                  .get_tree = get_tree,
                                                  .file_new = data_file_new,
                                                  .file_hash = lm_tree_file_hash,
                                                  .is_provisional = is_unjudged};
    return fs->options.strict_schema ? &strict : &usual;
}
