/* deep=yes: the contract on every staged value, and its keys against the rows that stay. */
#include "lakemount/cache/source.h"
#include "lakemount/lake/version.h"
#include "lakemount/rows/stream.h"
#include "publish/job.h"

static struct lm_field *key_columns(const struct lm_contract *contract, const struct lm_field *root)
{
    struct lm_field *columns = lm_field_new(root->id, root->name, true, root->type);
    for (guint i = 0; i < contract->keys->len; i++) {
        const struct lm_contract_key *key = contract->keys->pdata[i];
        for (size_t j = 0; j < key->count; j++) {
            const struct lm_field *field =
                lm_field_child(root, contract->fields[key->fields[j]].name);
            if (field && !lm_field_child(columns, field->name))
                g_ptr_array_add(columns->children, lm_field_copy(field));
        }
    }
    return columns;
}

enum lm_code lm_table_load_keys(const struct lm_job *job, const struct lm_tree *tree,
                                GPtrArray *files, const struct lm_row_reading *reading,
                                struct lm_error *err)
{
    g_autoptr(lm_field) columns = key_columns(reading->input.contract, reading->columns);
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    for (guint i = 0; i < files->len; i++)
        g_ptr_array_add(entries, (void *)((const struct lm_file *)files->pdata[i])->entry);
    LM_SCOPED struct lm_scan *scan = NULL;
    LM_TRY(lm_tree_scan(lm_dataset_lake(job->request->dataset), job->plan.table, tree, columns,
                        &scan, err));
    struct lm_row_stream_options options = {
        .scan = scan, .entries = (const void *)entries->pdata, .count = entries->len};
    g_autoptr(lm_row_stream) stream = NULL;
    LM_TRY(lm_row_stream_new(&options, &stream, err));
    for (;;) {
        LM_SCOPED_PIECE struct lm_row_piece piece = {0};
        LM_TRY(lm_as_io_error(lm_row_stream_next(stream, &piece, err), err));
        if (piece.rows == 0)
            return LM_OK;
        LM_TRY(lm_check_keys(reading->checker,
                             &(struct lm_checked_batch){.columns = columns, .rows = piece.batch},
                             err));
    }
}

static enum lm_code read_published(const struct lm_job *job, const struct lm_tree *tree,
                                   const struct lm_file *file, const struct lm_row_reading *reading,
                                   struct lm_error *err)
{
    g_autofree char *path = lm_tree_path(tree, file);
    bool is_csv = lm_input_is_csv(path);
    if (!is_csv && !lm_is_parquet_name(path))
        return LM_OK;
    struct lm_object object;
    lm_tree_object(tree, file, &object);
    struct lm_byte_source source = {0};
    enum lm_code code =
        lm_cache_source_open(job->loader->cache, job->plan.table->store, &object, &source, err);
    if (code == LM_OK)
        code =
            lm_read_rows(reading, is_csv ? LM_ROWS_TEXT : LM_ROWS_PARQUET,
                         &(struct lm_staged_file){.path = path, .size = object.size}, source, err);
    lm_cache_source_close(source);
    g_free((char *)object.location);
    if (code == LM_INVALID)
        return lm_error_wrap(err, "among the files published earlier");
    return lm_as_io_error(code, err);
}

enum lm_code lm_fileset_load_keys(const struct lm_job *job, const struct lm_tree *tree,
                                  GPtrArray *files, const struct lm_row_reading *reading,
                                  struct lm_error *err)
{
    for (guint i = 0; i < files->len; i++)
        LM_TRY(read_published(job, tree, files->pdata[i], reading, err));
    return LM_OK;
}

static enum lm_code load_keys(const struct lm_job *job, const struct lm_row_reading *reading,
                              struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    LM_SCOPED struct lm_tree *tree = NULL;
    if (plan->tree)
        tree = lm_ref(plan->tree);
    else
        LM_TRY(lm_job_tree(job, lm_plan_parent(plan), &tree, err));
    g_autoptr(GPtrArray) staying = g_ptr_array_new();
    for (struct lm_file *file = tree->files; file < tree->files + tree->file_count; file++) {
        if (file->entry->content == LM_DATA &&
            !(plan->removed && g_hash_table_contains(plan->removed, file)))
            g_ptr_array_add(staying, file);
    }
    return job->kind->load_keys(job, tree, staying, reading, err);
}

enum lm_code lm_job_check_deeply(struct lm_job *job, struct lm_error *err)
{
    struct lm_inspection *inspection = job->inspection;
    const struct lm_contract *contract = inspection->contract;
    if (!contract || contract->field_count == 0) {
        lm_note(inspection->notes, "deep=yes checked nothing, as no contract lists fields");
        return LM_OK;
    }
    bool has_keys = contract->keys->len > 0;
    bool has_old_keys = has_keys && job->plan.mode != LM_MODE_REPLACE && lm_plan_parent(&job->plan);
    if (!has_old_keys && (inspection->checked_deeply || job->sources->len == job->contents.count))
        return LM_OK;
    g_autoptr(lm_row_checker) checker = lm_row_checker_new(contract, job->stage->fd);
    const struct lm_field *columns = job->plan.spec ? lm_job_schema(job)->root : NULL;
    struct lm_row_reading reading = {
        .input = {contract, columns, lm_dataset_options(job->request->dataset)->budget,
                  inspection->notes, !job->plan.table || job->plan.table->draft},
        .columns = columns,
        .checker = checker,
        .is_kept = true};
    if (has_old_keys)
        LM_TRY(load_keys(job, &reading, err));
    for (size_t i = 0; i < job->contents.count; i++) {
        const struct lm_staged_file *file = &job->contents.files[i];
        reading.is_kept = !inspection->converts || !inspection->converts[i];
        /* Only keys are left to check in CSV and in converted files. */
        bool is_checked = !reading.is_kept || lm_input_is_csv(file->path);
        if (is_checked ? has_keys : lm_staged_is_parquet(job->stage->fd, file))
            LM_TRY(lm_as_refusal(lm_staged_read_rows(&reading, job->stage->fd, file, err), err));
    }
    inspection->checked_deeply = true;
    return LM_OK;
}
