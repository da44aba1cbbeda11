/* Two passes over a table's staged files, holding one footer at a time: the first settles the
 * schema and spec, and the second places each file in them. */
#include "publish/check/table.h"

#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/iceberg/provenance.h"

struct fitting {
    const struct lm_inspect_request *request;
    const struct lm_contract *contract;
    struct lm_inspection *inspection;
    struct lm_schema_plan plan;
    const struct lm_spec *spec;
    GHashTable *mapped_ids; /* fields that some file holds without an id */
    GPtrArray *differences; /* between the stored columns and the table's, as phrases */
    struct lm_metrics_sink metrics;
};

static void fitting_clear(struct fitting *fitting)
{
    lm_schema_plan_clear(&fitting->plan);
    g_hash_table_unref(fitting->mapped_ids);
    g_ptr_array_unref(fitting->differences);
    lm_unref(fitting->metrics.buffer);
}

static enum lm_code leave_to_conversion(struct fitting *fitting, size_t index)
{
    fitting->inspection->converts[index] = true;
    return LM_OK;
}

typedef enum lm_code (*file_step)(struct fitting *fitting, const struct lm_parquet_file *file,
                                  size_t index, struct lm_error *err);

static enum lm_code for_each_file(struct fitting *fitting, enum lm_parquet_depth depth,
                                  file_step step, struct lm_error *err)
{
    const struct lm_inspect_request *request = fitting->request;
    for (size_t i = 0; i < request->file_count; i++) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted while checking files");
        if (fitting->inspection->converts[i])
            continue;
        g_autoptr(lm_parquet_file) file = NULL;
        enum lm_code code =
            lm_parquet_file_read(request->stage_fd, &request->files[i], depth, &file, err);
        if (code == LM_OK) {
            lm_adopt_table_names(request->table, file, fitting->differences);
            code = step(fitting, file, i, err);
        } else if (request->convert && code != LM_CANCELLED) {
            code = leave_to_conversion(fitting, i);
        }
        if (code != LM_OK)
            return lm_error_wrap(err, "%s", request->files[i].path);
    }
    return LM_OK;
}

static enum lm_code take_schema(struct fitting *fitting, const struct lm_parquet_file *file,
                                size_t index, struct lm_error *err)
{
    enum lm_code code = lm_check_portable(file, err);
    if (!fitting->request->convert)
        return code == LM_OK ? lm_schema_plan_add_file(&fitting->plan, file, err) : code;
    return code == LM_OK && lm_schema_plan_try_file(&fitting->plan, file)
               ? LM_OK
               : leave_to_conversion(fitting, index);
}

/* The directories of the first file that has any. Files that lack them are refused later. */
static enum lm_code first_directories(const struct lm_inspect_request *request,
                                      GPtrArray **directories, struct lm_error *err)
{
    for (size_t i = 0;; i++) {
        LM_TRY(lm_directory_values(request->files[i].path, directories, err));
        if ((*directories)->len > 0 || i + 1 == request->file_count)
            return LM_OK;
        g_clear_pointer(directories, g_ptr_array_unref);
    }
}

static enum lm_code define_table(struct fitting *fitting, struct lm_error *err)
{
    const struct lm_inspect_request *request = fitting->request;
    if (request->file_count == 0)
        return lm_fail(err, LM_INVALID,
                       "a new table takes its schema from its files; stage a Parquet file, even "
                       "one with no rows");
    g_autoptr(GPtrArray) directories = NULL;
    g_autoptr(GPtrArray) terms = NULL;
    LM_TRY(first_directories(request, &directories, err));
    if (request->partition)
        LM_TRY(lm_partition_terms_parse(request->partition, &terms, err));
    else
        terms = lm_partition_terms_of(directories);
    for (size_t i = 0; i < terms->len; i++) {
        const struct lm_partition_term *term = terms->pdata[i];
        if (!lm_field_child(fitting->plan.schema->root, term->column) &&
            lm_directory_value_find(directories, term->column))
            LM_TRY(lm_schema_plan_add_column(
                &fitting->plan, term->column,
                lm_directory_column_type(fitting->contract, term->column), err));
    }
    LM_TRY(lm_schema_plan_finish(&fitting->plan, err));
    LM_TRY(lm_partition_terms_bind(terms, fitting->plan.schema, &fitting->inspection->spec, err));
    fitting->spec = fitting->inspection->spec;
    return LM_OK;
}

/* partition= is harmless if it says what the table already does, as a script's always will. */
static enum lm_code confirm_spec(const struct fitting *fitting, struct lm_error *err)
{
    g_autoptr(GPtrArray) terms = NULL;
    struct lm_spec *asked = NULL;
    LM_TRY(lm_partition_terms_parse(fitting->request->partition, &terms, err));
    LM_TRY(lm_partition_terms_bind(terms, fitting->plan.schema, &asked, err));
    g_autofree char *wanted = lm_spec_describe(asked, fitting->plan.schema);
    g_autofree char *actual = lm_spec_describe(fitting->spec, fitting->plan.schema);
    lm_spec_free(asked);
    if (strcmp(wanted, actual) == 0)
        return LM_OK;
    return lm_fail(
        err, LM_INVALID,
        "partition= applies to a first publish, and the table is already %s%s; leave it out",
        *actual ? "partitioned by " : "unpartitioned", actual);
}

static void bind_columns(struct fitting *fitting, const struct lm_placement *placement,
                         const struct lm_field *parent, const struct lm_column *group)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        const struct lm_column *column = lm_column_child(group, field->name);
        if (!column)
            continue;
        g_hash_table_insert(placement->columns_by_id, GINT_TO_POINTER(field->id), (void *)column);
        if (!column->node->has_id)
            g_hash_table_add(fitting->mapped_ids, GINT_TO_POINTER(field->id));
        if (column->node->physical == LM_PARQUET_INT96)
            lm_note(placement->notes,
                    "column \"%s\" is INT96, which has no bounds and which PyIceberg misreads "
                    "outside the years 1678 to 2261",
                    column->path);
        bind_columns(fitting, placement, field, column);
    }
}

static enum lm_code check_absent(struct fitting *fitting, const struct lm_placement *placement,
                                 const struct lm_new_file *out, const struct lm_field *field,
                                 struct lm_error *err)
{
    const struct lm_value *supplied = lm_partition_supplies(placement->spec, out, field->id);
    if (field->required && !(supplied && supplied->present))
        return lm_fail(err, LM_INVALID, "it lacks column \"%s\", which the table requires; add it",
                       field->name);
    if (supplied && supplied->present && !supplied->integer && supplied->real == 0 &&
        !supplied->length)
        lm_note(placement->notes,
                "PyIceberg 0.11 reads \"%s\" as null where only a directory gives it as 0, false "
                "or empty; write the column into those files",
                field->name);
    if (supplied)
        return LM_OK;
    lm_note(fitting->differences, "column \"%s\" is not in every file", field->name);
    lm_note(placement->notes, "column \"%s\" is missing from some files, where it reads as %s",
            field->name, lm_json_get(field->source, "initial-default") ? "its default" : "null");
    return LM_OK;
}

static enum lm_code check_required(struct fitting *fitting, const struct lm_placement *placement,
                                   const struct lm_new_file *out, const struct lm_field *parent,
                                   struct lm_error *err)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        const struct lm_column *column =
            g_hash_table_lookup(placement->columns_by_id, GINT_TO_POINTER(field->id));
        if (!column) {
            LM_TRY(check_absent(fitting, placement, out, field, err));
            continue;
        }
        if (field->required && !lm_column_has_no_nulls(placement->file->footer, column))
            return lm_fail(err, LM_INVALID,
                           "the table requires column \"%s\", but here it has nulls, or no "
                           "statistics to rule them out; fill them, or write it as not nullable",
                           column->path);
        LM_TRY(check_required(fitting, placement, out, field, err));
    }
    return LM_OK;
}

static enum lm_code place_file(struct fitting *fitting, const struct lm_parquet_file *file,
                               size_t index, struct lm_error *err)
{
    g_autoptr(GHashTable) columns_by_id = g_hash_table_new(NULL, NULL);
    struct lm_placement placement = {file, fitting->plan.schema, fitting->spec, columns_by_id,
                                     fitting->inspection->notes};
    struct lm_new_file *out = &fitting->inspection->files[index];
    out->format = LM_FORMAT_PARQUET;
    out->size = (int64_t)fitting->request->files[index].size;
    out->records = file->footer->rows;
    bind_columns(fitting, &placement, placement.schema->root, file->root);
    enum lm_code code = lm_prove_partition(&placement, out, err);
    if (code == LM_OK)
        code = check_required(fitting, &placement, out, placement.schema->root, err);
    if (code == LM_INVALID && fitting->request->convert)
        return leave_to_conversion(fitting, index);
    LM_TRY(code);
    g_autoptr(GPtrArray) unproven =
        g_ptr_array_new_with_free_func(g_free); /* until the deep check */
    if (fitting->contract)
        LM_TRY(lm_check_parquet(fitting->contract, file,
                                fitting->request->deep ? unproven : placement.notes, err));
    return lm_collect_metrics(&placement, &fitting->metrics, out, err);
}

enum lm_code lm_inspect_table(const struct lm_inspect_request *request,
                              const struct lm_contract *contract, struct lm_inspection *inspection,
                              struct lm_error *err)
{
    __attribute__((cleanup(fitting_clear))) struct fitting fitting = {
        .request = request,
        .contract = contract,
        .inspection = inspection,
        .spec = request->table ? request->table->metadata->spec : NULL,
        .mapped_ids = g_hash_table_new(NULL, NULL),
        .differences = g_ptr_array_new_with_free_func(g_free),
        .metrics = {request->table ? request->table->metadata->properties : NULL,
                    lm_scratch_buffer_new()}};
    lm_schema_plan_init(&fitting.plan, request);
    inspection->converts = g_new0(bool, request->file_count + 1);
    LM_TRY(for_each_file(&fitting, LM_FOOTER_ONLY, take_schema, err));
    if (request->convert)
        LM_TRY(lm_plan_converted_columns(&fitting.plan, inspection, err));
    LM_TRY(request->table ? lm_schema_plan_finish(&fitting.plan, err)
                          : define_table(&fitting, err));

    if (request->table && request->partition)
        LM_TRY(confirm_spec(&fitting, err));

    inspection->files = g_new0(struct lm_new_file, request->file_count);
    inspection->file_count = request->file_count;
    LM_TRY(for_each_file(&fitting, LM_WITH_NANS, place_file, err));
    if (request->convert)
        LM_TRY(lm_check_converted_columns(&fitting.plan, inspection, err));
    LM_TRY(lm_name_mapping_extend(request->table, fitting.plan.schema, fitting.mapped_ids,
                                  inspection->properties, err));
    if (fitting.differences->len > 0)
        lm_properties_set(inspection->summary, LM_SUMMARY_STORED_COLUMNS,
                          fitting.differences->pdata[0]);
    if (!request->table || fitting.plan.changes->len > 0)
        inspection->schema = g_steal_pointer(&fitting.plan.schema);
    g_ptr_array_extend_and_steal(inspection->changes, g_steal_pointer(&fitting.plan.changes));
    return LM_OK;
}
