#include "lakemount/rows/parquet_view.h"

#include "lakemount/base/thread.h"
#include "lakemount/format/parquet/arrow_schema.h"
#include "lakemount/format/parquet/layout.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/format/parquet/splice.h"
#include "lakemount/format/parquet/writer.h"
#include "lakemount/value/cast.h"
#include "rows/admission.h"

enum {
    /* Not a share of memory=, since the bytes must be the same on every mount. */
    ROW_GROUP_BYTES = 8 << 20,
    MOST_THREADS = 4
};

/* From the least work to the most. */
enum method {
    AS_STORED,
    NEW_FOOTER,
    NEW_PAGES
};

typedef struct {
    const struct lm_scan_file *file;
    const struct lm_parquet_footer *footer;
    enum method method;
    GPtrArray *kept; /* as in lm_parquet_splice */
    bool has_constants;
} view_plan;

static void clear_plan(view_plan *plan)
{
    g_ptr_array_unref(plan->kept);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(view_plan, clear_plan)

static void need(view_plan *plan, enum method method)
{
    plan->method = MAX(plan->method, method);
}

/* Whether readers give it the type that they give to what our writer makes. They take a directory's
 * types from its first file, and fail or lose digits where another file differs. */
static bool has_usual_form(const struct lm_parquet_column *column)
{
    const struct lm_parquet_annotation *logical = &column->node->logical;
    switch (logical->kind) {
    case LM_LOGICAL_ENUM:
    case LM_LOGICAL_JSON:
    case LM_LOGICAL_BSON:
    case LM_LOGICAL_FLOAT16:
        return false;
    case LM_LOGICAL_INTEGER:
        return !logical->is_unsigned && logical->bits >= 32;
    case LM_LOGICAL_TIME:
        return logical->unit == LM_MICROS && column->node->physical == LM_PARQUET_INT64;
    case LM_LOGICAL_TIMESTAMP:
        return logical->unit != LM_MILLIS;
    default:
        return column->node->physical != LM_PARQUET_INT96 && !column->old_layout;
    }
}

/* DuckDB can't read the deprecated LZ4. */
static bool has_usual_codec(const struct lm_parquet_footer *footer, size_t leaf)
{
    for (size_t i = 0; i < footer->row_group_count; i++) {
        int codec = footer->row_groups[i].chunks[leaf].codec;
        if (codec == LM_PARQUET_LZ4 || codec == LM_PARQUET_LZO)
            return false;
    }
    return true;
}

static bool can_keep(const struct lm_field *wanted, const struct lm_parquet_column *column)
{
    bool is_flat = !column->parent->parent && column->children->len == 0;
    return lm_type_equal(wanted->type, column->type) && has_usual_form(column) &&
           (wanted->required == column->required || (is_flat && wanted->required));
}

static void add_constant(view_plan *plan, const struct lm_field *wanted)
{
    plan->has_constants = true;
    if (wanted->children->len == 0)
        g_ptr_array_add(plan->kept, NULL);
    for (size_t i = 0; i < wanted->children->len; i++)
        add_constant(plan, lm_field_at(wanted, i));
}

/* stored and column describe the same part of the file. */
static void match_children(view_plan *plan, const struct lm_field *wanted,
                           const struct lm_field *stored, const struct lm_parquet_column *column)
{
    if (wanted->children->len != stored->children->len)
        need(plan, NEW_FOOTER);
    for (guint i = 0; i < wanted->children->len && plan->method != NEW_PAGES; i++) {
        const struct lm_field *field = lm_field_at(wanted, i);
        const struct lm_field *source = lm_scan_file_column(plan->file, field->id);
        guint index = 0;
        if (!g_ptr_array_find(stored->children, source, &index)) {
            need(plan, column->parent ? NEW_PAGES : NEW_FOOTER);
            add_constant(plan, field);
            continue;
        }
        const struct lm_parquet_column *child = lm_parquet_column_at(column, index);
        if (index != i || strcmp(field->name, source->name) != 0)
            need(plan, NEW_FOOTER);
        if (!can_keep(field, child))
            need(plan, NEW_PAGES);
        else if (child->children->len > 0)
            match_children(plan, field, source, child);
        else if (has_usual_codec(plan->footer, child->node->leaf))
            g_ptr_array_add(plan->kept, (void *)child->node);
        else
            need(plan, NEW_PAGES);
    }
}

static void check_arrow_field(void *plan, const struct lm_arrow_field *field)
{
    if ((field->type != LM_ARROW_OTHER && field->type != LM_ARROW_TIMESTAMP) ||
        (*field->extension && strcmp(field->extension, "arrow.uuid") != 0) ||
        (*field->time_zone && strcmp(field->time_zone, "UTC") != 0))
        need(plan, NEW_FOOTER);
}

/* pandas would take such a column out of the frame's columns. */
static bool has_pandas_index(struct lm_thrift_bytes pandas)
{
    g_autoptr(cJSON) json = NULL;
    struct lm_error ignored;
    if (pandas.length == 0)
        return false;
    if (lm_json_parse((const char *)pandas.start, pandas.length, &json, &ignored) != LM_OK)
        return true;
    return cJSON_IsString(cJSON_GetArrayItem(lm_json_get(json, "index_columns"), 0));
}

static view_plan make_plan(const struct lm_scan *scan, const struct lm_scan_file *file)
{
    const struct lm_data_file *stored = lm_scan_file_stored(file);
    const struct lm_parquet_footer *footer = lm_parquet_footer_of(stored);
    view_plan plan = {.file = file, .footer = footer, .kept = g_ptr_array_new()};
    if (!footer || lm_scan_file_has_deletes(file)) {
        plan.method = NEW_PAGES;
        return plan;
    }
    g_autoptr(lm_parquet_column) layout = lm_parquet_layout(footer);
    match_children(&plan, lm_scan_columns(scan), stored->root, layout);
    lm_arrow_schema_visit(footer->arrow_schema.start, footer->arrow_schema.length,
                          check_arrow_field, &plan);
    if (footer->rows_unrecorded || has_pandas_index(footer->pandas))
        need(&plan, NEW_FOOTER);
    return plan;
}

bool lm_parquet_view_is_stored(const struct lm_scan *scan, const struct lm_scan_file *file)
{
    g_auto(view_plan) plan = make_plan(scan, file);
    return plan.method == AS_STORED;
}

/* Leaves *batch NULL if the file has no rows. */
static enum lm_code read_first_batch(struct lm_scan_file *file, struct lm_vector **batch,
                                     struct lm_error *err)
{
    for (size_t group = 0; !*batch && group < lm_scan_file_stored(file)->group_count; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(lm_scan_read_group(file, group, &reader, err));
        enum lm_code code = reader->next(reader, batch, err);
        reader->free(reader);
        LM_TRY(code);
    }
    return LM_OK;
}

static enum lm_code write_new_footer(const view_plan *plan, const struct lm_field *columns,
                                     struct lm_scan_file *file, struct lm_byte_sink sink,
                                     struct lm_error *err)
{
    LM_SCOPED struct lm_vector *constants = NULL;
    if (plan->has_constants)
        LM_TRY(read_first_batch(file, &constants, err));
    struct lm_parquet_splice splice = {.columns = columns,
                                       .footer = plan->footer,
                                       .source = lm_scan_file_source(file),
                                       .kept = (const void *)plan->kept->pdata,
                                       .constants = constants};
    return lm_parquet_splice_write(&splice, sink, err);
}

static enum lm_code copy_batches(struct lm_batch_reader *reader, struct lm_parquet_writer *writer,
                                 struct lm_error *err)
{
    for (;;) {
        LM_SCOPED struct lm_vector *batch = NULL;
        LM_TRY(reader->next(reader, &batch, err));
        if (!batch)
            return LM_OK;
        LM_TRY(lm_parquet_writer_add(writer, batch, err));
        lm_admission_note_progress();
    }
}

static enum lm_code write_new_pages(const struct lm_parquet_options *options,
                                    struct lm_scan_file *file, struct lm_budget *budget,
                                    struct lm_byte_sink sink, struct lm_error *err)
{
    g_autoptr(lm_parquet_writer) writer = NULL;
    LM_TRY(lm_parquet_writer_new(options, sink, &writer, err));
    for (size_t group = 0; group < lm_scan_file_stored(file)->group_count; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(lm_scan_read_group(file, group, &reader, err));
        lm_budget_charge(budget, (int64_t)reader->memory);
        enum lm_code code = copy_batches(reader, writer, err);
        lm_budget_release(budget, (int64_t)reader->memory);
        reader->free(reader);
        LM_TRY(code);
    }
    return lm_parquet_writer_finish(writer, err);
}

enum lm_code lm_parquet_view_write(const struct lm_scan *scan, struct lm_scan_file *file,
                                   struct lm_budget *budget, struct lm_byte_sink sink,
                                   struct lm_error *err)
{
    g_auto(view_plan) plan = make_plan(scan, file);
    struct lm_parquet_options options = {.columns = lm_scan_columns(scan),
                                         .codec = LM_CODEC_ZSTD,
                                         .row_group_bytes = ROW_GROUP_BYTES,
                                         .threads = MIN(g_get_num_processors(), MOST_THREADS)};
    int64_t memory = plan.method == NEW_PAGES ? (int64_t)lm_parquet_writer_memory(&options)
                                              : LM_PARQUET_SPLICE_MEMORY;
    LM_TRY(lm_admit_needed(budget, memory, err));
    enum lm_code code = plan.method == NEW_PAGES
                            ? write_new_pages(&options, file, budget, sink, err)
                            : write_new_footer(&plan, options.columns, file, sink, err);
    lm_budget_release(budget, memory);
    return code;
}
