/* A publish: check, convert, upload, then commit under the stage's journal. */
#include <inttypes.h>

#include "lakemount/base/log.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

/* Every attempt of a stage has one snapshot id, and each starts by looking for it. So of two that
 * are on their way, the first to land makes the other fail, and is then found. */
static enum lm_code write_journal(struct lm_job *job, struct lm_error *err)
{
    struct lm_journal *journal = &job->journal;
    GString *outcome = g_string_new(NULL);
    lm_outcome_add_int(outcome, "snapshot", journal->attempt.snapshot_id);
    lm_job_describe(job, outcome);
    g_free(journal->mode);
    g_free(journal->outcome);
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
    LM_TRY(lm_job_check(job, err));
    LM_TRY(check_intact(job, err));
    LM_TRY(lm_job_convert(job, err));
    LM_TRY(lm_job_place(job, err));
    return job->dry_run || job->plan.unchanged ? LM_OK : lm_job_upload(job, err);
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct lm_job *job = (struct lm_job *)transaction;
    const struct lm_plan *plan = &job->plan;
    if (plan->unchanged) {
        /* The receipt names the version that already holds the files. */
        job->journal.attempt.snapshot_id = plan->parent;
        lm_attempt_begin(&job->journal.attempt, plan->table, job->options.branch);
        return write_journal(job, err);
    }
    g_autoptr(GHashTable) summary = lm_job_provenance(job);
    /* Readers of the summary take "append" to mean that nothing was removed. */
    bool removes = plan->mode == LM_MODE_APPEND && !lm_plan_only_adds(plan);
    lm_properties_set(summary, LM_SUMMARY_MODE,
                      lm_mode_name(removes ? LM_MODE_UPDATE : plan->mode));
    lm_properties_merge(summary, job->inspection->summary);
    lm_job_record_sources(job, summary);
    LM_TRY(lm_job_build(job, summary, commit, err));
    lm_commit_set_properties(*commit, job->inspection->properties);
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

static enum lm_code commit_stage(struct lm_job *job, struct lm_error *err)
{
    job->resumed = job->transaction.in_doubt = lm_stage_state(job->stage) == LM_STAGE_IN_DOUBT;
    if (lm_transaction_run(&job->transaction, err) != LM_OK) {
        if (!job->transaction.in_doubt)
            lm_journal_drop(job->stage);
        return err->code;
    }
    lm_publisher_note_registered(job->request->publisher, job->request->dataset);
    delete_other_uploads(job);
    lm_journal_close(job->stage);
    return LM_OK;
}

static enum lm_code publish(struct lm_job *job, struct lm_error *err)
{
    enum lm_stage_state state = lm_stage_state(job->stage);
    if (state != LM_STAGE_OPEN)
        LM_TRY(read_earlier_attempt(job, err));
    if (state != LM_STAGE_PUBLISHED)
        LM_TRY(commit_stage(job, err));
    lm_job_move_run(job);
    g_string_append(job->request->outcome, job->journal.outcome);
    if (state == LM_STAGE_PUBLISHED || job->transaction.repeated)
        lm_outcome_add(job->request->outcome, "repeat", "yes");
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
    job->dry_run = true;
    LM_TRY(prepare(&job->transaction, err));
    lm_job_describe(job, job->request->outcome);
    return lm_job_describe_changes(job, job->request->outcome, err);
}

static enum lm_code run_job(const struct lm_request *request, const char *stage,
                            const struct lm_publish_options *options,
                            enum lm_code (*work)(struct lm_job *, struct lm_error *),
                            struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {prepare, build, judge};
    struct lm_job job;
    lm_job_init(&job, &steps, request, options);
    job.stage_name = stage;
    enum lm_code code = lm_stage_claim(request->publisher, request->dataset, stage, request->caller,
                                       &job.stage, err);
    bool is_claimed = code == LM_OK;
    if (is_claimed)
        code = work(&job, err);
    lm_job_clear(&job);
    if (is_claimed)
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
