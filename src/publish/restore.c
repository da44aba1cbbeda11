/* One new version, in which some paths are as an old version had them. No object is copied. */
#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

enum {
    STAT_WIDTH = 64
};

struct restore {
    struct lm_job job;
    int64_t source_id;
    GHashTable *paths;
    char tag[48]; /* on the source, while its objects need one */
};

/* A snapshot never mixes contract versions. */
static enum lm_code check_contract(const struct restore *restore, struct lm_error *err)
{
    const struct lm_plan *plan = &restore->job.plan;
    int then = 0;
    int now = 0;
    lm_contract_in_force(plan->table, restore->source_id, &then);
    lm_contract_in_force(plan->table, plan->parent, &now);
    if (then == now || now == 0 || (then == 0 && restore->job.options.force))
        return LM_OK;
    if (then == 0)
        return lm_fail(err, LM_INVALID,
                       "snapshot %" PRId64 " is older than the dataset's contract; publish its "
                       "files to have them checked, or add force=yes",
                       restore->source_id);
    return lm_fail(err, LM_INVALID,
                   "snapshot %" PRId64 " is under contract version %d, and the dataset under %d; "
                   "use rollback to return to all of it",
                   restore->source_id, then, now);
}

static enum lm_code select_paths(const struct restore *restore, GHashTable *wanted,
                                 struct lm_error *err)
{
    const struct lm_plan *plan = &restore->job.plan;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, restore->paths);
    for (void *path; g_hash_table_iter_next(&iterator, &path, NULL);) {
        g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
        lm_tree_select(plan->source, path, files);
        if (g_hash_table_size(files) == 0)
            return lm_fail(err, LM_NOT_FOUND,
                           "snapshot %" PRId64 " has no data file or directory \"%s\"",
                           restore->source_id, (const char *)path);
        lm_tree_select(plan->source, path, wanted);
        lm_tree_select(plan->tree, path, plan->removed);
    }
    return LM_OK;
}

/* A file that is already as it was stays, and any other comes back. */
static enum lm_code plan_file(struct lm_plan *plan, const struct lm_file *old, struct lm_error *err)
{
    g_autofree char *path = lm_tree_path(plan->source, old);
    const struct lm_file *present = lm_tree_file_at(plan->tree, path);
    if (present && g_str_equal(present->entry->name, old->entry->name) &&
        g_str_equal(present->entry->directory, old->entry->directory) &&
        lm_tree_deletes(plan->tree, present) == lm_tree_deletes(plan->source, old)) {
        g_hash_table_remove(plan->removed, present);
        return LM_OK;
    }
    if (lm_tree_deletes(plan->source, old))
        return lm_fail(err, LM_INVALID,
                       "row-level deletes applied to %s in that version, and restoring the file "
                       "would bring the deleted rows back; use rollback, or publish its rows from "
                       "rows/parquet/",
                       path);
    g_ptr_array_add(plan->restored, (void *)old);
    g_ptr_array_add(plan->paths, g_steal_pointer(&path));
    return LM_OK;
}

/* Names that collide get a hash, so one object may be shown under another name than it was. */
static enum lm_code check_not_live(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    g_autoptr(GHashTable) objects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < plan->restored->len; i++)
        g_hash_table_add(objects, lm_tree_location(plan->source, plan->restored->pdata[i]));
    for (size_t i = 0; i < plan->tree->file_count; i++) {
        const struct lm_file *file = &plan->tree->files[i];
        g_autofree char *location = lm_tree_location(plan->tree, file);
        if (!g_hash_table_contains(objects, location) || g_hash_table_contains(plan->removed, file))
            continue;
        g_autofree char *path = lm_tree_path(plan->tree, file);
        return lm_fail(err, LM_INVALID, "the dataset still has one of those files, as %s", path);
    }
    return LM_OK;
}

static enum lm_code check_object(void *context, size_t index, struct lm_error *err)
{
    const struct lm_plan *plan = context;
    const struct lm_file *file = plan->restored->pdata[index];
    g_autofree char *location = lm_tree_location(plan->source, file);
    struct lm_object_info info;
    enum lm_code code = lm_store_stat(plan->table->store, location, &info, err);
    if (code == LM_NOT_FOUND ||
        (code == LM_OK && info.size != (uint64_t)lm_tree_size(plan->source, file)))
        code = lm_fail(err, LM_NOT_FOUND,
                       "%s can't be restored, as its object is missing or damaged: %s",
                       (const char *)plan->paths->pdata[index], location);
    return lm_as_io_error(code, err);
}

static enum lm_code prepare(struct lm_transaction *transaction, struct lm_error *err)
{
    struct restore *restore = (struct restore *)transaction;
    struct lm_job *job = &restore->job;
    struct lm_plan *plan = &job->plan;
    if (plan->table && plan->table == transaction->table)
        return LM_OK;
    LM_TRY(lm_plan_begin(job, transaction->table, err));
    const struct lm_snapshot *source =
        lm_plan_parent(plan) ? lm_metadata_snapshot(plan->table->metadata, restore->source_id)
                             : NULL;
    if (!source)
        return lm_fail(err, LM_NOT_FOUND,
                       "no snapshot %" PRId64
                       ", or it has expired; snapshots/ lists those retained",
                       restore->source_id);
    job->kind = lm_kind_ops_of(lm_kind_of(plan->table));
    plan->mode = LM_MODE_UPDATE;
    plan->removed = g_hash_table_new(NULL, NULL);
    plan->restored = g_ptr_array_new();
    LM_TRY(check_contract(restore, err));
    LM_TRY(lm_job_tree(job, source, &plan->source, err));
    LM_TRY(lm_job_tree(job, lm_plan_parent(plan), &plan->tree, err));
    g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
    LM_TRY(select_paths(restore, wanted, err));
    for (size_t i = 0; i < plan->source->file_count; i++) {
        if (g_hash_table_contains(wanted, &plan->source->files[i]))
            LM_TRY(plan_file(plan, &plan->source->files[i], err));
    }
    plan->removed_count = g_hash_table_size(plan->removed);
    plan->unchanged = plan->restored->len == 0 && plan->removed_count == 0 &&
                      lm_metadata_ref(plan->table->metadata, job->options.branch);
    LM_TRY(job->kind->place(job, err));
    LM_TRY(lm_job_check_names(job, err));
    LM_TRY(check_not_live(job, err));
    return lm_parallel(plan->restored->len, STAT_WIDTH, check_object, plan, err);
}

static bool keeps_tag(const struct lm_job *job)
{
    return job->kind->engines_delete_files && job->plan.restored->len > 0;
}

/* Setting a tag fails the commit if the source has just expired, and its objects with it. A table
 * keeps the tag: where main is the only ref, Iceberg's Java library expires a snapshot by deleting
 * the files that it removed, without looking whether a later one has added them again. */
static enum lm_code guard_source(const struct restore *restore, struct lm_commit *commit,
                                 struct lm_error *err)
{
    const struct lm_table *table = restore->job.plan.table;
    int64_t tagged = lm_metadata_head(table->metadata, restore->tag);
    if (tagged == restore->source_id) {
        lm_commit_assert_ref(commit, table, restore->tag);
        return LM_OK;
    }
    if (tagged != LM_NO_SNAPSHOT)
        return lm_fail(err, LM_INVALID, "a restore needs the name %s for a tag; drop-ref it",
                       restore->tag);
    lm_commit_set_ref(commit, table, restore->tag, false, restore->source_id);
    if (!keeps_tag(&restore->job))
        lm_commit_remove_ref(commit, table, restore->tag);
    return LM_OK;
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct restore *restore = (struct restore *)transaction;
    struct lm_job *job = &restore->job;
    const struct lm_plan *plan = &job->plan;
    if (plan->unchanged)
        return LM_OK;
    g_autoptr(GHashTable) summary = lm_job_provenance(job);
    g_autofree char *source_id = g_strdup_printf("%" PRId64, restore->source_id);
    lm_properties_set(summary, LM_SUMMARY_MODE, "restore");
    lm_properties_set(summary, LM_SUMMARY_RESTORED, source_id);
    /* The version counts as checked only if both of its parts were, under one text. */
    const char *contract = lm_snapshot_summary(lm_plan_parent(plan), LM_SUMMARY_CONTRACT);
    const struct lm_snapshot *source =
        lm_metadata_snapshot(plan->table->metadata, restore->source_id);
    if (contract && lm_text_equal(contract, lm_snapshot_summary(source, LM_SUMMARY_CONTRACT)))
        lm_properties_set(summary, LM_SUMMARY_CONTRACT, contract);
    LM_TRY(lm_job_build(job, summary, commit, err));
    return guard_source(restore, *commit, err);
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    const struct lm_job *job = (const struct lm_job *)transaction;
    enum lm_code code =
        lm_transaction_judge_snapshot(transaction, &job->journal.attempt, verdict, err);
    /* Where nothing can tell, it goes on: a restore that has landed leaves nothing to restore. */
    return code == LM_CONFLICT ? LM_OK : code;
}

static void report(struct restore *restore)
{
    struct lm_job *job = &restore->job;
    GString *outcome = job->request->outcome;
    if (job->plan.unchanged) {
        job->journal.attempt.snapshot_id = job->plan.parent;
        lm_attempt_begin(&job->journal.attempt, job->plan.table, job->options.branch);
    }
    lm_job_move_run(job);
    lm_outcome_add_int(outcome, "snapshot", job->journal.attempt.snapshot_id);
    lm_outcome_add(outcome, "branch", job->options.branch);
    lm_outcome_add_int(outcome, "files", job->plan.restored->len);
    lm_outcome_add_int(outcome, "removed", job->plan.removed_count);
    if (job->plan.unchanged)
        lm_outcome_add(outcome, "unchanged", "yes");
    if (keeps_tag(job))
        lm_outcome_note(outcome,
                        "the tag %s stops an engine's expiry from deleting the restored files; "
                        "if you drop it, expire the versions before this one with lakemount",
                        restore->tag);
}

enum lm_code lm_restore(const struct lm_request *request, const char *snapshot,
                        const struct lm_restore_options *options, struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {prepare, build, judge};
    struct restore restore = {0};
    if (!lm_parse_snapshot_id(snapshot, &restore.source_id))
        return lm_fail(err, LM_INVALID, "%s is not a snapshot id; snapshots/ lists them", snapshot);
    if (options->paths->len == 0)
        return lm_fail(err, LM_INVALID, "name what to restore with path=, which may repeat");
    g_autoptr(GHashTable) paths = NULL;
    LM_TRY(lm_path_set_new(options->paths, &paths, err));
    restore.paths = paths;
    g_snprintf(restore.tag, sizeof restore.tag, LM_RESTORE_TAG_PREFIX "%" PRId64,
               restore.source_id);
    lm_job_init(&restore.job, &steps, request, &options->publish);
    enum lm_code code = lm_transaction_run(&restore.job.transaction, err);
    if (code == LM_OK)
        report(&restore);
    lm_job_clear(&restore.job);
    return code;
}
