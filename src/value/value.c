#include <math.h>
#include <string.h>

#include "lakemount/value/value.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct lm_value lm_value_of_bytes(const void *bytes, size_t length)
{
    struct lm_value value = {.present = true, .bytes = g_malloc0(length + 1), .length = length};
    if (length > 0)
        memcpy(value.bytes, bytes, length);
    return value;
}

struct lm_value lm_value_of_decimal(__int128 unscaled)
{
    uint8_t bytes[sizeof unscaled];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[sizeof bytes - 1 - i] = (uint8_t)((unsigned __int128)unscaled >> (8 * i));
    size_t start = 0;
    while (start + 1 < sizeof bytes && bytes[start] == (bytes[start + 1] & 0x80 ? 0xff : 0))
        start++;
    return lm_value_of_bytes(bytes + start, sizeof bytes - start);
}

__int128 lm_value_unscaled(const struct lm_value *decimal)
{
    unsigned __int128 bits = decimal->length > 0 && decimal->bytes[0] & 0x80 ? -1 : 0;
    for (size_t i = 0; i < decimal->length; i++)
        bits = bits << 8 | decimal->bytes[i];
    return (__int128)bits;
}

struct lm_value lm_value_copy(const struct lm_value *value)
{
    struct lm_value copy = *value;
    if (value->bytes)
        copy.bytes = lm_value_of_bytes(value->bytes, value->length).bytes;
    return copy;
}

void lm_value_clear(struct lm_value *value)
{
    g_free(value->bytes);
    *value = (struct lm_value){0};
}

static int compare_reals(double a, double b)
{
    if (isnan(a) || isnan(b))
        return !!isnan(a) - !!isnan(b);
    return a == b ? !!signbit(b) - !!signbit(a) : ORDER(a, b);
}

int lm_value_compare(struct lm_type type, const struct lm_value *a, const struct lm_value *b)
{
    if (!a->present || !b->present)
        return a->present - b->present;
    if (lm_type_is_integral(type))
        return ORDER(a->integer, b->integer);
    if (lm_type_is_real(type))
        return compare_reals(a->real, b->real);
    if (type.kind == LM_TYPE_DECIMAL)
        return ORDER(lm_value_unscaled(a), lm_value_unscaled(b));
    size_t shared = MIN(a->length, b->length);
    int order = shared > 0 ? memcmp(a->bytes, b->bytes, shared) : 0;
    return order ? ORDER(order, 0) : ORDER(a->length, b->length);
}

static void append_little_endian(GString *out, uint64_t bits, size_t length)
{
    bits = GUINT64_TO_LE(bits);
    g_string_append_len(out, (const char *)&bits, (gssize)length);
}

void lm_value_serialize(struct lm_type type, const struct lm_value *value, GString *out)
{
    if (type.kind == LM_TYPE_FLOAT) {
        union {
            float real;
            uint32_t bits;
        } narrow = {(float)value->real};
        append_little_endian(out, narrow.bits, sizeof narrow);
    } else if (type.kind == LM_TYPE_DOUBLE) {
        union {
            double real;
            uint64_t bits;
        } wide = {value->real};
        append_little_endian(out, wide.bits, sizeof wide);
    } else if (type.kind == LM_TYPE_BOOLEAN) {
        g_string_append_c(out, value->integer != 0);
    } else if (lm_type_is_integral(type)) {
        bool narrow = type.kind == LM_TYPE_INT || type.kind == LM_TYPE_DATE;
        append_little_endian(out, (uint64_t)value->integer,
                             narrow ? sizeof(int32_t) : sizeof(int64_t));
    } else if (type.kind == LM_TYPE_DECIMAL) {
        struct lm_value minimal = lm_value_of_decimal(lm_value_unscaled(value));
        g_string_append_len(out, (const char *)minimal.bytes, (gssize)minimal.length);
        lm_value_clear(&minimal);
    } else if (value->length > 0) {
        g_string_append_len(out, (const char *)value->bytes, (gssize)value->length);
    }
}
