/* The checks of a publish that depend on the state of the table. */
#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

static enum lm_code scan_stage(struct lm_job *job, const struct lm_table *table,
                               struct lm_error *err)
{
    const struct lm_publish_options *options = &job->options;
    enum lm_kind kind = table ? lm_kind_of(table) : options->kind;
    if (options->convert && kind == LM_KIND_FILES)
        return lm_fail(
            err, LM_INVALID,
            "convert=yes makes a table, but a file set keeps its files as they are; leave "
            "it out, or publish to a new dataset%s",
            options->kind == LM_KIND_FILES ? " without kind=files" : "");
    if (options->convert)
        kind = LM_KIND_TABLE;
    /* A second scan follows another writer's first publish, which may have chosen otherwise. */
    enum lm_kind wanted = job->contents.kind ? job->contents.kind : options->kind;
    if (table && wanted != LM_KIND_UNSTATED && wanted != kind)
        return lm_fail(err, LM_INVALID,
                       "the dataset is of kind=%s, which its first publish decided; publish "
                       "kind=%s to a new dataset",
                       lm_kind_name(kind), lm_kind_name(wanted));
    if (job->contents.kind)
        return LM_OK;
    LM_TRY(lm_contents_scan(job->stage, kind, &job->contents, err));
    job->kind = lm_kind_ops_of(job->contents.kind);
    if (options->convert)
        lm_job_stop_checksums(job);

    const struct lm_contents *contents = &job->contents;
    if (options->files.given && (size_t)options->files.count != contents->count)
        return lm_fail(err, LM_INVALID,
                       "files=%" PRId64 ", but the stage has %zu (and %u skipped); finish copying, "
                       "or correct the count",
                       options->files.count, contents->count, contents->skipped->len);
    bool is_empty = contents->count == 0 && !options->empty && options->removals->len == 0;
    if (is_empty && contents->contract)
        return lm_fail(err, LM_INVALID,
                       "the stage has a contract but no files; to change only the contract, add "
                       "mode=append empty=yes");
    if (is_empty)
        return lm_fail(err, LM_INVALID,
                       "the stage has no files to publish (%u skipped); add empty=yes if that is "
                       "meant",
                       contents->skipped->len);
    if (contents->kind == LM_KIND_FILES && options->partition)
        return lm_fail(err, LM_INVALID,
                       "partition= is for tables; a file set's partitions are its directories");
    return LM_OK;
}

/* -1 if the summary does not say. */
static int64_t count_files(const struct lm_job *job, const struct lm_snapshot *snapshot)
{
    int64_t count = 0;
    if (snapshot &&
        !lm_parse_int64(lm_snapshot_summary(snapshot, job->kind->file_count_key), &count))
        return -1;
    return count;
}

static enum lm_code choose_mode(struct lm_job *job, struct lm_error *err)
{
    const struct lm_snapshot *parent = lm_plan_parent(&job->plan);
    job->plan.mode = job->options.mode;
    if (job->plan.mode != LM_MODE_UNSTATED)
        return LM_OK;
    job->plan.mode = LM_MODE_REPLACE;
    if (count_files(job, parent) == 0 || lm_text_equal(lm_snapshot_publish_mode(parent), "replace"))
        return LM_OK;
    const char *mode = lm_snapshot_summary(parent, LM_SUMMARY_MODE);
    const char *engine = lm_snapshot_summary(parent, "engine-name");
    return lm_fail(err, LM_INVALID,
                   "mode= is required: give mode=append, mode=update, mode=replace or "
                   "mode=partitions. The last version was made by %s%.80s, so replace is not assumed",
                   mode ? "lakemount's " : "", mode ?: engine ?: "another writer");
}

static enum lm_code check_mode(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    enum lm_mode mode = job->options.mode;
    if (job->options.removals->len > 0 && mode != LM_MODE_APPEND && mode != LM_MODE_UPDATE)
        return lm_fail(err, LM_INVALID, "remove= goes with mode=append or mode=update; add one");
    LM_TRY(choose_mode(job, err));
    if (plan->mode != LM_MODE_REPLACE)
        return LM_OK;
    plan->removed_count = count_files(job, lm_plan_parent(plan));
    return lm_job_base(job) == plan->parent || job->options.force ? LM_OK
                                                                  : lm_job_stale(job, "", err);
}

/* Files made under one contract version may pass the next one's checks and still mean otherwise:
 * roubles where kopecks are now expected. A staged contract says for itself what they mean. */
static enum lm_code check_contract_base(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    int64_t base = lm_job_base(job);
    if (base == LM_NO_SNAPSHOT || job->contents.contract || job->options.force)
        return LM_OK;
    int then = 0;
    int now = 0;
    lm_contract_in_force(plan->table, base, &then);
    lm_contract_in_force(plan->table, plan->parent, &now);
    bool expired = !lm_metadata_snapshot(plan->table->metadata, base);
    if (then == now || (then == 0 && !(expired && now > 1)))
        return LM_OK;
    return lm_fail(err, LM_CONFLICT,
                   "the dataset %s to contract version %d since this work began; if the files "
                   "follow info/contract.json, add force=yes",
                   expired ? "may have moved" : "has moved", now);
}

static char *inspected_state(const struct lm_plan *plan)
{
    GString *state = g_string_new(lm_mode_name(plan->mode));
    if (!plan->table)
        return g_string_free(state, FALSE);
    const struct lm_metadata *metadata = plan->table->metadata;
    const struct lm_snapshot *parent = lm_plan_parent(plan);
    int version = 0;
    const char *contract = lm_contract_in_force(plan->table, plan->parent, &version);
    g_string_append_printf(state, " %s %d %d %u %d %d %d %d %s",
                           metadata->uuid ? metadata->uuid : "", metadata->format_version,
                           metadata->schema->id, metadata->schemas->len, metadata->spec->id,
                           metadata->last_column_id, version,
                           parent ? lm_contract_version_of(parent) : -1, contract ? contract : "");
    g_autoptr(GList) keys =
        g_list_sort(g_hash_table_get_keys(metadata->properties), (GCompareFunc)g_strcmp0);
    for (const GList *key = keys; key; key = key->next)
        g_string_append_printf(state, "\n%s=%s", (const char *)key->data,
                               (const char *)g_hash_table_lookup(metadata->properties, key->data));
    return g_string_free(state, FALSE);
}

enum lm_code lm_as_refusal(enum lm_code code, struct lm_error *err)
{
    return code == LM_CORRUPT || code == LM_UNSUPPORTED ? err->code = LM_INVALID : code;
}

/* Reading a large CSV again after each lost race would lose the next one too. */
static enum lm_code inspect(struct lm_job *job, struct lm_error *err)
{
    g_autofree char *state = inspected_state(&job->plan);
    if (lm_text_equal(state, job->inspected_state))
        return LM_OK;
    const struct lm_publish_options *options = &job->options;
    struct lm_inspect_request request = {
        .stage_fd = job->stage->fd,
        .files = job->contents.files,
        .file_count = job->contents.count,
        .staged_contract = job->contents.contract,
        .table = job->plan.table,
        .head = job->plan.parent,
        .partition = options->partition,
        .to_main = g_str_equal(options->branch, LM_MAIN_BRANCH),
        .replaces_all = job->plan.mode == LM_MODE_REPLACE,
        .evolve = options->evolve,
        .breaking = options->breaking,
        .convert = options->convert,
        .deep = options->deep,
        .budget = lm_dataset_options(job->request->dataset)->budget,
    };
    struct lm_inspection *inspection = NULL;
    LM_TRY(lm_as_refusal(lm_inspect(&request, job->kind->inspect, &inspection, err), err));
    /* A draft's types were chosen by the inspection before this one. */
    if (job->inspection && job->plan.table && job->plan.table->draft)
        lm_inspection_inherit(inspection, job->inspection);
    lm_inspection_free(job->inspection);
    job->inspection = inspection;
    job->files = job->contents.files;
    job->entries = inspection->files;
    job->file_count = job->contents.count;
    g_free(job->inspected_state);
    job->inspected_state = g_steal_pointer(&state);
    return LM_OK;
}

static enum lm_code check_on(struct lm_job *job, struct lm_table *table, struct lm_error *err)
{
    LM_TRY(lm_publisher_check_writable(job->request->publisher, table, err));
    if (!table && job->options.must_exist)
        return lm_fail(
            err, LM_NOT_FOUND,
            "the dataset does not exist, and create=no forbids making it; check its name");
    LM_TRY(scan_stage(job, table, err));
    LM_TRY(lm_plan_begin(job, table, err));
    LM_TRY(check_mode(job, err));
    LM_TRY(check_contract_base(job, err));
    LM_TRY(inspect(job, err));
    if (table || job->dry_run)
        return LM_OK;
    enum lm_code code = job->kind->create(job, err);
    if (code == LM_EXISTS || code == LM_CONFLICT)
        return err->code = LM_EXISTS;
    LM_TRY(lm_as_io_error(code, err));
    /* A server may have numbered a table's fields its own way. */
    return job->inspection->schema ? inspect(job, err) : LM_OK;
}

enum lm_code lm_job_check(struct lm_job *job, struct lm_error *err)
{
    struct lm_transaction *transaction = &job->transaction;
    const struct lm_table *planned = job->plan.table;
    enum lm_code code = LM_OK;
    if (!planned || (planned != transaction->table && (transaction->table || !planned->draft)))
        code = check_on(job, transaction->table, err);
    if (code == LM_EXISTS) {
        /* Another writer has just registered the table. */
        struct lm_error failure;
        if (lm_transaction_reload(transaction, &failure) != LM_OK || !transaction->table)
            return lm_as_io_error(code, err);
        code = check_on(job, transaction->table, err);
    }
    if (!transaction->table)
        transaction->table = lm_ref(job->plan.table);
    return code;
}

const struct lm_schema *lm_job_schema(const struct lm_job *job)
{
    return job->inspection->schema ?: job->plan.table->metadata->schema;
}

/* A new branch, contract or column is a change, whatever the files hold. */
bool lm_job_may_skip_commit(const struct lm_job *job)
{
    /* An unanswered commit may still land, so it has to be sent again or beaten. */
    if (!job->options.if_changed || job->transaction.in_doubt)
        return false;
    const struct lm_plan *plan = &job->plan;
    if (!lm_plan_parent(plan) || !lm_metadata_ref(plan->table->metadata, job->options.branch))
        return false;
    return !job->inspection->schema &&
           (!job->contents.contract ||
            lm_text_equal(lm_properties_get(job->inspection->summary, LM_SUMMARY_CONTRACT),
                          lm_snapshot_summary(lm_plan_parent(plan), LM_SUMMARY_CONTRACT)));
}

enum lm_code lm_job_place(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    if (plan->placed)
        return LM_OK;
    LM_TRY(job->kind->place(job, err));
    if (plan->mode == LM_MODE_PARTITIONS || plan->mode == LM_MODE_UPDATE ||
        job->options.removals->len > 0)
        LM_TRY(lm_job_select_removed(job, err));
    if (plan->mode == LM_MODE_UPDATE)
        LM_TRY(lm_job_check_update(job, err));
    LM_TRY(lm_job_check_names(job, err));
    if (!plan->unchanged && plan->removed_count == (int64_t)job->file_count &&
        lm_job_may_skip_commit(job))
        LM_TRY(job->kind->compare(job, &plan->unchanged, err));
    if (job->options.deep && !plan->unchanged)
        LM_TRY(lm_job_check_deeply(job, err));
    plan->placed = true;
    return LM_OK;
}
