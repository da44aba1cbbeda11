/* gc: deletes the objects that no snapshot uses. */
#include "lakemount/maintain/maintenance.h"
#include "maintain/sweep/sweep.h"

static enum lm_code collect(struct lm_sweep *sweep, struct lm_error *err)
{
    LM_TRY(lm_sweep_begin(sweep, err));
    LM_TRY(lm_sweep_survey(sweep, err));
    LM_TRY(lm_sweep_finish(sweep, err));
    lm_sweep_report(sweep);
    return LM_OK;
}

enum lm_code lm_gc(const struct lm_request *request, const struct lm_maintenance_options *options,
                   struct lm_error *err)
{
    int64_t age_ms = options->older_than.given ? options->older_than.ms : 3 * LM_DAY_MS;
    if (age_ms < LM_DAY_MS && !options->force)
        return lm_fail(err, LM_INVALID,
                       "objects under a day old may belong to a write that has yet to commit; add "
                       "force=yes if no other mount or engine is writing to the dataset");
    struct lm_sweep sweep = {request, LM_SWEEP_ORPHANS, options->dry_run, .age_ms = age_ms};
    enum lm_code code = collect(&sweep, err);
    lm_sweep_clear(&sweep);
    return code;
}
