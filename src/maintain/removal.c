#include "maintain/removal.h"

#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/commit/loop.h"
#include "lakemount/iceberg/provenance.h"
#include "maintain/retention.h"

struct removal {
    struct lm_transaction transaction;
    struct lm_sweep *sweep;
    lm_snapshot_keeper keeper;
    void *context;
    struct lm_table *base; /* of the commit sent last */
};

enum lm_code lm_removal_plan(struct lm_sweep *sweep, lm_snapshot_keeper keeper, void *context,
                             struct lm_error *err)
{
    const struct lm_metadata *metadata = sweep->table->metadata;
    g_autofree bool *kept = g_new0(bool, metadata->snapshot_count + 1);
    LM_TRY(keeper(context, sweep->table, kept, err));
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (!kept[i])
            g_hash_table_add(sweep->expiring,
                             g_memdup2(&metadata->snapshots[i].id, sizeof(int64_t)));
    }
    return LM_OK;
}

/* LM_NO_SNAPSHOT if there is none. */
static int64_t nearest_retained(const struct lm_metadata *metadata, GHashTable *expiring,
                                int64_t id)
{
    /* Counting the steps ends a cycle of parents. */
    for (size_t step = 0; step < metadata->snapshot_count; step++) {
        const struct lm_snapshot *snapshot = lm_metadata_snapshot(metadata, id);
        if (!snapshot)
            break;
        if (!g_hash_table_contains(expiring, &id))
            return id;
        id = snapshot->ancestor_id;
    }
    return LM_NO_SNAPSHOT;
}

/* contracts/, rollback and promote follow a branch's ancestry, which expiry cuts into pieces. */
static void record_ancestors(struct lm_commit *commit, const struct lm_metadata *metadata,
                             GHashTable *expiring)
{
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        if (g_hash_table_contains(expiring, &snapshot->id))
            continue;
        int64_t ancestor = nearest_retained(metadata, expiring, snapshot->ancestor_id);
        if (ancestor != LM_NO_SNAPSHOT && ancestor != snapshot->parent_id)
            g_string_append_printf(pairs, "%s%" PRId64 "=%" PRId64, pairs->len ? "," : "",
                                   snapshot->id, ancestor);
    }
    if (pairs->len > 0)
        lm_commit_set_property(commit, LM_PROPERTY_ANCESTORS, pairs->str);
    else if (lm_properties_get(metadata->properties, LM_PROPERTY_ANCESTORS))
        lm_commit_remove_property(commit, LM_PROPERTY_ANCESTORS);
}

static void update_refs(struct lm_commit *commit, const struct lm_table *table,
                        GHashTable *expiring)
{
    const struct lm_metadata *metadata = table->metadata;
    const struct lm_snapshot *cut_off = lm_retention_find_cut_off(metadata, expiring);
    for (size_t i = 0; i < metadata->ref_count; i++) {
        const struct lm_snapshot_ref *ref = &metadata->refs[i];
        if (g_str_equal(ref->name, LM_GAP_TAG) ? !cut_off
                                               : g_hash_table_contains(expiring, &ref->snapshot_id))
            lm_commit_remove_ref(commit, table, ref->name);
    }
    if (cut_off && lm_metadata_head(metadata, LM_GAP_TAG) != cut_off->id)
        lm_commit_set_ref(commit, table, LM_GAP_TAG, false, cut_off->id);
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct removal *removal = (struct removal *)transaction;
    GHashTable *expiring = removal->sweep->expiring;
    const struct lm_table *table = transaction->table;
    LM_TRY(lm_sweep_check(removal->sweep, table, err));
    const struct lm_metadata *metadata = table->metadata;
    g_autofree bool *kept = g_new0(bool, metadata->snapshot_count + 1);
    LM_TRY(removal->keeper(removal->context, table, kept, err));
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const int64_t *id = &metadata->snapshots[i].id;
        if (kept[i])
            g_hash_table_remove(expiring, id);
        else if (g_hash_table_contains(expiring, id))
            g_array_append_val(ids, *id);
    }
    if (ids->len == 0)
        return LM_OK;
    lm_unref(removal->base);
    removal->base = lm_ref(table);
    *commit = lm_commit_new(table);
    update_refs(*commit, table, expiring);
    lm_commit_remove_snapshots(*commit, table, (const int64_t *)ids->data, ids->len);
    record_ancestors(*commit, metadata, expiring);
    return LM_OK;
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    const struct removal *removal = (const struct removal *)transaction;
    LM_TRY(lm_sweep_check(removal->sweep, transaction->table, err));
    const struct lm_metadata *metadata = transaction->table->metadata;
    *verdict = LM_LANDED;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (g_hash_table_contains(removal->sweep->expiring, &metadata->snapshots[i].id))
            *verdict = LM_PENDING;
    }
    return LM_OK;
}

static enum lm_code check_refs_in(const struct removal *removal, const char *recorded,
                                  struct lm_error *err)
{
    g_autofree char *location = lm_table_resolve(removal->base, recorded);
    LM_SCOPED struct lm_metadata *between = NULL;
    enum lm_code code = lm_sweep_read_metadata(removal->sweep, location, &between, err);
    if (code != LM_OK)
        return code == LM_NOT_FOUND ? LM_OK : lm_as_io_error(code, err);
    for (size_t i = 0; i < between->ref_count; i++) {
        const struct lm_snapshot_ref *ref = &between->refs[i];
        if (g_hash_table_contains(removal->sweep->expiring, &ref->snapshot_id) &&
            !g_str_equal(ref->name, LM_GAP_TAG))
            return lm_fail(err, LM_CONFLICT,
                           "%s was put on snapshot %" PRId64 " just as that expired, and the "
                           "catalog removed both. To get it back, register %s as a table before "
                           "any gc",
                           ref->name, ref->snapshot_id, location);
    }
    return LM_OK;
}

/* A REST catalog applies a commit over a ref that was added after the commit was built. */
static enum lm_code check_no_ref_lost(const struct removal *removal, struct lm_error *err)
{
    const struct lm_metadata *after = removal->transaction.table->metadata;
    const struct lm_previous_file *base =
        lm_metadata_previous_file(after, lm_location_base(removal->base->metadata_location));
    for (size_t i = base ? (size_t)(base - after->previous) + 1 : after->previous_count;
         i < after->previous_count; i++) {
        if (check_refs_in(removal, after->previous[i].location, err) != LM_OK)
            return lm_error_wrap(err, "the snapshots have expired, but nothing was deleted");
    }
    return LM_OK;
}

enum lm_code lm_removal_commit(struct lm_sweep *sweep, lm_snapshot_keeper keeper, void *context,
                               struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {.build = build, .judge = judge};
    struct removal removal = {
        {.steps = &steps, .dataset = sweep->request->dataset}, sweep, keeper, context, NULL};
    lm_task_progress_begin(sweep->progress, "committing", 0);
    enum lm_code code = lm_transaction_run(&removal.transaction, err);
    if (code == LM_OK && removal.base && sweep->kind == LM_SWEEP_EXPIRED)
        code = check_no_ref_lost(&removal, err);
    lm_unref(removal.base);
    lm_transaction_clear(&removal.transaction);
    return code;
}
