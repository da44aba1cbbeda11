#include "lakemount/format/compress.h"

#include <libdeflate.h>
#include <snappy-c.h>
#include <string.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    FIRST_CAPACITY = 80 << 10, /* holds a usual Avro block */
    DEFLATE_LEVEL = 6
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

static enum outcome try_deflate(struct lm_decompressor *self, struct lm_bytes in, size_t room,
                                size_t *length)
{
    size_t used = 0;
    enum outcome outcome = outcome_of(libdeflate_deflate_decompress_ex(
        self->deflate, in.data, in.length, self->buffer, room, &used, length));
    size_t left = in.length - used;
    if (outcome != DONE || left == 0 || left > sizeof(uint32_t))
        return outcome;
    /* Python's Avro writers leave part of zlib's checksum behind the stream. It is the only
     * checksum that a deflate block ever has, so use it. */
    uint32_t checksum = GUINT32_TO_BE(libdeflate_adler32(1, self->buffer, *length));
    return memcmp((const char *)in.data + used, &checksum, left) == 0 ? DONE : DAMAGED;
}

static enum outcome try_gzip(struct lm_decompressor *self, struct lm_bytes in, size_t room,
                             size_t *length)
{
    *length = 0;
    do {
        size_t used = 0;
        size_t made = 0;
        enum outcome outcome = outcome_of(
            libdeflate_gzip_decompress_ex(self->deflate, in.data, in.length, self->buffer + *length,
                                          room - *length, &used, &made));
        if (outcome != DONE)
            return outcome;
        *length += made;
        in = (struct lm_bytes){(const char *)in.data + used, in.length - used};
    } while (lm_is_gzip(in.data, in.length));
    return DONE;
}

static enum outcome try_snappy(struct lm_decompressor *self, struct lm_bytes in, size_t room,
                               size_t *length)
{
    *length = room;
    snappy_status status = snappy_uncompress(in.data, in.length, self->buffer, length);
    if (status == SNAPPY_OK)
        return DONE;
    return status == SNAPPY_BUFFER_TOO_SMALL ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_zstd(struct lm_decompressor *self, struct lm_bytes in, size_t room,
                             size_t *length)
{
    if (!self->zstd)
        self->zstd = allocated(ZSTD_createDCtx());
    *length = ZSTD_decompressDCtx(self->zstd, self->buffer, room, in.data, in.length);
    if (!ZSTD_isError(*length))
        return DONE;
    return ZSTD_getErrorCode(*length) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM : DAMAGED;
}

static enum outcome try_codec(struct lm_decompressor *self, enum lm_codec codec, struct lm_bytes in,
                              size_t room, size_t *length)
{
    if (codec == LM_CODEC_SNAPPY)
        return try_snappy(self, in, room, length);
    if (codec == LM_CODEC_ZSTD)
        return try_zstd(self, in, room, length);
    if (!self->deflate)
        self->deflate = allocated(libdeflate_alloc_decompressor());
    return codec == LM_CODEC_GZIP ? try_gzip(self, in, room, length)
                                  : try_deflate(self, in, room, length);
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
        enum outcome outcome = try_codec(decompressor, codec, in, room, &out->length);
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

bool lm_is_gzip(const void *bytes, size_t length)
{
    return length >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

static void compress_with(size_t (*compress)(struct libdeflate_compressor *, const void *, size_t,
                                             void *, size_t),
                          const void *bytes, size_t length, GString *out)
{
    struct libdeflate_compressor *compressor =
        allocated(libdeflate_alloc_compressor(DEFLATE_LEVEL));
    size_t start = out->len;
    size_t room = libdeflate_gzip_compress_bound(compressor, length);
    g_string_set_size(out, start + room);
    g_string_truncate(out, start + compress(compressor, bytes, length, out->str + start, room));
    libdeflate_free_compressor(compressor);
}

void lm_deflate(const void *bytes, size_t length, GString *out)
{
    compress_with(libdeflate_deflate_compress, bytes, length, out);
}

void lm_gzip(const void *bytes, size_t length, GString *out)
{
    compress_with(libdeflate_gzip_compress, bytes, length, out);
}
