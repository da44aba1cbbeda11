#include "lakemount/iceberg/snapshot/attempt.h"

#include "lakemount/base/text.h"

void lm_attempt_begin(struct lm_attempt *attempt, const struct lm_table *base, const char *branch)
{
    const struct lm_metadata *metadata = base->metadata;
    lm_attempt_clear(attempt);
    attempt->table_uuid = g_strdup(metadata->uuid);
    attempt->creates_table = base->draft;
    attempt->branch = g_strdup(branch);
    attempt->head = lm_metadata_head(metadata, branch);
    attempt->sequence_number =
        metadata->format_version > 1 ? metadata->last_sequence_number + 1 : 0;
}

void lm_attempt_clear(struct lm_attempt *attempt)
{
    g_clear_pointer(&attempt->table_uuid, g_free);
    g_clear_pointer(&attempt->branch, g_free);
}

/* Whether metadata names the snapshot, if only as a parent or in its log. */
static bool mentions(const struct lm_metadata *metadata, int64_t id)
{
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (metadata->snapshots[i].id == id || metadata->snapshots[i].parent_id == id)
            return true;
    }
    for (size_t i = 0; i < metadata->log_count; i++) {
        if (metadata->log[i].snapshot_id == id)
            return true;
    }
    return false;
}

/* Without its snapshot, a commit is still named by the manifests and the entries that it added. */
static enum lm_code find_in_manifests(const struct lm_loader *loader, const struct lm_table *table,
                                      const char *ref, const struct lm_attempt *attempt,
                                      enum lm_attempt_finding *finding, struct lm_error *err)
{
    const struct lm_snapshot *head =
        lm_metadata_snapshot(table->metadata, lm_metadata_head(table->metadata, ref));
    if (!head || *finding == LM_FOUND_LANDED || *finding == LM_FOUND_BEATEN)
        return LM_OK;
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_load_manifest_list(loader, table, head, &list, err));
    for (size_t i = 0; i < list->count; i++) {
        const struct lm_manifest_file *file = &list->files[i];
        if (file->added_snapshot_id == attempt->snapshot_id) {
            *finding = LM_FOUND_LANDED;
            return LM_OK;
        }
        if (attempt->sequence_number > 0 && file->sequence_number == attempt->sequence_number &&
            file->added_snapshot_id != LM_NO_SNAPSHOT)
            *finding = LM_FOUND_BEATEN;
    }
    if (*finding == LM_FOUND_BEATEN)
        return LM_OK;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_manifests(loader, table, list->files, list->count, &manifests, err));
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            if (manifest->entries[j].snapshot_id == attempt->snapshot_id)
                *finding = LM_FOUND_LANDED;
        }
    }
    return LM_OK;
}

/* Only one snapshot ever gets a sequence number, so whichever holds ours tells for certain. */
static enum lm_attempt_finding find_by_sequence(const struct lm_metadata *metadata,
                                                const struct lm_attempt *attempt)
{
    if (metadata->last_sequence_number < attempt->sequence_number)
        return lm_metadata_head(metadata, attempt->branch) == attempt->head ? LM_FOUND_NOTHING
                                                                            : LM_FOUND_OVERTAKEN;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (metadata->snapshots[i].sequence_number == attempt->sequence_number)
            return LM_FOUND_BEATEN;
    }
    return LM_FOUND_EXPIRED;
}

/* A v1 table has no sequence numbers: look for what followed the head that we required. */
static enum lm_attempt_finding find_by_ancestry(const struct lm_metadata *metadata,
                                                const struct lm_attempt *attempt)
{
    int64_t id = lm_metadata_head(metadata, attempt->branch);
    if (id == attempt->head)
        return LM_FOUND_NOTHING;
    for (size_t steps = 0; steps <= metadata->snapshot_count; steps++) {
        /* A chain that ends early means a rollback only if the old head has been kept. */
        if (id == attempt->head ||
            (id == LM_NO_SNAPSHOT && lm_metadata_snapshot(metadata, attempt->head)))
            return LM_FOUND_OVERTAKEN;
        const struct lm_snapshot *snapshot = lm_metadata_snapshot(metadata, id);
        if (!snapshot)
            break;
        id = snapshot->parent_id;
    }
    return LM_FOUND_EXPIRED;
}

static enum lm_attempt_finding find_in_metadata(const struct lm_table *table,
                                                const struct lm_attempt *attempt)
{
    if (!table || table->draft)
        return attempt->creates_table ? LM_FOUND_NOTHING : LM_FOUND_OTHER_TABLE;
    const struct lm_metadata *metadata = table->metadata;
    if (mentions(metadata, attempt->snapshot_id))
        return LM_FOUND_LANDED;
    if (!attempt->creates_table && attempt->table_uuid &&
        !lm_text_equal(metadata->uuid, attempt->table_uuid))
        return LM_FOUND_OTHER_TABLE;
    enum lm_attempt_finding finding = attempt->sequence_number > 0
                                          ? find_by_sequence(metadata, attempt)
                                          : find_by_ancestry(metadata, attempt);
    if (!attempt->creates_table || finding == LM_FOUND_EXPIRED)
        return finding;
    /* A table that exists without our snapshot, and has expired none, is another creator's. In v1
     * only its uuid shows that, since a catalog may have hidden our snapshot. */
    bool ours = attempt->sequence_number == 0 && lm_text_equal(metadata->uuid, attempt->table_uuid);
    return ours ? LM_FOUND_EXPIRED : LM_FOUND_BEATEN;
}

enum lm_code lm_attempt_find(const struct lm_loader *loader, const struct lm_table *table,
                             const struct lm_attempt *attempt, enum lm_attempt_finding *finding,
                             struct lm_error *err)
{
    *finding = find_in_metadata(table, attempt);
    /* In v1, a catalog that keeps no history shows any head as the first snapshot of its branch. */
    bool may_be_hidden = *finding == LM_FOUND_OVERTAKEN && attempt->sequence_number == 0 &&
                         attempt->head == LM_NO_SNAPSHOT;
    if (*finding != LM_FOUND_EXPIRED && !may_be_hidden)
        return LM_OK;
    enum lm_code code = find_in_manifests(loader, table, attempt->branch, attempt, finding, err);
    if (code == LM_OK && !g_str_equal(attempt->branch, LM_MAIN_BRANCH))
        code = find_in_manifests(loader, table, LM_MAIN_BRANCH, attempt, finding, err);
    return lm_as_io_error(code, err);
}
