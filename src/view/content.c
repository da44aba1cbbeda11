/* diff skips two paths only if their mtimes are equal as well as their inode numbers, and rsync
 * skips a file whose size and mtime have not changed. So an mtime follows from the content: it is
 * the time of the newest data file, delete file or schema that went into it. */
#include "view/content.h"

#include <string.h>
#include <xxhash.h>

struct times {
    int64_t schema_ms;
    GHashTable *deletes; /* a partition's path -> the time of its newest delete file */
};

GPtrArray *lm_view_data_files(const struct lm_view_tree *tree, const struct lm_file *file)
{
    const struct lm_tree *stored = tree->stored;
    if (!stored || (file && file->owner == LM_NO_DATA))
        return g_ptr_array_new();
    if (!file)
        return lm_tree_data_files_below(stored, stored->directories);
    if (tree->format != LM_VIEW_PARQUET)
        return lm_tree_data_files(stored, &stored->directories[file->owner]);
    GPtrArray *entries = g_ptr_array_new();
    g_ptr_array_add(entries, (void *)stored->files[file->owner].entry);
    return entries;
}

/* When the table took the schema, or 0 if its retained history shows no such change. */
static int64_t schema_time(const struct lm_metadata *metadata, const struct lm_schema *schema)
{
    int64_t first_use_ms = metadata->last_updated_ms;
    int64_t first_other_ms = INT64_MAX;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        int64_t *first =
            lm_snapshot_schema(metadata, snapshot) == schema ? &first_use_ms : &first_other_ms;
        *first = MIN(*first, snapshot->timestamp_ms);
    }
    return first_other_ms < first_use_ms ? first_use_ms : 0;
}

static int64_t newest_delete(GHashTable *deletes, const char *partition)
{
    const int64_t *time_ms = g_hash_table_lookup(deletes, partition);
    return time_ms ? *time_ms : 0;
}

static GHashTable *delete_times(const struct lm_view_tree *tree)
{
    GHashTable *deletes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (guint i = 0; tree->stored && i < tree->stored->owners->len; i++) {
        const struct lm_manifest *manifest = tree->stored->owners->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content == LM_DATA)
                continue;
            const char *partition = manifest->unpartitioned ? "" : entry->partition->path;
            int64_t time_ms = lm_tree_mtime_ms(tree->stored, entry);
            if (time_ms > newest_delete(deletes, partition))
                g_hash_table_insert(deletes, (void *)partition,
                                    g_memdup2(&time_ms, sizeof time_ms));
        }
    }
    return deletes;
}

static void mix(struct lm_row_fingerprint *fingerprint, const void *bytes, size_t length)
{
    XXH128_hash_t added = XXH3_128bits(bytes, length);
    uint64_t words[] = {fingerprint->words[0], fingerprint->words[1], added.low64, added.high64};
    XXH128_hash_t mixed = XXH3_128bits(words, sizeof words);
    *fingerprint = (struct lm_row_fingerprint){{mixed.low64, mixed.high64}};
}

static void count_data_file(const struct lm_view_tree *tree, const struct times *times,
                            const struct lm_file *data, struct lm_view_content *content)
{
    if (data->entry->content != LM_DATA)
        return;
    int64_t time_ms = lm_tree_mtime_ms(tree->stored, data->entry);
    if (lm_tree_deletes(tree->stored, data)) {
        time_ms = MAX(time_ms, newest_delete(times->deletes, ""));
        time_ms = MAX(time_ms, newest_delete(times->deletes, data->entry->partition->path));
    }
    content->mtime_ms = MAX(content->mtime_ms, time_ms);
    content->stored_bytes += (uint64_t)lm_tree_size(tree->stored, data);
    content->data_files++;
}

static struct lm_view_content describe_file(const struct lm_view_tree *tree,
                                            const struct times *times, const struct lm_file *file)
{
    struct lm_view_content content = {{{tree->names.table_identity, tree->format}},
                                      .mtime_ms = times->schema_ms};
    if (file->owner == LM_NO_DATA) {
        mix(&content.fingerprint, &tree->schema->id, sizeof tree->schema->id);
        return content;
    }
    g_autoptr(GPtrArray) entries = lm_view_data_files(tree, file);
    for (guint i = 0; i < entries->len; i++) {
        struct lm_row_fingerprint rows = lm_scan_fingerprint(tree->scan, entries->pdata[i]);
        mix(&content.fingerprint, &rows, sizeof rows);
    }
    const struct lm_tree *stored = tree->stored;
    struct lm_directory span =
        tree->format == LM_VIEW_PARQUET
            ? (struct lm_directory){.first_file = file->owner, .file_count = 1}
            : stored->directories[file->owner];
    for (uint32_t i = 0; i < span.file_count; i++)
        count_data_file(tree, times, &stored->files[span.first_file + i], &content);
    return content;
}

static void add_child(struct lm_view_content *directory, const char *name,
                      const struct lm_view_content *child)
{
    mix(&directory->fingerprint, name, strlen(name));
    mix(&directory->fingerprint, &child->fingerprint, sizeof child->fingerprint);
    directory->mtime_ms = MAX(directory->mtime_ms, child->mtime_ms);
    directory->stored_bytes += child->stored_bytes;
    directory->data_files += child->data_files;
}

/* A directory comes before its subdirectories, so going backwards finishes each before its use. */
static void describe_directories(struct lm_view_tree *tree)
{
    const struct lm_tree *names = &tree->names;
    for (size_t i = 0; i < names->file_count; i++)
        add_child(&tree->directories[names->files[i].directory], names->files[i].name,
                  &tree->files[i]);
    for (size_t i = names->directory_count - 1; i > 0; i--)
        add_child(&tree->directories[names->directories[i].parent], names->directories[i].name,
                  &tree->directories[i]);
}

void lm_view_tree_describe(struct lm_view_tree *tree, const struct lm_metadata *metadata,
                           const struct lm_snapshot *snapshot)
{
    const struct lm_tree *names = &tree->names;
    g_autoptr(GHashTable) deletes = delete_times(tree);
    struct times times = {schema_time(metadata, tree->schema), deletes};
    int64_t version_ms =
        MAX(times.schema_ms, snapshot ? snapshot->timestamp_ms : metadata->last_updated_ms);
    tree->files = g_new(struct lm_view_content, names->file_count);
    tree->directories = g_new0(struct lm_view_content, names->directory_count);
    for (size_t i = 0; i < names->file_count; i++) {
        const struct lm_file *file = &names->files[i];
        tree->files[i] = describe_file(tree, &times, file);
        /* A commit that only removes data files must make the version's one file newer too. */
        if (file->owner == LM_NO_DATA || (tree->format != LM_VIEW_PARQUET && file->directory == 0))
            tree->files[i].mtime_ms = version_ms;
    }
    describe_directories(tree);
    tree->whole = tree->directories[0];
    tree->whole.mtime_ms = version_ms;
    tree->names.sequence.shared.bytes +=
        (names->file_count + names->directory_count) * sizeof(struct lm_view_content);
}
