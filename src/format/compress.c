#include "lakemount/format/compress.h"

#include <brotli/decode.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>
#include <snappy-c.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "format/lzo.h"

enum {
    FIRST_CAPACITY = 80 << 10, /* holds a usual Avro block */
    DEFLATE_LEVEL = 6,
    ZSTD_LEVEL = 1, /* on encoded columns, higher ones take longer and save next to nothing */
    DEFLATE_MAX_LEVEL = 9,
    ZSTD_MAX_LEVEL = 19, /* those above it take hundreds of MiB */
    LZ4_MAX_RATIO = 255,
    XZ_MAX_MEMORY = 80 << 20 /* what its highest level needs */
};

struct lm_decompressor {
    struct libdeflate_decompressor *deflate;
    ZSTD_DCtx *zstd;
    char *buffer;
    size_t capacity;
};

enum outcome {
    DONE,
    NEEDS_ROOM,
    DAMAGED
};

struct lm_decompressor *lm_decompressor_new(void)
{
    return g_new0(struct lm_decompressor, 1);
}

void lm_decompressor_free(struct lm_decompressor *decompressor)
{
    if (!decompressor)
        return;
    libdeflate_free_decompressor(decompressor->deflate);
    ZSTD_freeDCtx(decompressor->zstd);
    g_free(decompressor->buffer);
    g_free(decompressor);
}

static void *allocated(void *object)
{
    if (!object)
        g_error("out of memory");
    return object;
}

static enum outcome outcome_of(enum libdeflate_result result)
{
    if (result == LIBDEFLATE_SUCCESS)
        return DONE;
    return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_deflate(struct lm_decompressor *self, struct lm_bytes in, char *into,
                                size_t room, size_t *length)
{
    size_t used = 0;
    enum outcome outcome = outcome_of(libdeflate_deflate_decompress_ex(
        self->deflate, in.data, in.length, into, room, &used, length));
    size_t left = in.length - used;
    if (outcome != DONE || left == 0 || left > sizeof(uint32_t))
        return outcome;
    /* Python's Avro writers leave part of zlib's checksum behind the stream. It is the only
     * checksum that a deflate block ever has, so use it. */
    uint32_t checksum = GUINT32_TO_BE(libdeflate_adler32(1, into, *length));
    return memcmp((const char *)in.data + used, &checksum, left) == 0 ? DONE : DAMAGED;
}

static enum outcome try_gzip(struct lm_decompressor *self, struct lm_bytes in, char *into,
                             size_t room, size_t *length)
{
    *length = 0;
    do {
        size_t used = 0;
        size_t made = 0;
        enum outcome outcome = outcome_of(libdeflate_gzip_decompress_ex(
            self->deflate, in.data, in.length, into + *length, room - *length, &used, &made));
        if (outcome != DONE)
            return outcome;
        *length += made;
        in = (struct lm_bytes){(const char *)in.data + used, in.length - used};
    } while (lm_is_gzip(in.data, in.length));
    return DONE;
}

static enum outcome try_snappy(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    *length = room;
    snappy_status status = snappy_uncompress(in.data, in.length, into, length);
    if (status == SNAPPY_OK)
        return DONE;
    return status == SNAPPY_BUFFER_TOO_SMALL ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_zstd(struct lm_decompressor *self, struct lm_bytes in, char *into,
                             size_t room, size_t *length)
{
    if (!self->zstd)
        self->zstd = allocated(ZSTD_createDCtx());
    *length = ZSTD_decompressDCtx(self->zstd, into, room, in.data, in.length);
    if (!ZSTD_isError(*length))
        return DONE;
    return ZSTD_getErrorCode(*length) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM : DAMAGED;
}

/* LZ4 does not tell damage from a lack of room, but its expansion has a bound. */
static enum outcome try_lz4(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    if (in.length > INT_MAX)
        return DAMAGED;
    int made = LZ4_decompress_safe(in.data, into, (int)in.length, (int)MIN(room, INT_MAX));
    *length = (size_t)MAX(made, 0);
    if (made >= 0)
        return DONE;
    return room < in.length * LZ4_MAX_RATIO ? NEEDS_ROOM : DAMAGED;
}

static bool take_length(struct lm_bytes *in, size_t *length)
{
    uint32_t big_endian;
    if (in->length < sizeof big_endian)
        return false;
    memcpy(&big_endian, in->data, sizeof big_endian);
    *length = GUINT32_FROM_BE(big_endian);
    *in = (struct lm_bytes){(const char *)in->data + sizeof big_endian,
                            in->length - sizeof big_endian};
    return true;
}

/* Each frame is its plain length, then blocks that each follow their stored length. */
static bool expand_hadoop_frames(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    *length = 0;
    for (size_t left = 0; in.length > 0 || left > 0;) {
        size_t stored = 0;
        size_t made = 0;
        if (left == 0 && (!take_length(&in, &left) || left > room - *length))
            return false;
        if (!take_length(&in, &stored) || stored > in.length ||
            try_lz4((struct lm_bytes){in.data, stored}, into + *length, left, &made) != DONE)
            return false;
        in = (struct lm_bytes){(const char *)in.data + stored, in.length - stored};
        *length += made;
        left -= made;
    }
    return true;
}

static enum outcome try_brotli(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    BrotliDecoderState *state = allocated(BrotliDecoderCreateInstance(NULL, NULL, NULL));
    const uint8_t *next_in = in.data;
    uint8_t *next_out = (uint8_t *)into;
    size_t left = room;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state, &in.length, &next_in, &left, &next_out, NULL);
    BrotliDecoderDestroyInstance(state);
    *length = room - left;
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        return DONE;
    return result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_lzo(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    enum lm_lzo_outcome outcome = lm_lzo_decompress(in, into, room, length);
    if (outcome == LM_LZO_DONE)
        return DONE;
    return outcome == LM_LZO_NEEDS_ROOM ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_bzip2(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    unsigned made = (unsigned)MIN(room, UINT_MAX);
    int result = BZ2_bzBuffToBuffDecompress(into, &made, (char *)in.data,
                                            (unsigned)MIN(in.length, UINT_MAX), 0, 0);
    *length = made;
    if (result == BZ_OK)
        return DONE;
    return result == BZ_OUTBUFF_FULL ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_xz(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    uint64_t memory = XZ_MAX_MEMORY;
    size_t used = 0;
    *length = 0;
    lzma_ret result = lzma_stream_buffer_decode(&memory, LZMA_CONCATENATED, NULL, in.data, &used,
                                                in.length, (uint8_t *)into, length, room);
    if (result == LZMA_OK)
        return DONE;
    return result == LZMA_BUF_ERROR ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_codec(struct lm_decompressor *self, enum lm_codec codec, struct lm_bytes in,
                              char *into, size_t room, size_t *length)
{
    if (codec == LM_CODEC_SNAPPY)
        return try_snappy(in, into, room, length);
    if (codec == LM_CODEC_ZSTD)
        return try_zstd(self, in, into, room, length);
    if (codec == LM_CODEC_LZ4_HADOOP && expand_hadoop_frames(in, into, room, length))
        return DONE;
    if (codec == LM_CODEC_LZ4 || codec == LM_CODEC_LZ4_HADOOP)
        return try_lz4(in, into, room, length);
    if (codec == LM_CODEC_BROTLI)
        return try_brotli(in, into, room, length);
    if (codec == LM_CODEC_LZO)
        return try_lzo(in, into, room, length);
    if (codec == LM_CODEC_BZIP2)
        return try_bzip2(in, into, room, length);
    if (codec == LM_CODEC_XZ)
        return try_xz(in, into, room, length);
    if (!self->deflate)
        self->deflate = allocated(libdeflate_alloc_decompressor());
    return codec == LM_CODEC_GZIP ? try_gzip(self, in, into, room, length)
                                  : try_deflate(self, in, into, room, length);
}

static bool reserve(struct lm_decompressor *self, size_t room)
{
    if (room > self->capacity) {
        g_free(self->buffer);
        self->buffer = g_try_malloc(room);
        self->capacity = self->buffer ? room : 0;
    }
    return self->buffer != NULL;
}

enum lm_code lm_decompress(struct lm_decompressor *decompressor, enum lm_codec codec,
                           struct lm_bytes in, size_t limit, struct lm_bytes *out,
                           struct lm_error *err)
{
    if (codec == LM_CODEC_NONE && in.length <= limit) {
        *out = in;
        return LM_OK;
    }
    size_t room = MAX(decompressor->capacity, MAX(FIRST_CAPACITY, in.length * 4));
    for (; codec != LM_CODEC_NONE; room *= 8) {
        room = MIN(room, limit);
        if (!reserve(decompressor, MAX(room, 1)))
            return lm_fail(err, LM_IO, "no memory to decompress %zu bytes", room);
        enum outcome outcome =
            try_codec(decompressor, codec, in, decompressor->buffer, room, &out->length);
        out->data = decompressor->buffer;
        if (outcome == DONE)
            return LM_OK;
        if (outcome == DAMAGED)
            return lm_fail(err, LM_CORRUPT, "the compressed data is damaged");
        if (room == limit)
            break;
    }
    return lm_fail(err, LM_CORRUPT, "the data expands past the limit of %zu MiB", limit >> 20);
}

enum lm_code lm_decompress_into(struct lm_decompressor *decompressor, enum lm_codec codec,
                                struct lm_bytes in, void *into, size_t length, struct lm_error *err)
{
    size_t made = in.length;
    if (codec != LM_CODEC_NONE && try_codec(decompressor, codec, in, into, length, &made) != DONE)
        return lm_fail(err, LM_CORRUPT, "the compressed data is damaged");
    if (made != length)
        return lm_fail(err, LM_CORRUPT, "%zu bytes are stored where %zu were promised", made,
                       length);
    if (codec == LM_CODEC_NONE && length > 0)
        memcpy(into, in.data, length);
    return LM_OK;
}

bool lm_is_gzip(const void *bytes, size_t length)
{
    return length >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

struct lm_compressor {
    enum lm_codec codec;
    int level;
    struct libdeflate_compressor *deflate;
    ZSTD_CCtx *zstd;
};

struct lm_compressor *lm_compressor_new(enum lm_codec codec, int level)
{
    struct lm_compressor *self = g_new(struct lm_compressor, 1);
    *self = (struct lm_compressor){.codec = codec, .level = MIN(level, ZSTD_MAX_LEVEL)};
    if (codec == LM_CODEC_ZSTD)
        self->zstd = allocated(ZSTD_createCCtx());
    if (codec == LM_CODEC_DEFLATE || codec == LM_CODEC_GZIP)
        self->deflate = allocated(
            libdeflate_alloc_compressor(level > 0 ? MIN(level, DEFLATE_MAX_LEVEL) : DEFLATE_LEVEL));
    return self;
}

void lm_compressor_free(struct lm_compressor *compressor)
{
    if (!compressor)
        return;
    libdeflate_free_compressor(compressor->deflate);
    ZSTD_freeCCtx(compressor->zstd);
    g_free(compressor);
}

static size_t compress_into(struct lm_compressor *self, struct lm_bytes in, char *into, size_t room)
{
    switch (self->codec) {
    case LM_CODEC_DEFLATE:
        return libdeflate_deflate_compress(self->deflate, in.data, in.length, into, room);
    case LM_CODEC_GZIP:
        return libdeflate_gzip_compress(self->deflate, in.data, in.length, into, room);
    case LM_CODEC_SNAPPY:
        return snappy_compress(in.data, in.length, into, &room) == SNAPPY_OK ? room : 0;
    case LM_CODEC_ZSTD:
        room = ZSTD_compressCCtx(self->zstd, into, room, in.data, in.length,
                                 self->level ?: ZSTD_LEVEL);
        return ZSTD_isError(room) ? 0 : room;
    default:
        return (size_t)LZ4_compress_default(in.data, into, (int)in.length, (int)MIN(room, INT_MAX));
    }
}

void lm_compress(struct lm_compressor *compressor, struct lm_bytes in, GString *out)
{
    if (compressor->codec == LM_CODEC_NONE) {
        g_string_append_len(out, in.data, (gssize)in.length);
        return;
    }
    size_t start = out->len;
    size_t room = MAX(snappy_max_compressed_length(in.length), ZSTD_compressBound(in.length));
    if (compressor->deflate)
        room = libdeflate_gzip_compress_bound(compressor->deflate, in.length);
    g_string_set_size(out, start + room);
    size_t made = compress_into(compressor, in, out->str + start, room);
    if (made == 0) /* with this much room, a codec has no other reason to fail */
        g_error("out of memory");
    g_string_truncate(out, start + made);
}

void lm_deflate(const void *bytes, size_t length, GString *out)
{
    g_autoptr(lm_compressor) compressor = lm_compressor_new(LM_CODEC_DEFLATE, 0);
    lm_compress(compressor, (struct lm_bytes){bytes, length}, out);
}

void lm_gzip(const void *bytes, size_t length, GString *out)
{
    g_autoptr(lm_compressor) compressor = lm_compressor_new(LM_CODEC_GZIP, 0);
    lm_compress(compressor, (struct lm_bytes){bytes, length}, out);
}
