#include "format/parquet/write/plain.h"

static char *extend(GString *out, size_t length)
{
    /* With room for the fixed-length copies that end past a value. */
    size_t start = out->len;
    g_string_set_size(out, start + length + LM_VECTOR_PADDING);
    return g_string_truncate(out, start + length)->str + start;
}

/* Writes eight bytes, of which the next value replaces those past the width. */
static inline void store(char *at, uint64_t bits)
{
    bits = GUINT64_TO_LE(bits);
    memcpy(at, &bits, sizeof bits);
}

static bool put_integers(const struct lm_vector *vector, const uint32_t *rows, size_t count,
                         size_t width, char *at)
{
    bool narrow = true;
    for (size_t i = 0; i < count; i++, at += width) {
        int64_t value = lm_vector_integer(vector, rows[i]);
        narrow &= value == (int32_t)value;
        store(at, (uint64_t)value);
    }
    return narrow || width == sizeof(int64_t);
}

static void put_reals(const struct lm_vector *vector, const uint32_t *rows, size_t count,
                      size_t width, char *at)
{
    for (size_t i = 0; i < count; i++, at += width) {
        union {
            double real;
            uint64_t bits;
        } wide = {lm_vector_real(vector, rows[i])};
        union {
            float real;
            uint32_t bits;
        } narrow = {width == sizeof narrow ? (float)wide.real : 0};
        store(at, width == sizeof narrow ? narrow.bits : wide.bits);
    }
}

static bool put_decimals(const struct lm_parquet_node *node, const struct lm_vector *vector,
                         const uint32_t *rows, size_t count, char *at)
{
    size_t width = lm_parquet_width(node);
    __int128 limit = 1;
    for (int i = 0; i < node->logical.precision; i++)
        limit *= 10;
    for (size_t i = 0; i < count; i++, at += width) {
        __int128 value = lm_vector_decimal(vector, rows[i]);
        if (value >= limit || value <= -limit)
            return false;
        if (node->physical != LM_PARQUET_FIXED) {
            store(at, (uint64_t)value);
            continue;
        }
        unsigned __int128 leading = (unsigned __int128)value << 8 * (sizeof value - width);
        store(at, GUINT64_SWAP_LE_BE((uint64_t)(leading >> 64)));
        store(at + 8, GUINT64_SWAP_LE_BE((uint64_t)leading));
    }
    return true;
}

static bool put_bytes(const struct lm_vector *vector, const uint32_t *rows, size_t count,
                      size_t width, GString *out)
{
    size_t prefix = width ? 0 : sizeof(uint32_t);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += prefix + lm_vector_bytes(vector, rows[i]).length;
    char *at = extend(out, total);
    for (size_t i = 0; i < count; i++) {
        struct lm_bytes value = lm_vector_bytes(vector, rows[i]);
        if (width && value.length != width)
            return false;
        store(at, value.length);
        at += prefix;
        if (value.length <= LM_VECTOR_PADDING)
            memcpy(at, value.data, LM_VECTOR_PADDING);
        else
            memcpy(at, value.data, value.length);
        at += value.length;
    }
    return true;
}

enum lm_code lm_plain_append(const struct lm_parquet_node *node, const struct lm_vector *vector,
                             const uint32_t *rows, size_t count, GString *out, struct lm_error *err)
{
    size_t width = node->physical == LM_PARQUET_BOOLEAN ? 1 : lm_parquet_width(node);
    bool fits = true;
    if (lm_type_has_bytes(vector->type))
        fits = put_bytes(vector, rows, count, width, out);
    else if (vector->type.kind == LM_TYPE_DECIMAL)
        fits = put_decimals(node, vector, rows, count, extend(out, count * width));
    else if (lm_type_is_real(vector->type))
        put_reals(vector, rows, count, width, extend(out, count * width));
    else
        fits = put_integers(vector, rows, count, width, extend(out, count * width));
    if (fits)
        return LM_OK;
    g_autofree char *type = lm_type_name(vector->type);
    return lm_fail(err, LM_INVALID, "a value does not fit its type, %s", type);
}

/* A number that sorts as the value does. -0.0 comes before 0.0, and NaN at either end. */
static inline int64_t rank(enum lm_parquet_physical physical, const char *value)
{
    if (physical == LM_PARQUET_BOOLEAN)
        return *value;
    bool narrow = physical == LM_PARQUET_INT32 || physical == LM_PARQUET_FLOAT;
    int64_t bits = narrow ? (int32_t)lm_load_le32(value) : (int64_t)lm_load_le64(value);
    bool is_real = physical == LM_PARQUET_FLOAT || physical == LM_PARQUET_DOUBLE;
    return is_real && bits < 0 ? bits ^ (narrow ? INT32_MAX : INT64_MAX) : bits;
}

static bool has_bytes(const struct lm_parquet_node *node)
{
    return node->physical == LM_PARQUET_BYTES || node->physical == LM_PARQUET_FIXED;
}

static inline bool is_less(const struct lm_parquet_node *node, struct lm_bytes a, struct lm_bytes b)
{
    if (!has_bytes(node))
        return rank(node->physical, a.data) < rank(node->physical, b.data);
    if (a.length == 0 || b.length == 0)
        return a.length < b.length;
    uint8_t sign = node->logical.kind == LM_LOGICAL_DECIMAL ? 0x80 : 0;
    int order = (*(const uint8_t *)a.data ^ sign) - (*(const uint8_t *)b.data ^ sign);
    if (order == 0)
        order = memcmp(a.data, b.data, MIN(a.length, b.length));
    return order ? order < 0 : a.length < b.length;
}

static void find_numbers(const struct lm_parquet_node *node, const GString *plain,
                         struct lm_bytes *min, struct lm_bytes *max)
{
    const enum lm_parquet_physical physical = node->physical;
    const size_t width = MAX(lm_parquet_width(node), 1);
    const char *least = plain->str;
    const char *greatest = plain->str;
    int64_t lowest = INT64_MAX;
    int64_t highest = INT64_MIN;
    for (const char *at = plain->str, *end = at + plain->len; at < end; at += width) {
        int64_t value = rank(physical, at);
        least = value < lowest ? at : least;
        greatest = value > highest ? at : greatest;
        lowest = MIN(lowest, value);
        highest = MAX(highest, value);
    }
    *min = (struct lm_bytes){least, width};
    *max = (struct lm_bytes){greatest, width};
}

static void find_bytes(const struct lm_parquet_node *node, const GString *plain,
                       struct lm_bytes *min, struct lm_bytes *max)
{
    const size_t width = lm_parquet_width(node);
    const size_t prefix = width ? 0 : sizeof(uint32_t);
    for (const char *at = plain->str, *end = at + plain->len; at < end;) {
        struct lm_bytes value = {at + prefix, lm_plain_length(at, width) - prefix};
        if (at == plain->str)
            *min = *max = value;
        else if (is_less(node, value, *min))
            *min = value;
        else if (is_less(node, *max, value))
            *max = value;
        at += prefix + value.length;
    }
}

static struct lm_bytes bytes_of(const GString *bound)
{
    return (struct lm_bytes){bound->str, bound->len};
}

static void replace(GString **bound, struct lm_bytes value)
{
    if (*bound)
        g_string_free(*bound, true);
    *bound = g_string_new_len(value.data, (gssize)value.length);
}

void lm_plain_bounds_widen(struct lm_plain_bounds *bounds, const struct lm_parquet_node *node,
                           const GString *plain)
{
    struct lm_bytes min = {0};
    struct lm_bytes max = {0};
    if (plain->len == 0)
        return;
    (has_bytes(node) ? find_bytes : find_numbers)(node, plain, &min, &max);
    if (!bounds->min || is_less(node, min, bytes_of(bounds->min)))
        replace(&bounds->min, min);
    if (!bounds->max || is_less(node, bytes_of(bounds->max), max))
        replace(&bounds->max, max);
}

void lm_plain_bounds_clear(struct lm_plain_bounds *bounds)
{
    if (bounds->min) {
        g_string_free(bounds->min, true);
        g_string_free(bounds->max, true);
    }
    *bounds = (struct lm_plain_bounds){0};
}
