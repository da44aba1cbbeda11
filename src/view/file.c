#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/lake/version_name.h"
#include "view/part.h"
#include "view/state.h"

void lm_view_layout_free(struct lm_view_layout *layout)
{
    if (!layout)
        return;
    g_ptr_array_unref(layout->entries);
    g_ptr_array_unref(layout->parts);
    g_bytes_unref(layout->header);
    g_free(layout->offsets);
    g_free(layout);
}

static void destroy_file(void *object)
{
    struct lm_view_file *file = object;
    lm_view_layout_free(file->layout);
    lm_unref(file->tree);
    g_free(file);
}

static enum lm_code copy_file(void *model, void **value, G_GNUC_UNUSED struct lm_error *err)
{
    struct lm_view_file *file = g_memdup2(model, sizeof *file);
    lm_shared_init(&file->shared, destroy_file);
    file->shared.bytes = sizeof *file + sizeof(struct lm_view_layout) +
                         file->content->data_files * (2 * sizeof(void *) + sizeof(uint64_t));
    lm_ref(file->tree);
    *value = file;
    return LM_OK;
}

struct lm_view_file *lm_view_file_get(struct lm_views *views, struct lm_view_tree *tree,
                                      const struct lm_file *file)
{
    struct lm_view_file model = {.views = views,
                                 .tree = tree,
                                 .place = file,
                                 .content =
                                     file ? &tree->files[file - tree->names.files] : &tree->whole};
    const uint64_t *words = model.content->fingerprint.words;
    g_autofree char *key = g_strdup_printf(LM_VIEW_FILE_KEY "%" PRIx64 " %" PRIx64 " %" PRId64,
                                           words[0], words[1], model.content->mtime_ms);
    /* Making one can't fail and takes no time, so the wait for another thread's is not cancelled.
     */
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    void *value = NULL;
    struct lm_error unused;
    lm_memo_get(views->options->loader.memo, key, copy_file, &model, &value, &unused);
    lm_cancel_swap(cancel);
    return value;
}

const struct lm_view_content *lm_view_file_content(const struct lm_view_file *file)
{
    return file->content;
}

enum lm_code lm_view_file_wrap_error(const struct lm_view_file *file, struct lm_error *err)
{
    const struct lm_view_tree *tree = file->tree;
    g_autofree char *version = lm_version_name_format(lm_version_name_shorten(
        tree->names.table, (struct lm_version_name){tree->names.snapshot_id, tree->schema->id}));
    g_autofree char *path = file->place ? lm_tree_path(&tree->names, file->place) : NULL;
    return lm_error_wrap(err, "%s/rows/%s/snapshots/%s%s%s", lm_dataset_name(tree->dataset),
                         lm_view_format_name(tree->format), version, path ? "/" : "",
                         path ? path : lm_view_format_extension(tree->format));
}

enum lm_code lm_view_file_check_limit(const struct lm_view_file *file, struct lm_error *err)
{
    if (file->content->stored_bytes <= file->views->size_limit)
        return LM_OK;
    g_autofree char *stored = lm_format_size(file->content->stored_bytes);
    g_autofree char *limit = lm_format_size(file->views->size_limit);
    lm_fail(err, LM_UNSUPPORTED,
            "it is made from %s of data files, and rows_max= is %s; stream it with \"lakemount "
            "cat\", or mount with a larger -o rows_max=",
            stored, limit);
    return lm_view_file_wrap_error(file, err);
}

int64_t lm_view_file_size(const struct lm_view_file *file)
{
    const struct lm_view_layout *layout = file->layout;
    return layout ? (int64_t)layout->offsets[layout->parts->len] : -1;
}

const struct lm_file *lm_view_file_stored(const struct lm_view_file *file, struct lm_tree **tree)
{
    const struct lm_view_layout *layout = file->layout;
    if (!layout || layout->parts->len != 1 ||
        !((const struct lm_view_part *)layout->parts->pdata[0])->is_stored)
        return NULL;
    *tree = file->tree->stored;
    return &(*tree)->files[file->place->owner];
}
