#include "maintain/sweep/reachable.h"

#include "lakemount/lake/fileset.h"

enum {
    LIST_WIDTH = 16,
    /* A manifest being read takes a few times its stored length. */
    BUDGET_SHARE = 32,
};

struct walker {
    struct lm_reachable *reachable;
    struct lm_walk *walk;
    GPtrArray *snapshots;
    GArray *manifests; /* of lm_manifest_file, to be read; under reachable's lock */
};

void lm_reachable_init(struct lm_reachable *reachable, bool is_local)
{
    reachable->objects = lm_location_set_new(is_local);
    reachable->visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    pthread_mutex_init(&reachable->lock, NULL);
}

void lm_reachable_clear(struct lm_reachable *reachable)
{
    if (!reachable->objects)
        return;
    lm_location_set_free(reachable->objects);
    g_hash_table_destroy(reachable->visited);
    pthread_mutex_destroy(&reachable->lock);
}

bool lm_snapshot_is_by_java(const struct lm_snapshot *snapshot)
{
    static const char *const keys[] = {"iceberg-version", "trino_query_id", "spark.app.id",
                                       "flink.job-id"};
    for (size_t i = 0; snapshot && i < G_N_ELEMENTS(keys); i++) {
        if (lm_snapshot_summary(snapshot, keys[i]))
            return true;
    }
    return false;
}

static bool is_walked(const struct lm_walk *walk, int64_t id)
{
    return (walk->ids && g_hash_table_contains(walk->ids, &id)) == walk->only_ids;
}

static bool add(const struct walker *walker, const char *recorded)
{
    g_autofree char *location = lm_table_resolve(walker->walk->table, recorded);
    bool is_new = lm_location_set_add(walker->reachable->objects, location);
    if (is_new && walker->walk->found)
        walker->walk->found(walker->walk->context, location);
    return is_new;
}

static void add_entry(const struct walker *walker, const struct lm_entry *entry)
{
    g_autofree char *recorded = lm_entry_path(entry);
    add(walker, recorded);
}

/* Whether it falls to the caller to read this list or manifest. */
static bool claim(const struct walker *walker, const char *recorded)
{
    const struct lm_reachable *except = walker->walk->except;
    if (except && g_hash_table_contains(except->visited, recorded))
        return false;
    {
        LM_LOCKED(&walker->reachable->lock);
        if (g_hash_table_contains(walker->reachable->visited, recorded))
            return false;
        g_hash_table_add(walker->reachable->visited, g_strdup(recorded));
    }
    add(walker, recorded);
    return true;
}

static enum lm_code end_task(struct lm_walk *walk, enum lm_code code)
{
    if (walk->progress)
        walk->progress->done++;
    if (code != LM_CORRUPT || !walk->skips_damage)
        return code;
    walk->damaged++;
    return LM_OK;
}

static enum lm_code read_list(void *context, size_t index, struct lm_error *err)
{
    struct walker *walker = context;
    const struct lm_snapshot *snapshot = walker->snapshots->pdata[index];
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    if (snapshot->manifest_list && !claim(walker, snapshot->manifest_list))
        return end_task(walker->walk, LM_OK);
    LM_SCOPED struct lm_manifest_list *list = NULL;
    enum lm_code code = lm_load_manifest_list(NULL, walker->walk->table, snapshot, &list, err);
    for (size_t i = 0; code == LM_OK && i < list->count; i++) {
        struct lm_manifest_file file = list->files[i];
        if (!claim(walker, file.path))
            continue;
        file.path = g_strdup(file.path);
        LM_LOCKED(&walker->reachable->lock);
        g_array_append_val(walker->manifests, file);
    }
    return end_task(walker->walk, code);
}

/* Rows that an engine's delete files hide count too, until the list is rewritten. */
static enum lm_code add_fileset_objects(const struct walker *walker, struct lm_manifest *manifest,
                                        struct lm_error *err)
{
    g_autoptr(GPtrArray) manifests = g_ptr_array_new_with_free_func(lm_unref);
    g_autoptr(GPtrArray) lists = NULL;
    g_ptr_array_add(manifests, lm_ref(manifest));
    enum lm_code code = lm_fileset_load_unchecked(walker->walk->loader, walker->walk->table,
                                                  manifests, &lists, err);
    if (code != LM_OK)
        return code == LM_NOT_FOUND ? err->code = LM_CORRUPT : code;
    for (guint i = 0; i < lists->len; i++) {
        const struct lm_fileset_list *list = lists->pdata[i];
        for (size_t j = 0; j < list->count; j++)
            add_entry(walker, &list->rows[j].entry);
    }
    return LM_OK;
}

static bool deleted_entries_count(const struct lm_walk *walk, const struct lm_manifest_file *file)
{
    if (walk->deleted_entries != LM_DELETED_BY_JAVA)
        return walk->deleted_entries == LM_DELETED_INCLUDED;
    int64_t id = file->added_snapshot_id;
    return is_walked(walk, id) &&
           lm_snapshot_is_by_java(lm_metadata_snapshot(walk->table->metadata, id));
}

static enum lm_code add_manifest(const struct walker *walker, const struct lm_manifest_file *file,
                                 struct lm_error *err)
{
    struct lm_walk *walk = walker->walk;
    LM_SCOPED struct lm_manifest *manifest = NULL;
    g_autoptr(GPtrArray) deleted = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(lm_read_manifest(walk->table, file, &manifest,
                            deleted_entries_count(walk, file) ? deleted : NULL, err));
    for (size_t i = 0; i < manifest->count; i++)
        add_entry(walker, &manifest->entries[i]);
    for (guint i = 0; i < deleted->len; i++)
        walk->deleted_entries_added += add(walker, deleted->pdata[i]);
    bool lists_files = lm_table_is_fileset(walk->table) && !manifest->tally.holds_deletes;
    return lists_files ? add_fileset_objects(walker, manifest, err) : LM_OK;
}

static enum lm_code read_manifest(void *context, size_t index, struct lm_error *err)
{
    const struct walker *walker = context;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    const struct lm_manifest_file *file =
        &g_array_index(walker->manifests, struct lm_manifest_file, index);
    return end_task(walker->walk, add_manifest(walker, file, err));
}

static size_t manifest_width(const struct walker *walker)
{
    int64_t largest = 1;
    for (guint i = 0; i < walker->manifests->len; i++)
        largest = MAX(largest, g_array_index(walker->manifests, struct lm_manifest_file, i).length);
    int64_t fitting = walker->walk->loader->budget->limit / BUDGET_SHARE / largest;
    return MIN(lm_manifest_width(walker->walk->loader, largest), (size_t)MAX(fitting, 1));
}

static enum lm_code walk_snapshots(struct walker *walker, struct lm_error *err)
{
    struct lm_task_progress *progress = walker->walk->progress;
    lm_task_progress_begin(progress, "snapshots", walker->snapshots->len);
    LM_TRY(lm_parallel(walker->snapshots->len, LIST_WIDTH, read_list, walker, err));
    lm_task_progress_begin(progress, "manifests", walker->manifests->len);
    return lm_parallel(walker->manifests->len, manifest_width(walker), read_manifest, walker, err);
}

static void clear_row(void *row)
{
    g_free(((struct lm_manifest_file *)row)->path);
}

enum lm_code lm_reachable_add(struct lm_reachable *reachable, struct lm_walk *walk,
                              struct lm_error *err)
{
    const struct lm_metadata *metadata = walk->table->metadata;
    g_autoptr(GPtrArray) snapshots = g_ptr_array_new();
    g_autoptr(GArray) manifests = g_array_new(FALSE, FALSE, sizeof(struct lm_manifest_file));
    g_array_set_clear_func(manifests, clear_row);
    struct walker walker = {reachable, walk, snapshots, manifests};
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (is_walked(walk, metadata->snapshots[i].id))
            g_ptr_array_add(snapshots, &metadata->snapshots[i]);
    }
    for (size_t i = 0; i < metadata->statistics_count; i++) {
        if (is_walked(walk, metadata->statistics[i].snapshot_id))
            add(&walker, metadata->statistics[i].location);
    }
    enum lm_code code = walk_snapshots(&walker, err);
    if (code != LM_OK) {
        LM_LOCKED(&reachable->lock);
        g_hash_table_remove_all(reachable->visited);
    }
    return code;
}
