/* The version that a writer's work began from, which decides whether a replace is stale. */
#include "publish/job.h"

/* What the caller's run has read of ref, else what the stage was made on. */
static int64_t base_of_ref(const struct lm_job *job, const char *ref)
{
    const struct lm_request *request = job->request;
    int64_t staged_on = lm_json_int(job->stage->base, ref, LM_NO_SNAPSHOT);
    struct lm_run_base base;
    if (!lm_pins_base(request->publisher->pins, request->caller, request->dataset, ref, &base))
        return staged_on;
    /* A commit by one worker of a run does not move the base of a stage that was made before it. */
    bool begun_before =
        base.committed &&
        (staged_on == LM_NO_SNAPSHOT || base.snapshot_id == job->plan.parent ||
         lm_metadata_is_ancestor(job->plan.table->metadata, staged_on, base.snapshot_id));
    return begun_before ? staged_on : base.snapshot_id;
}

/* What the writer took the branch to be. One that did not exist would have started from main. */
int64_t lm_job_base(const struct lm_job *job)
{
    const char *refs[] = {job->options.branch, LM_MAIN_BRANCH};
    for (size_t i = 0; job->plan.table && i < G_N_ELEMENTS(refs); i++) {
        int64_t id = base_of_ref(job, refs[i]);
        if (id != LM_NO_SNAPSHOT && lm_metadata_ref(job->plan.table->metadata, refs[i]))
            return id;
    }
    return LM_NO_SNAPSHOT;
}

static void advance_base(const struct lm_job *job)
{
    const struct lm_request *request = job->request;
    struct lm_pins *pins = request->publisher->pins;
    const char *branch = job->options.branch;
    struct lm_run_base base;
    bool is_new = !lm_metadata_ref(job->plan.table->metadata, branch);
    if (!lm_pins_base(pins, request->caller, request->dataset, branch, &base) &&
        !(is_new && lm_pins_base(pins, request->caller, request->dataset, LM_MAIN_BRANCH, &base)))
        return;
    /* A rebased commit carries other writers' files, which the run has not read. */
    if (job->plan.mode == LM_MODE_REPLACE || base.snapshot_id == job->plan.parent)
        base = (struct lm_run_base){.snapshot_id = job->journal.attempt.snapshot_id,
                                    .committed = true};
    lm_pins_set_base(pins, request->caller, request->dataset, branch, base);
}

enum lm_code lm_job_stale(const struct lm_job *job, const char *detail, struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT,
                   "%s has moved from %s to %s since this work began%s; make the stage again from "
                   "the new version, or add force=yes to replace it",
                   job->options.branch, lm_snapshot_phrase(lm_job_base(job)).text,
                   lm_snapshot_phrase(job->plan.parent).text, detail);
}

void lm_job_move_run(const struct lm_job *job)
{
    const struct lm_request *request = job->request;
    const struct lm_attempt *attempt = &job->journal.attempt;
    lm_pins_move(request->publisher->pins, request->caller, request->dataset, attempt->branch,
                 attempt->snapshot_id);
    if (job->plan.table && !job->transaction.repeated)
        advance_base(job);
}
