#include "rows/diff/encoding.h"

#include <math.h>

/* Each value starts with one of these. */
enum {
    NULL_VALUE = 0,
    PRESENT = 1,
    MINUS_ONE = 0x7f, /* less the number of bytes that follow, for an integer below it */
    ZERO = 0x80,      /* plus the number of bytes that follow */
};

/* In a list or map each item follows ITEM. In a string, a zero byte is followed by one of these. */
enum {
    END = 0,
    ITEM = 1
};

static const uint64_t sign_bit = UINT64_C(1) << 63;

/* Gives room for size more bytes, which the caller then adds to the length. */
static inline uint8_t *reserve(GString *out, size_t size)
{
    size_t length = out->len;
    if (length + size >= out->allocated_len)
        g_string_truncate(g_string_set_size(out, length + size), length);
    return (uint8_t *)out->str + length;
}

static inline void append_byte(GString *out, uint8_t byte)
{
    *reserve(out, 1) = byte;
    out->len++;
}

/* Appends the last count bytes of bits, the highest first. */
static inline void append_low_bytes(GString *out, uint64_t bits, unsigned count)
{
    uint64_t word = count == 0 ? 0 : GUINT64_TO_BE(bits << (64 - 8 * count));
    memcpy(reserve(out, sizeof word), &word, sizeof word);
    out->len += count;
}

static inline unsigned bytes_needed(uint64_t magnitude)
{
    return magnitude == 0 ? 0 : 8 - (unsigned)__builtin_clzll(magnitude) / 8;
}

static inline void append_integer(GString *out, __int128 value)
{
    unsigned __int128 magnitude = (unsigned __int128)(value < 0 ? ~value : value);
    unsigned high = bytes_needed((uint64_t)(magnitude >> 64));
    unsigned low = high > 0 ? 8 : bytes_needed((uint64_t)magnitude);
    append_byte(out, (uint8_t)(value < 0 ? MINUS_ONE - high - low : ZERO + high + low));
    if (high > 0)
        append_low_bytes(out, (uint64_t)(value >> 64), high);
    append_low_bytes(out, (uint64_t)value, low);
}

static const uint8_t *read_integer(const uint8_t *bytes, __int128 *value)
{
    uint8_t first = *bytes++;
    unsigned __int128 bits = first < ZERO ? ~(unsigned __int128)0 : 0;
    for (int count = first < ZERO ? MINUS_ONE - first : first - ZERO; count > 0; count--)
        bits = bits << 8 | *bytes++;
    *value = (__int128)bits;
    return bytes;
}

static void append_real(GString *out, double value)
{
    uint64_t bits;
    value = isnan(value) ? NAN : value;
    memcpy(&bits, &value, sizeof bits);
    append_byte(out, PRESENT);
    append_low_bytes(out, bits & sign_bit ? ~bits : bits | sign_bit, sizeof bits);
}

static const uint8_t *read_real(const uint8_t *bytes, struct lm_vector *vector)
{
    uint64_t bits;
    double value;
    memcpy(&bits, bytes, sizeof bits);
    bits = GUINT64_FROM_BE(bits);
    bits = bits & sign_bit ? bits ^ sign_bit : ~bits;
    memcpy(&value, &bits, sizeof value);
    lm_vector_append_real(vector, value);
    return bytes + sizeof bits;
}

static void append_bytes(GString *out, struct lm_bytes value)
{
    append_byte(out, PRESENT);
    const char *at = value.data;
    const char *end = at + value.length;
    for (const char *zero = at; zero; at = zero ? zero + 1 : end) {
        zero = memchr(at, 0, (size_t)(end - at));
        size_t length = (size_t)((zero ? zero : end) - at);
        uint8_t *room = mempcpy(reserve(out, length + 2), at, length);
        room[0] = 0;
        room[1] = zero ? ITEM : END;
        out->len += length + 2;
    }
}

static const uint8_t *read_bytes(const uint8_t *bytes, struct lm_vector *vector)
{
    lm_vector_append_bytes(vector, NULL, 0);
    for (bool more = true; more;) {
        size_t length = strlen((const char *)bytes);
        more = bytes[length + 1] == ITEM;
        size_t start = vector->offsets[vector->length];
        size_t end = start + length + more;
        if (end > vector->bytes_capacity)
            lm_vector_grow_bytes(vector, 2 * end);
        memcpy(vector->bytes + start, bytes, length + more);
        vector->offsets[vector->length] = (uint32_t)end;
        bytes += length + 2;
    }
    return bytes;
}

static void append_children(const struct lm_vector *vector, size_t row, GString *out)
{
    for (size_t i = 0; i < vector->child_count; i++)
        lm_sortable_append(vector->children[i], row, out);
}

static const uint8_t *read_children(const uint8_t *bytes, struct lm_vector *vector)
{
    for (size_t i = 0; i < vector->child_count; i++)
        bytes = lm_sortable_read(bytes, vector->children[i]);
    return bytes;
}

static int compare_items(const void *a, const void *b)
{
    return lm_sortable_compare(*(const struct lm_bytes *)a, *(const struct lm_bytes *)b);
}

/* Sorts the items that out ends in, whose lengths are set. */
static void sort_items(GString *out, size_t start, struct lm_bytes *items, size_t count)
{
    g_autofree char *copy = g_memdup2(out->str + start, out->len - start);
    const char *from = copy;
    for (size_t i = 0; i < count; from += items[i++].length)
        items[i].data = from;
    qsort(items, count, sizeof *items, compare_items);
    char *to = out->str + start;
    for (size_t i = 0; i < count; i++)
        to = mempcpy(to, items[i].data, items[i].length);
}

static void append_items(const struct lm_vector *vector, size_t row, GString *out)
{
    size_t count = vector->offsets[row + 1] - vector->offsets[row];
    g_autofree struct lm_bytes *items =
        vector->type.kind == LM_TYPE_MAP && count > 1 ? g_new(struct lm_bytes, count) : NULL;
    append_byte(out, PRESENT);
    size_t start = out->len;
    for (size_t i = 0; i < count; i++) {
        size_t before = out->len;
        append_byte(out, ITEM);
        append_children(vector, vector->offsets[row] + i, out);
        if (items)
            items[i].length = out->len - before;
    }
    if (items)
        sort_items(out, start, items, count);
    append_byte(out, END);
}

void lm_sortable_append(const struct lm_vector *vector, size_t row, GString *out)
{
    enum lm_type_kind kind = vector->type.kind;
    if (lm_vector_is_null(vector, row) || kind == LM_TYPE_OTHER) {
        append_byte(out, NULL_VALUE);
    } else if (lm_type_has_bytes(vector->type)) {
        append_bytes(out, lm_vector_bytes(vector, row));
    } else if (kind == LM_TYPE_FLOAT || kind == LM_TYPE_DOUBLE) {
        append_real(out, lm_vector_real(vector, row));
    } else if (kind == LM_TYPE_DECIMAL) {
        append_integer(out, lm_vector_decimal(vector, row));
    } else if (!lm_type_is_nested(vector->type)) {
        append_integer(out, lm_vector_integer(vector, row));
    } else if (kind == LM_TYPE_STRUCT) {
        append_byte(out, PRESENT);
        append_children(vector, row, out);
    } else {
        append_items(vector, row, out);
    }
}

const uint8_t *lm_sortable_read(const uint8_t *bytes, struct lm_vector *vector)
{
    if (*bytes == NULL_VALUE) {
        lm_vector_append_null(vector);
        return bytes + 1;
    }
    if (*bytes != PRESENT) {
        __int128 value = 0;
        bytes = read_integer(bytes, &value);
        if (vector->type.kind == LM_TYPE_DECIMAL)
            lm_vector_append_decimal(vector, value);
        else
            lm_vector_append_integer(vector, (int64_t)value);
        return bytes;
    }
    bytes++;
    if (lm_type_has_bytes(vector->type))
        return read_bytes(bytes, vector);
    if (!lm_type_is_nested(vector->type))
        return read_real(bytes, vector);
    if (vector->type.kind == LM_TYPE_STRUCT)
        bytes = read_children(bytes, vector);
    while (vector->type.kind != LM_TYPE_STRUCT && *bytes++ == ITEM)
        bytes = read_children(bytes, vector);
    lm_vector_append_nested(vector);
    return bytes;
}
