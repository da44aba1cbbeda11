#include <inttypes.h>

#include "publish/job.h"

static enum lm_code already_published(const struct lm_attempt *attempt, struct lm_error *err)
{
    return lm_fail(err, LM_NOT_FOUND,
                   "the stage was published as snapshot %" PRId64 "; use rollback to undo that",
                   attempt->snapshot_id);
}

static enum lm_code find_attempt(const struct lm_request *request, const struct lm_attempt *attempt,
                                 enum lm_attempt_finding *finding, struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(request->dataset, &table, err));
    LM_TRY(lm_attempt_find(&lm_dataset_options(request->dataset)->loader, table, attempt, finding,
                           err));
    if (*finding == LM_FOUND_LANDED)
        lm_catalog_finish(lm_dataset_options(request->dataset)->catalog, table);
    return LM_OK;
}

static const char *doubt_about(enum lm_attempt_finding finding)
{
    if (finding == LM_FOUND_EXPIRED || finding == LM_FOUND_OTHER_TABLE)
        return "may have landed and expired";
    return finding == LM_FOUND_BEATEN ? "may have made a table that has been renamed"
                                      : "was never answered and could still land";
}

/* unused says whether the stage's objects may be deleted. */
static enum lm_code settle(const struct lm_request *request, struct lm_stage *stage,
                           struct lm_journal *journal, bool *unused, struct lm_error *err)
{
    const struct lm_attempt *attempt = &journal->attempt;
    LM_TRY(lm_journal_read(stage, journal, err));
    if (lm_stage_state(stage) == LM_STAGE_PUBLISHED)
        return already_published(attempt, err);
    enum lm_attempt_finding finding = LM_FOUND_NOTHING;
    if (find_attempt(request, attempt, &finding, err) != LM_OK)
        return lm_fail_in_doubt(err);
    if (finding == LM_FOUND_LANDED) {
        lm_publisher_note_registered(request->publisher, request->dataset);
        lm_journal_close(stage);
        return already_published(attempt, err);
    }
    *unused = finding == LM_FOUND_BEATEN && !attempt->creates_table;
    if (!*unused)
        lm_outcome_note(request->outcome,
                        "its uploads are kept, since the commit of snapshot %" PRId64 " %s",
                        attempt->snapshot_id, doubt_about(finding));
    return LM_OK;
}

static enum lm_code abort_stage(const struct lm_request *request, struct lm_stage *stage,
                                struct lm_error *err)
{
    bool unused = true;
    if (lm_stage_state(stage) != LM_STAGE_OPEN) {
        struct lm_journal journal = {0};
        enum lm_code code = settle(request, stage, &journal, &unused, err);
        lm_journal_clear(&journal);
        LM_TRY(code);
    }
    if (unused && lm_uploads_exist(stage) && lm_uploads_abandon(stage, request->dataset, err)) {
        if (err->code == LM_CANCELLED)
            return err->code;
        lm_outcome_note(request->outcome, "some unused uploads remain: %s", err->text);
    }
    return lm_stage_discard(stage, err);
}

enum lm_code lm_abort(const struct lm_request *request, const char *name, struct lm_error *err)
{
    struct lm_stage *stage = NULL;
    LM_TRY(
        lm_stage_claim(request->publisher, request->dataset, name, request->caller, &stage, err));
    enum lm_code code = abort_stage(request, stage, err);
    lm_stage_release(stage);
    return code;
}
