/* compact: commits the rewritten files as a replace, unless another writer has touched them. */
#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/base/outcome.h"
#include "lakemount/base/random.h"
#include "lakemount/base/user.h"
#include "lakemount/commit/loop.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/iceberg/published_key.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/maintain/maintenance.h"
#include "maintain/compact/rewrite.h"

struct compaction {
    struct lm_transaction transaction;
    const struct lm_request *request;
    const char *branch;
    struct lm_rewrite rewrite;
    struct lm_attempt attempt;
    bool may_be_used; /* some commit may yet use the new files */
};

static enum lm_code give_way(const char *what, struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT,
                   "another writer has %s meanwhile, so nothing was committed; compact again",
                   what);
}

static enum lm_code find_head(const struct compaction *compaction, const struct lm_snapshot **head,
                              struct lm_error *err)
{
    const struct lm_table *table = compaction->transaction.table;
    const struct lm_table *read = compaction->rewrite.table;
    if (!table || lm_table_identity(table) != lm_table_identity(read))
        return give_way("replaced the table", err);
    if (table->metadata->schema->id != read->metadata->schema->id ||
        table->metadata->spec->id != read->metadata->spec->id ||
        table->metadata->format_version != read->metadata->format_version)
        return give_way("changed the table's schema, partitioning or format version", err);
    *head = lm_metadata_snapshot(table->metadata,
                                 lm_metadata_head(table->metadata, compaction->branch));
    return *head ? LM_OK : give_way("removed the branch", err);
}

/* Each file that was read must still be there, once, under the same deletes. */
static enum lm_code check_files(const struct lm_rewrite *rewrite, const struct lm_tree *now,
                                struct lm_error *err)
{
    if (now->duplicates)
        return give_way("added a file twice", err);
    guint found = 0;
    for (const struct lm_file *file = now->files; file < now->files + now->file_count; file++) {
        g_autofree char *path = lm_entry_path(file->entry);
        const struct lm_file *read = g_hash_table_lookup(rewrite->sources, path);
        if (!read || file->entry->content != LM_DATA)
            continue;
        if (lm_tree_deletes(now, file) != lm_tree_deletes(rewrite->tree, read))
            return give_way("deleted rows of the files being compacted", err);
        found += file->entry->sequence_number == read->entry->sequence_number;
    }
    return found == g_hash_table_size(rewrite->sources)
               ? LM_OK
               : give_way("removed some of the files being compacted", err);
}

static GHashTable *summary_of(const struct compaction *compaction, const struct lm_snapshot *head)
{
    g_autofree char *user = lm_user_name(compaction->request->caller->uid);
    g_autofree char *host = lm_host_name();
    GHashTable *summary = lm_properties_new();
    lm_properties_set(summary, LM_SUMMARY_MODE, LM_MODE_COMPACT);
    lm_properties_set(summary, LM_SUMMARY_UPLOAD, compaction->rewrite.upload);
    lm_properties_set(summary, LM_SUMMARY_USER, user);
    lm_properties_set(summary, LM_SUMMARY_HOST, host);
    lm_properties_set(summary, LM_SUMMARY_FORMAT, "1");
    const char *mode = lm_snapshot_publish_mode(head);
    if (mode)
        lm_properties_set(summary, LM_SUMMARY_MODE_BEFORE, mode);
    /* The rows are the same, so they are as checked as they were. */
    const char *contract = lm_snapshot_summary(head, LM_SUMMARY_CONTRACT);
    if (contract)
        lm_properties_set(summary, LM_SUMMARY_CONTRACT, contract);
    return summary;
}

static enum lm_code build(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err)
{
    struct compaction *compaction = (struct compaction *)transaction;
    const struct lm_rewrite *rewrite = &compaction->rewrite;
    struct lm_table *table = transaction->table;
    const struct lm_snapshot *head = NULL;
    LM_TRY(find_head(compaction, &head, err));
    LM_SCOPED struct lm_tree *now = NULL;
    LM_TRY(lm_as_io_error(
        lm_tree_get(lm_dataset_lake(transaction->dataset), table, head, &now, err), err));
    LM_TRY(check_files(rewrite, now, err));
    g_autoptr(GHashTable) summary = summary_of(compaction, head);
    struct lm_change change = {.snapshot_id = compaction->attempt.snapshot_id,
                               .branch = compaction->branch,
                               .parent_id = head->id,
                               .schema = table->metadata->schema,
                               .added = (const struct lm_new_file *)rewrite->added->data,
                               .added_count = rewrite->added->len,
                               .removed = rewrite->sources,
                               .keeps_rows = true,
                               .summary = summary};
    lm_attempt_begin(&compaction->attempt, table, compaction->branch);
    *commit = lm_commit_new(table);
    return lm_as_io_error(lm_change_write(&lm_dataset_options(transaction->dataset)->loader, table,
                                          &change, *commit, transaction->written, err),
                          err);
}

static enum lm_code judge(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err)
{
    struct compaction *compaction = (struct compaction *)transaction;
    enum lm_code code =
        lm_transaction_judge_snapshot(transaction, &compaction->attempt, verdict, err);
    compaction->may_be_used |= code != LM_OK || *verdict == LM_SUPERSEDED;
    return code;
}

static enum lm_code rewrite_and_commit(struct compaction *compaction, struct lm_error *err)
{
    struct lm_transaction *transaction = &compaction->transaction;
    enum lm_code code =
        lm_rewrite_run(&compaction->rewrite, compaction->request->publisher->work_directory, err);
    /* The work took long, so start from the table as it is now. */
    if (code == LM_OK)
        code = lm_transaction_reload(transaction, err);
    if (code == LM_OK)
        code = lm_transaction_run(transaction, err);
    if (code != LM_OK && !transaction->in_doubt && !compaction->may_be_used)
        lm_rewrite_discard(&compaction->rewrite);
    return code;
}

static bool has_published_names(const struct lm_rewrite *rewrite)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, rewrite->sources);
    for (void *path; g_hash_table_iter_next(&iterator, &path, NULL);) {
        if (lm_published_key_parse(path, NULL, NULL) &&
            !g_str_has_prefix(lm_location_base(path), LM_COMPACTED_PREFIX))
            return true;
    }
    return false;
}

static void report(const struct compaction *compaction, bool dry_run)
{
    const struct lm_rewrite *rewrite = &compaction->rewrite;
    GString *outcome = compaction->request->outcome;
    int64_t bytes = 0;
    int64_t rows = 0;
    for (guint i = 0; i < rewrite->added->len; i++) {
        bytes += g_array_index(rewrite->added, struct lm_new_file, i).size;
        rows += g_array_index(rewrite->added, struct lm_new_file, i).records;
    }
    if (!dry_run) {
        lm_outcome_add_int(outcome, "snapshot", compaction->attempt.snapshot_id);
        lm_outcome_add_int(outcome, "files", rewrite->added->len);
        lm_outcome_add_int(outcome, "rows", rows);
        lm_outcome_add_int(outcome, "bytes", bytes);
    }
    lm_outcome_add_int(outcome, "removed", g_hash_table_size(rewrite->sources));
    lm_outcome_add_int(outcome, "removed-bytes", rewrite->source_bytes);
    if (has_published_names(rewrite))
        lm_outcome_note(outcome, "the new files have other names, so mode=update and remove= won't "
                                 "find the published ones, nor will an append notice a repeat");
}

static enum lm_code report_unchanged(const struct compaction *compaction)
{
    lm_outcome_add_int(compaction->request->outcome, "removed", 0);
    lm_outcome_add(compaction->request->outcome, "unchanged", "yes");
    return LM_OK;
}

static enum lm_code compact(struct compaction *compaction,
                            const struct lm_maintenance_options *options, struct lm_error *err)
{
    const struct lm_request *request = compaction->request;
    LM_TRY(lm_transaction_reload(&compaction->transaction, err));
    struct lm_table *table = compaction->transaction.table;
    if (!table)
        return lm_fail(err, LM_NOT_FOUND, "the dataset has never been published");
    LM_TRY(lm_publisher_check_writable(request->publisher, table, err));
    if (lm_table_is_fileset(table))
        return lm_fail(err, LM_INVALID,
                       "a file set's files are kept as they were published; only a table's rows "
                       "can be compacted");
    const struct lm_snapshot_ref *ref = lm_metadata_ref(table->metadata, compaction->branch);
    if (options->branch && !(ref && ref->is_branch))
        return lm_fail(err, LM_NOT_FOUND, "no branch \"%s\"; refs/ lists them", options->branch);
    const struct lm_snapshot *head =
        ref ? lm_metadata_snapshot(table->metadata, ref->snapshot_id) : NULL;
    if (!head)
        return report_unchanged(compaction);
    LM_TRY(lm_rewrite_plan(&compaction->rewrite, table, head, options->path, err));
    if (g_hash_table_size(compaction->rewrite.sources) == 0)
        return report_unchanged(compaction);
    if (!options->dry_run)
        LM_TRY(rewrite_and_commit(compaction, err));
    report(compaction, options->dry_run);
    return LM_OK;
}

enum lm_code lm_compact(const struct lm_request *request,
                        const struct lm_maintenance_options *options, struct lm_error *err)
{
    static const struct lm_transaction_steps steps = {.build = build, .judge = judge};
    struct lm_activity *activity = lm_request_activity(request);
    struct compaction compaction = {
        .transaction = {.steps = &steps, .dataset = request->dataset},
        .request = request,
        .branch = options->branch ?: LM_MAIN_BRANCH,
        .rewrite = {.dataset = request->dataset, .progress = &activity->progress},
        .attempt = {.snapshot_id = lm_random_id()}};
    activity->compactions++;
    enum lm_code code = compact(&compaction, options, err);
    activity->compactions--;
    activity->progress.phase = NULL;
    lm_rewrite_clear(&compaction.rewrite);
    lm_attempt_clear(&compaction.attempt);
    lm_transaction_clear(&compaction.transaction);
    return code;
}
