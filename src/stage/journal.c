#include "lakemount/stage/journal.h"

#include <errno.h>
#include <stdio.h>

#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/stage/record.h"

void lm_journal_clear(struct lm_journal *journal)
{
    lm_attempt_clear(&journal->attempt);
    g_clear_pointer(&journal->mode, g_free);
    g_clear_pointer(&journal->outcome, g_free);
}

enum lm_code lm_journal_write(struct lm_stage *stage, const struct lm_journal *journal,
                              struct lm_error *err)
{
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set_int(record, "snapshot-id", journal->attempt.snapshot_id);
    lm_json_set_string(record, "table-uuid", journal->attempt.table_uuid);
    lm_json_set(record, "creates-table", cJSON_CreateBool(journal->attempt.creates_table));
    lm_json_set_string(record, "branch", journal->attempt.branch);
    lm_json_set_int(record, "head", journal->attempt.head);
    lm_json_set_int(record, "sequence-number", journal->attempt.sequence_number);
    lm_json_set_string(record, "mode", journal->mode);
    lm_json_set_int(record, "files", journal->files);
    lm_json_set_int(record, "bytes", journal->bytes);
    lm_json_set_string(record, "outcome", journal->outcome);
    lm_stage_set_state(stage, LM_STAGE_IN_DOUBT);
    return lm_record_write(stage->directory, LM_JOURNAL_RECORD, record, err);
}

enum lm_code lm_journal_read(struct lm_stage *stage, struct lm_journal *journal,
                             struct lm_error *err)
{
    bool closed = lm_record_exists(stage->directory, LM_RECEIPT_RECORD);
    const char *name = closed ? LM_RECEIPT_RECORD : LM_JOURNAL_RECORD;
    g_autoptr(cJSON) record = NULL;
    LM_TRY(lm_state_failure(lm_record_read(stage->directory, name, &record, err), err));
    *journal = (struct lm_journal){
        .attempt.snapshot_id = lm_json_int(record, "snapshot-id", LM_NO_SNAPSHOT),
        .attempt.table_uuid = g_strdup(lm_json_string(record, "table-uuid")),
        .attempt.creates_table = cJSON_IsTrue(lm_json_get(record, "creates-table")),
        .attempt.branch = g_strdup(lm_json_string(record, "branch")),
        .attempt.head = lm_json_int(record, "head", LM_NO_SNAPSHOT),
        .attempt.sequence_number = lm_json_int(record, "sequence-number", -1),
        .mode = g_strdup(lm_json_string(record, "mode")),
        .files = lm_json_int(record, "files", 0),
        .bytes = lm_json_int(record, "bytes", 0),
        .outcome = g_strdup(lm_json_string(record, "outcome")),
    };
    if (journal->attempt.snapshot_id == LM_NO_SNAPSHOT || journal->attempt.sequence_number < 0 ||
        !journal->attempt.branch || !journal->mode || !journal->outcome)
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
