/* The counts and bounds that let engines skip a file. */
#include <math.h>
#include <string.h>

#include "iceberg/snapshot/manifest_write.h"

/* A column's mode is one of these, or the width of its bounds. */
enum {
    NO_METRICS = -1,
    COUNTS_ONLY = 0,
    DEFAULT_WIDTH = 16,
    FULL_WIDTH = INT32_MAX
};

static int parse_mode(const char *text, int fallback)
{
    if (!text)
        return fallback;
    if (g_ascii_strcasecmp(text, "none") == 0)
        return NO_METRICS;
    if (g_ascii_strcasecmp(text, "counts") == 0)
        return COUNTS_ONLY;
    if (g_ascii_strcasecmp(text, "full") == 0)
        return FULL_WIDTH;
    if (g_ascii_strncasecmp(text, "truncate(", strlen("truncate(")) != 0)
        return fallback;
    int64_t width = g_ascii_strtoll(text + strlen("truncate("), NULL, 10);
    return width > 0 && width <= FULL_WIDTH ? (int)width : fallback;
}

static void add_modes(GHashTable *modes, const struct lm_field *parent, const char *prefix,
                      GHashTable *properties, int fallback)
{
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        g_autofree char *key = g_strconcat(prefix, ".", field->name, NULL);
        int *mode = g_new(int, 1);
        *mode = parse_mode(lm_properties_get(properties, key), fallback);
        g_hash_table_insert(modes, (void *)&field->id, mode);
        add_modes(modes, field, key, properties, fallback);
    }
}

GHashTable *lm_metrics_modes(const struct lm_schema *schema, GHashTable *properties)
{
    GHashTable *modes = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, g_free);
    add_modes(
        modes, schema->root, "write.metadata.metrics.column", properties,
        parse_mode(lm_properties_get(properties, "write.metadata.metrics.default"), DEFAULT_WIDTH));
    return modes;
}

static bool append_text_bound(const char *text, size_t length, bool is_upper, size_t width,
                              GString *out)
{
    enum {
        FIRST_SURROGATE = 0xd800,
        AFTER_SURROGATES = 0xe000,
        LAST_CODE_POINT = 0x10ffff
    };
    const char *end = text;
    for (size_t taken = 0; taken < width && end < text + length; taken++) {
        if (*end && !g_unichar_validate(g_utf8_get_char_validated(end, text + length - end)))
            return false;
        end = g_utf8_next_char(end);
    }
    if (!is_upper || end == text + length) {
        g_string_append_len(out, text, end - text);
        return true;
    }
    while (end > text) {
        end = g_utf8_prev_char(end);
        gunichar next = g_utf8_get_char(end) + 1;
        if (next <= LAST_CODE_POINT) {
            g_string_append_len(out, text, end - text);
            g_string_append_unichar(out, next == FIRST_SURROGATE ? AFTER_SURROGATES : next);
            return true;
        }
    }
    return false;
}

static bool append_binary_bound(const uint8_t *bytes, size_t width, bool is_upper, GString *out)
{
    while (is_upper && width > 0 && bytes[width - 1] == UINT8_MAX)
        width--;
    if (width == 0)
        return false;
    g_string_append_len(out, (const char *)bytes, (gssize)width - 1);
    g_string_append_c(out, (char)(bytes[width - 1] + is_upper));
    return true;
}

bool lm_bound_serialize(struct lm_type type, const struct lm_value *value, bool is_upper,
                        size_t width, GString *out)
{
    if (!value->present || type.kind >= LM_TYPE_STRUCT ||
        (lm_type_is_real(type) && isnan(value->real)))
        return false;
    if (type.kind == LM_TYPE_STRING && value->length > 0)
        return append_text_bound((const char *)value->bytes, value->length, is_upper, width, out);
    if (type.kind == LM_TYPE_BINARY && value->length > width)
        return append_binary_bound(value->bytes, width, is_upper, out);
    lm_value_serialize(type, value, out);
    return true;
}

static struct lm_avro_slot add_pair(struct lm_avro_slot data_file, const char *map, int field_id)
{
    struct lm_avro_slot pair = lm_avro_slot_append(lm_avro_slot(data_file, map));
    lm_avro_set_integer(lm_avro_slot_at(pair, 0), field_id);
    return lm_avro_slot_at(pair, 1);
}

static void add_count(struct lm_avro_slot data_file, const char *map, int field_id, int64_t count)
{
    if (count >= 0)
        lm_avro_set_integer(add_pair(data_file, map, field_id), count);
}

void lm_manifest_write_metrics(struct lm_avro_slot data_file, const struct lm_file_metrics *file,
                               GHashTable *modes)
{
    for (size_t i = 0; i < file->split_count; i++)
        lm_avro_set_integer(lm_avro_slot_append(lm_avro_slot(data_file, "split_offsets")),
                            file->split_offsets[i]);
    g_autoptr(GString) bound = g_string_new(NULL);
    for (size_t i = 0; i < file->column_count; i++) {
        const struct lm_column_metrics *column = &file->columns[i];
        int id = column->field_id;
        const int *mode = g_hash_table_lookup(modes, &id);
        if (!mode || *mode == NO_METRICS)
            continue;
        add_count(data_file, "column_sizes", id, column->size);
        add_count(data_file, "value_counts", id, column->values);
        add_count(data_file, "null_value_counts", id, column->nulls);
        add_count(data_file, "nan_value_counts", id,
                  lm_type_is_real(column->type) ? column->nans : -1);
        if (*mode == COUNTS_ONLY)
            continue;
        if (lm_bound_serialize(column->type, &column->lower, false, (size_t)*mode,
                               g_string_truncate(bound, 0)))
            lm_avro_set_bytes(add_pair(data_file, "lower_bounds", id), bound->str, bound->len);
        if (lm_bound_serialize(column->type, &column->upper, true, (size_t)*mode,
                               g_string_truncate(bound, 0)))
            lm_avro_set_bytes(add_pair(data_file, "upper_bounds", id), bound->str, bound->len);
    }
}
