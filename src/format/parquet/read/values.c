#include "format/parquet/read/values.h"

#include "format/parquet/read/physical.h"

enum {
    STRIDE = 512, /* values that pass through the stack at a time */
    MAX_PADDING = 64 << 10
};

static enum lm_code undecodable(struct lm_error *err)
{
    return lm_page_damaged(err, "its values can't be decoded");
}

static bool encoding_fits(int encoding, const struct lm_parquet_node *node)
{
    switch (encoding) {
    case LM_PAGE_RLE:
        return node->physical == LM_PARQUET_BOOLEAN;
    case LM_PAGE_DELTA_BINARY_PACKED:
        return node->physical == LM_PARQUET_INT32 || node->physical == LM_PARQUET_INT64;
    case LM_PAGE_DELTA_LENGTH_BYTE_ARRAY:
    case LM_PAGE_DELTA_BYTE_ARRAY:
        return node->physical == LM_PARQUET_BYTES || node->physical == LM_PARQUET_FIXED;
    case LM_PAGE_BYTE_STREAM_SPLIT:
        return lm_parquet_width(node) > 0;
    default:
        return encoding == LM_PAGE_PLAIN || encoding == LM_PAGE_RLE_DICTIONARY;
    }
}

/* The bytes come after all the lengths, so those are decoded at once. */
static enum lm_code read_lengths(struct lm_page_values *values, size_t most,
                                 struct lm_page_buffer *into, struct lm_error *err)
{
    struct lm_delta_reader delta;
    if (!lm_delta_start(&delta, values->in) || delta.left > most)
        return undecodable(err);
    values->count = delta.left;
    LM_TRY(lm_page_buffer_grow(values->context, into, values->count * sizeof(uint32_t), err));
    uint32_t *lengths = (uint32_t *)into->bytes;
    while (delta.left > 0) {
        uint64_t wide[STRIDE];
        size_t count = MIN(delta.left, STRIDE);
        if (!lm_delta_read(&delta, wide, count))
            return undecodable(err);
        for (size_t i = 0; i < count; i++)
            *lengths++ = (uint32_t)wide[i];
    }
    values->in = delta.in;
    return LM_OK;
}

static enum lm_code start_prefixed(struct lm_page_values *values, size_t most, struct lm_error *err)
{
    LM_TRY(read_lengths(values, most, &values->prefixes, err));
    size_t prefix_count = values->count;
    LM_TRY(read_lengths(values, most, &values->lengths, err));
    if (values->count != prefix_count)
        return undecodable(err);
    /* Shared prefixes let values far outgrow their page, so only the longest is a safe guess. */
    const uint32_t *prefixes = (const uint32_t *)values->prefixes.bytes;
    const uint32_t *lengths = (const uint32_t *)values->lengths.bytes;
    for (size_t i = 0; i < values->count; i++)
        values->typical_bytes = MAX(values->typical_bytes, (size_t)prefixes[i] + lengths[i]);
    if (values->typical_bytes > values->last_length + lm_page_left(values->in))
        return undecodable(err);
    return lm_page_buffer_grow(values->context, &values->scratch, values->typical_bytes, err);
}

static bool start_runs(struct lm_page_values *values)
{
    struct lm_page_cursor *in = &values->in;
    values->runs = (struct lm_hybrid){.width = 1};
    if (values->encoding == LM_PAGE_RLE)
        return lm_page_split_counted(in, &values->runs.in);
    if (values->encoding == LM_PAGE_PLAIN)
        values->runs = lm_hybrid_packed(*in, 1);
    else
        values->runs = (struct lm_hybrid){.width = in->at[0], .in = {in->at + 1, in->end}};
    in->at = in->end;
    return values->runs.width <= 32;
}

enum lm_code lm_page_values_start(struct lm_page_values *values, const struct lm_page *page,
                                  struct lm_error *err)
{
    int encoding = page->encoding;
    if (encoding == LM_PAGE_PLAIN_DICTIONARY)
        encoding = page->type == LM_DICTIONARY_PAGE ? LM_PAGE_PLAIN : LM_PAGE_RLE_DICTIONARY;
    if (encoding > LM_PAGE_BYTE_STREAM_SPLIT)
        return lm_fail(err, LM_UNSUPPORTED,
                       "it uses Parquet's encoding number %d, which is not supported", encoding);
    if (!encoding_fits(encoding, values->node) ||
        (page->type == LM_DICTIONARY_PAGE && encoding != LM_PAGE_PLAIN))
        return lm_page_damaged(err, "its encoding does not fit its type");
    size_t width = lm_parquet_width(values->node);
    size_t length = lm_page_left(page->body);
    values->encoding = encoding;
    values->in = page->body;
    values->position = values->count = 0;
    values->typical_bytes = width ? width : length / (size_t)MAX(page->count, 1);
    values->runs = (struct lm_hybrid){0};
    values->delta = (struct lm_delta_reader){0};
    if (length == 0) /* a page of nulls may leave out even the encoding's header */
        return LM_OK;
    if (encoding == LM_PAGE_DELTA_LENGTH_BYTE_ARRAY)
        return read_lengths(values, (size_t)page->count, &values->lengths, err);
    if (encoding == LM_PAGE_DELTA_BYTE_ARRAY)
        return start_prefixed(values, (size_t)page->count, err);
    bool started = true;
    if (encoding == LM_PAGE_DELTA_BINARY_PACKED)
        started = lm_delta_start(&values->delta, values->in);
    else if (encoding == LM_PAGE_BYTE_STREAM_SPLIT)
        started = length % width == 0;
    else if (encoding == LM_PAGE_RLE_DICTIONARY || values->node->physical == LM_PARQUET_BOOLEAN)
        started = start_runs(values);
    return started ? LM_OK : undecodable(err);
}

static enum lm_code read_indexes(struct lm_page_values *values, size_t count,
                                 struct lm_vector *vector, struct lm_error *err)
{
    uint32_t *indexes = vector->indexes + vector->length;
    if (!lm_hybrid_read(&values->runs, indexes, count))
        return undecodable(err);
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = MAX(highest, indexes[i]);
    if (highest >= vector->dictionary->length)
        return lm_page_damaged(err, "it refers past the end of its dictionary");
    vector->length += count;
    return LM_OK;
}

static enum lm_code read_booleans(struct lm_page_values *values, size_t count,
                                  struct lm_vector *vector, struct lm_error *err)
{
    uint32_t bits[STRIDE];
    if (!lm_hybrid_read(&values->runs, bits, count))
        return undecodable(err);
    int64_t *into = vector->integers + vector->length;
    for (size_t i = 0; i < count; i++)
        into[i] = bits[i] != 0;
    vector->length += count;
    return LM_OK;
}

static enum lm_code read_deltas(struct lm_page_values *values, size_t count,
                                struct lm_vector *vector, struct lm_error *err)
{
    uint64_t wide[STRIDE];
    uint8_t plain[sizeof wide];
    if (!lm_delta_read(&values->delta, wide, count))
        return undecodable(err);
    values->in = values->delta.in;
    size_t width = lm_parquet_width(values->node);
    for (size_t i = 0; i < count; i++) {
        uint64_t stored = GUINT64_TO_LE(wide[i]);
        memcpy(plain + i * width, &stored, sizeof stored);
    }
    return lm_physical_append(values->node, plain, width, count, vector, err);
}

static enum lm_code read_split(struct lm_page_values *values, size_t count,
                               struct lm_vector *vector, struct lm_error *err)
{
    size_t width = lm_parquet_width(values->node);
    size_t stream_length = lm_page_left(values->in) / width;
    if (values->position + count > stream_length)
        return undecodable(err);
    LM_TRY(lm_page_buffer_grow(values->context, &values->scratch, count * width, err));
    uint8_t *plain = values->scratch.bytes;
    for (size_t byte = 0; byte < width; byte++) {
        const uint8_t *stream = values->in.at + byte * stream_length + values->position;
        for (size_t i = 0; i < count; i++)
            plain[i * width + byte] = stream[i];
    }
    return lm_physical_append(values->node, plain, width, count, vector, err);
}

/* Short values are copied with a fixed length, into the padding that both sides have. */
static enum lm_code read_plain_strings(struct lm_page_values *values, size_t count,
                                       struct lm_vector *vector, struct lm_error *err)
{
    struct lm_page_cursor in = values->in;
    uint32_t *offsets = vector->offsets + vector->length;
    size_t end = offsets[0];
    for (size_t i = 0; i < count; i++) {
        size_t length = lm_load_le32(in.at);
        if (sizeof(uint32_t) + length > lm_page_left(in))
            return undecodable(err);
        in.at += sizeof(uint32_t);
        if (end + length > vector->bytes_capacity)
            lm_vector_grow_bytes(vector, MAX(end + length, 2 * vector->bytes_capacity));
        if (length <= LM_VECTOR_PADDING)
            memcpy(vector->bytes + end, in.at, LM_VECTOR_PADDING);
        else
            memcpy(vector->bytes + end, in.at, length);
        in.at += length;
        end += length;
        offsets[i + 1] = (uint32_t)end;
    }
    values->in = in;
    vector->length += count;
    return LM_OK;
}

static bool next_byte_array(struct lm_page_values *values, size_t index,
                            struct lm_page_cursor *value)
{
    if (values->encoding == LM_PAGE_PLAIN)
        return lm_page_split_counted(&values->in, value);
    if (index >= values->count ||
        !lm_page_split(&values->in, ((const uint32_t *)values->lengths.bytes)[index], value))
        return false;
    if (values->encoding == LM_PAGE_DELTA_LENGTH_BYTE_ARRAY)
        return true;
    /* Old versions of parquet-mr share a prefix across pages, so the last value is kept. */
    size_t prefix = ((const uint32_t *)values->prefixes.bytes)[index];
    if (prefix > values->last_length)
        return false;
    uint8_t *whole = values->scratch.bytes;
    memcpy(whole + prefix, value->at, lm_page_left(*value));
    values->last_length = prefix + lm_page_left(*value);
    *value = (struct lm_page_cursor){whole, whole + values->last_length};
    return true;
}

static enum lm_code read_byte_arrays(struct lm_page_values *values, size_t count,
                                     struct lm_vector *vector, struct lm_error *err)
{
    size_t width = lm_parquet_width(values->node);
    for (size_t i = 0; i < count; i++) {
        struct lm_page_cursor value;
        if (!next_byte_array(values, values->position + i, &value) ||
            (width > 0 && lm_page_left(value) != width))
            return undecodable(err);
        LM_TRY(lm_physical_append(values->node, value.at, lm_page_left(value), 1, vector, err));
    }
    return LM_OK;
}

static enum lm_code read_stride(struct lm_page_values *values, size_t count,
                                struct lm_vector *vector, struct lm_error *err)
{
    size_t width = lm_parquet_width(values->node);
    if (values->encoding == LM_PAGE_RLE_DICTIONARY)
        return read_indexes(values, count, vector, err);
    if (values->node->physical == LM_PARQUET_BOOLEAN)
        return read_booleans(values, count, vector, err);
    if (values->encoding == LM_PAGE_DELTA_BINARY_PACKED)
        return read_deltas(values, count, vector, err);
    if (values->encoding == LM_PAGE_BYTE_STREAM_SPLIT)
        return read_split(values, count, vector, err);
    if (values->encoding != LM_PAGE_PLAIN || (width == 0 && !lm_type_has_bytes(vector->type)))
        return read_byte_arrays(values, count, vector, err);
    if (width == 0)
        return read_plain_strings(values, count, vector, err);
    struct lm_page_cursor plain;
    if (!lm_page_split(&values->in, count * width, &plain))
        return undecodable(err);
    return lm_physical_append(values->node, plain.at, width, count, vector, err);
}

enum lm_code lm_page_values_read(struct lm_page_values *values, size_t count,
                                 struct lm_vector *vector, struct lm_error *err)
{
    while (count > 0) {
        size_t stride = MIN(count, STRIDE);
        LM_TRY(read_stride(values, stride, vector, err));
        values->position += stride;
        count -= stride;
    }
    return LM_OK;
}

bool lm_page_values_have_excess(const struct lm_page_values *values)
{
    /* Split streams start at multiples of the count, so even one more value would shift them. */
    if (values->encoding == LM_PAGE_BYTE_STREAM_SPLIT)
        return lm_page_left(values->in) != values->position * lm_parquet_width(values->node);
    return lm_page_left(values->in) + lm_page_left(values->runs.in) > MAX_PADDING;
}

void lm_page_values_clear(struct lm_page_values *values)
{
    g_free(values->lengths.bytes);
    g_free(values->prefixes.bytes);
    g_free(values->scratch.bytes);
}
