/* Parquet's statistics as Iceberg's values. Whatever is in doubt is left out: a wrong bound makes
 * engines skip rows without a word. */
#include <math.h>
#include <string.h>

#include "lakemount/iceberg/datafile/parquet_file.h"

enum {
    MAX_DECIMAL_BYTES = 16
};

static bool read_integer(const struct lm_parquet_node *node, struct lm_thrift_bytes bytes,
                         int64_t *value)
{
    size_t width = node->physical == LM_PARQUET_INT32 || node->physical == LM_PARQUET_FLOAT ? 4 : 8;
    uint64_t bits = 0;
    if (bytes.length != width)
        return false;
    memcpy(&bits, bytes.start, width);
    bits = GUINT64_FROM_LE(bits);
    *value = width == 4 && !node->logical.is_unsigned ? (int32_t)bits : (int64_t)bits;
    return *value >= 0 || !node->logical.is_unsigned;
}

static bool read_real(const struct lm_parquet_node *node, struct lm_thrift_bytes bytes,
                      double *real)
{
    int64_t bits = 0;
    if (!read_integer(node, bytes, &bits))
        return false;
    if (node->physical == LM_PARQUET_FLOAT) {
        int32_t narrow = (int32_t)bits;
        float single;
        memcpy(&single, &narrow, sizeof single);
        *real = single;
    } else {
        memcpy(real, &bits, sizeof *real);
    }
    return !isnan(*real);
}

static void set_bytes(struct lm_value *value, const uint8_t *bytes, size_t length)
{
    value->bytes = g_malloc0(length + 1);
    memcpy(value->bytes, bytes, length);
    value->length = length;
}

static bool read_decimal(const struct lm_parquet_node *node, struct lm_thrift_bytes bytes,
                         struct lm_value *value)
{
    uint64_t big_endian = 0;
    if (node->physical == LM_PARQUET_INT32 || node->physical == LM_PARQUET_INT64) {
        int64_t unscaled = 0;
        if (!read_integer(node, bytes, &unscaled))
            return false;
        big_endian = GUINT64_TO_BE((uint64_t)unscaled);
        bytes = (struct lm_thrift_bytes){(const uint8_t *)&big_endian, sizeof big_endian};
    }
    while (bytes.length > 1 && bytes.start[0] == (bytes.start[1] & 0x80 ? 0xff : 0)) {
        bytes.start++;
        bytes.length--;
    }
    if (bytes.length == 0 || bytes.length > MAX_DECIMAL_BYTES)
        return false;
    set_bytes(value, bytes.start, bytes.length);
    return true;
}

static bool read_bound(const struct lm_column *column, struct lm_thrift_bytes bytes,
                       struct lm_value *value)
{
    const struct lm_parquet_node *node = column->node;
    if (!bytes.start ||
        (node->physical == LM_PARQUET_FIXED && bytes.length != (size_t)node->fixed_length))
        return false;
    switch (column->type.kind) {
    case LM_TYPE_BOOLEAN:
        value->integer = bytes.length == 1 && bytes.start[0];
        return bytes.length == 1;
    case LM_TYPE_FLOAT:
    case LM_TYPE_DOUBLE:
        return read_real(node, bytes, &value->real);
    case LM_TYPE_DECIMAL:
        return read_decimal(node, bytes, value);
    case LM_TYPE_STRING:
        set_bytes(value, bytes.start, bytes.length);
        return g_utf8_validate_len((const char *)bytes.start, bytes.length, NULL);
    case LM_TYPE_UUID:
    case LM_TYPE_FIXED:
    case LM_TYPE_BINARY:
        set_bytes(value, bytes.start, bytes.length);
        return true;
    default:
        return read_integer(node, bytes, &value->integer) &&
               !__builtin_mul_overflow(value->integer, node->logical.unit == LM_MILLIS ? 1000 : 1,
                                       &value->integer);
    }
}

/* Before Arrow 4, parquet-cpp compared the bytes of decimals wrongly. */
static bool misorders_decimals(const char *created_by)
{
    return g_str_has_prefix(created_by, "parquet-cpp version") ||
           g_pattern_match_simple("parquet-cpp-arrow version 3.*", created_by);
}

static bool order_is_trusted(const struct lm_parquet_footer *footer, const struct lm_column *column,
                             const struct lm_parquet_chunk *chunk)
{
    const struct lm_parquet_node *node = column->node;
    bool is_bytes = node->physical == LM_PARQUET_BYTES || node->physical == LM_PARQUET_FIXED;
    if (node->physical == LM_PARQUET_INT96 || column->type.kind == LM_TYPE_OTHER)
        return false;
    if (!is_bytes && !node->logical.is_unsigned)
        return true; /* signed order is the only one that writers have used for these */
    if (chunk->old_order || !chunk->min.start)
        return false;
    if (chunk->min.length == chunk->max.length &&
        memcmp(chunk->min.start, chunk->max.start, chunk->min.length) == 0)
        return true;
    return node->has_type_order &&
           !(column->type.kind == LM_TYPE_DECIMAL && misorders_decimals(footer->created_by));
}

static void drop_bounds(struct lm_statistics *statistics)
{
    lm_value_clear(&statistics->lower);
    lm_value_clear(&statistics->upper);
    statistics->lower = statistics->upper = (struct lm_value){0};
}

struct lm_statistics lm_row_group_statistics(const struct lm_parquet_footer *footer,
                                             const struct lm_column *column, size_t row_group)
{
    const struct lm_parquet_row_group *group = &footer->row_groups[row_group];
    const struct lm_parquet_chunk *chunk = &group->chunks[column->node->leaf];
    bool is_real = column->type.kind == LM_TYPE_FLOAT || column->type.kind == LM_TYPE_DOUBLE;
    struct lm_statistics statistics = {
        .size = chunk->size,
        .values = chunk->values,
        .nulls = !column->nullable || chunk->values == 0 ? 0 : chunk->nulls,
        .nans = is_real ? chunk->nans : -1,
        .lower.present = true,
        .upper.present = true,
        .has_nan = chunk->has_nan,
        .exact = chunk->said_exact,
        .inexact = chunk->said_inexact,
    };
    bool known = statistics.nulls != statistics.values && order_is_trusted(footer, column, chunk) &&
                 read_bound(column, chunk->min, &statistics.lower) &&
                 read_bound(column, chunk->max, &statistics.upper);
    /* Writers take the two zeros as equal; Iceberg does not. */
    if (is_real && statistics.lower.real == 0)
        statistics.lower.real = -0.0;
    if (is_real && statistics.upper.real == 0)
        statistics.upper.real = 0.0;
    if (!known || lm_value_compare(column->type, &statistics.lower, &statistics.upper) > 0)
        drop_bounds(&statistics);
    return statistics;
}

void lm_bounds_widen(struct lm_type type, struct lm_value *lower, struct lm_value *upper,
                     const struct lm_value *other_lower, const struct lm_value *other_upper)
{
    if (!other_lower->present)
        return;
    if (!lower->present || lm_value_compare(type, other_lower, lower) < 0) {
        lm_value_clear(lower);
        *lower = lm_value_copy(other_lower);
    }
    if (!upper->present || lm_value_compare(type, other_upper, upper) > 0) {
        lm_value_clear(upper);
        *upper = lm_value_copy(other_upper);
    }
}

static int64_t add_known(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : a + b;
}

struct lm_statistics lm_file_statistics(const struct lm_parquet_footer *footer,
                                        const struct lm_column *column)
{
    struct lm_statistics total = {.nans = footer->row_group_count > 0 ? 0 : -1};
    bool bounded = true;
    for (size_t i = 0; i < footer->row_group_count; i++) {
        g_auto(lm_statistics) group = lm_row_group_statistics(footer, column, i);
        total.size += group.size;
        total.values += group.values;
        total.nulls = add_known(total.nulls, group.nulls);
        total.nans = add_known(total.nans, group.nans);
        total.inexact |= group.inexact && group.lower.present;
        bounded &= group.lower.present || group.nulls == group.values;
        lm_bounds_widen(column->type, &total.lower, &total.upper, &group.lower, &group.upper);
    }
    if (!bounded)
        drop_bounds(&total);
    return total;
}

void lm_statistics_clear(struct lm_statistics *statistics)
{
    drop_bounds(statistics);
}

/* A leaf counts a null for each null above it too. */
static bool has_full_leaf(const struct lm_parquet_footer *footer, const struct lm_column *column)
{
    for (size_t i = 0; i < column->children->len; i++)
        if (has_full_leaf(footer, column->children->pdata[i]))
            return true;
    if (column->node->physical == LM_PARQUET_GROUP)
        return false;
    g_auto(lm_statistics) statistics = lm_file_statistics(footer, column);
    return statistics.nulls == 0;
}

bool lm_column_has_no_nulls(const struct lm_parquet_footer *footer, const struct lm_column *column)
{
    return column->node->repetition == LM_PARQUET_REQUIRED || has_full_leaf(footer, column);
}
