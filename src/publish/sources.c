/* The conversion step of a publish, and the record of the files that it read. */
#include <inttypes.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/stage/early_checksums.h"
#include "publish/job.h"

enum {
    MOST_SOURCES = 10000 /* each is recorded in the table's metadata */
};

void lm_job_stop_checksums(const struct lm_job *job)
{
    for (size_t i = 0; i < job->contents.count; i++) {
        const struct lm_staged_file *file = &job->contents.files[i];
        LM_SCOPED_FD int fd = -1;
        struct lm_error ignored;
        if (lm_input_is_text(file->path) &&
            lm_staged_open(job->stage->fd, file, &fd, &ignored) == LM_OK)
            lm_early_checksums_forget(job->stage->publisher->checksums, fd);
    }
}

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

static enum lm_code check_fresh(struct lm_job *job, struct lm_error *err)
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
    for (size_t i = 0; i < job->contents.count - job->sources->len; i++) {
        if (!lm_tree_file_at(plan->tree, plan->paths->pdata[i]))
            g_hash_table_add(names, job->files[i].path);
    }
    g_autoptr(cJSON) earlier = earlier_sources(plan);
    return check_new_names(names, earlier, err);
}

/* Such as "ledger (1).csv" beside ledger.csv. */
static void note_twins(const struct lm_job *job)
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

static enum lm_code convert(struct lm_job *job, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    struct lm_conversion_request request = {
        .stage = job->stage,
        .sources = job->sources,
        .schema = lm_job_schema(job),
        .spec = table ? table->metadata->spec : job->inspection->spec,
        .properties = table ? table->metadata->properties : NULL,
        .is_new_table = !table || table->draft,
        .contract = job->inspection->contract,
        .budget = lm_dataset_options(job->request->dataset)->budget,
    };
    if (job->conversion && lm_conversion_serves(job->conversion, &request))
        return LM_OK;
    g_clear_pointer(&job->conversion, lm_conversion_free);
    lm_upload_clear(&job->upload);
    return job->sources->len > 0 ? lm_as_refusal(lm_convert(&request, &job->conversion, err), err)
                                 : LM_OK;
}

static void gather_files(struct lm_job *job)
{
    const struct lm_conversion *conversion = job->conversion;
    size_t most = job->contents.count + (conversion ? conversion->files->len : 0);
    job->gathered_files = job->files = g_renew(struct lm_staged_file, job->gathered_files, most);
    job->gathered_entries = g_renew(struct lm_new_file, job->gathered_entries, most);
    job->entries = job->gathered_entries;
    job->file_count = 0;
    for (size_t i = 0; i < most && !job->plan.unchanged; i++) {
        bool is_staged = i < job->contents.count;
        size_t output = i - job->contents.count;
        if (is_staged && job->inspection->converts[i])
            continue;
        job->files[job->file_count] =
            is_staged ? job->contents.files[i]
                      : g_array_index(conversion->files, struct lm_staged_file, output);
        job->gathered_entries[job->file_count++] =
            is_staged ? job->inspection->files[i]
                      : g_array_index(conversion->entries, struct lm_new_file, output);
    }
}

enum lm_code lm_job_convert(struct lm_job *job, struct lm_error *err)
{
    if (!job->options.convert || job->plan.placed)
        return LM_OK;
    g_ptr_array_set_size(job->sources, 0);
    for (size_t i = 0; i < job->contents.count; i++) {
        if (job->inspection->converts[i])
            g_ptr_array_add(job->sources, &job->contents.files[i]);
    }
    if (job->sources->len > MOST_SOURCES)
        return lm_fail(
            err, LM_INVALID,
            "%u files need converting, which is over the limit of %d; publish them in parts",
            job->sources->len, MOST_SOURCES);
    if (job->sources->len > 0)
        LM_TRY(check_fresh(job, err));
    if (!job->plan.unchanged && (job->sources->len > 0 || job->conversion)) {
        LM_TRY(convert(job, err));
        note_twins(job);
    }
    gather_files(job);
    return LM_OK;
}

void lm_job_record_sources(const struct lm_job *job, GHashTable *summary)
{
    if (!job->conversion)
        return;
    g_autoptr(cJSON) sources = cJSON_CreateArray();
    for (guint i = 0; i < job->sources->len; i++) {
        const struct lm_staged_file *file = job->sources->pdata[i];
        cJSON *source = lm_json_append_object(sources);
        lm_json_set_string(source, "name", file->path);
        lm_json_set_int(source, "size", (int64_t)file->size);
        lm_json_set_string(source, "sha256", file->sha256);
        lm_json_set_int(source, "rows", g_array_index(job->conversion->source_rows, int64_t, i));
    }
    g_autofree char *text = lm_json_print(sources, false);
    lm_properties_set(summary, LM_SUMMARY_SOURCES, text);
    if (lm_schema_highest_id(job->conversion->schema) < lm_schema_highest_id(lm_job_schema(job)))
        lm_properties_set(summary, LM_SUMMARY_STORED_COLUMNS,
                          "the newest columns are not in every file");
}
