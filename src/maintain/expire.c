/* expire: removes old snapshots, then deletes what only they used. */
#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/notes.h"
#include "lakemount/base/outcome.h"
#include "lakemount/commit/loop.h"
#include "lakemount/lake/links.h"
#include "lakemount/stage/journal.h"
#include "maintain/removal.h"
#include "maintain/retention.h"

enum {
    MOST_IDS_SHOWN = 1000
};

struct expiry {
    struct lm_sweep sweep;
    const struct lm_maintenance_options *options;
    struct lm_retention rule;
};

static void spare(struct expiry *expiry, const struct lm_metadata *metadata,
                  const struct lm_snapshot *snapshot, bool *kept, const char *reason)
{
    if (!snapshot || kept[snapshot - metadata->snapshots])
        return;
    kept[snapshot - metadata->snapshots] = true;
    lm_note(expiry->sweep.notes, "snapshot %" PRId64 " is kept: %s", snapshot->id, reason);
}

static void spare_contract_versions(struct expiry *expiry, const struct lm_table *table, bool *kept)
{
    g_autoptr(GPtrArray) versions = lm_links_list(LM_LINK_CONTRACT, table);
    for (guint i = 0; i < versions->len; i++)
        spare(expiry, table->metadata, lm_link_resolve(LM_LINK_CONTRACT, table, versions->pdata[i]),
              kept, "it is the newest under its contract version; force=yes expires it");
}

static void spare_pins(struct expiry *expiry, const struct lm_metadata *metadata, bool *kept)
{
    const struct lm_request *request = expiry->sweep.request;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    lm_pins_snapshots(request->publisher->pins, request->dataset, ids);
    for (guint i = 0; i < ids->len; i++)
        spare(expiry, metadata, lm_metadata_snapshot(metadata, g_array_index(ids, int64_t, i)),
              kept, "a run is using it");
}

/* The snapshot of an unanswered commit, or the one that took its place, is what settles it. */
static void spare_evidence(struct expiry *expiry, const struct lm_metadata *metadata,
                           struct lm_stage *stage, bool *kept)
{
    struct lm_journal journal = {0};
    struct lm_error ignored;
    bool in_doubt = lm_stage_state(stage) == LM_STAGE_IN_DOUBT &&
                    lm_journal_read(stage, &journal, &ignored) == LM_OK;
    for (size_t i = 0; in_doubt && i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        if (snapshot->id == journal.attempt.snapshot_id ||
            (snapshot->sequence_number > 0 &&
             snapshot->sequence_number == journal.attempt.sequence_number))
            spare(expiry, metadata, snapshot, kept,
                  "it settles a publish whose outcome is unknown");
    }
    lm_journal_clear(&journal);
}

static enum lm_code keep_snapshots(void *context, const struct lm_table *table, bool *kept,
                                   G_GNUC_UNUSED struct lm_error *err)
{
    struct expiry *expiry = context;
    const struct lm_request *request = expiry->sweep.request;
    /* Of two clocks that disagree, the slower one expires less. */
    int64_t now_ms = MIN(lm_time_now_ms(), lm_store_now_ms(table->store));
    lm_retention_apply(&expiry->rule, table->metadata, now_ms, kept);
    if (!expiry->options->force)
        spare_contract_versions(expiry, table, kept);
    spare_pins(expiry, table->metadata, kept);
    g_autoptr(GPtrArray) stages = lm_stage_list(request->publisher, request->dataset);
    for (guint i = 0; i < stages->len; i++)
        spare_evidence(expiry, table->metadata, stages->pdata[i], kept);
    return LM_OK;
}

static void report_snapshots(const struct expiry *expiry, const struct lm_metadata *before)
{
    const struct lm_sweep *sweep = &expiry->sweep;
    GString *outcome = sweep->request->outcome;
    g_autoptr(GString) ids = g_string_new(NULL);
    size_t count = 0;
    for (size_t i = 0; i < before->snapshot_count; i++) {
        int64_t id = before->snapshots[i].id;
        if (g_hash_table_contains(sweep->expiring, &id) && count++ < MOST_IDS_SHOWN)
            g_string_append_printf(ids, "%s%" PRId64, ids->len ? "," : "", id);
    }
    lm_outcome_add(outcome, "rule", expiry->rule.source);
    lm_outcome_add_int(outcome, "snapshots", (int64_t)count);
    lm_outcome_add_int(outcome, "retained", (int64_t)(before->snapshot_count - count));
    if (sweep->dry_run && count > 0)
        lm_outcome_add(outcome, "ids", ids->str);
}

/* Whoever expires in order to erase must learn that a ref still holds an old version. */
static void note_other_refs(const struct lm_sweep *sweep, const struct lm_metadata *metadata)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; i < metadata->ref_count; i++) {
        if (metadata->refs[i].snapshot_id != metadata->current_snapshot_id &&
            !g_str_equal(metadata->refs[i].name, LM_GAP_TAG))
            g_ptr_array_add(names, metadata->refs[i].name);
    }
    g_autofree char *brief = lm_names_in_brief(names);
    if (names->len > 0)
        lm_note(sweep->notes, "branches and tags keep their snapshots: %s", brief);
}

static enum lm_code expire(struct expiry *expiry, struct lm_error *err)
{
    struct lm_sweep *sweep = &expiry->sweep;
    LM_TRY(lm_sweep_begin(sweep, err));
    LM_SCOPED struct lm_metadata *before = lm_ref(sweep->table->metadata);
    LM_TRY(lm_removal_plan(sweep, keep_snapshots, expiry, err));
    bool has_work = g_hash_table_size(sweep->expiring) > 0;
    if (has_work)
        LM_TRY(lm_sweep_survey(sweep, err));
    if (has_work && !sweep->dry_run)
        LM_TRY(lm_removal_commit(sweep, keep_snapshots, expiry, err));
    report_snapshots(expiry, before);
    note_other_refs(sweep, before);
    if (has_work && lm_retention_find_cut_off(before, sweep->expiring))
        lm_note(sweep->notes,
                "the tag " LM_GAP_TAG " stops an engine's expiry from deleting files that main "
                "shares with older versions; expire drops it when it is no longer needed");
    if (has_work && lm_sweep_finish(sweep, err) != LM_OK)
        return sweep->dry_run ? err->code
                              : lm_error_wrap(err, "the snapshots have expired, and gc will delete "
                                                   "the rest of their objects");
    lm_sweep_report(sweep);
    return LM_OK;
}

static enum lm_code find_rule(const struct lm_request *request, struct expiry *expiry,
                              struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(request->dataset, &table, err));
    if (!table)
        return expiry->options->if_ruled ? LM_OK : lm_sweep_check(&expiry->sweep, table, err);
    LM_TRY(lm_retention_find(table, expiry->options, &expiry->rule, err));
    if (expiry->rule.source || expiry->options->if_ruled)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "the dataset has no retention rule; give keep=N or older-than=AGE, put "
                   "\"retention\" in its contract, or set history.expire.max-snapshot-age-ms");
}

enum lm_code lm_expire(const struct lm_request *request,
                       const struct lm_maintenance_options *options, struct lm_error *err)
{
    struct expiry expiry = {.sweep = {request, LM_SWEEP_EXPIRED, .dry_run = options->dry_run},
                            .options = options};
    LM_TRY(find_rule(request, &expiry, err));
    if (!expiry.rule.source) {
        lm_outcome_add(request->outcome, "rule", "none");
        return LM_OK;
    }
    enum lm_code code = expire(&expiry, err);
    lm_sweep_clear(&expiry.sweep);
    return code;
}
