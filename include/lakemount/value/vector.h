/* Many values of one column. A batch of rows is a struct vector with no nulls, whose children are
 * its columns. A vector is filled by one thread, and never changes once it is shared. */
#pragma once

#include <string.h>

#include "lakemount/base/bytes.h"
#include "lakemount/base/shared.h"
#include "lakemount/value/field.h"
#include "lakemount/value/value.h"

enum {
    LM_BATCH_ROWS = 4096,         /* a batch ends at this many rows */
    LM_BATCH_BYTES = 2 << 20,     /* or at about this much memory, though it has at least one row */
    LM_ROW_MAX_BYTES = 256 << 20, /* of one row in memory; readers refuse more */
    LM_VECTOR_PADDING = 32,       /* that may be read and written past the end of bytes */
};

struct lm_vector {
    struct lm_shared shared;
    struct lm_type type; /* LM_TYPE_OTHER holds only nulls */
    size_t length;
    size_t capacity;
    bool *nulls; /* NULL if no row is null. A null row holds zero, or an empty range. */
    /* If set, row i is the dictionary's row indexes[i]. Only primitives have one, and it has
     * neither nulls nor a dictionary of its own. Batches of one column chunk share it. */
    struct lm_vector *dictionary;
    union {
        void *values;
        int64_t *integers;  /* booleans, integers, dates and times, in Iceberg's units */
        double *reals;      /* floats too, widened */
        __int128 *decimals; /* unscaled */
        uint32_t *offsets;  /* length + 1, from 0: into bytes, or a list's or map's children */
        uint32_t *indexes;
    };
    char *bytes; /* of strings, uuids, fixeds and binaries */
    size_t bytes_capacity;
    /* As in lm_field. A struct's have its length, and hold nulls where it is null. */
    struct lm_vector **children;
    size_t child_count;
};

/* These give a reference to an empty vector with room for capacity rows. */
/* The caller sets the children, whose references the vector then owns. */
struct lm_vector *lm_vector_new(struct lm_type type, size_t child_count, size_t capacity);
struct lm_vector *lm_vector_for_field(const struct lm_field *field, size_t capacity);
struct lm_vector *lm_vector_like(const struct lm_vector *model,
                                 size_t capacity); /* no dictionary */
struct lm_vector *lm_vector_of_indexes(const struct lm_vector *dictionary, size_t capacity);

/* For decoders that write the arrays themselves, and then set length. */
void lm_vector_grow(struct lm_vector *vector, size_t capacity);
void lm_vector_grow_bytes(struct lm_vector *vector, size_t capacity);
bool *lm_vector_nulls(struct lm_vector *vector); /* makes the array, all false, if there is none */

/* Appending a null to a struct appends one to each child. The caller keeps the bytes and the
 * children of one vector below 4 GiB, as LM_ROW_MAX_BYTES does. */
void lm_vector_append_null(struct lm_vector *vector);
void lm_vector_append_value(struct lm_vector *vector, const struct lm_value *value);
/* Ends a struct, list or map whose children have been appended. */
void lm_vector_append_nested(struct lm_vector *vector);
/* Copies these rows of source, which has the same shape. vector has no dictionary. */
void lm_vector_append_rows(struct lm_vector *vector, const struct lm_vector *source,
                           const uint32_t *rows, size_t count);
void lm_vector_append_all(struct lm_vector *vector, const struct lm_vector *source);

/* A reference to a vector of these rows, which shares source's dictionaries. */
struct lm_vector *lm_vector_take(const struct lm_vector *source, const uint32_t *rows,
                                 size_t count);
/* A reference to count copies of a one-row vector. */
struct lm_vector *lm_vector_repeat(const struct lm_vector *one, size_t count);
/* A copy of one row of a primitive; clear it. Too slow for every row. */
struct lm_value lm_vector_value(const struct lm_vector *vector, size_t row);
/* Appends bytes that are equal exactly when the values are, and that tell where they end. */
void lm_vector_append_key(const struct lm_vector *vector, size_t row, GString *key);
/* The bytes of values that are in use. */
size_t lm_vector_values_size(const struct lm_vector *vector);
/* What it has allocated, with its children but not its dictionary. */
size_t lm_vector_memory(const struct lm_vector *vector);
/* What its rows would take with no dictionary and no spare room. */
size_t lm_vector_plain_size(const struct lm_vector *vector);

static inline bool lm_vector_is_null(const struct lm_vector *vector, size_t row)
{
    return vector->nulls && vector->nulls[row];
}

/* The vector that holds the value of a row that is not null, and its row there. */
static inline const struct lm_vector *lm_vector_resolve(const struct lm_vector *vector, size_t *row)
{
    if (!vector->dictionary)
        return vector;
    *row = vector->indexes[*row];
    return vector->dictionary;
}

static inline int64_t lm_vector_integer(const struct lm_vector *vector, size_t row)
{
    vector = lm_vector_resolve(vector, &row);
    return vector->integers[row];
}

static inline double lm_vector_real(const struct lm_vector *vector, size_t row)
{
    vector = lm_vector_resolve(vector, &row);
    return vector->reals[row];
}

static inline __int128 lm_vector_decimal(const struct lm_vector *vector, size_t row)
{
    vector = lm_vector_resolve(vector, &row);
    return vector->decimals[row];
}

static inline struct lm_bytes lm_vector_bytes(const struct lm_vector *vector, size_t row)
{
    vector = lm_vector_resolve(vector, &row);
    return (struct lm_bytes){vector->bytes + vector->offsets[row],
                             vector->offsets[row + 1] - vector->offsets[row]};
}

/* Adds a row that is not null, and gives its index for the caller to fill. */
static inline size_t lm_vector_add_row(struct lm_vector *vector)
{
    if (vector->length == vector->capacity)
        lm_vector_grow(vector, 2 * vector->capacity + 16);
    return vector->length++;
}

static inline void lm_vector_append_integer(struct lm_vector *vector, int64_t value)
{
    size_t row = lm_vector_add_row(vector);
    vector->integers[row] = value;
}

static inline void lm_vector_append_real(struct lm_vector *vector, double value)
{
    size_t row = lm_vector_add_row(vector);
    vector->reals[row] = value;
}

static inline void lm_vector_append_decimal(struct lm_vector *vector, __int128 unscaled)
{
    size_t row = lm_vector_add_row(vector);
    vector->decimals[row] = unscaled;
}

static inline void lm_vector_append_bytes(struct lm_vector *vector, const void *bytes,
                                          size_t length)
{
    size_t row = lm_vector_add_row(vector);
    size_t end = vector->offsets[row] + length;
    if (end > vector->bytes_capacity)
        lm_vector_grow_bytes(vector, MAX(end, 2 * vector->bytes_capacity));
    if (length > 0)
        memcpy(vector->bytes + vector->offsets[row], bytes, length);
    vector->offsets[row + 1] = (uint32_t)end;
}
