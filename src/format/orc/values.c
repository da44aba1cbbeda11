#include "format/orc/values.h"
#include "lakemount/format/data_file.h"

enum {
    MAX_DIGITS = 38,
    LONGEST_DECIMAL = 19, /* bytes of seven bits */
    UUID_BYTES = 16,
};

static bool has_lengths(const struct lm_orc_column *column)
{
    return lm_type_has_bytes(column->type) || column->kind == LM_ORC_LIST ||
           column->kind == LM_ORC_MAP;
}

/* Lengths too large to be read count as UINT32_MAX, so that the total can't wrap around. */
static uint64_t add_up(const int64_t *lengths, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += MIN((uint64_t)lengths[i], UINT32_MAX);
    return total;
}

enum lm_code lm_orc_peek_total_length(struct lm_orc_column *column, size_t count, uint64_t *total,
                                      struct lm_error *err)
{
    *total = 0;
    if (!has_lengths(column))
        return LM_OK;
    const int64_t *numbers = NULL;
    LM_TRY(lm_orc_runs_peek(&column->numbers, count, &numbers, err));
    const struct lm_vector *dictionary = column->dictionary;
    uint64_t sum = dictionary ? 0 : add_up(numbers, count);
    for (size_t i = 0; dictionary && i < count; i++) {
        if ((uint64_t)numbers[i] >= dictionary->length)
            return lm_orc_damaged(err, "a value is not in its dictionary");
        sum += dictionary->offsets[numbers[i] + 1] - dictionary->offsets[numbers[i]];
    }
    *total = sum;
    return LM_OK;
}

/* Moves the first count values to the rows that are not null, and zeroes the others. */
static inline void spread(struct lm_vector *vector, size_t count, size_t width)
{
    char *values = vector->values;
    const bool *nulls = vector->nulls;
    for (size_t row = vector->length; count < row;) {
        row--;
        if (nulls[row])
            memset(values + row * width, 0, width);
        else
            memmove(values + row * width, values + --count * width, width);
    }
}

static enum lm_code out_of_range(const struct lm_orc_column *column, struct lm_error *err)
{
    g_autofree char *name = lm_type_name(column->type);
    return lm_fail(err, LM_CORRUPT, "a value is damaged, or does not fit the type %s", name);
}

static enum lm_code read_integers(struct lm_orc_column *column, size_t count, int64_t *integers,
                                  struct lm_error *err)
{
    const int64_t *numbers = NULL;
    LM_TRY(lm_orc_runs_take(&column->numbers, count, &numbers, err));
    memcpy(integers, numbers, count * sizeof *numbers);
    bool fits = true;
    for (size_t i = 0; column->kind != LM_ORC_LONG && i < count; i++)
        fits &= numbers[i] == (int32_t)numbers[i];
    if (!fits)
        return out_of_range(column, err);
    for (size_t i = 0; column->kind == LM_ORC_DATE && column->clock.is_hybrid && i < count; i++)
        integers[i] = lm_orc_day_from_hybrid(integers[i]);
    return LM_OK;
}

static enum lm_code read_timestamps(struct lm_orc_column *column, size_t count, int64_t *timestamps,
                                    struct lm_error *err)
{
    const int64_t *seconds = NULL;
    const int64_t *nanos = NULL;
    LM_TRY(lm_orc_runs_take(&column->numbers, count, &seconds, err));
    LM_TRY(lm_orc_runs_take(&column->secondary, count, &nanos, err));
    bool is_nanos =
        column->type.kind == LM_TYPE_TIMESTAMP_NS || column->type.kind == LM_TYPE_TIMESTAMPTZ_NS;
    for (size_t i = 0; i < count; i++) {
        if (column->type.scale == LM_NEVER_ROUNDED && lm_orc_has_nanoseconds(nanos[i]))
            return lm_refuse_rounding(err);
        if (!lm_orc_timestamp(&column->clock, seconds[i], nanos[i], is_nanos ? 1000000000 : 1000000,
                              &timestamps[i]))
            return out_of_range(column, err);
    }
    return LM_OK;
}

static enum lm_code read_reals(struct lm_orc_column *column, size_t count, double *reals,
                               struct lm_error *err)
{
    G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);
    if (column->kind == LM_ORC_DOUBLE)
        return lm_orc_stream_read(&column->bytes, reals, count * sizeof(double), err);
    LM_TRY(lm_orc_stream_read(&column->bytes, reals, count * sizeof(float), err));
    for (size_t i = count; i-- > 0;) {
        float narrow;
        memcpy(&narrow, (char *)reals + i * sizeof narrow, sizeof narrow);
        reals[i] = narrow;
    }
    return LM_OK;
}

static bool read_unscaled(struct lm_orc_stream *stream, __int128 *value)
{
    unsigned __int128 zigzag = 0;
    for (unsigned shift = 0; shift < 128 && stream->at < stream->end; shift += 7) {
        uint8_t byte = *stream->at++;
        zigzag |= (unsigned __int128)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = (__int128)((zigzag >> 1) ^ -(zigzag & 1));
            return shift < 126 || byte < 4;
        }
    }
    return false;
}

/* Each value has a scale of its own: Java's writers drop trailing zeros. False if digits are lost.
 */
static bool rescale(__int128 *value, int64_t from, int to, const __int128 *powers)
{
    if (from == to || *value == 0)
        return true;
    if (from < to - MAX_DIGITS || from > to + MAX_DIGITS)
        return false;
    if (from > to) {
        bool is_exact = *value % powers[from - to] == 0;
        *value /= powers[from - to];
        return is_exact;
    }
    __int128 bound = powers[MAX_DIGITS - (to - from)];
    if (*value <= -bound || *value >= bound)
        return false;
    *value *= powers[to - from];
    return true;
}

static enum lm_code read_decimals(struct lm_orc_column *column, size_t count, __int128 *decimals,
                                  struct lm_error *err)
{
    __int128 powers[MAX_DIGITS + 1] = {1};
    for (size_t i = 1; i <= MAX_DIGITS; i++)
        powers[i] = 10 * powers[i - 1];
    __int128 bound = powers[column->type.precision];
    const int64_t *scales = NULL;
    LM_TRY(lm_orc_runs_take(&column->secondary, count, &scales, err));
    for (size_t i = 0; i < count; i++) {
        if (lm_orc_stream_available(&column->bytes) < LONGEST_DECIMAL)
            LM_TRY(lm_orc_stream_fill(&column->bytes, LONGEST_DECIMAL, err));
        __int128 value = 0;
        if (!read_unscaled(&column->bytes, &value))
            return lm_orc_damaged(err, "a decimal is cut short, or too long");
        if (!rescale(&value, scales[i], column->type.scale, powers) || value <= -bound ||
            value >= bound)
            return out_of_range(column, err);
        decimals[i] = value;
    }
    return LM_OK;
}

static enum lm_code read_indexes(struct lm_orc_column *column, size_t count, uint32_t *indexes,
                                 struct lm_error *err)
{
    const int64_t *numbers = NULL;
    LM_TRY(lm_orc_runs_take(&column->numbers, count, &numbers, err));
    for (size_t i = 0; i < count; i++)
        indexes[i] = (uint32_t)numbers[i];
    return LM_OK;
}

/* Sets the offsets of the rows from first on. */
static void set_offsets(struct lm_vector *vector, size_t first, const int64_t *lengths)
{
    uint32_t *offsets = vector->offsets;
    const bool *nulls = vector->nulls;
    uint32_t end = offsets[first];
    for (size_t row = first, rows = vector->length; row < rows; row++) {
        if (!nulls || !nulls[row])
            end += (uint32_t)*lengths++;
        offsets[row + 1] = end;
    }
}

/* Writers pad a CHAR with spaces, which ORC's own readers take off again. */
static void trim_padding(struct lm_vector *vector)
{
    uint32_t start = 0;
    for (size_t row = 0; row < vector->length; row++) {
        uint32_t next = vector->offsets[row + 1];
        uint32_t end = next;
        while (end > start && vector->bytes[end - 1] == ' ')
            end--;
        memmove(vector->bytes + vector->offsets[row], vector->bytes + start, end - start);
        vector->offsets[row + 1] = vector->offsets[row] + end - start;
        start = next;
    }
}

static bool has_right_lengths(const struct lm_vector *vector)
{
    if (vector->type.kind != LM_TYPE_UUID && vector->type.kind != LM_TYPE_FIXED)
        return true;
    uint32_t length = vector->type.kind == LM_TYPE_UUID ? UUID_BYTES : vector->type.precision;
    for (size_t row = 0; row < vector->length; row++) {
        if (!lm_vector_is_null(vector, row) &&
            vector->offsets[row + 1] - vector->offsets[row] != length)
            return false;
    }
    return true;
}

/* Fills a vector whose offsets are set. */
static enum lm_code read_bytes(const struct lm_orc_column *column, struct lm_orc_stream *stream,
                               struct lm_vector *vector, struct lm_error *err)
{
    if (!has_right_lengths(vector))
        return out_of_range(column, err);
    lm_vector_grow_bytes(vector, vector->offsets[vector->length]);
    LM_TRY(lm_orc_stream_read(stream, vector->bytes, vector->offsets[vector->length], err));
    if (column->kind == LM_ORC_CHAR)
        trim_padding(vector);
    return LM_OK;
}

static enum lm_code read_ranges(struct lm_orc_column *column, size_t count,
                                struct lm_vector *vector, struct lm_error *err)
{
    const int64_t *lengths = NULL;
    LM_TRY(lm_orc_runs_take(&column->numbers, count, &lengths, err));
    set_offsets(vector, 0, lengths);
    return lm_type_has_bytes(column->type) ? read_bytes(column, &column->bytes, vector, err)
                                           : LM_OK;
}

enum lm_code lm_orc_read_values(struct lm_orc_column *column, size_t count,
                                struct lm_vector *vector, struct lm_error *err)
{
    if (column->kind == LM_ORC_STRUCT)
        return LM_OK;
    if (column->dictionary) {
        LM_TRY(read_indexes(column, count, vector->indexes, err));
        spread(vector, count, sizeof *vector->indexes);
        return LM_OK;
    }
    if (has_lengths(column))
        return read_ranges(column, count, vector, err);
    if (column->kind == LM_ORC_DECIMAL) {
        LM_TRY(read_decimals(column, count, vector->decimals, err));
        spread(vector, count, sizeof *vector->decimals);
        return LM_OK;
    }
    if (lm_type_is_real(column->type))
        LM_TRY(read_reals(column, count, vector->reals, err));
    else if (column->kind == LM_ORC_TIMESTAMP || column->kind == LM_ORC_INSTANT)
        LM_TRY(read_timestamps(column, count, vector->integers, err));
    else
        LM_TRY(read_integers(column, count, vector->integers, err));
    spread(vector, count, sizeof *vector->integers);
    return LM_OK;
}

static enum lm_code dictionary_too_large(struct lm_error *err)
{
    return lm_fail(err, LM_CORRUPT, "its dictionary is past the limit of %d MiB",
                   LM_ORC_MAX_DICTIONARY >> 20);
}

static enum lm_code read_dictionary_offsets(struct lm_vector *dictionary, struct lm_orc_runs *runs,
                                            struct lm_error *err)
{
    uint64_t memory = dictionary->capacity * sizeof(uint32_t);
    while (dictionary->length < dictionary->capacity) {
        size_t first = dictionary->length;
        size_t count = MIN(dictionary->capacity - first, LM_BATCH_ROWS);
        const int64_t *lengths = NULL;
        LM_TRY(lm_orc_runs_take(runs, count, &lengths, err));
        memory += add_up(lengths, count);
        if (memory > LM_ORC_MAX_DICTIONARY)
            return dictionary_too_large(err);
        dictionary->length += count;
        set_offsets(dictionary, first, lengths);
    }
    return lm_orc_input_charge(runs->stream.input, memory, err);
}

enum lm_code lm_orc_read_dictionary(struct lm_orc_column *column, struct lm_orc_input *input,
                                    const struct lm_orc_encoding *encoding, struct lm_error *err)
{
    if (encoding->dictionary_size > LM_ORC_MAX_DICTIONARY / sizeof(uint32_t))
        return dictionary_too_large(err);
    column->dictionary = lm_vector_new(column->type, 0, encoding->dictionary_size);
    __attribute__((cleanup(lm_orc_runs_clear))) struct lm_orc_runs lengths = {
        .stream = lm_orc_stream_of(input, encoding->streams[LM_ORC_LENGTH]),
        .kind = column->numbers.kind};
    LM_SCOPED_ORC_STREAM struct lm_orc_stream bytes =
        lm_orc_stream_of(input, encoding->streams[LM_ORC_DICTIONARY_DATA]);
    LM_TRY(read_dictionary_offsets(column->dictionary, &lengths, err));
    LM_TRY(read_bytes(column, &bytes, column->dictionary, err));
    return lm_orc_stream_finish(&bytes, err);
}
