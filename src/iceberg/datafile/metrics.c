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
static void collect_split_offsets(const struct lm_parquet_footer *footer, struct lm_new_file *out)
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

void lm_collect_metrics(const struct lm_placement *placement, GHashTable *properties,
                        struct lm_new_file *out)
{
    struct collector collector = {
        .placement = placement,
        .properties = properties,
        .metrics = g_array_new(false, false, sizeof(struct lm_column_metrics)),
    };
    const char *limit =
        lm_properties_get(properties, METRICS_PREFIX "max-inferred-column-defaults");
    if (!limit || !lm_parse_int64(limit, &collector.defaults_left))
        collector.defaults_left = DEFAULT_COLUMNS_WITH_METRICS;
    collect_below(&collector, placement->schema->root);
    out->column_count = collector.metrics->len;
    out->columns = (void *)g_array_free(collector.metrics, false);
    collect_split_offsets(placement->file->footer, out);
}

static void append_bound(struct lm_type type, const struct lm_value *value, GString *out)
{
    g_autofree char *text = lm_value_text(type, value);
    const char *quote = type.kind == LM_TYPE_STRING ? "'" : "";
    size_t length = lm_utf8_prefix(text, DESCRIBED_BYTES);
    g_string_append_printf(out, "%s%.*s%s%s", quote, (int)length, text, text[length] ? "..." : "",
                           quote);
}

static const struct lm_column_metrics *metrics_of(const struct lm_new_file *file, int field_id)
{
    for (size_t i = 0; i < file->column_count; i++)
        if (file->columns[i].field_id == field_id)
            return &file->columns[i];
    return NULL;
}

static void describe_field(const struct lm_field *field, const struct lm_new_file *files,
                           size_t count, GString *out)
{
    g_auto(lm_statistics) total = {0};
    for (size_t i = 0; i < count; i++) {
        const struct lm_column_metrics *metrics = metrics_of(&files[i], field->id);
        if (!metrics || (!metrics->lower.present && metrics->nulls != metrics->values))
            return;
        lm_bounds_widen(field->type, &total.lower, &total.upper, &metrics->lower, &metrics->upper);
    }
    if (!total.lower.present)
        return;
    g_string_append_printf(out, "%s%s ", out->len ? ", " : "", field->name);
    append_bound(field->type, &total.lower, out);
    g_string_append(out, "..");
    append_bound(field->type, &total.upper, out);
}

void lm_describe_bounds(const struct lm_schema *schema, const struct lm_new_file *files,
                        size_t count, GString *out)
{
    GPtrArray *fields = schema->root->children;
    for (size_t i = 0; i < MIN(fields->len, DESCRIBED_COLUMNS); i++)
        describe_field(fields->pdata[i], files, count, out);
}
