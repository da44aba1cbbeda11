/* publish and check: plan, upload, then commit under the journal. */
#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

enum {
    /* After a longer upload, a reload costs less than the likely lost race. */
    RELOAD_AFTER_MS = 2000
};

static const struct lm_loader *loader_of(const struct lm_job *job)
{
    return &lm_request_lake(job->request)->loader;
}

static enum lm_code write_table(struct lm_job *job, struct lm_change *change,
                                struct lm_commit *commit, struct lm_error *err)
{
    struct lm_inspection *inspection = job->inspection;
    for (size_t i = 0; i < inspection->file_count; i++) {
        g_free(inspection->files[i].location);
        inspection->files[i].location = g_strdup(job->upload.locations->pdata[i]);
    }
    if (inspection->schema) {
        lm_commit_set_schema(commit, job->plan.table, inspection->schema);
        change->schema = inspection->schema;
    }
    change->added = inspection->files;
    change->added_count = inspection->file_count;
    change->removes = job->plan.scope && job->plan.removed_files > 0 ? lm_scope_has : NULL;
    change->context = job->plan.scope;
    return lm_change_write(loader_of(job), job->plan.table, change, commit, job->written, err);
}

static enum lm_code write_change(struct lm_job *job, struct lm_commit *commit, struct lm_error *err)
{
    g_autoptr(GHashTable) summary = lm_job_summary(job);
    struct lm_change change = {
        .snapshot_id = job->attempt.snapshot_id,
        .branch = job->request->command->branch,
        .parent_id = job->plan.parent,
        .schema = job->plan.table->metadata->schema,
        .remove_all = job->plan.mode == LM_MODE_REPLACE,
        .summary = summary,
    };
    lm_commit_set_properties(commit, job->inspection->properties);
    return lm_as_io_error(lm_job_is_fileset(job) ? lm_job_write_fileset(job, &change, commit, err)
                                                 : write_table(job, &change, commit, err),
                          err);
}

/* Every attempt of a stage has one snapshot id, and each starts by looking for it. So of two that
 * are on their way, the first to land makes the other fail, and is then found. */
static enum lm_code write_journal(struct lm_job *job, struct lm_error *err)
{
    const struct lm_metadata *metadata = job->plan.table->metadata;
    const char *branch = job->request->command->branch;
    int64_t snapshot_id = job->attempt.snapshot_id;
    GString *outcome = g_string_new(NULL);
    lm_outcome_add_int(outcome, "snapshot", snapshot_id);
    lm_job_describe(job, outcome);
    lm_attempt_clear(&job->attempt);
    job->attempt = (struct lm_attempt){
        .snapshot_id = snapshot_id,
        .table_uuid = g_strdup(metadata->uuid),
        .creates_table = job->plan.table->draft,
        .branch = g_strdup(branch),
        .head = lm_metadata_head(metadata, branch),
        .sequence_number = metadata->format_version > 1 ? metadata->last_sequence_number + 1 : 0,
        .mode = g_strdup(lm_mode_name(job->plan.mode)),
        .files = (int64_t)job->contents.count,
        .bytes = (int64_t)job->contents.bytes,
        .outcome = g_string_free(outcome, FALSE),
    };
    return lm_journal_write(job->stage, &job->attempt, err);
}

/* The journal is synced and the staged files need not be, so a power cut may spare only the one. */
static enum lm_code check_intact(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_attempt *attempt = &job->attempt;
    if (!attempt->outcome || (attempt->files == (int64_t)job->contents.count &&
                              attempt->bytes == (int64_t)job->contents.bytes))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "the stage had %" PRId64 " files of %" PRId64 " bytes when it was first sent, "
                   "and has changed on disk, as after a power cut; abort it and make it again",
                   attempt->files, attempt->bytes);
}

static enum lm_code plan_and_upload(struct lm_job *job, struct lm_error *err)
{
    LM_TRY(lm_job_plan(job, job->transaction.table, true, err));
    LM_TRY(check_intact(job, err));
    lm_unref(job->transaction.table);
    job->transaction.table = lm_ref(job->plan.table);
    return lm_job_upload(job, err);
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct lm_job *job = (struct lm_job *)transaction;
    LM_TRY(plan_and_upload(job, err));
    *commit = lm_commit_new(job->plan.table);
    LM_TRY(write_change(job, *commit, err));
    return write_journal(job, err);
}

static void undo(struct lm_transaction *transaction)
{
    struct lm_job *job = (struct lm_job *)transaction;
    struct lm_error err;
    if (job->written->len > 0 && lm_objects_delete(job->plan.table->store, job->written, &err))
        lm_log(LM_INFO, "unused manifests remain: %s", err.text);
    g_ptr_array_set_size(job->written, 0);
}

static bool holds(const struct lm_transaction *transaction)
{
    const struct lm_job *job = (const struct lm_job *)transaction;
    return lm_metadata_mentions(transaction->table->metadata, job->attempt.snapshot_id);
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    struct lm_job *job = (struct lm_job *)transaction;
    const struct lm_table *table = transaction->table;
    /* These belong to the unanswered commit, so no later undo may take them. */
    g_ptr_array_set_size(job->written, 0);
    enum lm_finding finding = LM_FOUND_NOTHING;
    LM_TRY(lm_attempt_find(loader_of(job), table && !table->draft ? table : NULL, &job->attempt,
                           &finding, err));
    if (finding == LM_FOUND_EXPIRED && !job->request->command->force)
        return lm_fail(err, LM_CONFLICT,
                       "an earlier commit of this stage, snapshot %" PRId64 ", was never answered, "
                       "and the history that would show it has expired; look at the data, then "
                       "abort the stage, or add force=yes to publish it again",
                       job->attempt.snapshot_id);
    /* A table that an earlier command created may have been renamed, and still use the uploads. */
    bool may_be_elsewhere =
        job->resumed && job->attempt.creates_table && finding != LM_FOUND_LANDED;
    if (finding == LM_FOUND_EXPIRED || finding == LM_FOUND_OVERTAKEN || may_be_elsewhere)
        LM_TRY(lm_uploads_forget(job->stage, err));
    *verdict = finding == LM_FOUND_LANDED    ? LM_LANDED
               : finding == LM_FOUND_NOTHING ? LM_UNDECIDED
                                             : LM_FAILED;
    return LM_OK;
}

/* Whether the command could be the one that made attempt, which is all that a repeat may be. */
static bool is_repeat(const struct lm_command *command, const struct lm_attempt *attempt)
{
    return g_str_equal(command->branch, attempt->branch) &&
           (command->mode == LM_MODE_UNSTATED ||
            g_str_equal(lm_mode_name(command->mode), attempt->mode)) &&
           (command->files < 0 || command->files == attempt->files);
}

static enum lm_code read_earlier_attempt(struct lm_job *job, struct lm_error *err)
{
    const struct lm_attempt *attempt = &job->attempt;
    LM_TRY(lm_journal_read(job->stage, &job->attempt, err));
    if (is_repeat(job->request->command, attempt))
        return LM_OK;
    if (lm_stage_state(job->stage) == LM_STAGE_PUBLISHED)
        return lm_fail(err, LM_NOT_FOUND,
                       "no such stage: it was published as snapshot %" PRId64
                       " with branch=%s mode=%s files=%" PRId64 "; make a new one",
                       attempt->snapshot_id, attempt->branch, attempt->mode, attempt->files);
    return lm_fail(err, LM_BUSY,
                   "its publish with branch=%s mode=%s files=%" PRId64
                   " has an unknown outcome; repeat that command, or abort the stage",
                   attempt->branch, attempt->mode, attempt->files);
}

/* Checks and uploads before the commit loop, which the mount's other writers wait for. */
static enum lm_code prepare(struct lm_job *job, bool *landed, struct lm_error *err)
{
    struct lm_transaction *transaction = &job->transaction;
    int64_t began_ms = lm_monotonic_ms();
    LM_TRY(lm_transaction_reload(transaction, err));
    LM_TRY(lm_transaction_settle(transaction, landed, err));
    if (*landed)
        return LM_OK;
    LM_TRY(plan_and_upload(job, err));
    return lm_monotonic_ms() - began_ms > RELOAD_AFTER_MS ? lm_transaction_reload(transaction, err)
                                                          : LM_OK;
}

static enum lm_code commit_stage(struct lm_job *job, bool *earlier, struct lm_error *err)
{
    if (prepare(job, earlier, err) != LM_OK)
        return lm_transaction_failure(&job->transaction, err);
    return *earlier ? LM_OK : lm_transaction_run(&job->transaction, err);
}

/* The summary says which upload landed; any other is left from a publish that failed. */
static void delete_other_uploads(struct lm_job *job)
{
    struct lm_error err;
    const struct lm_table *table = job->transaction.table;
    const struct lm_snapshot *snapshot =
        lm_metadata_snapshot(table->metadata, job->attempt.snapshot_id);
    const char *upload = snapshot ? lm_snapshot_summary(snapshot, LM_SUMMARY_UPLOAD) : NULL;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    if (upload && lm_uploads_delete(job->stage, table->store, upload, &err) != LM_OK)
        lm_log(LM_INFO, "unused uploads remain: %s", err.text);
    lm_cancel_swap(cancel);
}

static enum lm_code publish(struct lm_job *job, struct lm_error *err)
{
    const struct lm_request *request = job->request;
    enum lm_stage_state state = lm_stage_state(job->stage);
    if (state == LM_STAGE_OPEN)
        job->attempt.snapshot_id = lm_random_id();
    else
        LM_TRY(read_earlier_attempt(job, err));
    bool earlier = state == LM_STAGE_PUBLISHED;
    if (!earlier) {
        job->resumed = state == LM_STAGE_IN_DOUBT;
        job->transaction.in_doubt = job->resumed;
        if (commit_stage(job, &earlier, err) != LM_OK) {
            if (!job->transaction.in_doubt)
                lm_journal_drop(job->stage);
            return err->code;
        }
        lm_publisher_note_registered(request->publisher, request->dataset);
        delete_other_uploads(job);
        lm_journal_close(job->stage);
    }
    lm_pins_move(request->publisher->pins, request->caller, request->dataset, job->attempt.branch,
                 job->attempt.snapshot_id);
    g_string_append(request->outcome, job->attempt.outcome);
    if (earlier)
        lm_outcome_add(request->outcome, "repeat", "yes");
    else if (job->plan.table)
        lm_job_advance_base(job);
    return LM_OK;
}

static enum lm_code check(struct lm_job *job, struct lm_error *err)
{
    enum lm_stage_state state = lm_stage_state(job->stage);
    if (state == LM_STAGE_PUBLISHED)
        return lm_fail(err, LM_NOT_FOUND, "no such stage: it has been published");
    if (state == LM_STAGE_IN_DOUBT)
        return lm_fail(err, LM_BUSY, "the outcome of its publish is unknown; repeat the publish");
    LM_TRY(lm_transaction_reload(&job->transaction, err));
    LM_TRY(lm_job_plan(job, job->transaction.table, false, err));
    lm_job_describe(job, job->request->outcome);
    if (job->inspection->description)
        lm_outcome_add(job->request->outcome, "changes", job->inspection->description);
    return LM_OK;
}

static void clear_job(struct lm_job *job)
{
    for (size_t i = 0; job->digests && i < job->contents.count; i++)
        g_free(job->digests[i]);
    g_free(job->digests);
    g_clear_pointer(&job->inspection, lm_inspection_free);
    g_free(job->inspected_state);
    lm_plan_clear(&job->plan);
    lm_upload_clear(&job->upload);
    lm_attempt_clear(&job->attempt);
    lm_contents_clear(&job->contents);
    g_ptr_array_unref(job->written);
    lm_unref(job->transaction.table);
}

static enum lm_code run_job(const struct lm_request *request,
                            enum lm_code (*work)(struct lm_job *, struct lm_error *),
                            struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {build, judge, holds, undo};
    struct lm_job job = {.transaction = {.steps = &steps, .request = request}, .request = request};
    LM_TRY(lm_stage_claim(request->publisher, request->dataset, request->command->subject,
                          request->caller, &job.stage, err));
    job.written = g_ptr_array_new_with_free_func(g_free);
    enum lm_code code = work(&job, err);
    clear_job(&job);
    lm_stage_release(job.stage);
    return code;
}

enum lm_code lm_run_publish(const struct lm_request *request, struct lm_error *err)
{
    return run_job(request, publish, err);
}

enum lm_code lm_run_check(const struct lm_request *request, struct lm_error *err)
{
    return run_job(request, check, err);
}
