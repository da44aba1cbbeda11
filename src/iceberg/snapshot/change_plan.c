#include "iceberg/snapshot/change_plan.h"

#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/iceberg/manifest/deletes.h"

enum {
    FILES_PER_MANIFEST = 10000,
    MANIFEST_TARGET_BYTES = 4 << 20, /* so that one is read and rewritten within a small memory= */
    METRICS_SHRINKAGE = 8,           /* roughly, from their structs to a manifest */
    /* Tiny manifests fall into tiers of under 10, 100 and 1,000 files. Ten of a tier become one of
     * the next, so an entry is rewritten at most three times. */
    MERGE_FACTOR = 10,
    MERGE_TIERS = 3,
    MOST_MERGED = 32,
    LONGEST_MERGED = 1 << 20
};

static void clear_job(void *object)
{
    struct lm_manifest_job *job = object;
    lm_new_manifest_clear(&job->manifest);
    g_free(job->sources);
}

void lm_change_plan_clear(struct lm_change_plan *plan)
{
    if (!plan->jobs)
        return;
    for (size_t i = 0; plan->removed && i < plan->list->count; i++)
        g_free(plan->removed[i]);
    g_array_free(plan->jobs, TRUE);
    g_ptr_array_unref(plan->allocations);
    lm_summary_clear(&plan->summary);
    lm_unref(plan->list);
    g_free(plan->removed);
    g_free(plan->rows);
}

static enum lm_code plan_additions(struct lm_change_plan *plan, const struct lm_spec *spec,
                                   const struct lm_change *change, struct lm_error *err)
{
    struct lm_manifest_job *job = NULL;
    for (size_t i = 0; i < change->added_count; i++) {
        const struct lm_new_file *file = &change->added[i];
        if (file->partition_count != spec->count)
            return lm_fail(err, LM_CONFLICT,
                           "the table's partitioning has changed since %s was checked",
                           file->location);
        g_autofree char *key = lm_partition_key(spec, file->partition);
        lm_summary_add(&plan->summary, key, file->records, file->size);
        if (!job || job->added_count == FILES_PER_MANIFEST ||
            job->expected_length >= MANIFEST_TARGET_BYTES) {
            g_array_append_val(plan->jobs, (struct lm_manifest_job){.added = file});
            job = &g_array_index(plan->jobs, struct lm_manifest_job, plan->jobs->len - 1);
        }
        job->added_count++;
        job->expected_length += (int64_t)file->metrics_size / METRICS_SHRINKAGE;
    }
    return LM_OK;
}

static void plan_rewrite(struct lm_change_plan *plan, const size_t *indexes, size_t count)
{
    struct lm_manifest_job job = {.sources = g_new(struct lm_manifest_source, count),
                                  .source_count = count};
    for (size_t i = 0; i < count; i++) {
        struct lm_list_row *row = &plan->rows[indexes[i]];
        job.sources[i] = (struct lm_manifest_source){&row->file, row->first_row_id,
                                                     .removed = plan->removed[indexes[i]]};
        row->carried = false;
    }
    g_array_append_val(plan->jobs, job);
}

static bool is_own(const struct lm_manifest_file *file)
{
    return g_str_has_prefix(lm_location_base(file->path), LM_MANIFEST_PREFIX);
}

static bool is_complete(const struct lm_manifest_file *file)
{
    /* Another writer's count may be wrong, and this one would have the manifest dropped. */
    if (lm_manifest_file_live(file) == 0 && file->deleted_files > 0 && !is_own(file))
        return false;
    return file->length >= 0 && file->spec_id >= 0 && file->added_snapshot_id != LM_NO_SNAPSHOT &&
           file->added_files >= 0 && file->existing_files >= 0 && file->deleted_files >= 0 &&
           file->added_rows >= 0 && file->existing_rows >= 0 && file->deleted_rows >= 0;
}

/* Other writers' counts may be wrong, and a manifest is never dropped on their word. */
static bool needs_counting(const struct lm_manifest_file *file)
{
    return !is_complete(file) || (lm_manifest_file_live(file) == 0 && !is_own(file));
}

static void complete(struct lm_change_plan *plan, size_t index, const struct lm_manifest *manifest)
{
    struct lm_manifest_file *file = &plan->rows[index].file;
    *file = manifest->tally;
    file->path = plan->list->files[index].path;
    if (file->added_snapshot_id == LM_NO_SNAPSHOT)
        file->added_snapshot_id = plan->parent->id;
}

/* Old lists leave out figures that a new one must have. */
static enum lm_code complete_rows(struct lm_change_plan *plan, const struct lm_loader *loader,
                                  const struct lm_table *base, struct lm_error *err)
{
    const struct lm_manifest_list *list = plan->list;
    g_autoptr(GArray) lacking = g_array_new(FALSE, FALSE, sizeof(struct lm_manifest_file));
    for (size_t i = 0; i < list->count; i++) {
        if (needs_counting(&list->files[i]))
            g_array_append_val(lacking, list->files[i]);
    }
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_manifests(loader, base, (const void *)lacking->data, lacking->len, &manifests,
                             err));
    for (size_t i = 0, next = 0; i < list->count; i++) {
        if (needs_counting(&list->files[i]))
            complete(plan, i, manifests->pdata[next++]);
    }
    return LM_OK;
}

static void remove_entry(struct lm_change_plan *plan, size_t row,
                         const struct lm_manifest *manifest, size_t index)
{
    if (!plan->removed[row]) {
        plan->removed[row] = g_new0(bool, manifest->count);
        complete(plan, row, manifest);
    }
    plan->removed[row][index] = true;
    lm_summary_remove(&plan->summary, &manifest->entries[index]);
}

/* The data files that have a delete of their own. Removing such a file takes it out of the set. */
static GHashTable *find_targets(GPtrArray *manifests)
{
    GHashTable *targets = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; manifest->tally.holds_deletes && j < manifest->count; j++) {
            const char *target = lm_delete_target(&manifest->entries[j]);
            if (target)
                g_hash_table_add(targets, (void *)target);
        }
    }
    return targets;
}

static bool is_among(GHashTable *paths, const struct lm_entry *entry)
{
    g_autofree char *path = lm_entry_path(entry);
    return g_hash_table_contains(paths, path);
}

static void remove_data(struct lm_change_plan *plan, const struct lm_change *change,
                        GPtrArray *manifests, GHashTable *targets)
{
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content != LM_DATA ||
                (!change->remove_all && !is_among(change->removed, entry)))
                continue;
            remove_entry(plan, i, manifest, j);
            if (g_hash_table_size(targets) > 0) {
                g_autofree char *path = lm_entry_path(entry);
                g_hash_table_remove(targets, path);
            }
        }
    }
}

static void remove_dead_deletes(struct lm_change_plan *plan, bool remove_all, GPtrArray *manifests,
                                GHashTable *targets)
{
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; manifest->tally.holds_deletes && j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            const char *target = lm_delete_target(entry);
            if (entry->content != LM_DATA &&
                (remove_all || (target && !g_hash_table_contains(targets, target))))
                remove_entry(plan, i, manifest, j);
        }
    }
}

static void add_all(GHashTable *set, GPtrArray *entries)
{
    for (guint i = 0; i < entries->len; i++)
        g_hash_table_add(set, entries->pdata[i]);
    g_ptr_array_unref(entries);
}

static bool is_removed(const struct lm_change_plan *plan, size_t row, size_t index)
{
    return plan->removed[row] && plan->removed[row][index];
}

/* Gives the set of the delete entries that may apply to a data file that stays. */
static GHashTable *find_needed_deletes(const struct lm_change_plan *plan, GPtrArray *manifests,
                                       const struct lm_delete_index *index)
{
    GHashTable *needed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content != LM_DATA || is_removed(plan, i, j) ||
                !lm_delete_index_match(index, entry))
                continue;
            add_all(needed, lm_delete_index_positions(index, entry));
            add_all(needed, lm_delete_index_equalities(index, entry, false));
            add_all(needed, lm_delete_index_equalities(index, entry, true));
        }
    }
    return needed;
}

static enum lm_code remove_unneeded_deletes(struct lm_change_plan *plan, GPtrArray *manifests,
                                            struct lm_error *err)
{
    struct lm_delete_index *index = NULL;
    LM_TRY(lm_delete_index_new(manifests, &index, err));
    g_autoptr(GHashTable) needed = find_needed_deletes(plan, manifests, index);
    lm_delete_index_free(index);
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; manifest->tally.holds_deletes && j < manifest->count; j++) {
            const struct lm_entry *entry = &manifest->entries[j];
            if (entry->content != LM_DATA && !is_removed(plan, i, j) &&
                !g_hash_table_contains(needed, entry))
                remove_entry(plan, i, manifest, j);
        }
    }
    return LM_OK;
}

static enum lm_code plan_removals(struct lm_change_plan *plan, const struct lm_loader *loader,
                                  const struct lm_table *base, const struct lm_change *change,
                                  struct lm_error *err)
{
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_manifests(loader, base, plan->list->files, plan->list->count, &manifests, err));
    g_autoptr(GHashTable) targets = find_targets(manifests);
    remove_data(plan, change, manifests, targets);
    remove_dead_deletes(plan, change->remove_all, manifests, targets);
    if (change->keeps_rows)
        LM_TRY(remove_unneeded_deletes(plan, manifests, err));
    for (size_t i = 0; i < plan->list->count; i++) {
        if (plan->removed[i])
            plan_rewrite(plan, &i, 1);
    }
    return LM_OK;
}

static void plan_merge(struct lm_change_plan *plan, int spec_id, int64_t fewest_files)
{
    size_t indexes[MOST_MERGED];
    size_t count = 0;
    for (size_t i = 0; i < plan->list->count && count < MOST_MERGED; i++) {
        const struct lm_manifest_file *file = &plan->rows[i].file;
        int64_t live = lm_manifest_file_live(file);
        if (plan->rows[i].carried && live >= fewest_files && live < fewest_files * MERGE_FACTOR &&
            file->spec_id == spec_id && !file->holds_deletes && file->length <= LONGEST_MERGED &&
            is_own(file))
            indexes[count++] = i;
    }
    if (count >= MERGE_FACTOR)
        plan_rewrite(plan, indexes, count);
}

static enum lm_code plan_parent(struct lm_change_plan *plan, const struct lm_loader *loader,
                                const struct lm_table *base, const struct lm_change *change,
                                struct lm_error *err)
{
    const struct lm_metadata *metadata = base->metadata;
    LM_TRY(lm_load_manifest_list(loader, base, plan->parent, &plan->list, err));
    plan->rows = g_new(struct lm_list_row, plan->list->count);
    plan->removed = g_new0(bool *, plan->list->count);
    for (size_t i = 0; i < plan->list->count; i++)
        plan->rows[i] = (struct lm_list_row){plan->list->files[i], -1, true};
    if (metadata->format_version >= 3 && plan->list->stored)
        LM_TRY(lm_list_read_row_ids(plan->list, plan->rows, err));
    LM_TRY(complete_rows(plan, loader, base, err));
    if (change->remove_all || (change->removed && g_hash_table_size(change->removed) > 0))
        LM_TRY(plan_removals(plan, loader, base, change, err));

    /* A manifest that only records removals has served its snapshot. */
    for (size_t i = 0; i < plan->list->count; i++) {
        if (lm_manifest_file_live(&plan->rows[i].file) == 0)
            plan->rows[i].carried = false;
    }
    if (lm_properties_flag(metadata->properties, "commit.manifest-merge.enabled", true)) {
        for (int64_t tier = 0, files = 1; tier < MERGE_TIERS; tier++, files *= MERGE_FACTOR)
            plan_merge(plan, metadata->spec->id, files);
    }
    return LM_OK;
}

static void restore_entries(struct lm_change_plan *plan, GHashTable *paths, const char *path,
                            const struct lm_manifest *manifest)
{
    bool *chosen = NULL;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct lm_entry *entry = &manifest->entries[i];
        if (entry->content != LM_DATA || !is_among(paths, entry))
            continue;
        chosen = chosen ?: g_new0(bool, manifest->count);
        chosen[i] = true;
        lm_summary_add(&plan->summary, entry->partition->key, entry->records, entry->size);
    }
    if (!chosen)
        return;
    struct lm_manifest_file *file = g_memdup2(&manifest->tally, sizeof *file);
    file->path = g_strdup(path);
    g_ptr_array_add(plan->allocations, chosen);
    g_ptr_array_add(plan->allocations, file);
    g_ptr_array_add(plan->allocations, file->path);
    struct lm_manifest_source source = {.file = file, .first_row_id = -1, .restored = chosen};
    struct lm_manifest_job job = {.sources = g_memdup2(&source, sizeof source), .source_count = 1};
    g_array_append_val(plan->jobs, job);
}

static enum lm_code plan_restoration(struct lm_change_plan *plan, const struct lm_loader *loader,
                                     const struct lm_table *base, const struct lm_change *change,
                                     struct lm_error *err)
{
    const struct lm_snapshot *source = lm_metadata_snapshot(base->metadata, change->restored_from);
    LM_SCOPED struct lm_manifest_list *list = NULL;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_manifest_list(loader, base, source, &list, err));
    LM_TRY(lm_load_manifests(loader, base, list->files, list->count, &manifests, err));
    for (size_t i = 0; i < list->count; i++)
        restore_entries(plan, change->restored, list->files[i].path, manifests->pdata[i]);
    return LM_OK;
}

enum lm_code lm_change_plan_make(struct lm_change_plan *plan, const struct lm_loader *loader,
                                 const struct lm_table *base, const struct lm_change *change,
                                 struct lm_error *err)
{
    plan->jobs = g_array_new(FALSE, FALSE, sizeof(struct lm_manifest_job));
    g_array_set_clear_func(plan->jobs, clear_job);
    plan->allocations = g_ptr_array_new_with_free_func(g_free);
    lm_summary_init(&plan->summary);
    plan->summary.keeps_rows = change->keeps_rows;
    plan->summary.starts_afresh = change->remove_all;
    LM_TRY(plan_additions(plan, base->metadata->spec, change, err));
    if (change->restored && g_hash_table_size(change->restored) > 0)
        LM_TRY(plan_restoration(plan, loader, base, change, err));
    if (change->parent_id == LM_NO_SNAPSHOT)
        return LM_OK;
    plan->parent = lm_metadata_snapshot(base->metadata, change->parent_id);
    if (!plan->parent)
        return lm_fail(err, LM_CONFLICT, "the parent snapshot %" PRId64 " has expired",
                       change->parent_id);
    return plan_parent(plan, loader, base, change, err);
}
