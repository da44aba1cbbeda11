/* Keeps rows from going in twice. A file's name shows that it was sent before, but conversion and
 * compaction give files new names. */
#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/iceberg/published_key.h"
#include "publish/job.h"

/* What later snapshots have done to the rows of a source. */
enum fate {
    ALL_KEPT,
    PERHAPS_REMOVED,
    ALL_REMOVED
};

static enum fate fate_of_rows_before(const struct lm_snapshot *snapshot)
{
    const char *operation = lm_snapshot_summary(snapshot, "operation");
    if (lm_text_equal(lm_snapshot_summary(snapshot, LM_SUMMARY_MODE), "replace"))
        return ALL_REMOVED;
    /* Iceberg's own "replace" is a compaction. */
    return lm_text_equal(operation, "append") || lm_text_equal(operation, "replace")
               ? ALL_KEPT
               : PERHAPS_REMOVED;
}

/* The sources of the branch's history, newest first. Each has its "snapshot" and "fate" too. */
static cJSON *earlier_sources(const struct lm_plan *plan)
{
    cJSON *all = cJSON_CreateArray();
    const struct lm_snapshot *snapshot = lm_plan_parent(plan);
    enum fate fate = ALL_KEPT;
    for (size_t steps = 0; snapshot && steps < plan->table->metadata->snapshot_count; steps++) {
        const char *text = lm_snapshot_summary(snapshot, LM_SUMMARY_SOURCES);
        g_autoptr(cJSON) sources = NULL;
        struct lm_error ignored;
        bool has_sources = text && lm_json_parse(text, strlen(text), &sources, &ignored) == LM_OK;
        while (has_sources && sources->child) {
            cJSON *source = cJSON_DetachItemViaPointer(sources, sources->child);
            if (cJSON_IsObject(source)) {
                lm_json_set_int(source, "snapshot", snapshot->id);
                lm_json_set_int(source, "fate", fate);
            }
            cJSON_AddItemToArray(all, source);
        }
        fate = MAX(fate, fate_of_rows_before(snapshot));
        snapshot = lm_metadata_snapshot(plan->table->metadata, snapshot->parent_id);
    }
    return all;
}

static bool shares_a_size(const struct lm_job *job, const cJSON *earlier)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < job->sources->len; i++)
        g_hash_table_add(sizes, &((struct lm_staged_file *)job->sources->pdata[i])->size);
    for (const cJSON *source = earlier->child; source; source = source->next) {
        if (g_hash_table_contains(sizes, &(int64_t){lm_json_int(source, "size", -1)}))
            return true;
    }
    return false;
}

/* Equal for files that give the same rows. Directories such as day=1/ may supply a column. */
static char *rows_key(const char *sha256, const char *path)
{
    g_autofree char *directory = lm_location_parent(path);
    return g_strconcat(sha256, strchr(directory, '=') ? directory : "", NULL);
}

/* Whether the dataset certainly has the rows of every staged file. */
static bool has_all_rows(const struct lm_job *job, const cJSON *earlier)
{
    g_autoptr(GHashTable) kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const cJSON *source = earlier->child; source; source = source->next) {
        if (lm_json_int(source, "fate", ALL_REMOVED) == ALL_KEPT)
            g_hash_table_add(kept, rows_key(lm_json_string(source, "sha256") ?: "",
                                            lm_json_string(source, "name") ?: ""));
    }
    for (guint i = 0; i < job->sources->len; i++) {
        const struct lm_staged_file *file = job->sources->pdata[i];
        g_autofree char *key = rows_key(file->sha256, file->path);
        if (!g_hash_table_contains(kept, key))
            return false;
    }
    return job->sources->len == job->contents.count;
}

/* Converted files get new names, so only their sources can show that a job has run twice. */
static enum lm_code check_new_bytes(struct lm_job *job, const cJSON *earlier, struct lm_error *err)
{
    if (!shares_a_size(job, earlier))
        return LM_OK;
    LM_TRY(lm_staged_hash_each(job->stage->fd, job->sources, err));
    job->plan.unchanged = job->options.removals->len == 0 && lm_job_may_skip_commit(job) &&
                          has_all_rows(job, earlier);
    g_autoptr(GHashTable) takers = g_hash_table_new(g_str_hash, g_str_equal);
    for (cJSON *source = earlier->child; source; source = source->next) {
        if (lm_json_int(source, "rows", 1) > 0)
            g_hash_table_insert(takers, (char *)(lm_json_string(source, "sha256") ?: ""), source);
    }
    for (guint i = 0; i < job->sources->len && !job->plan.unchanged; i++) {
        const struct lm_staged_file *file = job->sources->pdata[i];
        const cJSON *taker = g_hash_table_lookup(takers, file->sha256);
        if (taker)
            return lm_fail(err, LM_INVALID,
                           "%s has the same bytes as %s, which snapshot %" PRId64 " took, so its "
                           "rows could be there twice; leave it out, or add force=yes",
                           file->path, lm_json_string(taker, "name") ?: "a file",
                           lm_json_int(taker, "snapshot", 0));
    }
    return LM_OK;
}

/* Whoever sends a corrected file with mode=update expects the first one's rows to go. */
static enum lm_code check_new_names(GHashTable *names, const cJSON *earlier, struct lm_error *err)
{
    for (const cJSON *source = earlier->child; source; source = source->next) {
        const char *name = lm_json_string(source, "name");
        if (name && g_hash_table_contains(names, name) &&
            lm_json_int(source, "fate", ALL_KEPT) != ALL_REMOVED)
            return lm_fail(err, LM_INVALID,
                           "mode=update can't replace the rows that snapshot %" PRId64
                           " took from %s, as converted files get new names; name the old files "
                           "with remove=, or use mode=partitions, mode=replace or mode=append",
                           lm_json_int(source, "snapshot", 0), name);
    }
    return LM_OK;
}

enum lm_code lm_job_check_fresh(struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    if (job->options.force || (plan->mode != LM_MODE_APPEND && plan->mode != LM_MODE_UPDATE))
        return LM_OK;
    g_autoptr(cJSON) earlier = earlier_sources(plan);
    LM_TRY(check_new_bytes(job, earlier, err));
    if (plan->mode != LM_MODE_UPDATE || plan->unchanged || job->options.removals->len > 0)
        return LM_OK;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < job->sources->len; i++)
        g_hash_table_add(names, ((struct lm_staged_file *)job->sources->pdata[i])->path);
    return check_new_names(names, earlier, err);
}

/* A Parquet file that went in as it was last time, and has to be converted now. */
static enum lm_code check_no_namesake_stays(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) directories =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < job->sources->len; i++) {
        const struct lm_staged_file *source = job->sources->pdata[i];
        g_hash_table_add(names, (char *)lm_location_base(source->path));
    }
    for (size_t i = job->contents.count - job->sources->len; i < job->file_count; i++)
        g_hash_table_add(directories, lm_location_parent(plan->paths->pdata[i]));
    for (size_t i = 0; job->sources->len > 0 && i < plan->tree->file_count; i++) {
        const struct lm_file *file = &plan->tree->files[i];
        g_autofree char *path = lm_tree_path(plan->tree, file);
        g_autofree char *directory = lm_location_parent(path);
        if (g_hash_table_contains(names, lm_location_base(path)) &&
            g_hash_table_contains(directories, directory) &&
            !g_hash_table_contains(plan->removed, file))
            return lm_fail(err, LM_INVALID,
                           "mode=update can't replace %s, as the staged file has to be converted, "
                           "and so gets a new name; add remove=%s, or use mode=append to keep both",
                           path, path);
    }
    return LM_OK;
}

static bool was_compacted(const struct lm_plan *plan)
{
    const struct lm_snapshot *snapshot = lm_plan_parent(plan);
    for (size_t steps = 0; snapshot && steps < plan->table->metadata->snapshot_count; steps++) {
        if (lm_text_equal(lm_snapshot_summary(snapshot, "operation"), "replace"))
            return true;
        snapshot = lm_metadata_snapshot(plan->table->metadata, snapshot->ancestor_id);
    }
    return false;
}

/* partitions gives, for a partition's key, a staged file there that replaces nothing. An engine's
 * compacted files can be told only by its history. */
static enum lm_code check_none_compacted(const struct lm_plan *plan, GHashTable *partitions,
                                         struct lm_error *err)
{
    bool distrusts_engines = was_compacted(plan);
    for (size_t i = 0; i < plan->tree->file_count; i++) {
        const struct lm_entry *entry = plan->tree->files[i].entry;
        const char *staged = g_hash_table_lookup(partitions, entry->partition->key);
        if (!staged || entry->content != LM_DATA ||
            g_hash_table_contains(plan->removed, &plan->tree->files[i]))
            continue;
        if (lm_published_key_parse(entry->directory, NULL, NULL)
                ? g_str_has_prefix(entry->name, LM_COMPACTED_PREFIX)
                : distrusts_engines)
            return lm_fail(err, LM_INVALID,
                           "%s replaces no file, but a compaction may have moved its old rows to "
                           "%s; use mode=append if it is new, else mode=partitions or mode=replace",
                           staged, entry->name);
    }
    return LM_OK;
}

enum lm_code lm_job_check_update(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    if (!plan->spec || !plan->tree || plan->unchanged || job->options.force)
        return LM_OK;
    LM_TRY(check_no_namesake_stays(job, err));
    if (job->options.removals->len > 0)
        return LM_OK;
    /* One that goes in as it is and replaces nothing may have been converted last time. */
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) partitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < job->contents.count - job->sources->len; i++) {
        if (lm_tree_file_at(plan->tree, plan->paths->pdata[i]))
            continue;
        g_hash_table_add(names, job->files[i].path);
        g_hash_table_insert(partitions, lm_partition_key(plan->spec, job->entries[i].partition),
                            job->files[i].path);
    }
    LM_TRY(check_none_compacted(plan, partitions, err));
    g_autoptr(cJSON) earlier = earlier_sources(plan);
    return check_new_names(names, earlier, err);
}

void lm_job_note_twins(const struct lm_job *job)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; job->conversion && i < job->sources->len; i++) {
        const struct lm_staged_file *file = job->sources->pdata[i];
        char *key = rows_key(file->sha256, file->path);
        const char *twin = g_hash_table_lookup(seen, key);
        g_hash_table_insert(seen, key, file->path);
        if (twin && g_array_index(job->conversion->source_rows, int64_t, i) > 0) {
            lm_note(job->inspection->notes, "%s and %s have the same bytes, and both were taken",
                    twin, file->path);
            return;
        }
    }
}
