#include "format/orc/footer.h"

#include <inttypes.h>
#include <string.h>

#include "format/orc/protobuf.h"

enum {
    MAGIC_BYTES = 3,
    LIKELY_TAIL_BYTES = 64 << 10,
    USUAL_CHUNK_SIZE = 256 << 10,
};

/* Values of the footer's writer and calendar. */
enum {
    PRESTO = 2,
    TRINO = 4,
    JULIAN_GREGORIAN = 1
};

struct postscript {
    uint64_t footer_length;
    uint64_t compression;
    uint64_t chunk_size;
    uint64_t major_version;
    bool has_magic;
};

/* Reads the numbers of a message whose tags are below count. */
static bool read_numbers(struct lm_bytes bytes, uint64_t *numbers, size_t count)
{
    struct lm_protobuf message = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&message)) {
        if (message.tag < count)
            numbers[message.tag] = message.number;
    }
    return !message.damaged;
}

static bool parse_postscript(struct lm_bytes bytes, struct postscript *postscript)
{
    enum {
        FOOTER_LENGTH = 1,
        COMPRESSION = 2,
        CHUNK_SIZE = 3,
        VERSION = 4,
        MAGIC = 8000
    };
    bool has_version = false;
    struct lm_protobuf message = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&message)) {
        if (message.tag == FOOTER_LENGTH)
            postscript->footer_length = message.number;
        else if (message.tag == COMPRESSION)
            postscript->compression = message.number;
        else if (message.tag == CHUNK_SIZE)
            postscript->chunk_size = message.number;
        else if (message.tag == VERSION && !has_version)
            has_version = lm_protobuf_next_repeated(&message, &postscript->major_version);
        else if (message.tag == MAGIC && message.bytes.length == MAGIC_BYTES)
            postscript->has_magic = memcmp(message.bytes.data, "ORC", MAGIC_BYTES) == 0;
    }
    return !message.damaged && postscript->footer_length > 0;
}

/* Also gives where the postscript starts. */
static enum lm_code read_postscript(struct lm_byte_source source, uint64_t size,
                                    struct postscript *postscript, uint64_t *start,
                                    struct lm_error *err)
{
    uint8_t tail[1 + UINT8_MAX];
    size_t got = MIN(size, sizeof tail);
    if (size <= MAGIC_BYTES)
        return lm_fail(err, LM_CORRUPT, "it is too short to be an ORC file");
    lm_source_expect(source, size - MIN(size, LIKELY_TAIL_BYTES), MIN(size, LIKELY_TAIL_BYTES));
    LM_TRY(lm_source_read_exactly(source, size - got, tail, got, err));
    size_t length = tail[got - 1];
    bool parsed = length < got &&
                  parse_postscript((struct lm_bytes){tail + got - 1 - length, length}, postscript);
    *start = size - 1 - length;
    if (parsed && postscript->has_magic)
        return LM_OK;
    /* Hive 0.11 wrote the magic at the start only. */
    LM_TRY(lm_source_read_exactly(source, 0, tail, MAGIC_BYTES, err));
    if (memcmp(tail, "ORC", MAGIC_BYTES) != 0)
        return lm_fail(err, LM_CORRUPT, "it is not an ORC file, or is damaged or encrypted");
    return parsed ? LM_OK : lm_orc_damaged(err, "it does not end in a postscript");
}

static enum lm_code accept_postscript(const struct postscript *postscript,
                                      struct lm_orc_footer *footer, struct lm_error *err)
{
    static const enum lm_codec codecs[] = {LM_CODEC_NONE,  LM_CODEC_DEFLATE, LM_CODEC_SNAPPY,
                                           LM_CODEC_LZO,   LM_CODEC_LZ4,     LM_CODEC_ZSTD,
                                           LM_CODEC_BROTLI};
    if (postscript->major_version > 0)
        return lm_fail(err, LM_UNSUPPORTED,
                       "this version of the ORC format is not supported; rewrite the file as 0.12");
    if (postscript->compression >= G_N_ELEMENTS(codecs))
        return lm_fail(err, LM_UNSUPPORTED,
                       "ORC compression %" PRIu64 " is not supported; rewrite the file with zstd",
                       postscript->compression);
    footer->codec = codecs[postscript->compression];
    footer->chunk_size = MIN(postscript->chunk_size, LM_ORC_MAX_CHUNK);
    return LM_OK;
}

/* Takes the first length bytes of space. */
static bool take_range(struct lm_orc_range *space, uint64_t length, struct lm_orc_range *taken)
{
    if (length > space->length)
        return false;
    *taken = (struct lm_orc_range){space->offset, length};
    *space = (struct lm_orc_range){space->offset + length, space->length - length};
    return true;
}

/* space is what the stripes before it have left. */
static enum lm_code add_stripe(struct lm_bytes bytes, struct lm_orc_range *space, GArray *stripes,
                               struct lm_error *err)
{
    enum {
        OFFSET = 1,
        INDEX_LENGTH,
        DATA_LENGTH,
        FOOTER_LENGTH,
        ROWS,
        TAGS
    };
    uint64_t numbers[TAGS] = {0};
    uint64_t length = 0;
    struct lm_orc_range padding;
    struct lm_orc_stripe stripe;
    if (!read_numbers(bytes, numbers, TAGS) || numbers[OFFSET] < space->offset ||
        __builtin_add_overflow(numbers[INDEX_LENGTH], numbers[DATA_LENGTH], &length) ||
        !take_range(space, numbers[OFFSET] - space->offset, &padding) ||
        !take_range(space, length, &stripe.streams) ||
        !take_range(space, numbers[FOOTER_LENGTH], &stripe.footer))
        return lm_orc_damaged(err, "a stripe overlaps another, or lies outside the file");
    stripe.rows = numbers[ROWS];
    if (stripe.rows > LM_ORC_MAX_STRIPE_ROWS)
        return lm_fail(err, LM_CORRUPT, "an ORC stripe is past the limit of %d rows",
                       LM_ORC_MAX_STRIPE_ROWS);
    if (stripe.rows > 0 && g_array_append_val(stripes, stripe)->len > LM_ORC_MAX_STRIPES)
        return lm_fail(err, LM_CORRUPT, "the ORC file is past the limit of %d stripes",
                       LM_ORC_MAX_STRIPES);
    return LM_OK;
}

static enum lm_code check_row_count(const GArray *stripes, uint64_t declared, struct lm_error *err)
{
    uint64_t rows = 0;
    for (guint i = 0; i < stripes->len; i++)
        rows += g_array_index(stripes, struct lm_orc_stripe, i).rows;
    if (rows != declared)
        return lm_fail(err, LM_CORRUPT,
                       "the ORC footer declares %" PRIu64 " rows, but its stripes have %" PRIu64,
                       declared, rows);
    return LM_OK;
}

static enum lm_code parse_footer(struct lm_bytes bytes, struct lm_orc_range space,
                                 struct lm_orc_footer *footer, struct lm_error *err)
{
    enum {
        STRIPES = 3,
        TYPES = 4,
        ROWS = 6,
        WRITER = 9,
        ENCRYPTION = 10,
        CALENDAR = 11
    };
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof(struct lm_bytes));
    uint64_t rows = 0;
    bool declares_hybrid = false;
    struct lm_protobuf message = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&message)) {
        if (message.tag == STRIPES)
            LM_TRY(add_stripe(message.bytes, &space, footer->stripes, err));
        else if (message.tag == TYPES &&
                 g_array_append_val(types, message.bytes)->len > LM_ORC_MAX_COLUMNS)
            return lm_fail(err, LM_CORRUPT, "the ORC file is past the limit of %d columns",
                           LM_ORC_MAX_COLUMNS);
        else if (message.tag == ROWS)
            rows = message.number;
        else if (message.tag == WRITER)
            footer->is_from_trino = message.number == TRINO || message.number == PRESTO;
        else if (message.tag == CALENDAR)
            declares_hybrid = message.number == JULIAN_GREGORIAN;
        else if (message.tag == ENCRYPTION && message.bytes.length > 0)
            return lm_fail(err, LM_UNSUPPORTED,
                           "ORC files with encrypted columns are not supported");
    }
    if (message.damaged)
        return lm_orc_damaged(err, "its footer is malformed");
    LM_TRY(check_row_count(footer->stripes, rows, err));
    LM_TRY(lm_orc_schema_parse((void *)types->data, types->len, &footer->schema, err));
    /* Iceberg's Java writer stores Gregorian days, yet leaves ORC's default calendar declared. */
    footer->is_hybrid = declares_hybrid && !footer->schema.has_ids;
    return LM_OK;
}

enum lm_code lm_orc_footer_read(struct lm_byte_source source, uint64_t size,
                                struct lm_orc_footer *footer, struct lm_error *err)
{
    *footer =
        (struct lm_orc_footer){.stripes = g_array_new(FALSE, FALSE, sizeof(struct lm_orc_stripe))};
    struct postscript postscript = {.chunk_size = USUAL_CHUNK_SIZE};
    uint64_t end = 0;
    LM_TRY(read_postscript(source, size, &postscript, &end, err));
    LM_TRY(accept_postscript(&postscript, footer, err));
    if (postscript.footer_length > end)
        return lm_orc_damaged(err, "its footer is longer than the file");
    struct lm_orc_range range = {end - postscript.footer_length, postscript.footer_length};
    g_autoptr(lm_orc_input) input = lm_orc_input_new(source, footer->codec);
    LM_SCOPED_ORC_STREAM struct lm_orc_stream stream = lm_orc_stream_of(input, range);
    struct lm_bytes bytes = {0};
    if (lm_orc_stream_metadata(&stream, &bytes, err) != LM_OK)
        return lm_error_wrap(err, "the footer");
    return parse_footer(bytes, (struct lm_orc_range){0, range.offset}, footer, err);
}

void lm_orc_footer_clear(struct lm_orc_footer *footer)
{
    lm_orc_schema_clear(&footer->schema);
    g_clear_pointer(&footer->stripes, g_array_unref);
}

/* Streams lie one after another, in the order in which they are listed. */
static bool add_stream(struct lm_bytes bytes, struct lm_orc_range *space,
                       struct lm_orc_encoding *columns, size_t column_count)
{
    enum {
        KIND = 1,
        COLUMN,
        LENGTH,
        TAGS
    };
    uint64_t numbers[TAGS] = {0};
    struct lm_orc_range range;
    if (!read_numbers(bytes, numbers, TAGS) || numbers[COLUMN] >= column_count ||
        !take_range(space, numbers[LENGTH], &range))
        return false;
    if (numbers[KIND] < LM_ORC_STREAM_KINDS)
        columns[numbers[COLUMN]].streams[numbers[KIND]] = range;
    return true;
}

static bool parse_encoding(struct lm_bytes bytes, struct lm_orc_encoding *encoding)
{
    enum {
        KIND = 1,
        DICTIONARY_SIZE,
        TAGS
    };
    enum {
        DIRECT,
        DICTIONARY,
        DIRECT_V2,
        DICTIONARY_V2
    };
    uint64_t numbers[TAGS] = {0};
    if (!read_numbers(bytes, numbers, TAGS) || numbers[KIND] > DICTIONARY_V2)
        return false;
    encoding->is_v2 = numbers[KIND] >= DIRECT_V2;
    encoding->has_dictionary = numbers[KIND] == DICTIONARY || numbers[KIND] == DICTIONARY_V2;
    encoding->dictionary_size = numbers[DICTIONARY_SIZE];
    return true;
}

static bool parse_stripe_footer(struct lm_bytes bytes, struct lm_orc_range space,
                                size_t column_count, struct lm_orc_stripe_footer *footer)
{
    enum {
        STREAMS = 1,
        COLUMNS = 2,
        WRITER_TIME_ZONE = 3
    };
    size_t encoded = 0;
    struct lm_protobuf message = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&message)) {
        if (message.tag == STREAMS &&
            !add_stream(message.bytes, &space, footer->columns, column_count))
            return false;
        if (message.tag == COLUMNS && encoded < column_count &&
            !parse_encoding(message.bytes, &footer->columns[encoded++]))
            return false;
        if (message.tag == WRITER_TIME_ZONE && message.bytes.length > 0 && !footer->time_zone)
            footer->time_zone = g_strndup(message.bytes.data, message.bytes.length);
    }
    return !message.damaged && encoded == column_count;
}

enum lm_code lm_orc_stripe_footer_read(struct lm_orc_input *input,
                                       const struct lm_orc_stripe *stripe, size_t column_count,
                                       struct lm_orc_stripe_footer *footer, struct lm_error *err)
{
    *footer =
        (struct lm_orc_stripe_footer){.columns = g_new0(struct lm_orc_encoding, column_count)};
    LM_SCOPED_ORC_STREAM struct lm_orc_stream stream = lm_orc_stream_of(input, stripe->footer);
    struct lm_bytes bytes = {0};
    if (lm_orc_stream_metadata(&stream, &bytes, err) != LM_OK)
        return lm_error_wrap(err, "a stripe's footer");
    if (!parse_stripe_footer(bytes, stripe->streams, column_count, footer))
        return lm_orc_damaged(err, "a stripe's footer is malformed");
    return LM_OK;
}

void lm_orc_stripe_footer_clear(struct lm_orc_stripe_footer *footer)
{
    g_clear_pointer(&footer->columns, g_free);
    g_clear_pointer(&footer->time_zone, g_free);
}
