/* Chooses the files to rewrite, partition by partition. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/lake/mismatch.h"
#include "lakemount/lake/version.h"
#include "maintain/compact/rewrite.h"

enum {
    FOOTER_WIDTH = 16,
    /* The new files of one pass wait on the local disk until it ends. */
    TARGETS_PER_PASS = 4,
    PARTITIONS_PER_PASS = 1000,
};

#define DEFAULT_TARGET_BYTES (INT64_C(512) << 20)

struct choice {
    struct lm_rewrite *rewrite;
    int64_t target_bytes;
    GHashTable *files;   /* the tree's lm_file, by entry */
    GPtrArray *suspects; /* entries that the table's history says may have other columns */
    bool *outdated;      /* for each of those */
    struct lm_scan *scan;
    int64_t pass_bytes;
    size_t pass_partitions;
};

static bool stores_fields(const struct lm_scan_file *file, const struct lm_field *parent,
                          const struct lm_field *stored_parent)
{
    if (parent->children->len != stored_parent->children->len)
        return false;
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = lm_field_at(parent, i);
        const struct lm_field *stored = lm_field_at(stored_parent, i);
        if (stored != lm_scan_file_column(file, field->id) ||
            !lm_type_promotes(field->type, stored->type) ||
            (parent->type.kind == LM_TYPE_STRUCT && !g_str_equal(field->name, stored->name)) ||
            !stores_fields(file, field, stored))
            return false;
    }
    return true;
}

/* History can only say "may", and says so of every file whose snapshot has expired. */
static enum lm_code check_footer(void *context, size_t index, struct lm_error *err)
{
    struct choice *choice = context;
    LM_SCOPED struct lm_scan_file *file = NULL;
    LM_TRY(lm_scan_open_file(choice->scan, choice->suspects->pdata[index], &file, err));
    struct lm_field stored = *lm_scan_file_stored(file)->root;
    g_autoptr(GPtrArray) columns = g_ptr_array_new();
    for (guint i = 0; i < stored.children->len; i++) {
        struct lm_field *column = lm_field_at(&stored, i);
        if (column->id != LM_ROW_ID_FIELD_ID && column->id != LM_LAST_UPDATED_FIELD_ID)
            g_ptr_array_add(columns, column);
    }
    stored.children = columns;
    choice->outdated[index] = !stores_fields(file, lm_scan_columns(choice->scan), &stored);
    choice->rewrite->progress->done++;
    return LM_OK;
}

/* Adds to stale the entries with deletes or other columns. */
static enum lm_code find_stale(struct choice *choice, GPtrArray *entries, GHashTable *stale,
                               struct lm_error *err)
{
    const struct lm_rewrite *rewrite = choice->rewrite;
    const struct lm_schema *schema = rewrite->table->metadata->schema;
    g_autoptr(lm_mismatches) mismatches = lm_mismatches_new(rewrite->table);
    g_autoptr(GPtrArray) suspects = choice->suspects = g_ptr_array_new();
    for (guint i = 0; i < entries->len; i++) {
        struct lm_entry *entry = entries->pdata[i];
        if (lm_tree_deletes(rewrite->tree, g_hash_table_lookup(choice->files, entry)))
            g_hash_table_add(stale, entry);
        else if (lm_mismatch_of_file(mismatches, entry, schema))
            g_ptr_array_add(suspects, entry);
    }
    g_autofree bool *outdated = choice->outdated = g_new0(bool, suspects->len + 1);
    LM_SCOPED struct lm_scan *scan = NULL;
    LM_TRY(lm_tree_scan(lm_dataset_lake(rewrite->dataset), rewrite->table, rewrite->tree,
                        schema->root, &scan, err));
    choice->scan = scan;
    lm_task_progress_begin(rewrite->progress, "footers", suspects->len);
    LM_TRY(lm_parallel(suspects->len, FOOTER_WIDTH, check_footer, choice, err));
    for (guint i = 0; i < suspects->len; i++) {
        if (outdated[i])
            g_hash_table_add(stale, suspects->pdata[i]);
    }
    return LM_OK;
}

static void take(struct choice *choice, struct lm_entry *entry, bool starts_partition)
{
    struct lm_rewrite *rewrite = choice->rewrite;
    int64_t targets = choice->pass_bytes / choice->target_bytes;
    /* A pass that ends within a partition leaves a small file there, so that is put off. */
    bool is_full = starts_partition ? targets >= 1 || choice->pass_partitions >= PARTITIONS_PER_PASS
                                    : targets >= TARGETS_PER_PASS;
    if (is_full || rewrite->passes->len == 0) {
        g_ptr_array_add(rewrite->passes, g_ptr_array_new());
        choice->pass_bytes = 0;
        choice->pass_partitions = 0;
    }
    g_ptr_array_add(rewrite->passes->pdata[rewrite->passes->len - 1], entry);
    g_hash_table_insert(rewrite->sources, lm_entry_path(entry),
                        g_hash_table_lookup(choice->files, entry));
    choice->pass_partitions += starts_partition;
    choice->pass_bytes += entry->size;
    rewrite->source_bytes += entry->size;
}

/* Small files alone are rewritten only if that makes fewer of them. */
static void consider_partition(struct choice *choice, GPtrArray *entries, GHashTable *stale)
{
    bool has_stale = false;
    int64_t bytes = 0;
    for (guint i = 0; i < entries->len; i++) {
        has_stale |= g_hash_table_contains(stale, entries->pdata[i]);
        bytes += ((const struct lm_entry *)entries->pdata[i])->size;
    }
    if (!has_stale && bytes / choice->target_bytes + 1 >= entries->len)
        return;
    for (guint i = 0; i < entries->len; i++)
        take(choice, entries->pdata[i], i == 0);
}

static void choose(struct choice *choice, GPtrArray *entries, GHashTable *stale)
{
    const struct lm_tree *tree = choice->rewrite->tree;
    g_autoptr(GPtrArray) partitions =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < entries->len; i++) {
        struct lm_entry *entry = entries->pdata[i];
        if (entry->size >= choice->target_bytes / 4 * 3 && !g_hash_table_contains(stale, entry))
            continue;
        const struct lm_file *file = g_hash_table_lookup(choice->files, entry);
        const struct lm_manifest *manifest = tree->owners->pdata[file->owner];
        /* The rows of an older spec's files are dealt out anew, so those all go together. */
        bool is_current = manifest->spec_id == choice->rewrite->table->metadata->spec->id;
        g_autofree char *key =
            is_current ? g_strconcat("=", entry->partition->key, NULL) : g_strdup("");
        GPtrArray *partition = g_hash_table_lookup(by_key, key);
        if (!partition) {
            g_ptr_array_add(partitions, partition = g_ptr_array_new());
            g_hash_table_insert(by_key, g_steal_pointer(&key), partition);
        }
        g_ptr_array_add(partition, entry);
    }
    for (guint i = 0; i < partitions->len; i++)
        consider_partition(choice, partitions->pdata[i], stale);
}

static enum lm_code read_target(const struct lm_table *table, int64_t *bytes, struct lm_error *err)
{
    static const char key[] = "write.target-file-size-bytes";
    const char *text = lm_properties_get(table->metadata->properties, key);
    *bytes = DEFAULT_TARGET_BYTES;
    if (!text || (lm_parse_int64(text, bytes) && *bytes > 0))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "the table's %s is \"%s\"; set it to a whole number", key,
                   text);
}

static enum lm_code entries_at(const struct lm_tree *tree, const char *path, GPtrArray **entries,
                               struct lm_error *err)
{
    g_autofree char *clean = g_canonicalize_filename(path ? path + strspn(path, "/") : "", "/");
    if (tree->duplicates) {
        g_autofree char *phrase = lm_tree_describe_duplicates(tree);
        return lm_fail(err, LM_UNSUPPORTED, "%s; mend that with an engine first", phrase);
    }
    return lm_tree_data_files_at(tree, clean[1] ? clean + 1 : NULL, entries, err);
}

enum lm_code lm_rewrite_plan(struct lm_rewrite *rewrite, struct lm_table *table,
                             const struct lm_snapshot *snapshot, const char *path,
                             struct lm_error *err)
{
    rewrite->table = lm_ref(table);
    rewrite->passes = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    rewrite->sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    rewrite->added = g_array_new(FALSE, FALSE, sizeof(struct lm_new_file));
    g_array_set_clear_func(rewrite->added, (GDestroyNotify)lm_new_file_clear);
    rewrite->written = g_ptr_array_new_with_free_func(g_free);

    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    struct choice choice = {.rewrite = rewrite, .files = files};
    LM_TRY(read_target(table, &choice.target_bytes, err));
    struct lm_lake *lake = lm_dataset_lake(rewrite->dataset);
    LM_TRY(lm_as_io_error(lm_tree_get(lake, table, snapshot, &rewrite->tree, err), err));
    const struct lm_tree *tree = rewrite->tree;
    for (struct lm_file *file = tree->files; file < tree->files + tree->file_count; file++)
        g_hash_table_insert(files, (void *)file->entry, file);
    g_autoptr(GPtrArray) entries = NULL;
    LM_TRY(entries_at(tree, path, &entries, err));
    g_autoptr(GHashTable) stale = g_hash_table_new(NULL, NULL);
    LM_TRY(lm_as_io_error(find_stale(&choice, entries, stale, err), err));
    choose(&choice, entries, stale);
    return LM_OK;
}
