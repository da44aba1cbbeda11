#include "format/orc/stream.h"

#include <string.h>

enum {
    CHUNK_HEADER_BYTES = 3,
    PLAIN_PIECE_BYTES = 128 << 10, /* read at a time from a file with no compression */
};

enum lm_code lm_orc_damaged(struct lm_error *err, const char *fault)
{
    return lm_fail(err, LM_CORRUPT, "the ORC file is truncated or damaged: %s", fault);
}

struct lm_orc_input *lm_orc_input_new(struct lm_byte_source source, enum lm_codec codec)
{
    struct lm_orc_input *input = g_new(struct lm_orc_input, 1);
    *input = (struct lm_orc_input){source, codec, lm_decompressor_new(), g_byte_array_new(), 0};
    return input;
}

void lm_orc_input_free(struct lm_orc_input *input)
{
    lm_decompressor_free(input->decompressor);
    g_byte_array_free(input->chunk, TRUE);
    g_free(input);
}

enum lm_code lm_orc_input_charge(struct lm_orc_input *input, size_t bytes, struct lm_error *err)
{
    input->buffered += bytes;
    if (input->buffered > LM_ORC_MAX_BUFFERED)
        return lm_fail(err, LM_CORRUPT,
                       "a stripe's chunks and dictionaries expand past the limit of %d MiB",
                       LM_ORC_MAX_BUFFERED >> 20);
    return LM_OK;
}

struct lm_orc_stream lm_orc_stream_of(struct lm_orc_input *input, struct lm_orc_range range)
{
    static const uint8_t nothing[LM_ORC_STREAM_PADDING];
    return (struct lm_orc_stream){.input = input, .unread = range, .at = nothing, .end = nothing};
}

void lm_orc_stream_clear(struct lm_orc_stream *stream)
{
    g_clear_pointer(&stream->buffer, g_free);
}

static enum lm_code fetch(struct lm_orc_stream *stream, void *into, size_t size,
                          struct lm_error *err)
{
    if (size > stream->unread.length)
        return lm_orc_damaged(err, "a chunk runs past the end of its stream");
    LM_TRY(lm_source_read_exactly(stream->input->source, stream->unread.offset, into, size, err));
    stream->unread.offset += size;
    stream->unread.length -= size;
    return LM_OK;
}

/* Adds size bytes after those not used yet, for the caller to fill. */
static enum lm_code extend(struct lm_orc_stream *stream, size_t size, uint8_t **added,
                           struct lm_error *err)
{
    size_t kept = lm_orc_stream_available(stream);
    if (stream->buffer && stream->at != stream->buffer)
        memmove(stream->buffer, stream->at, kept);
    if (!stream->buffer || kept + size > stream->capacity) {
        size_t capacity = 2 * kept + size;
        LM_TRY(lm_orc_input_charge(stream->input, capacity - stream->capacity, err));
        stream->buffer = g_realloc(stream->buffer, capacity + LM_ORC_STREAM_PADDING);
        stream->capacity = capacity;
    }
    *added = stream->buffer + kept;
    memset(*added + size, 0, LM_ORC_STREAM_PADDING);
    stream->at = stream->buffer;
    stream->end = *added + size;
    return LM_OK;
}

static enum lm_code add_plain(struct lm_orc_stream *stream, size_t size, struct lm_error *err)
{
    uint8_t *added = NULL;
    LM_TRY(extend(stream, size, &added, err));
    return fetch(stream, added, size, err);
}

static enum lm_code add_compressed(struct lm_orc_stream *stream, size_t size, struct lm_error *err)
{
    struct lm_orc_input *input = stream->input;
    g_byte_array_set_size(input->chunk, (guint)size + 1);
    LM_TRY(fetch(stream, input->chunk->data, size, err));
    struct lm_bytes plain = {0};
    LM_TRY(lm_decompress(input->decompressor, input->codec,
                         (struct lm_bytes){input->chunk->data, size}, LM_ORC_MAX_CHUNK, &plain,
                         err));
    uint8_t *added = NULL;
    LM_TRY(extend(stream, plain.length, &added, err));
    memcpy(added, plain.data, plain.length);
    return LM_OK;
}

static enum lm_code add_chunk(struct lm_orc_stream *stream, struct lm_error *err)
{
    if (stream->input->codec == LM_CODEC_NONE)
        return add_plain(stream, MIN(stream->unread.length, PLAIN_PIECE_BYTES), err);
    uint32_t header = 0;
    LM_TRY(fetch(stream, &header, CHUNK_HEADER_BYTES, err));
    header = GUINT32_FROM_LE(header);
    bool is_plain = header & 1;
    return is_plain ? add_plain(stream, header >> 1, err)
                    : add_compressed(stream, header >> 1, err);
}

enum lm_code lm_orc_stream_fill(struct lm_orc_stream *stream, size_t size, struct lm_error *err)
{
    while (lm_orc_stream_available(stream) < size && stream->unread.length > 0)
        LM_TRY(add_chunk(stream, err));
    return LM_OK;
}

enum lm_code lm_orc_stream_read(struct lm_orc_stream *stream, void *into, size_t size,
                                struct lm_error *err)
{
    for (size_t done = 0; done < size;) {
        LM_TRY(lm_orc_stream_fill(stream, 1, err));
        size_t length = MIN(size - done, lm_orc_stream_available(stream));
        if (length == 0)
            return lm_orc_damaged(err, "a stream ends before its rows do");
        memcpy((char *)into + done, stream->at, length);
        stream->at += length;
        done += length;
    }
    return LM_OK;
}

enum lm_code lm_orc_stream_metadata(struct lm_orc_stream *stream, struct lm_bytes *bytes,
                                    struct lm_error *err)
{
    if (stream->unread.length <= LM_ORC_MAX_METADATA) {
        lm_source_expect(stream->input->source, stream->unread.offset, stream->unread.length);
        LM_TRY(lm_orc_stream_fill(stream, LM_ORC_MAX_METADATA + 1, err));
    }
    *bytes = (struct lm_bytes){stream->at, lm_orc_stream_available(stream)};
    if (bytes->length > LM_ORC_MAX_METADATA || stream->unread.length > 0)
        return lm_fail(err, LM_CORRUPT, "an ORC footer is past the limit of %d MiB",
                       LM_ORC_MAX_METADATA >> 20);
    return LM_OK;
}

enum lm_code lm_orc_stream_finish(struct lm_orc_stream *stream, struct lm_error *err)
{
    LM_TRY(lm_orc_stream_fill(stream, 1, err));
    if (lm_orc_stream_available(stream) > 0)
        return lm_orc_damaged(err, "a stream holds more than its rows");
    return LM_OK;
}
