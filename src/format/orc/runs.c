/* Values are unsigned here, since writers let deltas wrap around. */
#include "format/orc/runs.h"

#include <string.h>

#include "format/orc/protobuf.h"

enum {
    SHORTEST_REPEAT = 3,
    MOST_RUN_VALUES = 130 * 8, /* a run of bytes, as bits */
    MOST_PATCHES = 31,
    MOST_RUN_BYTES = 4 + 8 + (512 + MOST_PATCHES) * 8, /* a patched run of 64-bit values */
};

/* One run being decoded. Each decoder returns false at damage. */
struct run {
    const uint8_t *at;
    const uint8_t *end;
    bool is_signed;
    uint64_t *values;
    size_t count;
};

static uint64_t unzigzag(uint64_t value)
{
    return (value >> 1) ^ -(value & 1);
}

static bool has(const struct run *run, size_t bytes)
{
    return (size_t)(run->end - run->at) >= bytes;
}

static bool read_varint(struct run *run, bool is_signed, uint64_t *value)
{
    bool ended = lm_protobuf_varint(&run->at, run->end, value);
    *value = is_signed ? unzigzag(*value) : *value;
    return ended;
}

static void fill_sequence(struct run *run, uint64_t first, uint64_t step)
{
    uint64_t *values = run->values;
    for (size_t i = 0, count = run->count; i < count; i++)
        values[i] = first + i * step;
}

/* Reads the first byte of a run of bytes or of version 1, and tells whether the run repeats. */
static bool read_short_header(struct run *run)
{
    uint8_t header = *run->at++;
    run->count = header < 0x80 ? header + SHORTEST_REPEAT : 0x100 - header;
    return header < 0x80;
}

static bool decode_bytes(struct run *run)
{
    bool repeats = read_short_header(run);
    size_t stored = repeats ? 1 : run->count;
    if (!has(run, stored))
        return false;
    for (size_t i = 0; i < run->count; i++)
        run->values[i] = (uint64_t)(int8_t)run->at[repeats ? 0 : i];
    run->at += stored;
    return true;
}

static bool decode_bits(struct run *run)
{
    if (!decode_bytes(run))
        return false;
    uint64_t *values = run->values;
    for (size_t i = run->count; i-- > 0;) {
        uint64_t byte = values[i];
        for (size_t bit = 0; bit < 8; bit++)
            values[8 * i + bit] = byte >> (7 - bit) & 1;
    }
    run->count *= 8;
    return true;
}

static bool decode_v1(struct run *run)
{
    if (!read_short_header(run)) {
        for (size_t i = 0; i < run->count; i++) {
            if (!read_varint(run, run->is_signed, &run->values[i]))
                return false;
        }
        return true;
    }
    if (!has(run, 1))
        return false;
    uint64_t step = (uint64_t)(int8_t)*run->at++;
    uint64_t first = 0;
    if (!read_varint(run, run->is_signed, &first))
        return false;
    fill_sequence(run, first, step);
    return true;
}

/* The width in bits that a code of five bits stands for. */
static unsigned width_of(unsigned code)
{
    static const uint8_t wide[] = {26, 28, 30, 32, 40, 48, 56, 64};
    code &= 31;
    return code < 24 ? code + 1 : wide[code - 24];
}

/* Reads big-endian values of one of width_of's widths. Relies on the stream's padding. */
static bool unpack(struct run *run, unsigned width, size_t count, uint64_t *values)
{
    size_t bytes = (count * width + 7) / 8;
    if (!has(run, bytes))
        return false;
    const uint8_t *at = run->at;
    for (size_t i = 0, bit = 0; i < count; i++, bit += width) {
        uint64_t word;
        memcpy(&word, at + bit / 8, sizeof word);
        values[i] = GUINT64_FROM_BE(word) << (bit % 8) >> (64 - width);
    }
    run->at += bytes;
    return true;
}

static bool decode_repeat(struct run *run, uint8_t header)
{
    uint64_t value = 0;
    run->count = (header & 7) + SHORTEST_REPEAT;
    if (!unpack(run, 8 * ((header >> 3 & 7) + 1), 1, &value))
        return false;
    fill_sequence(run, run->is_signed ? unzigzag(value) : value, 0);
    return true;
}

static bool decode_direct(struct run *run, unsigned width)
{
    uint64_t *values = run->values;
    size_t count = run->count;
    if (!unpack(run, width, count, values))
        return false;
    for (size_t i = 0; run->is_signed && i < count; i++)
        values[i] = unzigzag(values[i]);
    return true;
}

/* A patch is the distance from the one before, then the high bits of a value. */
static bool apply_patches(struct run *run, unsigned width, unsigned gap_width, unsigned patch_width,
                          size_t count)
{
    if (gap_width + patch_width > 64 || width == 64)
        return false;
    unsigned code = 0;
    while (width_of(code) < gap_width + patch_width)
        code++;
    uint64_t patches[MOST_PATCHES];
    if (!unpack(run, width_of(code), count, patches))
        return false;
    uint64_t position = 0;
    for (size_t i = 0; i < count; i++) {
        position += patches[i] >> patch_width;
        if (position >= run->count)
            return false;
        run->values[position] |= (patches[i] & ((UINT64_C(1) << patch_width) - 1)) << width;
    }
    return true;
}

static bool decode_patched(struct run *run, unsigned width)
{
    if (!has(run, 2))
        return false;
    uint8_t third = *run->at++;
    uint8_t fourth = *run->at++;
    unsigned base_width = 8 * ((third >> 5) + 1);
    uint64_t base = 0;
    if (!unpack(run, base_width, 1, &base) || !unpack(run, width, run->count, run->values) ||
        !apply_patches(run, width, (fourth >> 5) + 1, width_of(third), fourth & MOST_PATCHES))
        return false;
    uint64_t sign = UINT64_C(1) << (base_width - 1);
    base = base & sign ? -(base ^ sign) : base;
    for (size_t i = 0; i < run->count; i++)
        run->values[i] += base;
    return true;
}

static bool decode_delta(struct run *run, unsigned width_code)
{
    uint64_t value = 0;
    uint64_t step = 0;
    if (!read_varint(run, run->is_signed, &value) || !read_varint(run, true, &step))
        return false;
    if (width_code == 0) {
        fill_sequence(run, value, step);
        return true;
    }
    uint64_t *values = run->values;
    size_t count = run->count;
    if (count < 2 || !unpack(run, width_of(width_code), count - 2, values + 2))
        return false;
    values[0] = value;
    values[1] = value += step;
    for (size_t i = 2; i < count; i++)
        values[i] = value += (int64_t)step < 0 ? -values[i] : values[i];
    return true;
}

static bool decode_v2(struct run *run)
{
    enum {
        REPEAT,
        DIRECT,
        PATCHED
    };
    uint8_t header = *run->at++;
    if (header >> 6 == REPEAT)
        return decode_repeat(run, header);
    if (!has(run, 1))
        return false;
    run->count = ((size_t)(header & 1) << 8 | *run->at++) + 1;
    unsigned width_code = header >> 1 & 31;
    if (header >> 6 == DIRECT)
        return decode_direct(run, width_of(width_code));
    return header >> 6 == PATCHED ? decode_patched(run, width_of(width_code))
                                  : decode_delta(run, width_code);
}

static enum lm_code decode_run(struct lm_orc_runs *runs, struct lm_error *err)
{
    static bool (*const decoders[])(struct run *) = {
        [LM_ORC_BIT_RUNS] = decode_bits,
        [LM_ORC_BYTE_RUNS] = decode_bytes,
        [LM_ORC_INTEGER_RUNS_V1] = decode_v1,
        [LM_ORC_INTEGER_RUNS_V2] = decode_v2,
    };
    struct lm_orc_stream *stream = &runs->stream;
    if (lm_orc_stream_available(stream) < MOST_RUN_BYTES)
        LM_TRY(lm_orc_stream_fill(stream, MOST_RUN_BYTES, err));
    if (stream->at == stream->end)
        return lm_orc_damaged(err, "a stream ends before its rows do");
    struct run run = {stream->at, stream->end, runs->is_signed, runs->values + runs->end, 0};
    if (!decoders[runs->kind](&run))
        return lm_orc_damaged(err, "a run of values is malformed");
    stream->at = run.at;
    runs->end += run.count;
    return LM_OK;
}

static enum lm_code decode_ahead(struct lm_orc_runs *runs, size_t count, struct lm_error *err)
{
    runs->end -= runs->first;
    if (runs->first > 0)
        memmove(runs->values, runs->values + runs->first, runs->end * sizeof *runs->values);
    runs->first = 0;
    if (count + MOST_RUN_VALUES > runs->capacity) {
        size_t capacity = count + MOST_RUN_VALUES;
        LM_TRY(lm_orc_input_charge(runs->stream.input,
                                   (capacity - runs->capacity) * sizeof *runs->values, err));
        runs->values = g_renew(uint64_t, runs->values, capacity);
        runs->capacity = capacity;
    }
    while (runs->end < count)
        LM_TRY(decode_run(runs, err));
    return LM_OK;
}

enum lm_code lm_orc_runs_peek(struct lm_orc_runs *runs, size_t count, const int64_t **values,
                              struct lm_error *err)
{
    if (!runs->values || runs->end - runs->first < count)
        LM_TRY(decode_ahead(runs, count, err));
    *values = (const int64_t *)runs->values + runs->first;
    return LM_OK;
}

enum lm_code lm_orc_runs_take(struct lm_orc_runs *runs, size_t count, const int64_t **values,
                              struct lm_error *err)
{
    LM_TRY(lm_orc_runs_peek(runs, count, values, err));
    runs->first += count;
    return LM_OK;
}

enum lm_code lm_orc_runs_finish(struct lm_orc_runs *runs, struct lm_error *err)
{
    size_t padding = runs->kind == LM_ORC_BIT_RUNS ? 7 : 0;
    if (runs->end - runs->first > padding)
        return lm_orc_damaged(err, "a stream holds more than its rows");
    return lm_orc_stream_finish(&runs->stream, err);
}

void lm_orc_runs_clear(struct lm_orc_runs *runs)
{
    lm_orc_stream_clear(&runs->stream);
    g_clear_pointer(&runs->values, g_free);
}
