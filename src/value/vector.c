#include "lakemount/value/vector.h"

#include <math.h>

static bool has_offsets(const struct lm_vector *vector)
{
    return !vector->dictionary &&
           (lm_type_has_bytes(vector->type) || vector->type.kind == LM_TYPE_LIST ||
            vector->type.kind == LM_TYPE_MAP);
}

static size_t value_width(const struct lm_vector *vector)
{
    if (vector->dictionary || has_offsets(vector))
        return sizeof(uint32_t);
    if (vector->type.kind == LM_TYPE_STRUCT || vector->type.kind == LM_TYPE_OTHER)
        return 0;
    return vector->type.kind == LM_TYPE_DECIMAL ? sizeof(__int128) : sizeof(int64_t);
}

static void destroy(void *object)
{
    struct lm_vector *vector = object;
    for (size_t i = 0; i < vector->child_count; i++)
        lm_unref(vector->children[i]);
    lm_unref(vector->dictionary);
    g_free(vector->children);
    g_free(vector->nulls);
    g_free(vector->values);
    g_free(vector->bytes);
    g_free(vector);
}

static struct lm_vector *create(struct lm_type type, const struct lm_vector *dictionary,
                                size_t child_count, size_t capacity)
{
    struct lm_vector *vector = g_new(struct lm_vector, 1);
    *vector = (struct lm_vector){.type = type,
                                 .capacity = capacity,
                                 .dictionary = lm_ref(dictionary),
                                 .children = g_new0(struct lm_vector *, child_count),
                                 .child_count = child_count};
    lm_shared_init(&vector->shared, destroy);
    vector->values = g_malloc_n(capacity + 1, value_width(vector));
    if (has_offsets(vector))
        vector->offsets[0] = 0;
    if (!dictionary && lm_type_has_bytes(type))
        vector->bytes = g_malloc(LM_VECTOR_PADDING);
    return vector;
}

struct lm_vector *lm_vector_new(struct lm_type type, size_t child_count, size_t capacity)
{
    return create(type, NULL, child_count, capacity);
}

struct lm_vector *lm_vector_of_indexes(const struct lm_vector *dictionary, size_t capacity)
{
    return create(dictionary->type, dictionary, 0, capacity);
}

struct lm_vector *lm_vector_for_field(const struct lm_field *field, size_t capacity)
{
    struct lm_vector *vector = lm_vector_new(field->type, field->children->len, capacity);
    for (size_t i = 0; i < vector->child_count; i++)
        vector->children[i] = lm_vector_for_field(lm_field_at(field, i), capacity);
    return vector;
}

struct lm_vector *lm_vector_like(const struct lm_vector *model, size_t capacity)
{
    struct lm_vector *vector = lm_vector_new(model->type, model->child_count, capacity);
    for (size_t i = 0; i < vector->child_count; i++)
        vector->children[i] = lm_vector_like(model->children[i], capacity);
    return vector;
}

void lm_vector_grow(struct lm_vector *vector, size_t capacity)
{
    if (capacity <= vector->capacity)
        return;
    vector->values = g_realloc_n(vector->values, capacity + 1, value_width(vector));
    if (vector->nulls) {
        vector->nulls = g_renew(bool, vector->nulls, capacity + 1);
        memset(vector->nulls + vector->capacity, 0, capacity + 1 - vector->capacity);
    }
    vector->capacity = capacity;
}

void lm_vector_grow_bytes(struct lm_vector *vector, size_t capacity)
{
    if (capacity <= vector->bytes_capacity)
        return;
    vector->bytes = g_realloc(vector->bytes, capacity + LM_VECTOR_PADDING);
    vector->bytes_capacity = capacity;
}

bool *lm_vector_nulls(struct lm_vector *vector)
{
    if (!vector->nulls)
        vector->nulls = g_new0(bool, vector->capacity + 1);
    return vector->nulls;
}

void lm_vector_append_null(struct lm_vector *vector)
{
    size_t row = lm_vector_add_row(vector);
    lm_vector_nulls(vector)[row] = true;
    size_t width = value_width(vector);
    if (has_offsets(vector))
        vector->offsets[row + 1] = vector->offsets[row];
    else if (width > 0)
        memset((char *)vector->values + row * width, 0, width);
    for (size_t i = 0; vector->type.kind == LM_TYPE_STRUCT && i < vector->child_count; i++)
        lm_vector_append_null(vector->children[i]);
}

void lm_vector_append_value(struct lm_vector *vector, const struct lm_value *value)
{
    if (!value->present)
        lm_vector_append_null(vector);
    else if (lm_type_is_integral(vector->type))
        lm_vector_append_integer(vector, value->integer);
    else if (lm_type_is_real(vector->type))
        lm_vector_append_real(vector, value->real);
    else if (vector->type.kind == LM_TYPE_DECIMAL)
        lm_vector_append_decimal(vector, lm_value_unscaled(value));
    else
        lm_vector_append_bytes(vector, value->bytes, value->length);
}

struct lm_value lm_vector_value(const struct lm_vector *vector, size_t row)
{
    if (lm_vector_is_null(vector, row))
        return (struct lm_value){0};
    if (lm_type_is_integral(vector->type))
        return (struct lm_value){.present = true, .integer = lm_vector_integer(vector, row)};
    if (lm_type_is_real(vector->type))
        return (struct lm_value){.present = true, .real = lm_vector_real(vector, row)};
    if (vector->type.kind == LM_TYPE_DECIMAL)
        return lm_value_of_decimal(lm_vector_decimal(vector, row));
    struct lm_bytes bytes = lm_vector_bytes(vector, row);
    return lm_value_of_bytes(bytes.data, bytes.length);
}

void lm_vector_append_nested(struct lm_vector *vector)
{
    size_t row = lm_vector_add_row(vector);
    if (has_offsets(vector))
        vector->offsets[row + 1] = (uint32_t)vector->children[0]->length;
}

/* Extends vector by count rows, which are null where those of source are. Gives the first. */
static size_t add_rows(struct lm_vector *vector, const struct lm_vector *source,
                       const uint32_t *rows, size_t count)
{
    size_t first = vector->length;
    if (first + count > vector->capacity)
        lm_vector_grow(vector, MAX(first + count, 2 * vector->capacity));
    vector->length += count;
    bool *nulls = source->nulls ? lm_vector_nulls(vector) : NULL;
    for (size_t i = 0; nulls && i < count; i++)
        nulls[first + i] = source->nulls[rows[i]];
    return first;
}

/* Sets the offsets of the rows from first on, and gives the rows of the children to copy. */
static uint32_t *add_elements(struct lm_vector *vector, size_t first,
                              const struct lm_vector *source, const uint32_t *rows, size_t *count)
{
    uint32_t *offsets = vector->offsets + first;
    for (size_t i = 0; i < *count; i++)
        offsets[i + 1] = offsets[i] + source->offsets[rows[i] + 1] - source->offsets[rows[i]];
    uint32_t *elements = g_new(uint32_t, offsets[*count] - offsets[0]);
    size_t length = 0;
    for (size_t i = 0; i < *count; i++) {
        for (uint32_t at = source->offsets[rows[i]]; at < source->offsets[rows[i] + 1]; at++)
            elements[length++] = at;
    }
    *count = length;
    return elements;
}

static void copy_bytes(struct lm_vector *vector, size_t first, const struct lm_vector *source,
                       const uint32_t *rows, size_t count)
{
    uint32_t *offsets = vector->offsets + first;
    for (size_t i = 0; i < count; i++) {
        bool is_null = lm_vector_is_null(source, rows[i]);
        offsets[i + 1] = offsets[i] + (is_null ? 0 : lm_vector_bytes(source, rows[i]).length);
    }
    if (offsets[count] > vector->bytes_capacity)
        lm_vector_grow_bytes(vector, MAX(offsets[count], 2 * vector->bytes_capacity));
    for (size_t i = 0; i < count; i++) {
        size_t length = offsets[i + 1] - offsets[i];
        if (length > 0)
            memcpy(vector->bytes + offsets[i], lm_vector_bytes(source, rows[i]).data, length);
    }
}

static void copy_values(struct lm_vector *vector, size_t first, const struct lm_vector *source,
                        const uint32_t *rows, size_t count)
{
    if (vector->dictionary) {
        for (size_t i = 0; i < count; i++)
            vector->indexes[first + i] = source->indexes[rows[i]];
    } else if (lm_type_has_bytes(vector->type)) {
        copy_bytes(vector, first, source, rows, count);
    } else if (vector->type.kind == LM_TYPE_DECIMAL) {
        for (size_t i = 0; i < count; i++)
            vector->decimals[first + i] =
                lm_vector_is_null(source, rows[i]) ? 0 : lm_vector_decimal(source, rows[i]);
    } else if (lm_type_is_real(vector->type)) {
        for (size_t i = 0; i < count; i++)
            vector->reals[first + i] =
                lm_vector_is_null(source, rows[i]) ? 0 : lm_vector_real(source, rows[i]);
    } else if (lm_type_is_integral(vector->type)) {
        for (size_t i = 0; i < count; i++)
            vector->integers[first + i] =
                lm_vector_is_null(source, rows[i]) ? 0 : lm_vector_integer(source, rows[i]);
    }
}

void lm_vector_append_rows(struct lm_vector *vector, const struct lm_vector *source,
                           const uint32_t *rows, size_t count)
{
    size_t first = add_rows(vector, source, rows, count);
    copy_values(vector, first, source, rows, count);
    g_autofree uint32_t *elements = NULL;
    if (vector->child_count > 0 && has_offsets(vector))
        rows = elements = add_elements(vector, first, source, rows, &count);
    for (size_t i = 0; i < vector->child_count; i++)
        lm_vector_append_rows(vector->children[i], source->children[i], rows, count);
}

void lm_vector_append_all(struct lm_vector *vector, const struct lm_vector *source)
{
    g_autofree uint32_t *rows = g_new(uint32_t, source->length);
    for (size_t i = 0; i < source->length; i++)
        rows[i] = (uint32_t)i;
    lm_vector_append_rows(vector, source, rows, source->length);
}

static struct lm_vector *like_with_dictionaries(const struct lm_vector *model, size_t capacity)
{
    struct lm_vector *vector = create(model->type, model->dictionary, model->child_count, capacity);
    for (size_t i = 0; i < vector->child_count; i++)
        vector->children[i] = like_with_dictionaries(model->children[i], capacity);
    return vector;
}

struct lm_vector *lm_vector_take(const struct lm_vector *source, const uint32_t *rows, size_t count)
{
    struct lm_vector *vector = like_with_dictionaries(source, count);
    lm_vector_append_rows(vector, source, rows, count);
    return vector;
}

struct lm_vector *lm_vector_repeat(const struct lm_vector *one, size_t count)
{
    if (one->child_count > 0 || one->dictionary || lm_vector_is_null(one, 0) ||
        one->type.kind == LM_TYPE_STRUCT) {
        g_autofree uint32_t *zeros = g_new0(uint32_t, count);
        return lm_vector_take(one, zeros, count);
    }
    struct lm_vector *vector = lm_vector_of_indexes(one, count);
    memset(vector->indexes, 0, count * sizeof *vector->indexes);
    vector->length = count;
    return vector;
}

#define APPEND_RAW(key, value) g_string_append_len(key, (const char *)&(value), sizeof(value))

void lm_vector_append_key(const struct lm_vector *vector, size_t row, GString *key)
{
    bool is_null = lm_vector_is_null(vector, row);
    g_string_append_c(key, (char)is_null);
    if (is_null)
        return;
    vector = lm_vector_resolve(vector, &row);
    if (lm_type_is_integral(vector->type)) {
        APPEND_RAW(key, vector->integers[row]);
    } else if (lm_type_is_real(vector->type)) {
        double real = isnan(vector->reals[row]) ? NAN : vector->reals[row];
        APPEND_RAW(key, real);
    } else if (vector->type.kind == LM_TYPE_DECIMAL) {
        APPEND_RAW(key, vector->decimals[row]);
    } else if (vector->type.kind == LM_TYPE_STRUCT) {
        for (size_t i = 0; i < vector->child_count; i++)
            lm_vector_append_key(vector->children[i], row, key);
    } else {
        uint32_t start = vector->offsets[row];
        uint32_t length = vector->offsets[row + 1] - start;
        APPEND_RAW(key, length);
        if (vector->bytes)
            g_string_append_len(key, vector->bytes + start, length);
        for (size_t i = 0; i < vector->child_count; i++) {
            for (uint32_t at = start; at < start + length; at++)
                lm_vector_append_key(vector->children[i], at, key);
        }
    }
}

size_t lm_vector_values_size(const struct lm_vector *vector)
{
    return (vector->length + has_offsets(vector)) * value_width(vector);
}

size_t lm_vector_memory(const struct lm_vector *vector)
{
    size_t bytes = sizeof *vector + vector->bytes_capacity +
                   vector->capacity * (value_width(vector) + (vector->nulls != NULL));
    for (size_t i = 0; i < vector->child_count; i++)
        bytes += lm_vector_memory(vector->children[i]);
    return bytes;
}

size_t lm_vector_plain_size(const struct lm_vector *vector)
{
    const struct lm_vector *values = vector->dictionary ? vector->dictionary : vector;
    size_t bytes = vector->length * (value_width(values) + 1);
    if (vector->bytes)
        bytes += vector->offsets[vector->length];
    for (size_t row = 0; vector->dictionary && values->bytes && row < vector->length; row++)
        bytes += lm_vector_is_null(vector, row) ? 0 : lm_vector_bytes(vector, row).length;
    for (size_t i = 0; i < vector->child_count; i++)
        bytes += lm_vector_plain_size(vector->children[i]);
    return bytes;
}
