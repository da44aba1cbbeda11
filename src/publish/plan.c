/* The checks of a publish that depend on the state of the table. */
#include <inttypes.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

void lm_plan_clear(struct lm_plan *plan)
{
    lm_scope_free(plan->scope);
    if (plan->lists)
        g_ptr_array_unref(plan->lists);
    g_free(plan->kept);
    lm_unref(plan->table);
    *plan = (struct lm_plan){.parent = LM_NO_SNAPSHOT};
}

bool lm_job_is_fileset(const struct lm_job *job)
{
    return job->contents.kind == LM_KIND_FILES;
}

const struct lm_snapshot *lm_plan_parent(const struct lm_plan *plan)
{
    return plan->table ? lm_metadata_snapshot(plan->table->metadata, plan->parent) : NULL;
}

const struct lm_spec *lm_job_spec(const struct lm_job *job)
{
    if (lm_job_is_fileset(job))
        return NULL;
    return job->plan.table ? job->plan.table->metadata->spec : job->inspection->spec;
}

static enum lm_code scan_stage(struct lm_job *job, struct lm_error *err)
{
    const struct lm_publish_options *options = &job->options;
    const struct lm_table *table = job->plan.table;
    enum lm_kind kind = options->kind;
    if (table)
        kind = lm_table_is_fileset(table) ? LM_KIND_FILES : LM_KIND_TABLE;
    /* A second scan follows another writer's first publish, which may have chosen otherwise. */
    enum lm_kind wanted = job->contents.kind ? job->contents.kind : options->kind;
    if (table && wanted != LM_KIND_UNSTATED && wanted != kind)
        return lm_fail(err, LM_INVALID,
                       "the dataset is of kind=%s, which its first publish decided; publish "
                       "kind=%s to a new dataset",
                       lm_kind_name(kind), lm_kind_name(wanted));
    if (job->contents.kind)
        return LM_OK;
    LM_TRY(lm_contents_scan(job->stage->fd, kind, &job->contents, err));

    const struct lm_contents *contents = &job->contents;
    if (options->files.given && (size_t)options->files.count != contents->count)
        return lm_fail(err, LM_INVALID,
                       "files=%" PRId64 ", but the stage has %zu (and %u skipped); finish copying, "
                       "or correct the count",
                       options->files.count, contents->count, contents->skipped->len);
    if (contents->count == 0 && !options->empty && contents->contract)
        return lm_fail(err, LM_INVALID,
                       "the stage has a contract but no files; to change only the contract, add "
                       "mode=append empty=yes");
    if (contents->count == 0 && !options->empty)
        return lm_fail(err, LM_INVALID,
                       "the stage has no files to publish (%u skipped); add empty=yes if that is "
                       "meant",
                       contents->skipped->len);
    if (lm_job_is_fileset(job) && options->partition)
        return lm_fail(err, LM_INVALID,
                       "partition= is for tables; a file set's partitions are its directories");
    return LM_OK;
}

static enum lm_code find_parent(struct lm_job *job, struct lm_error *err)
{
    const char *branch = job->options.branch;
    const struct lm_metadata *metadata = job->plan.table ? job->plan.table->metadata : NULL;
    const struct lm_snapshot_ref *ref = metadata ? lm_metadata_ref(metadata, branch) : NULL;
    if (ref && !ref->is_branch)
        return lm_fail(err, LM_INVALID, "%s is a tag, which never moves; name a branch", branch);
    if (!ref)
        LM_TRY(lm_name_check("branch", branch, err));
    if (metadata)
        job->plan.parent = ref ? ref->snapshot_id : metadata->current_snapshot_id;
    if (job->plan.parent != LM_NO_SNAPSHOT && !lm_plan_parent(&job->plan))
        return lm_fail(err, LM_CORRUPT, "%s points at snapshot %" PRId64 ", which the table lacks",
                       branch, job->plan.parent);
    return lm_expectation_check(job->options.expect, branch, job->plan.parent, err);
}

/* -1 if the summary does not say. */
static int64_t count_files(const struct lm_job *job, const struct lm_snapshot *snapshot)
{
    int64_t count = 0;
    const char *key = lm_job_is_fileset(job) ? LM_SUMMARY_FILES : "total-data-files";
    if (snapshot && !lm_parse_int64(lm_snapshot_summary(snapshot, key), &count))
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
    if (count_files(job, parent) == 0 ||
        lm_text_equal(lm_snapshot_summary(parent, LM_SUMMARY_MODE), "replace"))
        return LM_OK;
    return lm_fail(
        err, LM_INVALID,
        "mode= is required, since the last version was not a replace of ours; use "
        "mode=append to add, mode=replace to drop all that is there, or mode=partitions");
}

/* What the caller's run has read of ref, else what the stage was made on. */
static int64_t base_of_ref(const struct lm_job *job, const char *ref)
{
    const struct lm_request *request = job->request;
    int64_t staged_on = lm_json_int(job->stage->base, ref, LM_NO_SNAPSHOT);
    struct lm_run_base base;
    if (!lm_pins_base(request->publisher->pins, request->caller, request->dataset, ref, &base))
        return staged_on;
    /* One worker's commit says nothing for a stage that another had begun before it. */
    bool begun_before =
        base.committed &&
        (staged_on == LM_NO_SNAPSHOT || base.snapshot_id == job->plan.parent ||
         lm_metadata_is_ancestor(job->plan.table->metadata, staged_on, base.snapshot_id));
    return begun_before ? staged_on : base.snapshot_id;
}

/* What the writer took the branch to be. One that did not exist would have started from main. */
static int64_t writers_base(const struct lm_job *job)
{
    const char *refs[] = {job->options.branch, LM_MAIN_BRANCH};
    for (size_t i = 0; job->plan.table && i < G_N_ELEMENTS(refs); i++) {
        int64_t id = base_of_ref(job, refs[i]);
        if (id != LM_NO_SNAPSHOT && lm_metadata_ref(job->plan.table->metadata, refs[i]))
            return id;
    }
    return LM_NO_SNAPSHOT;
}

void lm_job_advance_base(const struct lm_job *job)
{
    const struct lm_request *request = job->request;
    struct lm_pins *pins = request->publisher->pins;
    const char *branch = job->options.branch;
    struct lm_run_base base;
    bool is_new = !lm_metadata_ref(job->plan.table->metadata, branch);
    if (!lm_pins_base(pins, request->caller, request->dataset, branch, &base) &&
        !(is_new && lm_pins_base(pins, request->caller, request->dataset, LM_MAIN_BRANCH, &base)))
        return;
    /* A rebased commit carries other writers' files, which the run has not read. */
    if (job->plan.mode == LM_MODE_REPLACE || base.snapshot_id == job->plan.parent)
        base = (struct lm_run_base){.snapshot_id = job->journal.attempt.snapshot_id,
                                    .committed = true};
    lm_pins_set_base(pins, request->caller, request->dataset, branch, base);
}

static enum lm_code stale(const struct lm_job *job, int64_t base, const char *what,
                          struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT,
                   "%s has moved from %s to %s since this work began%s; make the stage again from "
                   "the new version, or add force=yes to replace it",
                   job->options.branch, lm_snapshot_phrase(base).text,
                   lm_snapshot_phrase(job->plan.parent).text, what);
}

static enum lm_code check_replace(struct lm_job *job, struct lm_error *err)
{
    int64_t base = writers_base(job);
    job->plan.removed_files = count_files(job, lm_plan_parent(&job->plan));
    if (base == job->plan.parent || job->options.force)
        return LM_OK;
    return stale(job, base, "", err);
}

static enum lm_code check_partitions(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    plan->scope = lm_scope_new(job);
    struct lm_partition_fingerprint now = {0};
    LM_TRY(lm_scope_survey(job, lm_plan_parent(plan), &now, err));
    plan->removed_files = now.files;
    int64_t base = writers_base(job);
    if (base == plan->parent || job->options.force)
        return LM_OK;
    const struct lm_snapshot *snapshot = lm_metadata_snapshot(plan->table->metadata, base);
    if (!snapshot && base != LM_NO_SNAPSHOT)
        return stale(job, base, ", and the earlier one has expired", err);
    struct lm_partition_fingerprint then = {0};
    enum lm_code code = lm_scope_survey(job, snapshot, &then, err);
    if (code != LM_OK && code != LM_INVALID)
        return code;
    if (code == LM_INVALID || then.files != now.files || then.fingerprint != now.fingerprint)
        return stale(job, base, ", changing partitions that the stage replaces", err);
    return LM_OK;
}

/* Files made under one contract version may pass the next one's checks and still mean otherwise:
 * roubles where kopecks are now expected. A staged contract says for itself what they mean. */
static enum lm_code check_contract_base(const struct lm_job *job, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    int64_t base = writers_base(job);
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
        .is_fileset = lm_job_is_fileset(job),
        .table = job->plan.table,
        .head = job->plan.parent,
        .partition = options->partition,
        .to_main = g_str_equal(options->branch, LM_MAIN_BRANCH),
        .replaces_all = job->plan.mode == LM_MODE_REPLACE,
        .evolve = options->evolve,
        .breaking = options->breaking,
    };
    struct lm_inspection *inspection = NULL;
    enum lm_code code = lm_inspect(&request, &inspection, err);
    if (code != LM_OK)
        return code == LM_CORRUPT || code == LM_UNSUPPORTED ? err->code = LM_INVALID : code;
    g_clear_pointer(&job->inspection, lm_inspection_free);
    job->inspection = inspection;
    g_free(job->inspected_state);
    job->inspected_state = g_steal_pointer(&state);
    return LM_OK;
}

static enum lm_code create_draft(struct lm_job *job, const struct lm_table_definition *definition,
                                 struct lm_error *err)
{
    const struct lm_request *request = job->request;
    return lm_catalog_create(lm_dataset_options(request->dataset)->catalog,
                             lm_dataset_name(request->dataset), definition, &job->plan.table, err);
}

static enum lm_code create_fileset_draft(struct lm_job *job, struct lm_error *err)
{
    struct lm_schema *schema = lm_fileset_schema();
    struct lm_spec *spec = lm_spec_new(0);
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_set(properties, LM_PROPERTY_FILESET, "1");
    enum lm_code code =
        create_draft(job, &(struct lm_table_definition){schema, spec, properties}, err);
    lm_spec_free(spec);
    lm_schema_free(schema);
    return code;
}

static enum lm_code draft(struct lm_job *job, struct lm_error *err)
{
    if (lm_job_is_fileset(job))
        return create_fileset_draft(job, err);
    struct lm_table_definition definition = {job->inspection->schema, job->inspection->spec, NULL};
    return create_draft(job, &definition, err);
}

static enum lm_code plan_change(struct lm_job *job, bool may_draft, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    LM_TRY(lm_publisher_check_writable(job->request->publisher, plan->table, err));
    LM_TRY(scan_stage(job, err));
    LM_TRY(find_parent(job, err));
    LM_TRY(choose_mode(job, err));
    if (plan->mode == LM_MODE_REPLACE)
        LM_TRY(check_replace(job, err));
    LM_TRY(check_contract_base(job, err));
    LM_TRY(inspect(job, err));
    if (!plan->table && may_draft) {
        enum lm_code code = draft(job, err);
        if (code != LM_OK)
            return code == LM_EXISTS || code == LM_CONFLICT ? err->code = LM_EXISTS
                                                            : lm_as_io_error(code, err);
        /* A server may have numbered the fields its own way. */
        if (!lm_job_is_fileset(job))
            LM_TRY(inspect(job, err));
    }
    if (lm_job_is_fileset(job))
        LM_TRY(lm_job_load_lists(job, err));
    if (plan->mode == LM_MODE_PARTITIONS)
        LM_TRY(check_partitions(job, err));
    LM_TRY(lm_job_check_names(job, err));
    return lm_job_is_fileset(job) ? lm_job_match_objects(job, err) : LM_OK;
}

static enum lm_code plan_on(struct lm_job *job, struct lm_table *table, bool may_draft,
                            struct lm_error *err)
{
    lm_ref(table);
    lm_plan_clear(&job->plan);
    job->plan.table = table;
    return plan_change(job, may_draft, err);
}

enum lm_code lm_job_plan(struct lm_job *job, struct lm_table *table, bool may_draft,
                         struct lm_error *err)
{
    const struct lm_table *planned = job->plan.table;
    if (planned && (planned == table || (!table && planned->draft)))
        return LM_OK;
    enum lm_code code = plan_on(job, table, may_draft, err);
    if (code != LM_EXISTS)
        return code;
    /* Another writer has just registered the table. */
    LM_SCOPED struct lm_table *registered = NULL;
    struct lm_error failure;
    if (lm_load_for_commit(job->request->dataset, &registered, &failure) != LM_OK || !registered)
        return lm_as_io_error(code, err);
    return plan_on(job, registered, may_draft, err);
}
