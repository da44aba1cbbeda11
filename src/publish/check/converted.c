/* The columns that a table needs for the files that will be converted. */
#include "lakemount/base/file.h"
#include "publish/check/table.h"
#include "publish/convert/read.h"

enum {
    MOST_TYPES_SHOWN = 200
};

static bool is_converted_text(const struct lm_inspect_request *request,
                              const struct lm_inspection *inspection, size_t index)
{
    return inspection->converts[index] &&
           lm_staged_format(request->stage_fd, &request->files[index]) == LM_ROWS_TEXT;
}

/* Types come from the table and the other files, else from the contract, else from the values. */
static enum lm_code add_text_columns(struct lm_schema_plan *plan, struct lm_inspection *inspection,
                                     struct lm_error *err)
{
    const struct lm_inspect_request *request = plan->request;
    const struct lm_field *known = plan->schema->root;
    struct lm_input_options options = {inspection->contract,
                                       known->children->len > 0 ? known : NULL, request->budget,
                                       inspection->notes, !request->table || request->table->draft};
    g_autoptr(lm_inference) inference = lm_inference_new(&options);
    for (size_t i = 0; i < request->file_count; i++) {
        LM_SCOPED_FD int fd = -1;
        if (!is_converted_text(request, inspection, i))
            continue;
        LM_TRY(lm_staged_open(request->stage_fd, &request->files[i], &fd, err));
        LM_TRY(lm_inference_add_file(inference, request->files[i].path, lm_descriptor_source(&fd),
                                     err));
    }
    g_autoptr(lm_field) columns = lm_inference_columns(inference);
    g_ptr_array_remove_range(columns->children, 0, known->children->len);
    return lm_schema_plan_add_converted(plan, columns, err);
}

enum lm_code lm_plan_converted_columns(struct lm_schema_plan *plan,
                                       struct lm_inspection *inspection, struct lm_error *err)
{
    const struct lm_inspect_request *request = plan->request;
    for (size_t i = 0; i < request->file_count; i++) {
        g_autoptr(lm_field) columns = NULL;
        if (!inspection->converts[i] || is_converted_text(request, inspection, i))
            continue;
        LM_TRY(lm_staged_columns(request->stage_fd, &request->files[i], &columns, err));
        if (lm_schema_plan_add_converted(plan, columns, err) != LM_OK)
            return lm_error_wrap(err, "%s", request->files[i].path);
    }
    lm_schema_plan_type_nulls(plan, inspection->contract);
    if (!request->table || (request->evolve && !request->table->draft))
        LM_TRY(add_text_columns(plan, inspection, err));
    if (plan->schema->root->children->len == 0 && request->file_count > 0)
        return lm_fail(err, LM_INVALID,
                       "%s has no columns, and a new table takes its own from its files; stage one "
                       "with a header or a row",
                       request->files[0].path);
    return LM_OK;
}

static void append_type(GString *text, const struct lm_field *field)
{
    g_autofree char *name = lm_type_name(field->type);
    g_string_append(text, name);
    for (guint i = 0; i < field->children->len; i++) {
        g_string_append(text, i == 0 ? "<" : ", ");
        if (field->type.kind == LM_TYPE_STRUCT)
            g_string_append_printf(text, "%s ", lm_field_at(field, i)->name);
        append_type(text, lm_field_at(field, i));
    }
    g_string_append(text, field->children->len > 0 ? ">" : "");
}

static char *describe_new_columns(const struct lm_schema_plan *plan)
{
    const struct lm_table *table = plan->request->table;
    const struct lm_field *root = plan->schema->root;
    guint first = table ? table->metadata->schema->root->children->len : 0;
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = first; i < MIN(root->children->len, first + MOST_TYPES_SHOWN); i++) {
        g_string_append_printf(text, "%s%s ", i > first ? ", " : "", lm_field_at(root, i)->name);
        append_type(text, lm_field_at(root, i));
    }
    if (root->children->len > first + MOST_TYPES_SHOWN)
        g_string_append_printf(text, " and %u more",
                               root->children->len - first - MOST_TYPES_SHOWN);
    return text->len > 0 ? g_strdup(text->str) : NULL;
}

enum lm_code lm_check_converted_columns(const struct lm_schema_plan *plan,
                                        struct lm_inspection *inspection, struct lm_error *err)
{
    const struct lm_inspect_request *request = plan->request;
    struct lm_row_reading reading = {
        .input = {.contract = inspection->contract, .notes = inspection->notes},
        .columns = plan->schema->root,
        .columns_only = true};
    for (size_t i = 0; i < request->file_count; i++) {
        if (inspection->converts[i] && !is_converted_text(request, inspection, i))
            LM_TRY(lm_staged_read_rows(&reading, request->stage_fd, &request->files[i], err));
    }
    inspection->types = describe_new_columns(plan);
    return LM_OK;
}
