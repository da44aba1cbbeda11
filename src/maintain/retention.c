#include "maintain/retention.h"

#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"

enum {
    ICEBERG_DEFAULT_AGE_MS = 5 * 24 * 60 * 60 * 1000
};

/* Leaves value alone if the table lacks the key. */
static enum lm_code read_property(const struct lm_metadata *metadata, const char *key,
                                  int64_t *value, struct lm_error *err)
{
    const char *text = lm_properties_get(metadata->properties, key);
    if (!text || (lm_parse_int64(text, value) && *value >= 0))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "the table's %s is \"%s\"; set it to a whole number", key,
                   text);
}

static enum lm_code read_contract(const struct lm_table *table, struct lm_age *age,
                                  struct lm_error *err)
{
    int version = 0;
    const char *text = lm_contract_in_force(table, table->metadata->current_snapshot_id, &version);
    if (!text && version > 0)
        return lm_fail(err, LM_INVALID,
                       "the table has lost the text of its contract; give keep= or older-than=");
    g_autoptr(cJSON) contract = NULL;
    if (text)
        LM_TRY(lm_json_parse(text, strlen(text), &contract, err));
    const char *retention = lm_json_string(contract, "retention");
    age->given = lm_json_get(contract, "retention") != NULL;
    if (!age->given || (retention && lm_duration_parse(retention, &age->ms)))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "the contract's retention is not an ISO 8601 duration; publish one such as "
                   "\"P90D\", or give keep= or older-than=");
}

enum lm_code lm_retention_find(const struct lm_table *table,
                               const struct lm_maintenance_options *options,
                               struct lm_retention *rule, struct lm_error *err)
{
    const struct lm_metadata *metadata = table->metadata;
    *rule = (struct lm_retention){"command", options->keep, options->older_than};
    if (options->keep > 0)
        return LM_OK;
    LM_TRY(read_property(metadata, LM_PROPERTY_MIN_KEPT, &rule->keep, err));
    rule->keep = MAX(rule->keep, 1);
    if (rule->age.given)
        return LM_OK;
    rule->source = "contract";
    LM_TRY(read_contract(table, &rule->age, err));
    if (rule->age.given)
        return LM_OK;
    bool has_rule = lm_properties_get(metadata->properties, LM_PROPERTY_MIN_KEPT) ||
                    lm_properties_get(metadata->properties, LM_PROPERTY_MAX_AGE);
    rule->source = has_rule ? "table" : NULL;
    rule->age = (struct lm_age){true, ICEBERG_DEFAULT_AGE_MS};
    return read_property(metadata, LM_PROPERTY_MAX_AGE, &rule->age.ms, err);
}

/* An age of zero spares nothing, even if a writer's clock ran ahead of ours. */
static bool is_young(const struct lm_snapshot *snapshot, struct lm_age age, int64_t now_ms)
{
    return age.given && age.ms > 0 && snapshot->timestamp_ms >= now_ms - age.ms;
}

/* A branch's own settings replace the table's. They can only add to any other rule. */
static struct lm_retention rule_of_branch(struct lm_retention rule,
                                          const struct lm_snapshot_ref *ref)
{
    bool replaces = lm_text_equal(rule.source, "table");
    int64_t keep = lm_json_int(ref->source, "min-snapshots-to-keep", -1);
    int64_t age_ms = lm_json_int(ref->source, "max-snapshot-age-ms", -1);
    if (keep > 0 && (replaces || keep > rule.keep))
        rule.keep = keep;
    if (age_ms >= 0 && (replaces || !rule.age.given || age_ms > rule.age.ms))
        rule.age = (struct lm_age){true, age_ms};
    return rule;
}

static void apply_to_branch(struct lm_retention rule, const struct lm_metadata *metadata,
                            const struct lm_snapshot *snapshot, int64_t now_ms, bool *kept,
                            bool *on_a_branch)
{
    bool keeping = true;
    /* Counting the steps ends a cycle of parents. */
    for (size_t step = 0; snapshot && step < metadata->snapshot_count; step++) {
        keeping &= (int64_t)step < rule.keep || is_young(snapshot, rule.age, now_ms);
        kept[snapshot - metadata->snapshots] |= keeping;
        on_a_branch[snapshot - metadata->snapshots] = true;
        snapshot = lm_metadata_snapshot(metadata, snapshot->ancestor_id);
    }
}

/* After a rollback a branch may be shorter than the count, which the newest of the rest make up. */
static void make_up_count(int64_t keep, const struct lm_metadata *metadata, const bool *on_a_branch,
                          bool *kept)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++)
        keep -= kept[i];
    for (size_t i = metadata->snapshot_count; keep > 0 && i-- > 0;) {
        if (kept[i] || on_a_branch[i])
            continue;
        kept[i] = true;
        keep--;
    }
}

void lm_retention_apply(const struct lm_retention *rule, const struct lm_metadata *metadata,
                        int64_t now_ms, bool *kept)
{
    g_autofree bool *on_a_branch = g_new0(bool, metadata->snapshot_count + 1);
    for (size_t i = 0; i < metadata->ref_count; i++) {
        const struct lm_snapshot_ref *ref = &metadata->refs[i];
        const struct lm_snapshot *head = lm_metadata_snapshot(metadata, ref->snapshot_id);
        if (head && !g_str_equal(ref->name, LM_GAP_TAG))
            kept[head - metadata->snapshots] = true;
        if (ref->is_branch)
            apply_to_branch(rule_of_branch(*rule, ref), metadata, head, now_ms, kept, on_a_branch);
    }
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = &metadata->snapshots[i];
        /* An engine has staged it for an audit, and a count alone does not say that it is stale. */
        bool is_staged = !rule->age.given && lm_snapshot_summary(snapshot, "wap.id");
        kept[i] |= snapshot->id == metadata->current_snapshot_id ||
                   (!on_a_branch[i] && (is_staged || is_young(snapshot, rule->age, now_ms)));
    }
    make_up_count(rule->keep, metadata, on_a_branch, kept);
}

static const struct lm_snapshot *remaining(const struct lm_metadata *metadata, GHashTable *gone,
                                           int64_t id)
{
    return gone && g_hash_table_contains(gone, &id) ? NULL : lm_metadata_snapshot(metadata, id);
}

const struct lm_snapshot *lm_retention_find_cut_off(const struct lm_metadata *metadata,
                                                    GHashTable *gone)
{
    g_autofree bool *is_safe = g_new0(bool, metadata->snapshot_count + 1);
    const struct lm_snapshot *oldest = NULL;
    for (const struct lm_snapshot *at = remaining(metadata, gone, metadata->current_snapshot_id);
         at && !is_safe[at - metadata->snapshots]; at = remaining(metadata, gone, at->parent_id)) {
        is_safe[at - metadata->snapshots] = true;
        oldest = at;
    }
    if (!oldest || oldest->ancestor_id == LM_NO_SNAPSHOT)
        return NULL;
    for (size_t i = 0; i < metadata->ref_count; i++) {
        const struct lm_snapshot *head =
            lm_metadata_snapshot(metadata, metadata->refs[i].snapshot_id);
        if (head && !g_str_equal(metadata->refs[i].name, LM_GAP_TAG))
            is_safe[head - metadata->snapshots] = true;
    }
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = remaining(metadata, gone, metadata->snapshots[i].id);
        if (snapshot && !is_safe[i] && snapshot->timestamp_ms <= oldest->timestamp_ms)
            return snapshot;
    }
    return NULL;
}
