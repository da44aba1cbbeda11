/* What a publish and a restore share. */
#include "publish/job.h"

#include <inttypes.h>

#include "lakemount/base/random.h"

const char *const lm_mode_names[] = {"replace", "append", "partitions", "update", NULL};

const char *lm_mode_name(enum lm_mode mode)
{
    return lm_mode_names[mode - LM_MODE_REPLACE];
}

const char *lm_kind_name(enum lm_kind kind)
{
    return lm_kind_names[kind - LM_KIND_TABLE];
}

enum lm_kind lm_kind_of(const struct lm_table *table)
{
    return lm_table_is_fileset(table) ? LM_KIND_FILES : LM_KIND_TABLE;
}

const struct lm_kind_ops *lm_kind_ops_of(enum lm_kind kind)
{
    return kind == LM_KIND_FILES ? &lm_fileset_ops : &lm_table_ops;
}

static void clear_plan(struct lm_plan *plan)
{
    g_clear_pointer(&plan->paths, g_ptr_array_unref);
    g_clear_pointer(&plan->removed, g_hash_table_unref);
    g_clear_pointer(&plan->lists, g_ptr_array_unref);
    g_clear_pointer(&plan->restored, g_ptr_array_unref);
    g_free(plan->kept);
    lm_unref(plan->tree);
    lm_unref(plan->source);
    lm_unref(plan->table);
    *plan = (struct lm_plan){.parent = LM_NO_SNAPSHOT};
}

void lm_job_init(struct lm_job *job, const struct lm_transaction_steps *steps,
                 const struct lm_request *request, const struct lm_publish_options *options)
{
    *job = (struct lm_job){.transaction = {.steps = steps, .dataset = request->dataset},
                           .request = request,
                           .loader = &lm_dataset_options(request->dataset)->loader,
                           .options = *options,
                           .sources = g_ptr_array_new(),
                           .journal.attempt.snapshot_id = lm_random_id()};
    job->options.branch = options->branch ?: LM_MAIN_BRANCH;
}

void lm_job_clear(struct lm_job *job)
{
    clear_plan(&job->plan);
    g_ptr_array_unref(job->sources);
    lm_conversion_free(job->conversion);
    g_free(job->gathered_files);
    g_free(job->gathered_entries);
    lm_inspection_free(job->inspection);
    g_free(job->inspected_state);
    lm_upload_clear(&job->upload);
    lm_journal_clear(&job->journal);
    lm_contents_clear(&job->contents);
    lm_transaction_clear(&job->transaction);
}

enum lm_code lm_plan_begin(struct lm_job *job, struct lm_table *table, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    lm_ref(table);
    clear_plan(plan);
    plan->table = table;
    plan->paths = g_ptr_array_new_with_free_func(g_free);
    const char *branch = job->options.branch;
    const struct lm_snapshot_ref *ref = table ? lm_metadata_ref(table->metadata, branch) : NULL;
    if (ref && !ref->is_branch)
        return lm_fail(err, LM_INVALID, "%s is a tag, which never moves; name a branch", branch);
    if (!ref)
        LM_TRY(lm_name_check("branch", branch, err));
    if (table)
        plan->parent = ref ? ref->snapshot_id : table->metadata->current_snapshot_id;
    if (plan->parent != LM_NO_SNAPSHOT && !lm_plan_parent(plan))
        return lm_fail(err, LM_CORRUPT, "%s points at snapshot %" PRId64 ", which the table lacks",
                       branch, plan->parent);
    return lm_expectation_check(job->options.expect, branch, plan->parent, err);
}

const struct lm_snapshot *lm_plan_parent(const struct lm_plan *plan)
{
    return plan->table ? lm_metadata_snapshot(plan->table->metadata, plan->parent) : NULL;
}

bool lm_plan_only_adds(const struct lm_plan *plan)
{
    return plan->mode == LM_MODE_APPEND && !plan->removed;
}

enum lm_code lm_job_tree(const struct lm_job *job, const struct lm_snapshot *snapshot,
                         struct lm_tree **tree, struct lm_error *err)
{
    struct lm_lake *lake = lm_dataset_lake(job->request->dataset);
    return lm_as_io_error(lm_tree_get(lake, job->plan.table, snapshot, tree, err), err);
}

enum lm_code lm_job_build(struct lm_job *job, GHashTable *summary, struct lm_commit **commit,
                          struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    struct lm_change change = {
        .snapshot_id = job->journal.attempt.snapshot_id,
        .branch = job->options.branch,
        .parent_id = plan->parent,
        .schema = plan->table->metadata->schema,
        .remove_all = plan->mode == LM_MODE_REPLACE,
        .summary = summary,
    };
    *commit = lm_commit_new(plan->table);
    lm_attempt_begin(&job->journal.attempt, plan->table, job->options.branch);
    return lm_as_io_error(job->kind->write(job, &change, *commit, err), err);
}
