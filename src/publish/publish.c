/* publish and check: plan, upload, then commit under the journal. */
#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

static const struct lm_loader *loader_of(const struct lm_job *job)
{
    return &lm_dataset_options(job->request->dataset)->loader;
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
    return lm_change_write(loader_of(job), job->plan.table, change, commit,
                           job->transaction.written, err);
}

static enum lm_code write_change(struct lm_job *job, struct lm_commit *commit, struct lm_error *err)
{
    g_autoptr(GHashTable) summary = lm_job_summary(job);
    struct lm_change change = {
        .snapshot_id = job->journal.attempt.snapshot_id,
        .branch = job->options.branch,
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
    struct lm_journal *journal = &job->journal;
    GString *outcome = g_string_new(NULL);
    lm_outcome_add_int(outcome, "snapshot", journal->attempt.snapshot_id);
    lm_job_describe(job, outcome);
    lm_journal_clear(journal);
    lm_attempt_begin(&journal->attempt, job->plan.table, job->options.branch);
    journal->mode = g_strdup(lm_mode_name(job->plan.mode));
    journal->files = (int64_t)job->contents.count;
    journal->bytes = (int64_t)job->contents.bytes;
    journal->outcome = g_string_free(outcome, FALSE);
    return lm_journal_write(job->stage, journal, err);
}

/* The journal is synced and the staged files need not be, so a power cut may spare only the one. */
static enum lm_code check_intact(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_journal *journal = &job->journal;
    if (!journal->outcome || (journal->files == (int64_t)job->contents.count &&
                              journal->bytes == (int64_t)job->contents.bytes))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "the stage had %" PRId64 " files of %" PRId64 " bytes when it was first sent, "
                   "and has changed on disk, as after a power cut; abort it and make it again",
                   journal->files, journal->bytes);
}

static enum lm_code prepare(struct lm_transaction *transaction, struct lm_error *err)
{
    struct lm_job *job = (struct lm_job *)transaction;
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
    *commit = lm_commit_new(job->plan.table);
    LM_TRY(write_change(job, *commit, err));
    return write_journal(job, err);
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    struct lm_job *job = (struct lm_job *)transaction;
    const struct lm_attempt *attempt = &job->journal.attempt;
    enum lm_code code = lm_transaction_judge_snapshot(transaction, attempt, verdict, err);
    if (code == LM_CONFLICT && !(job->resumed && job->options.force))
        return lm_fail(err, code,
                       "%s; look at the data, then abort the stage, or repeat the command with "
                       "force=yes to publish it again",
                       err->text);
    if (code != LM_CONFLICT)
        LM_TRY(code);
    /* A table that an earlier command created may have been renamed, and still use the uploads. */
    bool may_be_elsewhere = job->resumed && attempt->creates_table && *verdict != LM_LANDED;
    return *verdict == LM_SUPERSEDED || may_be_elsewhere ? lm_uploads_forget(job->stage, err)
                                                         : LM_OK;
}

/* Whether the command could be the one that made attempt, which is all that a repeat may be. */
static bool is_repeat(const struct lm_publish_options *options, const struct lm_journal *journal)
{
    return g_str_equal(options->branch, journal->attempt.branch) &&
           (options->mode == LM_MODE_UNSTATED ||
            g_str_equal(lm_mode_name(options->mode), journal->mode)) &&
           (!options->files.given || options->files.count == journal->files);
}

static enum lm_code read_earlier_attempt(struct lm_job *job, struct lm_error *err)
{
    const struct lm_journal *journal = &job->journal;
    const struct lm_attempt *attempt = &journal->attempt;
    LM_TRY(lm_journal_read(job->stage, &job->journal, err));
    if (is_repeat(&job->options, journal))
        return LM_OK;
    if (lm_stage_state(job->stage) == LM_STAGE_PUBLISHED)
        return lm_fail(err, LM_NOT_FOUND,
                       "no such stage: it was published as snapshot %" PRId64
                       " with branch=%s mode=%s files=%" PRId64 "; make a new one",
                       attempt->snapshot_id, attempt->branch, journal->mode, journal->files);
    return lm_fail(err, LM_BUSY,
                   "its publish with branch=%s mode=%s files=%" PRId64
                   " has an unknown outcome; repeat that command, or abort the stage",
                   attempt->branch, journal->mode, journal->files);
}

/* The summary says which upload landed; any other is left from a publish that failed. */
static void delete_other_uploads(struct lm_job *job)
{
    struct lm_error err;
    const struct lm_table *table = job->transaction.table;
    const struct lm_snapshot *snapshot =
        lm_metadata_snapshot(table->metadata, job->journal.attempt.snapshot_id);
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
        job->journal.attempt.snapshot_id = lm_random_id();
    else
        LM_TRY(read_earlier_attempt(job, err));
    bool earlier = state == LM_STAGE_PUBLISHED;
    if (!earlier) {
        job->resumed = state == LM_STAGE_IN_DOUBT;
        job->transaction.in_doubt = job->resumed;
        if (lm_transaction_run(&job->transaction, err) != LM_OK) {
            if (!job->transaction.in_doubt)
                lm_journal_drop(job->stage);
            return err->code;
        }
        earlier = job->transaction.repeated;
        lm_publisher_note_registered(request->publisher, request->dataset);
        delete_other_uploads(job);
        lm_journal_close(job->stage);
    }
    lm_pins_move(request->publisher->pins, request->caller, request->dataset,
                 job->journal.attempt.branch, job->journal.attempt.snapshot_id);
    g_string_append(request->outcome, job->journal.outcome);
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
    lm_journal_clear(&job->journal);
    lm_contents_clear(&job->contents);
    lm_transaction_clear(&job->transaction);
}

static enum lm_code run_job(const struct lm_request *request, const char *stage,
                            const struct lm_publish_options *options,
                            enum lm_code (*work)(struct lm_job *, struct lm_error *),
                            struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {prepare, build, judge};
    struct lm_job job = {.transaction = {.steps = &steps, .dataset = request->dataset},
                         .request = request,
                         .options = *options,
                         .name = stage};
    job.options.branch = options->branch ?: LM_MAIN_BRANCH;
    LM_TRY(lm_stage_claim(request->publisher, request->dataset, stage, request->caller, &job.stage,
                          err));
    enum lm_code code = work(&job, err);
    clear_job(&job);
    lm_stage_release(job.stage);
    return code;
}

enum lm_code lm_publish(const struct lm_request *request, const char *stage,
                        const struct lm_publish_options *options, struct lm_error *err)
{
    return run_job(request, stage, options, publish, err);
}

enum lm_code lm_publish_check(const struct lm_request *request, const char *stage,
                              const struct lm_publish_options *options, struct lm_error *err)
{
    return run_job(request, stage, options, check, err);
}
