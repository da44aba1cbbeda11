#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "lake/tree_origin.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/iceberg/manifest/deletes.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/layout.h"
#include "lakemount/lake/names.h"
#include "lakemount/lake/object_sizes.h"
#include "lakemount/lake/tree.h"

#define KEY_PREFIX "tree "

enum {
    IDLE_TREE_MS = 30 * 1000,
    MOST_FILES = 100 * 1000 * 1000
};

struct tree_request {
    struct lm_lake *lake;
    const struct lm_lake_options *options;
    struct lm_table *table;
    const struct lm_snapshot *snapshot;
    struct lm_tree_turn *turn;
    bool has_turn;
};

LM_COUNTER(trees_built, "lakemount_trees_built_total", "Snapshot directories built from manifests.")

static void destroy_tree(void *object)
{
    struct lm_tree *tree = object;
    lm_weak_clear(tree->origin->tree);
    lm_unref(tree->origin);
    lm_unref(tree->table);
    g_array_unref(tree->commit_times);
    if (tree->owners)
        g_ptr_array_unref(tree->owners);
    g_string_chunk_free(tree->names);
    g_free(tree->directories);
    g_free(tree->files);
    g_free(tree->deletes);
    g_free(tree->sizes);
    g_clear_pointer(&tree->duplicates, g_ptr_array_unref);
    g_free(tree);
}

static bool object_at(const struct lm_sequence *sequence, size_t index, struct lm_object *object)
{
    const struct lm_tree *tree = (const struct lm_tree *)sequence;
    if (lm_tree_withholds(tree, &tree->files[index]))
        return false;
    lm_tree_object(tree, &tree->files[index], object);
    return true;
}

static char *path_at(const struct lm_sequence *sequence, size_t index)
{
    const struct lm_tree *tree = (const struct lm_tree *)sequence;
    return lm_tree_path(tree, &tree->files[index]);
}

static enum lm_code check_count(size_t count, struct lm_error *err)
{
    if (count > MOST_FILES)
        return lm_fail(err, LM_CORRUPT, "it has %zu files, over the limit of %d", count,
                       MOST_FILES);
    return LM_OK;
}

static enum lm_code lay_out_fileset(struct lm_tree *tree, struct lm_error *err)
{
    size_t count = 0;
    for (guint i = 0; i < tree->owners->len; i++)
        count += ((const struct lm_fileset_list *)tree->owners->pdata[i])->count;
    LM_TRY(check_count(count, err));
    struct lm_layout *layout = lm_layout_new(tree, count);
    g_autoptr(GString) path = g_string_new(NULL);
    for (guint i = 0; i < tree->owners->len; i++) {
        const struct lm_fileset_list *list = tree->owners->pdata[i];
        for (size_t j = 0; j < list->count; j++) {
            lm_name_append_path(g_string_truncate(path, 0), list->rows[j].path);
            lm_layout_add(layout, path->str, &list->rows[j].entry, i);
        }
    }
    return lm_layout_finish(layout, err);
}

static enum lm_code count_entries(const struct lm_tree *tree, size_t *count, struct lm_error *err)
{
    for (guint i = 0; i < tree->owners->len; i++) {
        const struct lm_manifest *manifest = tree->owners->pdata[i];
        *count += manifest->count;
        for (size_t j = 0; j < manifest->count; j++) {
            if (manifest->entries[j].encrypted)
                return lm_fail(err, LM_UNSUPPORTED,
                               "%s is encrypted, and encrypted tables are not supported",
                               manifest->entries[j].name);
        }
    }
    return check_count(*count, err);
}

static enum lm_code match_deletes(struct lm_tree *tree, struct lm_error *err)
{
    struct lm_delete_index *index = NULL;
    LM_TRY(lm_delete_index_new(tree->owners, &index, err));
    tree->deletes = g_new0(uint64_t, tree->file_count);
    tree->sequence.shared.bytes += tree->file_count * sizeof *tree->deletes;
    for (size_t i = 0; i < tree->file_count; i++) {
        if (tree->files[i].entry->content == LM_DATA)
            tree->deletes[i] = lm_delete_index_match(index, tree->files[i].entry);
    }
    lm_delete_index_free(index);
    return LM_OK;
}

static guint hash_path(const void *key)
{
    const struct lm_entry *entry = key;
    return (guint)XXH3_64bits_withSeed(entry->name, strlen(entry->name),
                                       XXH3_64bits(entry->directory, strlen(entry->directory)));
}

static gboolean paths_equal(const void *left, const void *right)
{
    const struct lm_entry *a = left;
    const struct lm_entry *b = right;
    return g_str_equal(a->name, b->name) && g_str_equal(a->directory, b->directory);
}

/* A writer that repeats a commit leaves these. They are shown, since engines read them too. */
static void find_duplicates(struct lm_tree *tree)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_path, paths_equal);
    for (struct lm_file *file = tree->files; file < tree->files + tree->file_count; file++) {
        if (g_hash_table_add(seen, (void *)file->entry))
            continue;
        if (!tree->duplicates)
            tree->duplicates = g_ptr_array_new();
        g_ptr_array_add(tree->duplicates, file);
    }
    g_autofree char *text = tree->duplicates ? lm_tree_describe_duplicates(tree) : NULL;
    if (text)
        lm_log(LM_WARNING, "snapshot %" PRId64 ": %s", tree->snapshot_id, text);
}

static enum lm_code lay_out_table(struct lm_tree *tree, struct lm_error *err)
{
    size_t count = 0;
    LM_TRY(count_entries(tree, &count, err));
    struct lm_layout *layout = lm_layout_new(tree, count);
    struct lm_namer *namer = lm_namer_new(tree->table);
    /* Several deletion vectors share one Puffin file, which is listed once. */
    g_autoptr(GHashTable) delete_files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < tree->owners->len; i++) {
        const struct lm_manifest *manifest = tree->owners->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content == LM_DATA || g_hash_table_add(delete_files, lm_entry_path(entry)))
                lm_layout_add(layout, lm_namer_path(namer, entry), entry, i);
        }
    }
    lm_namer_free(namer);
    LM_TRY(lm_layout_finish(layout, err));
    find_duplicates(tree);
    return g_hash_table_size(delete_files) > 0 ? match_deletes(tree, err) : LM_OK;
}

static void keep_commit_times(struct lm_tree *tree, const struct lm_metadata *metadata)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    int64_t last_id = LM_NO_SNAPSHOT;
    for (const struct lm_file *file = tree->files; file < tree->files + tree->file_count; file++) {
        if (file->entry->snapshot_id == last_id)
            continue;
        last_id = file->entry->snapshot_id;
        const struct lm_snapshot *added_by = lm_metadata_snapshot(metadata, last_id);
        if (added_by && g_hash_table_add(seen, (void *)added_by))
            g_array_append_vals(tree->commit_times,
                                &(struct lm_commit_time){last_id, added_by->timestamp_ms}, 1);
    }
    g_array_sort(tree->commit_times, lm_commit_time_compare);
    tree->sequence.shared.bytes += tree->commit_times->len * sizeof(struct lm_commit_time);
}

static struct lm_tree *new_tree(const struct tree_request *request)
{
    struct lm_tree *tree = g_new0(struct lm_tree, 1);
    lm_shared_init(&tree->sequence.shared, destroy_tree);
    tree->sequence.shared.bytes = sizeof *tree;
    tree->sequence.store = request->table->store;
    tree->sequence.object_at = object_at;
    tree->sequence.path_at = path_at;
    tree->table = lm_table_excerpt(request->table, request->snapshot);
    tree->table_identity = lm_table_identity(request->table);
    tree->snapshot_id = request->snapshot->id;
    tree->is_fileset = lm_table_is_fileset(request->table);
    tree->raw_deletes = request->options->raw_deletes;
    tree->names = g_string_chunk_new(1024);
    tree->commit_times = g_array_new(FALSE, FALSE, sizeof(struct lm_commit_time));
    tree->origin = lm_tree_origin_new(tree, request->options->budget);
    return tree;
}

static enum lm_code build(void *context, void **value, struct lm_error *err)
{
    const struct tree_request *request = context;
    const struct lm_loader *loader = &request->options->loader;
    g_autoptr(GPtrArray) manifests = NULL;
    if (!request->has_turn)
        LM_TRY(lm_tree_turn_take(request->lake, request->table, request->snapshot, 0, request->turn,
                                 err));
    LM_TRY(lm_load_snapshot(loader, request->table, request->snapshot, &manifests, err));
    lm_tree_turn_loaded(request->turn);
    LM_SCOPED struct lm_tree *tree = new_tree(request);
    if (tree->is_fileset) {
        LM_TRY(lm_fileset_load(loader, request->table, manifests, &tree->owners, err));
        LM_TRY(lay_out_fileset(tree, err));
    } else {
        tree->owners = g_steal_pointer(&manifests);
        LM_TRY(lay_out_table(tree, err));
    }
    if (request->options->object_sizes)
        LM_TRY(lm_tree_measure_objects(tree, loader->memo, err));
    keep_commit_times(tree, request->table->metadata);
    tree->sequence.shared.bytes += tree->owners->len * sizeof(void *);
    tree->sequence.count = tree->file_count;
    lm_metric_add(&trees_built, 1);
    lm_lake_note_reading(request->lake, request->table, request->snapshot, NULL);
    *value = g_steal_pointer(&tree);
    return LM_OK;
}

static char *tree_key(const struct lm_table *table, const struct lm_snapshot *snapshot)
{
    return g_strdup_printf(KEY_PREFIX "%" PRIx64 " %" PRId64 " %s", lm_table_identity(table),
                           snapshot->id, snapshot->manifest_list ? snapshot->manifest_list : "");
}

struct lm_tree *lm_tree_peek(struct lm_lake *lake, const struct lm_table *table,
                             const struct lm_snapshot *snapshot)
{
    g_autofree char *key = tree_key(table, snapshot);
    return lm_memo_peek(lm_lake_options(lake)->loader.memo, key);
}

static enum lm_code explain_failure(const struct tree_request *request, struct lm_error *err)
{
    /* The snapshot exists, so a manifest that does not is damage. */
    if (err->code == LM_NOT_FOUND)
        err->code = LM_IO;
    lm_error_wrap(err, "snapshot %" PRId64, request->snapshot->id);
    lm_lake_note_reading(request->lake, request->table, request->snapshot, err);
    return err->code;
}

static enum lm_code get_tree(struct tree_request *request, struct lm_tree **tree,
                             struct lm_error *err)
{
    g_autofree char *key = tree_key(request->table, request->snapshot);
    void *value = NULL;
    if (lm_memo_get(request->options->loader.memo, key, build, request, &value, err) != LM_OK)
        return explain_failure(request, err);
    *tree = value;
    return LM_OK;
}

enum lm_code lm_tree_get(struct lm_lake *lake, struct lm_table *table,
                         const struct lm_snapshot *snapshot, struct lm_tree **tree,
                         struct lm_error *err)
{
    LM_SCOPED_TURN struct lm_tree_turn turn = {0};
    struct tree_request request = {lake, lm_lake_options(lake), table, snapshot, &turn, false};
    return get_tree(&request, tree, err);
}

enum lm_code lm_tree_get_in_turn(struct lm_lake *lake, struct lm_table *table,
                                 const struct lm_snapshot *snapshot, int64_t more_per_file,
                                 struct lm_tree_turn *turn, struct lm_tree **tree,
                                 struct lm_error *err)
{
    struct tree_request request = {lake, lm_lake_options(lake), table, snapshot, turn, true};
    if (lm_tree_turn_take(lake, table, snapshot, more_per_file, turn, err) != LM_OK)
        return explain_failure(&request, err);
    return get_tree(&request, tree, err);
}

void lm_trees_expire(struct lm_lake *lake)
{
    lm_memo_expire(lm_lake_options(lake)->loader.memo, KEY_PREFIX, IDLE_TREE_MS);
}
