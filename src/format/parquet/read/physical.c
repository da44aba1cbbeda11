#include "format/parquet/read/physical.h"

#include <math.h>

#include "format/parquet/encoding.h"
#include "lakemount/base/clock.h"
#include "lakemount/format/data_file.h"

enum {
    INT96_BYTES = 12,
    JULIAN_DAY_OF_1970 = 2440588
};

#define MICROS_PER_DAY INT64_C(86400000000)

static bool has_nanoseconds(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMP_NS || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
}

static enum lm_code refuse_range(struct lm_type type, struct lm_error *err)
{
    g_autofree char *name = lm_type_name(type);
    return lm_fail(err, LM_UNSUPPORTED, "a value is outside the range of Iceberg's %s", name);
}

/* Nanoseconds of the day, then the Julian day. */
static enum lm_code convert_int96(const uint8_t *values, size_t count, struct lm_type type,
                                  int64_t *into, struct lm_error *err)
{
    bool keeps_nanoseconds = has_nanoseconds(type);
    int64_t per_day = MICROS_PER_DAY * (keeps_nanoseconds ? 1000 : 1);
    for (size_t i = 0; i < count; i++, values += INT96_BYTES) {
        int64_t nanoseconds = (int64_t)lm_load_le64(values);
        __int128 days = (int64_t)(int32_t)lm_load_le32(values + 8) - JULIAN_DAY_OF_1970;
        if (type.scale == LM_NEVER_ROUNDED && nanoseconds % 1000 != 0)
            return lm_refuse_rounding(err);
        int64_t ticks = keeps_nanoseconds ? nanoseconds : lm_floor_div(nanoseconds, 1000);
        if (__builtin_add_overflow(days * per_day, ticks, &into[i]))
            return refuse_range(type, err);
    }
    return LM_OK;
}

static enum lm_code change_unit(enum lm_parquet_unit unit, struct lm_type type, int64_t *values,
                                size_t count, struct lm_error *err)
{
    for (size_t i = 0; unit == LM_MILLIS && i < count; i++) {
        if (__builtin_mul_overflow(values[i], 1000, &values[i]))
            return refuse_range(type, err);
    }
    if (unit != LM_NANOS || has_nanoseconds(type))
        return LM_OK;
    for (size_t i = 0; i < count; i++) {
        if (type.kind == LM_TYPE_TIME && values[i] % 1000 != 0)
            return lm_fail(err, LM_UNSUPPORTED,
                           "a time of day has nanoseconds, which Iceberg's time can't hold; round "
                           "it to microseconds");
        if (type.scale == LM_NEVER_ROUNDED && values[i] % 1000 != 0)
            return lm_refuse_rounding(err);
        values[i] = lm_floor_div(values[i], 1000);
    }
    return LM_OK;
}

static enum lm_code convert_integers(const struct lm_parquet_node *node, const uint8_t *values,
                                     size_t count, struct lm_type type, int64_t *restrict into,
                                     struct lm_error *err)
{
    if (node->physical == LM_PARQUET_INT96)
        return convert_int96(values, count, type, into, err);
    if (node->physical == LM_PARQUET_INT64) {
        for (size_t i = 0; i < count; i++)
            into[i] = (int64_t)lm_load_le64(values + 8 * i);
    } else if (type.kind == LM_TYPE_LONG) {
        for (size_t i = 0; i < count; i++)
            into[i] = lm_load_le32(values + 4 * i);
    } else {
        for (size_t i = 0; i < count; i++)
            into[i] = (int32_t)lm_load_le32(values + 4 * i);
    }
    return change_unit(node->logical.unit, type, into, count, err);
}

static double from_float16(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 0x1f);
    unsigned fraction = bits & 0x3ff;
    double magnitude = exponent == 0      ? ldexp(fraction, -24)
                       : exponent != 0x1f ? ldexp(fraction + 0x400, exponent - 25)
                       : fraction         ? NAN
                                          : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static void convert_reals(const uint8_t *values, size_t width, size_t count, double *restrict into)
{
    for (size_t i = 0; width == sizeof(double) && i < count; i++) {
        uint64_t bits = lm_load_le64(values + 8 * i);
        memcpy(&into[i], &bits, sizeof bits);
    }
    for (size_t i = 0; width == sizeof(float) && i < count; i++) {
        uint32_t bits = lm_load_le32(values + 4 * i);
        float single;
        memcpy(&single, &bits, sizeof bits);
        into[i] = single;
    }
    for (size_t i = 0; width == sizeof(uint16_t) && i < count; i++)
        into[i] = from_float16(lm_load_le32(values + 2 * i) & UINT16_MAX);
}

/* Two's complement. Sixteen bytes may be read, whatever the width. */
static bool read_big_endian(const uint8_t *bytes, size_t width, __int128 *value)
{
    for (; width > sizeof *value; bytes++, width--) {
        if (bytes[0] != (bytes[1] & 0x80 ? 0xff : 0))
            return false;
    }
    unsigned __int128 high = GUINT64_SWAP_LE_BE(lm_load_le64(bytes));
    __int128 padded = (__int128)(high << 64 | GUINT64_SWAP_LE_BE(lm_load_le64(bytes + 8)));
    *value = width > 0 ? padded >> 8 * (sizeof *value - width) : 0;
    return width > 0;
}

static enum lm_code convert_decimals(const struct lm_parquet_node *node, const uint8_t *values,
                                     size_t width, size_t count, __int128 *into,
                                     struct lm_error *err)
{
    for (size_t i = 0; i < count; i++, values += width) {
        if (node->physical == LM_PARQUET_INT32)
            into[i] = (int32_t)lm_load_le32(values);
        else if (node->logical.is_unsigned)
            into[i] = lm_load_le64(values);
        else if (node->physical == LM_PARQUET_INT64)
            into[i] = (int64_t)lm_load_le64(values);
        else if (!read_big_endian(values, width, &into[i]))
            return lm_fail(err, LM_CORRUPT, "a decimal is empty, or has over 38 digits");
    }
    return LM_OK;
}

static void copy_fixed(const uint8_t *values, size_t width, size_t count, struct lm_vector *vector,
                       size_t first)
{
    uint32_t *offsets = vector->offsets + first;
    size_t end = offsets[0] + width * count;
    if (end > vector->bytes_capacity)
        lm_vector_grow_bytes(vector, MAX(end, 2 * vector->bytes_capacity));
    memcpy(vector->bytes + offsets[0], values, width * count);
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + (uint32_t)width;
}

enum lm_code lm_physical_append(const struct lm_parquet_node *node, const uint8_t *values,
                                size_t width, size_t count, struct lm_vector *vector,
                                struct lm_error *err)
{
    size_t first = vector->length;
    vector->length += count;
    if (lm_type_has_bytes(vector->type))
        copy_fixed(values, width, count, vector, first);
    else if (vector->type.kind == LM_TYPE_DECIMAL)
        return convert_decimals(node, values, width, count, vector->decimals + first, err);
    else if (lm_type_is_real(vector->type))
        convert_reals(values, width, count, vector->reals + first);
    else
        return convert_integers(node, values, count, vector->type, vector->integers + first, err);
    return LM_OK;
}
