#include "lakemount/lake/fileset.h"
#include "lakemount/lake/names.h"
#include "lakemount/lake/tree.h"
#include "query/diff.h"

struct named_entry {
    const char *path;
    const struct lm_entry *entry;
    int64_t rows;
};

/* One version, and the files of it that the other may lack. */
struct side {
    const struct lm_version *version;
    bool is_fileset;
    struct lm_manifest_list *list;
    GPtrArray *manifests;
    GPtrArray *fileset_lists;
    struct lm_tree *tree;
    GArray *entries; /* of named_entry, by path */
    GStringChunk *paths;
};

static struct side side_new(const struct lm_version *version)
{
    return (struct side){
        .version = version,
        .is_fileset = version->table && lm_table_is_fileset(version->table),
        .entries = g_array_new(FALSE, FALSE, sizeof(struct named_entry)),
        .paths = g_string_chunk_new(4096),
    };
}

static void side_clear(struct side *side)
{
    lm_unref(side->list);
    lm_unref(side->tree);
    g_clear_pointer(&side->manifests, g_ptr_array_unref);
    g_clear_pointer(&side->fileset_lists, g_ptr_array_unref);
    g_array_unref(side->entries);
    g_string_chunk_free(side->paths);
}

static enum lm_code load_list(const struct lm_loader *loader, struct side *side,
                              struct lm_error *err)
{
    const struct lm_version *version = side->version;
    if (!version->snapshot)
        return LM_OK;
    if (version->snapshot->encrypted)
        return lm_fail(err, LM_UNSUPPORTED, "%s: an encrypted snapshot can't be compared",
                       lm_dataset_name(version->dataset));
    return lm_load_manifest_list(loader, version->table, version->snapshot, &side->list, err);
}

static int64_t total_rows(const struct side *side)
{
    if (side->is_fileset)
        return -1;
    int64_t total = 0;
    for (size_t i = 0; side->list && i < side->list->count; i++) {
        const struct lm_manifest_file *file = &side->list->files[i];
        if (file->holds_deletes)
            continue;
        if (file->added_rows < 0 || file->existing_rows < 0 ||
            __builtin_add_overflow(total, file->added_rows, &total) ||
            __builtin_add_overflow(total, file->existing_rows, &total))
            return -1;
    }
    return total;
}

static enum lm_code load_unshared(const struct lm_loader *loader, struct side *side,
                                  const struct side *other, struct lm_error *err)
{
    g_autoptr(GHashTable) others = g_hash_table_new(g_str_hash, g_str_equal);
    /* Deletes change what a file set's lists hold, so a manifest in common proves nothing. */
    if (other->list && other->version->dataset == side->version->dataset &&
        !(side->is_fileset && (lm_manifest_list_has_deletes(side->list) ||
                               lm_manifest_list_has_deletes(other->list)))) {
        for (size_t i = 0; i < other->list->count; i++)
            g_hash_table_add(others, other->list->files[i].path);
    }
    g_autoptr(GArray) unshared = g_array_new(FALSE, FALSE, sizeof(struct lm_manifest_file));
    for (size_t i = 0; i < side->list->count; i++) {
        const struct lm_manifest_file *file = &side->list->files[i];
        if (!g_hash_table_contains(others, file->path))
            g_array_append_val(unshared, *file);
    }
    return lm_load_manifests(loader, side->version->table, (const void *)unshared->data,
                             unshared->len, &side->manifests, err);
}

static void add_entry(struct side *side, const char *path, const struct lm_entry *entry)
{
    struct named_entry named = {g_string_chunk_insert(side->paths, path), entry, entry->records};
    g_array_append_val(side->entries, named);
}

static void name_table_entries(struct side *side)
{
    struct lm_namer *namer = lm_namer_new(side->version->table);
    for (guint i = 0; i < side->manifests->len; i++) {
        const struct lm_manifest *manifest = side->manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++)
            add_entry(side, lm_namer_path(namer, &manifest->entries[j]), &manifest->entries[j]);
    }
    lm_namer_free(namer);
}

static enum lm_code name_fileset_rows(const struct lm_loader *loader, struct side *side,
                                      struct lm_error *err)
{
    LM_TRY(
        lm_fileset_load(loader, side->version->table, side->manifests, &side->fileset_lists, err));
    g_autoptr(GString) path = g_string_new(NULL);
    for (guint i = 0; i < side->fileset_lists->len; i++) {
        const struct lm_fileset_list *list = side->fileset_lists->pdata[i];
        for (size_t j = 0; j < list->count; j++) {
            lm_name_append_path(g_string_truncate(path, 0), list->rows[j].path);
            add_entry(side, path->str, &list->rows[j].entry);
        }
    }
    return LM_OK;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct named_entry *)a)->path, ((const struct named_entry *)b)->path);
}

static bool same_location(const struct lm_entry *a, const struct lm_entry *b)
{
    return g_str_equal(a->name, b->name) && g_str_equal(a->directory, b->directory);
}

/* Sorts the entries, and joins the deletion vectors of one Puffin file. False if two objects want
 * one name. */
static bool settle_names(struct side *side)
{
    g_array_sort(side->entries, compare_paths);
    struct named_entry *entries = (void *)side->entries->data;
    guint kept = 0;
    for (guint i = 0; i < side->entries->len; i++) {
        struct named_entry *last = kept > 0 ? &entries[kept - 1] : NULL;
        if (!last || !g_str_equal(last->path, entries[i].path))
            entries[kept++] = entries[i];
        else if (last->entry->content == LM_DATA || !same_location(last->entry, entries[i].entry) ||
                 __builtin_add_overflow(last->rows, entries[i].rows, &last->rows))
            return false;
    }
    g_array_set_size(side->entries, kept);
    return true;
}

static enum lm_code name_unshared(const struct lm_loader *loader, struct side *side,
                                  const struct side *other, struct lm_error *err)
{
    if (!side->list)
        return LM_OK;
    LM_TRY(load_unshared(loader, side, other, err));
    if (side->is_fileset)
        return name_fileset_rows(loader, side, err);
    name_table_entries(side);
    return LM_OK;
}

/* Only the whole tree knows the names that colliding files end up with. */
static enum lm_code name_from_tree(struct lm_lake *lake, struct side *side, struct lm_error *err)
{
    if (!side->list)
        return LM_OK;
    LM_TRY(lm_tree_get(lake, side->version->table, side->version->snapshot, &side->tree, err));
    g_array_set_size(side->entries, 0);
    for (size_t i = 0; i < side->tree->file_count; i++) {
        g_autofree char *path = lm_tree_path(side->tree, &side->tree->files[i]);
        add_entry(side, path, side->tree->files[i].entry);
    }
    g_array_sort(side->entries, compare_paths);
    return LM_OK;
}

static char *resolved_location(const struct side *side, const struct lm_entry *entry)
{
    g_autofree char *recorded = lm_entry_path(entry);
    return lm_table_resolve(side->version->table, recorded);
}

static bool same_content(const struct side *from, const struct named_entry *before,
                         const struct side *to, const struct named_entry *after)
{
    if (before->entry->size != after->entry->size || before->rows != after->rows)
        return false;
    if (from->is_fileset && to->is_fileset)
        return g_ascii_strcasecmp(((const struct lm_fileset_row *)before->entry)->sha256,
                                  ((const struct lm_fileset_row *)after->entry)->sha256) == 0;
    if (from->version->table == to->version->table && same_location(before->entry, after->entry))
        return true;
    g_autofree char *old_location = resolved_location(from, before->entry);
    g_autofree char *new_location = resolved_location(to, after->entry);
    return g_str_equal(old_location, new_location);
}

static struct lm_file_state state_of(const struct named_entry *named)
{
    return named ? (struct lm_file_state){MAX(0, named->entry->size), named->rows}
                 : (struct lm_file_state){-1, -1};
}

static void add_change(struct lm_file_changes *result, const struct named_entry *before,
                       const struct named_entry *after)
{
    const struct named_entry *either = after ? after : before;
    struct lm_file_change change = {
        .path = g_string_chunk_insert(result->paths, either->path),
        .is_deletes = either->entry->content != LM_DATA,
        .from = state_of(before),
        .to = state_of(after),
    };
    g_array_append_val(result->changes, change);
}

static const struct named_entry *entry_at(const struct side *side, guint index)
{
    return index < side->entries->len ? &g_array_index(side->entries, struct named_entry, index)
                                      : NULL;
}

static void merge_sides(const struct side *from, const struct side *to, const char *within,
                        struct lm_file_changes *result)
{
    for (guint i = 0, j = 0; i < from->entries->len || j < to->entries->len;) {
        const struct named_entry *before = entry_at(from, i);
        const struct named_entry *after = entry_at(to, j);
        int order = before && after ? compare_paths(before, after) : before ? -1 : 1;
        i += order <= 0;
        j += order >= 0;
        if (order == 0 && same_content(from, before, to, after))
            continue;
        /* Deletes anywhere may apply to the part that is being compared. */
        const struct named_entry *either = order < 0 ? before : after;
        if (lm_path_is_within(either->path, within) || either->entry->content != LM_DATA)
            add_change(result, order <= 0 ? before : NULL, order >= 0 ? after : NULL);
    }
}

static void file_changes_destroy(void *object)
{
    struct lm_file_changes *changes = object;
    g_array_unref(changes->changes);
    g_string_chunk_free(changes->paths);
    g_free(changes);
}

struct lm_file_changes *lm_file_changes_cast(void *object)
{
    const struct lm_shared *shared = object;
    return shared && shared->destroy == file_changes_destroy ? object : NULL;
}

enum lm_code lm_diff_files(struct lm_lake *lake, const struct lm_version *from,
                           const struct lm_version *to, const char *within,
                           struct lm_file_changes **changes, struct lm_error *err)
{
    const struct lm_loader *loader = &lm_lake_options(lake)->loader;
    __attribute__((cleanup(side_clear))) struct side before = side_new(from);
    __attribute__((cleanup(side_clear))) struct side after = side_new(to);
    LM_TRY(load_list(loader, &before, err));
    LM_TRY(load_list(loader, &after, err));
    LM_TRY(name_unshared(loader, &before, &after, err));
    LM_TRY(name_unshared(loader, &after, &before, err));
    if (!settle_names(&before) || !settle_names(&after)) {
        LM_TRY(name_from_tree(lake, &before, err));
        LM_TRY(name_from_tree(lake, &after, err));
    }

    struct lm_file_changes *result = g_new(struct lm_file_changes, 1);
    *result = (struct lm_file_changes){
        .changes = g_array_new(FALSE, FALSE, sizeof(struct lm_file_change)),
        .paths = g_string_chunk_new(4096),
        .from_rows = total_rows(&before),
        .to_rows = total_rows(&after),
        .from_has_deletes = before.list && lm_manifest_list_has_deletes(before.list),
        .to_has_deletes = after.list && lm_manifest_list_has_deletes(after.list),
    };
    lm_shared_init(&result->shared, file_changes_destroy);
    merge_sides(&before, &after, within, result);
    *changes = result;
    return LM_OK;
}
