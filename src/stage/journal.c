#include "lakemount/stage/journal.h"

#include <errno.h>
#include <stdio.h>

#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/stage/record.h"

void lm_attempt_clear(struct lm_attempt *attempt)
{
    g_free(attempt->table_uuid);
    g_free(attempt->branch);
    g_free(attempt->mode);
    g_free(attempt->outcome);
    *attempt = (struct lm_attempt){0};
}

enum lm_code lm_journal_write(struct lm_stage *stage, const struct lm_attempt *attempt,
                              struct lm_error *err)
{
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set_int(record, "snapshot-id", attempt->snapshot_id);
    lm_json_set_string(record, "table-uuid", attempt->table_uuid);
    lm_json_set(record, "creates-table", cJSON_CreateBool(attempt->creates_table));
    lm_json_set_string(record, "branch", attempt->branch);
    lm_json_set_int(record, "head", attempt->head);
    lm_json_set_int(record, "sequence-number", attempt->sequence_number);
    lm_json_set_string(record, "mode", attempt->mode);
    lm_json_set_int(record, "files", attempt->files);
    lm_json_set_int(record, "bytes", attempt->bytes);
    lm_json_set_string(record, "outcome", attempt->outcome);
    lm_stage_set_state(stage, LM_STAGE_IN_DOUBT);
    return lm_record_write(stage->directory, LM_JOURNAL_RECORD, record, err);
}

enum lm_code lm_journal_read(struct lm_stage *stage, struct lm_attempt *attempt,
                             struct lm_error *err)
{
    bool closed = lm_record_exists(stage->directory, LM_RECEIPT_RECORD);
    const char *name = closed ? LM_RECEIPT_RECORD : LM_JOURNAL_RECORD;
    g_autoptr(cJSON) record = NULL;
    LM_TRY(lm_state_failure(lm_record_read(stage->directory, name, &record, err), err));
    *attempt = (struct lm_attempt){
        .snapshot_id = lm_json_int(record, "snapshot-id", LM_NO_SNAPSHOT),
        .table_uuid = g_strdup(lm_json_string(record, "table-uuid")),
        .creates_table = cJSON_IsTrue(lm_json_get(record, "creates-table")),
        .branch = g_strdup(lm_json_string(record, "branch")),
        .head = lm_json_int(record, "head", LM_NO_SNAPSHOT),
        .sequence_number = lm_json_int(record, "sequence-number", -1),
        .mode = g_strdup(lm_json_string(record, "mode")),
        .files = lm_json_int(record, "files", 0),
        .bytes = lm_json_int(record, "bytes", 0),
        .outcome = g_strdup(lm_json_string(record, "outcome")),
    };
    if (attempt->snapshot_id == LM_NO_SNAPSHOT || attempt->sequence_number < 0 ||
        !attempt->branch || !attempt->mode || !attempt->outcome)
        return lm_fail(err, LM_CORRUPT, "%s/%s is incomplete", stage->directory, name);
    return LM_OK;
}

void lm_journal_drop(struct lm_stage *stage)
{
    struct lm_error err;
    /* If it stays, so does the doubt: after a restart the journal would speak for changed files. */
    if (lm_record_remove(stage->directory, LM_JOURNAL_RECORD, &err) == LM_OK)
        lm_stage_set_state(stage, LM_STAGE_OPEN);
    else
        lm_log(LM_WARNING, "%s", err.text);
}

void lm_journal_close(struct lm_stage *stage)
{
    struct lm_error err;
    g_autofree char *journal = g_build_filename(stage->directory, LM_JOURNAL_RECORD, NULL);
    g_autofree char *receipt = g_build_filename(stage->directory, LM_RECEIPT_RECORD, NULL);
    /* A rename needs no free space. Should it fail, the next mount finds a whole stage in doubt,
     * which a repeat settles. */
    enum lm_code code = rename(journal, receipt) == 0
                            ? lm_directory_sync(stage->directory, &err)
                            : lm_fail_errno(&err, errno, "cannot write %s", receipt);
    lm_stage_set_state(stage, LM_STAGE_PUBLISHED);
    if (code == LM_OK)
        lm_stage_erase_files(stage);
    else
        lm_log(LM_WARNING, "%s", err.text);
    lm_stages_prune(stage->publisher);
}

bool lm_metadata_mentions(const struct lm_metadata *metadata, int64_t id)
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

/* An expired snapshot's id lives on in the entries of the files that it added. */
static enum lm_code files_mention(const struct lm_loader *loader, const struct lm_table *table,
                                  const char *ref, int64_t id, bool *found, struct lm_error *err)
{
    const struct lm_snapshot *head =
        lm_metadata_snapshot(table->metadata, lm_metadata_head(table->metadata, ref));
    if (!head)
        return LM_OK;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_as_io_error(lm_load_snapshot(loader, table, head, &manifests, err), err));
    for (guint i = 0; i < manifests->len && !*found; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++)
            *found |= manifest->entries[j].snapshot_id == id;
    }
    return LM_OK;
}

/* Only one snapshot ever gets a sequence number, so whichever holds ours tells for certain. */
static enum lm_finding find_by_sequence(const struct lm_metadata *metadata,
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
static enum lm_finding find_by_ancestry(const struct lm_metadata *metadata,
                                        const struct lm_attempt *attempt)
{
    int64_t id = lm_metadata_head(metadata, attempt->branch);
    if (id == attempt->head)
        return LM_FOUND_NOTHING;
    for (size_t steps = 0; steps <= metadata->snapshot_count; steps++) {
        if (id == attempt->head || id == LM_NO_SNAPSHOT)
            return LM_FOUND_OVERTAKEN;
        const struct lm_snapshot *snapshot = lm_metadata_snapshot(metadata, id);
        if (!snapshot)
            break;
        id = snapshot->parent_id;
    }
    return LM_FOUND_EXPIRED;
}

static enum lm_finding find_in_metadata(const struct lm_table *table,
                                        const struct lm_attempt *attempt)
{
    if (!table)
        return attempt->creates_table ? LM_FOUND_NOTHING : LM_FOUND_EXPIRED;
    const struct lm_metadata *metadata = table->metadata;
    if (lm_metadata_mentions(metadata, attempt->snapshot_id))
        return LM_FOUND_LANDED;
    if (!attempt->creates_table && attempt->table_uuid &&
        !lm_text_equal(metadata->uuid, attempt->table_uuid))
        return LM_FOUND_EXPIRED;
    enum lm_finding finding = attempt->sequence_number > 0 ? find_by_sequence(metadata, attempt)
                                                           : find_by_ancestry(metadata, attempt);
    /* A table that exists without our snapshot, and has expired none, is another creator's. */
    return attempt->creates_table && finding != LM_FOUND_EXPIRED ? LM_FOUND_BEATEN : finding;
}

enum lm_code lm_attempt_find(const struct lm_loader *loader, const struct lm_table *table,
                             const struct lm_attempt *attempt, enum lm_finding *finding,
                             struct lm_error *err)
{
    *finding = find_in_metadata(table, attempt);
    if (*finding != LM_FOUND_EXPIRED || !table)
        return LM_OK;
    bool found = false;
    LM_TRY(files_mention(loader, table, attempt->branch, attempt->snapshot_id, &found, err));
    if (!found && !g_str_equal(attempt->branch, LM_MAIN_BRANCH))
        LM_TRY(files_mention(loader, table, LM_MAIN_BRANCH, attempt->snapshot_id, &found, err));
    if (found)
        *finding = LM_FOUND_LANDED;
    return LM_OK;
}
