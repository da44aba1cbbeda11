/* The counts and bounds that a manifest records for a staged file. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/datafile/placement.h"

#define METRICS_PREFIX "write.metadata.metrics."

enum {
    DEFAULT_COLUMNS_WITH_METRICS = 100,
    DESCRIBED_COLUMNS = 20,
    DESCRIBED_BYTES = 40
};

struct collector {
    const struct lm_placement *placement;
    GHashTable *properties;
    int64_t defaults_left; /* columns that still get metrics without a mode being set */
    GArray *metrics;
};

/* The manifest's writer applies the table's modes; this only keeps wide tables' manifests small. */
static bool wants_metrics(struct collector *collector, const char *path)
{
    if (collector->defaults_left > 0) {
        collector->defaults_left--;
        return true;
    }
    g_autofree char *key = g_strconcat(METRICS_PREFIX "column.", path, NULL);
    return lm_properties_get(collector->properties, key) ||
           lm_properties_get(collector->properties, METRICS_PREFIX "default");
}

static bool bounds_are_safe(struct lm_type type, const struct lm_statistics *statistics)
{
    /* Engines take a missing null count for zero when they decide that a whole file matches. */
    if (!statistics->lower.present || statistics->inexact || statistics->nulls < 0)
        return false;
    /* Java compares a uuid's halves as signed numbers, and Parquet its bytes as unsigned. */
    if (type.kind == LM_TYPE_UUID)
        return lm_value_compare(type, &statistics->lower, &statistics->upper) == 0;
    /* They take a missing count of NaN for zero too, and would delete those rows with the rest. */
    return !lm_type_is_real(type) || statistics->nans >= 0;
}

static void collect_leaf(struct collector *collector, const struct lm_field *field,
                         const struct lm_column *column)
{
    if (!wants_metrics(collector, column->path))
        return;
    g_auto(lm_statistics) statistics =
        lm_file_statistics(collector->placement->file->footer, column);
    /* Within a list or map, Parquet counts slots, not values. */
    struct lm_column_metrics metrics = {
        .field_id = field->id,
        .type = field->type,
        .size = statistics.size,
        .values = column->repeated ? -1 : statistics.values,
        .nulls = column->repeated ? -1 : statistics.nulls,
        .nans = column->repeated ? -1 : statistics.nans,
    };
    if (!column->repeated && bounds_are_safe(field->type, &statistics)) {
        metrics.lower = lm_value_copy(&statistics.lower);
        metrics.upper = lm_value_copy(&statistics.upper);
    }
    g_array_append_val(collector->metrics, metrics);
}

static void collect_below(struct collector *collector, const struct lm_field *parent)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        const struct lm_column *column =
            g_hash_table_lookup(collector->placement->columns_by_id, GINT_TO_POINTER(field->id));
        if (column && field->children->len == 0)
            collect_leaf(collector, field, column);
        else if (column)
            collect_below(collector, field);
    }
}

/* Engines split a file at these, so they are given only if they ascend. */
static void collect_split_offsets(const struct lm_parquet_footer *footer,
                                  struct lm_file_metrics *out)
{
    g_autofree int64_t *offsets = g_new0(int64_t, footer->row_group_count);
    for (size_t i = 0; i < footer->row_group_count; i++) {
        offsets[i] = footer->row_groups[i].chunks[0].offset;
        if (offsets[i] <= (i > 0 ? offsets[i - 1] : 0))
            return;
    }
    out->split_offsets = g_steal_pointer(&offsets);
    out->split_count = footer->row_group_count;
}

static void clear_column(void *item)
{
    struct lm_column_metrics *column = item;
    lm_value_clear(&column->lower);
    lm_value_clear(&column->upper);
}

enum lm_code lm_collect_metrics(const struct lm_placement *placement,
                                const struct lm_metrics_sink *sink, struct lm_new_file *out,
                                struct lm_error *err)
{
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(struct lm_column_metrics));
    g_array_set_clear_func(columns, clear_column);
    struct collector collector = {placement, sink->properties, .metrics = columns};
    const char *limit =
        lm_properties_get(sink->properties, METRICS_PREFIX "max-inferred-column-defaults");
    if (!limit || !lm_parse_int64(limit, &collector.defaults_left))
        collector.defaults_left = DEFAULT_COLUMNS_WITH_METRICS;
    collect_below(&collector, placement->schema->root);
    struct lm_file_metrics metrics = {.columns = (void *)columns->data,
                                      .column_count = columns->len};
    collect_split_offsets(placement->file->footer, &metrics);
    enum lm_code code = lm_new_file_set_metrics(out, &metrics, sink->buffer, err);
    g_free(metrics.split_offsets);
    return code;
}

static void index_columns(const struct lm_column *parent, GHashTable *by_id)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        struct lm_column *child = parent->children->pdata[i];
        g_hash_table_insert(by_id, GINT_TO_POINTER(child->node->id), child);
        index_columns(child, by_id);
    }
}

enum lm_code lm_collect_written_metrics(int directory_fd, const char *path,
                                        const struct lm_field *columns,
                                        const struct lm_metrics_sink *sink, struct lm_new_file *out,
                                        struct lm_error *err)
{
    g_autoptr(lm_parquet_file) written = NULL;
    struct lm_staged_file name = {.path = (char *)path, .size = (uint64_t)out->size};
    LM_TRY(lm_parquet_file_read(directory_fd, &name, LM_FOOTER_ONLY, &written, err));
    g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
    index_columns(written->root, by_id);
    struct lm_schema schema = {.root = (struct lm_field *)columns};
    struct lm_placement placement = {.file = written, .schema = &schema, .columns_by_id = by_id};
    out->records = written->footer->rows;
    return lm_collect_metrics(&placement, sink, out, err);
}

static void append_bound(struct lm_type type, const struct lm_value *value, GString *out)
{
    g_autofree char *text = lm_value_text(type, value);
    const char *quote = type.kind == LM_TYPE_STRING ? "'" : "";
    size_t length = lm_utf8_prefix(text, DESCRIBED_BYTES);
    g_string_append_printf(out, "%s%.*s%s%s", quote, (int)length, text, text[length] ? "..." : "",
                           quote);
}

static const struct lm_column_metrics *metrics_of(const struct lm_file_metrics *file, int field_id)
{
    for (size_t i = 0; i < file->column_count; i++)
        if (file->columns[i].field_id == field_id)
            return &file->columns[i];
    return NULL;
}

/* A column's bounds over several files. */
struct range {
    const struct lm_field *field; /* NULL once a file has left its bounds unknown */
    struct lm_value lower;
    struct lm_value upper;
};

static void widen_range(struct range *range, const struct lm_file_metrics *file)
{
    const struct lm_column_metrics *metrics =
        range->field ? metrics_of(file, range->field->id) : NULL;
    if (!metrics || (!metrics->lower.present && metrics->nulls != metrics->values))
        range->field = NULL;
    else
        lm_bounds_widen(range->field->type, &range->lower, &range->upper, &metrics->lower,
                        &metrics->upper);
}

static void describe_range(const struct range *range, GString *out)
{
    if (!range->field || !range->lower.present)
        return;
    g_string_append_printf(out, "%s%s ", out->len ? ", " : "", range->field->name);
    append_bound(range->field->type, &range->lower, out);
    g_string_append(out, "..");
    append_bound(range->field->type, &range->upper, out);
}

enum lm_code lm_describe_bounds(const struct lm_schema *schema, const struct lm_new_file *files,
                                size_t count, GString *out, struct lm_error *err)
{
    struct range ranges[DESCRIBED_COLUMNS] = {0};
    for (size_t i = 0; i < MIN(schema->root->children->len, DESCRIBED_COLUMNS); i++)
        ranges[i].field = lm_field_at(schema->root, i);
    enum lm_code code = LM_OK;
    for (size_t i = 0; code == LM_OK && i < count; i++) {
        g_autofree struct lm_file_metrics *metrics = NULL;
        code = lm_new_file_metrics(&files[i], &metrics, err);
        for (size_t j = 0; code == LM_OK && j < DESCRIBED_COLUMNS; j++)
            widen_range(&ranges[j], metrics);
    }
    for (size_t i = 0; i < DESCRIBED_COLUMNS; i++) {
        describe_range(&ranges[i], out);
        lm_value_clear(&ranges[i].lower);
        lm_value_clear(&ranges[i].upper);
    }
    return code;
}
