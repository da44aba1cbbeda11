/* Two passes over a table's staged files, holding one footer at a time: the first settles the
 * schema and spec, and the second places each file in them. */
#include "publish/check/table.h"

#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/contract/check/check.h"

struct survey {
    const struct lm_inspect_request *request;
    const struct lm_contract *contract;
    struct lm_inspection *inspection;
    struct lm_schema_plan plan;
    const struct lm_spec *spec;
    GHashTable *mapped_ids; /* fields that some file holds without an id */
};

static void survey_clear(struct survey *survey)
{
    lm_schema_plan_clear(&survey->plan);
    g_hash_table_unref(survey->mapped_ids);
}

typedef enum lm_code (*file_step)(struct survey *survey, const struct lm_parquet_file *file,
                                  size_t index, struct lm_error *err);

static enum lm_code for_each_file(struct survey *survey, enum lm_parquet_depth depth,
                                  file_step step, struct lm_error *err)
{
    const struct lm_inspect_request *request = survey->request;
    for (size_t i = 0; i < request->file_count; i++) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted while checking files");
        g_autoptr(lm_parquet_file) file = NULL;
        if (lm_parquet_file_read(request->stage_fd, &request->files[i], depth, &file, err) !=
                LM_OK ||
            step(survey, file, i, err) != LM_OK)
            return lm_error_wrap(err, "%s", request->files[i].path);
    }
    return LM_OK;
}

static enum lm_code take_schema(struct survey *survey, const struct lm_parquet_file *file,
                                size_t index G_GNUC_UNUSED, struct lm_error *err)
{
    LM_TRY(lm_check_portable(file, err));
    return lm_schema_plan_add_file(&survey->plan, file, err);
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

static enum lm_code define_table(struct survey *survey, struct lm_error *err)
{
    const struct lm_inspect_request *request = survey->request;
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
        if (!lm_field_child(survey->plan.schema->root, term->column) &&
            lm_directory_value_find(directories, term->column))
            LM_TRY(lm_schema_plan_add_column(
                &survey->plan, term->column,
                lm_directory_column_type(survey->contract, term->column), err));
    }
    LM_TRY(lm_schema_plan_finish(&survey->plan, err));
    LM_TRY(lm_partition_terms_bind(terms, survey->plan.schema, &survey->inspection->spec, err));
    survey->spec = survey->inspection->spec;
    return LM_OK;
}

/* partition= is harmless if it says what the table already does, as a script's always will. */
static enum lm_code confirm_spec(const struct survey *survey, struct lm_error *err)
{
    g_autoptr(GPtrArray) terms = NULL;
    struct lm_spec *asked = NULL;
    LM_TRY(lm_partition_terms_parse(survey->request->partition, &terms, err));
    LM_TRY(lm_partition_terms_bind(terms, survey->plan.schema, &asked, err));
    g_autofree char *wanted = lm_spec_describe(asked, survey->plan.schema);
    g_autofree char *actual = lm_spec_describe(survey->spec, survey->plan.schema);
    lm_spec_free(asked);
    if (strcmp(wanted, actual) == 0)
        return LM_OK;
    return lm_fail(
        err, LM_INVALID,
        "partition= applies to a first publish, and the table is already %s%s; leave it out",
        *actual ? "partitioned by " : "unpartitioned", actual);
}

static void bind_columns(struct survey *survey, const struct lm_placement *placement,
                         const struct lm_field *parent, const struct lm_column *group)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        const struct lm_column *column = lm_column_child(group, field->name);
        if (!column)
            continue;
        g_hash_table_insert(placement->columns_by_id, GINT_TO_POINTER(field->id), (void *)column);
        if (!column->node->has_id)
            g_hash_table_add(survey->mapped_ids, GINT_TO_POINTER(field->id));
        if (column->node->physical == LM_PARQUET_INT96)
            lm_note(placement->notes,
                    "column \"%s\" is INT96, which has no bounds and which PyIceberg misreads "
                    "outside the years 1678 to 2261",
                    column->path);
        bind_columns(survey, placement, field, column);
    }
}

static enum lm_code check_absent(const struct lm_placement *placement,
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
    if (!supplied)
        lm_note(placement->notes, "column \"%s\" is missing from some files, where it reads as %s",
                field->name,
                lm_json_get(field->source, "initial-default") ? "its default" : "null");
    return LM_OK;
}

static enum lm_code check_required(const struct lm_placement *placement,
                                   const struct lm_new_file *out, const struct lm_field *parent,
                                   struct lm_error *err)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        const struct lm_column *column =
            g_hash_table_lookup(placement->columns_by_id, GINT_TO_POINTER(field->id));
        if (!column) {
            LM_TRY(check_absent(placement, out, field, err));
            continue;
        }
        if (field->required && !lm_column_has_no_nulls(placement->file->footer, column))
            return lm_fail(err, LM_INVALID,
                           "the table requires column \"%s\", but here it has nulls, or no "
                           "statistics to rule them out; fill them, or write it as not nullable",
                           column->path);
        LM_TRY(check_required(placement, out, field, err));
    }
    return LM_OK;
}

static enum lm_code place_file(struct survey *survey, const struct lm_parquet_file *file,
                               size_t index, struct lm_error *err)
{
    const struct lm_table *table = survey->request->table;
    g_autoptr(GHashTable) columns_by_id = g_hash_table_new(NULL, NULL);
    struct lm_placement placement = {file, survey->plan.schema, survey->spec, columns_by_id,
                                     survey->inspection->notes};
    struct lm_new_file *out = &survey->inspection->files[index];
    out->format = LM_FORMAT_PARQUET;
    out->size = (int64_t)survey->request->files[index].size;
    out->records = file->footer->rows;
    bind_columns(survey, &placement, placement.schema->root, file->root);
    LM_TRY(lm_prove_partition(&placement, out, err));
    LM_TRY(check_required(&placement, out, placement.schema->root, err));
    if (survey->contract)
        LM_TRY(lm_check_parquet(survey->contract, file, placement.notes, err));
    lm_collect_metrics(&placement, table ? table->metadata->properties : NULL, out);
    return LM_OK;
}

static char *describe(const struct survey *survey)
{
    g_autoptr(GString) text = g_string_new(NULL);
    lm_describe_bounds(survey->plan.schema, survey->inspection->files,
                       survey->inspection->file_count, text);
    for (size_t i = 0; i < survey->plan.changes->len; i++)
        g_string_append_printf(text, "%s%s", text->len ? "; " : "",
                               (char *)survey->plan.changes->pdata[i]);
    return text->len ? lm_text_printable(text->str) : NULL;
}

enum lm_code lm_inspect_table(const struct lm_inspect_request *request,
                              const struct lm_contract *contract, struct lm_inspection *inspection,
                              struct lm_error *err)
{
    __attribute__((cleanup(survey_clear))) struct survey survey = {
        .request = request,
        .contract = contract,
        .inspection = inspection,
        .spec = request->table ? request->table->metadata->spec : NULL,
        .mapped_ids = g_hash_table_new(NULL, NULL)};
    lm_schema_plan_init(&survey.plan, request);
    LM_TRY(for_each_file(&survey, LM_FOOTER_ONLY, take_schema, err));
    LM_TRY(request->table ? lm_schema_plan_finish(&survey.plan, err) : define_table(&survey, err));

    if (request->table && request->partition)
        LM_TRY(confirm_spec(&survey, err));

    inspection->files = g_new0(struct lm_new_file, request->file_count);
    inspection->file_count = request->file_count;
    LM_TRY(for_each_file(&survey, LM_WITH_NANS, place_file, err));
    LM_TRY(lm_name_mapping_extend(request->table, survey.plan.schema, survey.mapped_ids,
                                  inspection->properties, err));
    inspection->description = describe(&survey);
    if (!request->table || survey.plan.changes->len > 0)
        inspection->schema = g_steal_pointer(&survey.plan.schema);
    return LM_OK;
}
