/* The files of a view. Until its size is known a file is pending: a lookup answers at once, and
 * stat and open wait. */
#include <errno.h>

#include "fs/node/parked.h"
#include "fs/rows/drop_behind.h"
#include "fs/rows/nodes.h"
#include "fs/snapshot/nodes.h"
#include "lakemount/base/log.h"
#include "lakemount/view/file.h"

struct rows_file {
    struct lm_node node;
    struct lm_view_file *file; /* a reference */
    /* Where it was first looked up, which tells what comes next. */
    struct lm_view_tree *tree;   /* a reference */
    const struct lm_file *place; /* NULL for a whole version */
};

struct rows_handle {
    struct lm_handle handle;
    struct lm_view_reader *reader;
    struct rows_file *rows; /* the kernel holds it while it is open */
};

static bool file_is_pending(const struct lm_node *node)
{
    return lm_view_file_size(((const struct rows_file *)node)->file) < 0;
}

static void resume(void *parked, const struct lm_error *err)
{
    lm_parked_resume(parked, err ? lm_read_failure(err) : 0);
}

static void file_wait(struct lm_parked_request *parked)
{
    const struct rows_file *rows = (struct rows_file *)parked->node;
    struct lm_views *views = parked->request.fs->views;
    struct lm_error err;
    if (lm_view_file_check_limit(rows->file, &err) != LM_OK) {
        lm_log(LM_ERROR, "%s", err.text);
        lm_parked_resume(parked, EFBIG);
        return;
    }
    /* The node may be gone once the request is answered. */
    LM_SCOPED struct lm_view_tree *tree = lm_ref(rows->tree);
    const struct lm_file *place = rows->place;
    lm_view_file_measure(rows->file,
                         (struct lm_size_waiter){resume, lm_parked_is_abandoned, parked});
    if (place)
        lm_views_measure_ahead(views, tree, place);
}

static int file_getattr(struct lm_fs_request *request, struct lm_node *node, struct stat *status)
{
    const struct lm_view_file *file = ((struct rows_file *)node)->file;
    status->st_mode = lm_read_only_mode(request->fs, S_IFREG);
    status->st_size = MAX(lm_view_file_size(file), 0);
    lm_status_set_time(status, lm_view_file_content(file)->mtime_ms);
    struct lm_tree *tree = NULL;
    const struct lm_file *stored = lm_view_file_stored(file, &tree);
    if (stored && !lm_tree_withholds(tree, stored)) {
        status->st_ino = lm_inode_number(lm_tree_file_hash(tree, stored));
        status->st_blocks = (status->st_size + 511) / 512;
        lm_status_set_time(status, lm_tree_mtime_ms(tree, stored->entry));
    }
    return 0;
}

static void file_read(struct lm_fs_request *request, struct lm_handle *handle, size_t size,
                      off_t offset)
{
    struct rows_file *rows = ((struct rows_handle *)handle)->rows;
    lm_drop_behind_note(request->fs, &rows->node, (uint64_t)lm_view_file_size(rows->file),
                        (uint64_t)offset, size);
    lm_view_reader_read(((struct rows_handle *)handle)->reader, (uint64_t)offset, size,
                        lm_parked_reply_read, lm_parked_is_abandoned, lm_park(request));
}

static void file_release(G_GNUC_UNUSED struct lm_fs *fs, struct lm_handle *handle)
{
    lm_view_reader_close(((struct rows_handle *)handle)->reader);
    g_free(handle);
}

static int file_open(struct lm_fs_request *request, struct lm_node *node,
                     struct fuse_file_info *info, struct lm_handle **handle)
{
    static const struct lm_handle_ops ops = {.read_later = file_read, .release = file_release};
    if (lm_opens_for_writing(info))
        return lm_refuse_change();
    struct lm_view_file *file = ((struct rows_file *)node)->file;
    info->keep_cache = 1;
    struct lm_tree *tree = NULL;
    const struct lm_file *stored = lm_view_file_stored(file, &tree);
    if (stored) {
        LM_SCOPED_DETACHED struct lm_detached_file detached = lm_tree_detach(tree, stored);
        return lm_object_open(request, &detached, tree, handle);
    }
    struct rows_handle opened = {
        {.ops = &ops}, lm_view_reader_open(file), (struct rows_file *)node};
    *handle = g_memdup2(&opened, sizeof opened);
    return 0;
}

/* A second lookup of a pending node would send its placeholder size again. The kernel would then
 * discard the answer to a stat that was already waiting, and mmap and sendfile would go by size 0.
 * So each lookup gets a node of its own until the size is known. */
static bool file_same(const struct lm_node *a, const struct lm_node *b)
{
    return ((const struct rows_file *)a)->file == ((const struct rows_file *)b)->file &&
           !file_is_pending(a);
}

static void file_adopt(struct lm_node *node)
{
    lm_ref(((struct rows_file *)node)->file);
    lm_ref(((struct rows_file *)node)->tree);
}

static void file_destroy(G_GNUC_UNUSED struct lm_fs *fs, struct lm_node *node)
{
    lm_unref(((struct rows_file *)node)->file);
    lm_unref(((struct rows_file *)node)->tree);
}

static void file_forget_expired(struct lm_fs *fs, struct lm_node *node,
                                const struct lm_expired *expired)
{
    const struct lm_view_tree *tree = ((struct rows_file *)node)->tree;
    if (tree->stored && lm_expired_has(expired, tree->dataset, tree->stored->snapshot_id))
        fuse_lowlevel_notify_inval_inode(fs->session, (uintptr_t)node, 0, 0);
}

static struct lm_node *file_new(struct lm_fs *fs,
                                G_GNUC_UNUSED const struct lm_shown_version *version,
                                struct lm_tree *names, const struct lm_file *place)
{
    static const struct lm_node_ops ops = {
        .size = sizeof(struct rows_file),
        .attribute_seconds = LM_FOREVER,
        .same = file_same,
        .adopt = file_adopt,
        .destroy = file_destroy,
        .forget_expired = file_forget_expired,
        .is_pending = file_is_pending,
        .wait = file_wait,
        .getattr = file_getattr,
        .open = file_open,
    };
    struct lm_view_tree *tree = (struct lm_view_tree *)names;
    LM_SCOPED struct lm_view_file *file = lm_view_file_get(fs->views, tree, place);
    /* The lookup will give the size, so no stat of this file will reach us. */
    if (place && lm_view_file_size(file) >= 0)
        lm_views_measure_ahead(fs->views, tree, place);
    struct rows_file model = {
        {.ops = &ops, .hash = lm_view_file_content(file)->fingerprint.words[0]}, file, tree, place};
    return lm_node_intern(fs, &model);
}

static enum lm_code get_tree(G_GNUC_UNUSED struct lm_fs *fs, const struct lm_shown_version *version,
                             struct lm_table *table, const struct lm_snapshot *snapshot,
                             struct lm_tree **names, struct lm_error *err)
{
    const struct lm_schema *schema = lm_metadata_schema(table->metadata, version->schema_id);
    if (!schema)
        return lm_fail(err, LM_NOT_FOUND, "schema %d has expired", version->schema_id);
    struct lm_view_tree *tree = NULL;
    LM_TRY(lm_view_tree_get(version->dataset, table, snapshot, schema,
                            version->presentation->variant, &tree, err));
    *names = &tree->names;
    return LM_OK;
}

static uint64_t file_hash(const struct lm_tree *names, const struct lm_file *file)
{
    return ((const struct lm_view_tree *)names)->files[file - names->files].fingerprint.words[0];
}

static void identify_directory(const struct lm_tree *names, const struct lm_directory *directory,
                               uint64_t *hash, int64_t *mtime_ms)
{
    const struct lm_view_content *content =
        &((const struct lm_view_tree *)names)->directories[directory - names->directories];
    *hash = content->fingerprint.words[0];
    *mtime_ms = content->mtime_ms;
}

static char *whole_file_stem(const struct lm_presentation *presentation, const char *name)
{
    return lm_view_whole_file_stem(presentation->variant, name);
}

#define PRESENTATION(format)                                                                       \
    [format] = {.variant = (format),                                                               \
                .depends_on_schema = true,                                                         \
                .fills_empty_version = true,                                                       \
                .lists_names_alone = true,                                                         \
                .get_tree = get_tree,                                                              \
                .file_new = file_new,                                                              \
                .file_hash = file_hash,                                                            \
                .identify_directory = identify_directory,                                          \
                .whole_file_stem = whole_file_stem}

const struct lm_presentation *lm_rows_presentation(enum lm_view_format format)
{
    static const struct lm_presentation presentations[LM_VIEW_FORMATS] = {
        PRESENTATION(LM_VIEW_CSV), PRESENTATION(LM_VIEW_TSV), PRESENTATION(LM_VIEW_JSONL),
        PRESENTATION(LM_VIEW_EXCEL), PRESENTATION(LM_VIEW_PARQUET)};
    return &presentations[format];
}
