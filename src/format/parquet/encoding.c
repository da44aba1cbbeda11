#include "format/parquet/encoding.h"

#include "lakemount/format/parquet/thrift.h"

enum {
    GROUP = 8,       /* values are packed in groups of this many */
    MAX_GROUPS = 63, /* so that a packed run's header is one byte, as in other writers */
    MAX_BLOCK_VALUES = 1 << 24
};

bool lm_page_split(struct lm_page_cursor *in, uint64_t length, struct lm_page_cursor *part)
{
    if (length > lm_page_left(*in))
        return false;
    *part = (struct lm_page_cursor){in->at, in->at + length};
    in->at += length;
    return true;
}

bool lm_page_split_counted(struct lm_page_cursor *in, struct lm_page_cursor *part)
{
    return lm_page_split(in, sizeof(uint32_t), part) &&
           lm_page_split(in, lm_load_le32(part->at), part);
}

static bool read_varint(struct lm_page_cursor *in, uint64_t *value)
{
    struct lm_thrift thrift = {.at = in->at, .end = in->end};
    *value = lm_thrift_varint(&thrift);
    in->at = thrift.at;
    return !thrift.failed;
}

static bool read_zigzag(struct lm_page_cursor *in, uint64_t *value)
{
    bool found = read_varint(in, value);
    *value = *value >> 1 ^ -(*value & 1);
    return found;
}

struct lm_hybrid lm_hybrid_packed(struct lm_page_cursor in, unsigned width)
{
    return (struct lm_hybrid){.in = {in.end, in.end},
                              .width = width,
                              .left = lm_page_left(in) * 8 / width,
                              .packed = in.at};
}

static bool start_run(struct lm_hybrid *runs)
{
    uint64_t header = 0;
    if (!read_varint(&runs->in, &header) || header > UINT32_MAX)
        return false;
    uint64_t count = header >> 1;
    if (header & 1) {
        /* Some writers do not pad the last group. */
        uint64_t bytes = MIN(count * runs->width, lm_page_left(runs->in));
        runs->left = runs->width ? bytes * 8 / runs->width : count * GROUP;
        runs->packed = runs->in.at;
        runs->bit = 0;
        runs->in.at += bytes;
        return true;
    }
    struct lm_page_cursor value;
    if (!lm_page_split(&runs->in, (runs->width + 7) / 8, &value))
        return false;
    runs->repeated = lm_load_le32(value.at) & ((UINT64_C(1) << 8 * lm_page_left(value)) - 1);
    runs->left = count;
    runs->packed = NULL;
    return true;
}

static void unpack(struct lm_hybrid *runs, uint32_t *restrict values, size_t count)
{
    const uint8_t *packed = runs->packed;
    const unsigned width = runs->width;
    const uint64_t mask = (UINT64_C(1) << width) - 1;
    uint64_t bit = runs->bit;
    if (runs->high_bit_first) {
        for (size_t i = 0; i < count; i++, bit += width)
            values[i] =
                GUINT64_SWAP_LE_BE(lm_load_le64(packed + bit / 8)) >> (64 - width - bit % 8) & mask;
    } else {
        for (size_t i = 0; i < count; i++, bit += width)
            values[i] = lm_load_le64(packed + bit / 8) >> bit % 8 & mask;
    }
    runs->bit = bit;
}

bool lm_hybrid_read(struct lm_hybrid *runs, uint32_t *values, size_t count)
{
    while (count > 0) {
        if (runs->left == 0 && !start_run(runs))
            return false;
        size_t length = MIN(count, runs->left);
        if (runs->packed) {
            unpack(runs, values, length);
        } else {
            uint32_t repeated = runs->repeated;
            for (size_t i = 0; i < length; i++)
                values[i] = repeated;
        }
        runs->left -= length;
        values += length;
        count -= length;
    }
    return true;
}

bool lm_hybrid_skip_run(struct lm_hybrid *runs, uint32_t value, size_t count)
{
    struct lm_hybrid after = *runs;
    if ((after.left == 0 && !start_run(&after)) || after.packed || after.repeated != value ||
        after.left < count)
        return false;
    after.left -= count;
    *runs = after;
    return true;
}

static void write_packed(const uint32_t *values, size_t count, unsigned width, GString *out)
{
    if (count == 0)
        return;
    size_t groups = (count + GROUP - 1) / GROUP;
    lm_thrift_put_varint(out, groups << 1 | 1);
    size_t start = out->len;
    size_t room = groups * width + sizeof(uint64_t);
    g_string_set_size(out, start + room);
    char *at = memset(out->str + start, 0, room);
    uint64_t bits = 0;
    unsigned held = 0;
    for (size_t i = 0; i < count; i++) {
        bits |= (uint64_t)values[i] << held;
        held += width;
        uint64_t stored = GUINT64_TO_LE(bits);
        memcpy(at, &stored, sizeof stored);
        at += held / 8;
        bits >>= held & ~7U;
        held %= 8;
    }
    g_string_truncate(out, start + groups * width);
}

static size_t run_length(const uint32_t *values, size_t count)
{
    size_t length = 1;
    while (length < count && values[length] == values[0])
        length++;
    return length;
}

void lm_hybrid_write(const uint32_t *values, size_t count, unsigned width, GString *out)
{
    /* A shorter run would take more room than it saves. */
    const size_t shortest = MAX(GROUP, 32 / MAX(width, 1));
    size_t written = 0;
    for (size_t at = 0; at < count;) {
        size_t length = run_length(values + at, count - at);
        bool repeats = length >= shortest || length == count;
        if (repeats || at - written == MAX_GROUPS * GROUP) {
            write_packed(values + written, at - written, width, out);
            written = at;
        }
        if (repeats) {
            uint32_t value = GUINT32_TO_LE(values[at]);
            lm_thrift_put_varint(out, (uint64_t)length << 1);
            g_string_append_len(out, (const char *)&value, (width + 7) / 8);
            written += length;
        }
        at += repeats ? length : GROUP;
    }
    write_packed(values + written, count - written, width, out);
}

bool lm_delta_start(struct lm_delta_reader *delta, struct lm_page_cursor in)
{
    *delta = (struct lm_delta_reader){.in = in};
    uint64_t block_values = 0;
    if (!read_varint(&delta->in, &block_values) || !read_varint(&delta->in, &delta->miniblocks) ||
        !read_varint(&delta->in, &delta->left) || !read_zigzag(&delta->in, &delta->last) ||
        delta->miniblocks == 0 || block_values > MAX_BLOCK_VALUES)
        return false;
    delta->miniblock_values = block_values / delta->miniblocks;
    return delta->miniblock_values > 0 && delta->miniblock_values % GROUP == 0 &&
           block_values % delta->miniblocks == 0;
}

static bool start_miniblock(struct lm_delta_reader *delta)
{
    if (delta->widths.at == delta->widths.end &&
        (!read_zigzag(&delta->in, &delta->min_delta) ||
         !lm_page_split(&delta->in, delta->miniblocks, &delta->widths)))
        return false;
    delta->width = *delta->widths.at++;
    delta->packed = delta->in.at;
    delta->bit = 0;
    delta->packed_left = MIN(delta->miniblock_values, delta->left);
    /* Some writers do not pad the last miniblock. */
    size_t bytes = MIN(delta->miniblock_values * delta->width / 8, lm_page_left(delta->in));
    delta->in.at += bytes;
    return delta->width <= 64 && delta->packed_left * delta->width <= bytes * 8;
}

static void add_deltas(struct lm_delta_reader *delta, uint64_t *restrict values, size_t count)
{
    const unsigned width = delta->width;
    const uint64_t mask = width == 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1;
    uint64_t last = delta->last;
    uint64_t bit = delta->bit;
    for (size_t i = 0; i < count; i++, bit += width) {
        const uint8_t *at = delta->packed + bit / 8;
        uint64_t bits = lm_load_le64(at) >> bit % 8;
        if (width + bit % 8 > 64)
            bits |= (uint64_t)at[8] << (64 - bit % 8);
        values[i] = last += delta->min_delta + (bits & mask);
    }
    delta->last = last;
    delta->bit = bit;
    delta->packed_left -= count;
}

bool lm_delta_read(struct lm_delta_reader *delta, uint64_t *values, size_t count)
{
    if (count > delta->left)
        return false;
    for (size_t length = 1; count > 0; values += length, count -= length, delta->left -= length) {
        if (!delta->started) {
            delta->started = true;
            *values = delta->last;
            continue;
        }
        if (delta->packed_left == 0 && !start_miniblock(delta))
            return false;
        length = MIN(count, delta->packed_left);
        add_deltas(delta, values, length);
    }
    return true;
}
