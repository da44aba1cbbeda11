#include "format/inflater.h"

#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "lakemount/format/compress.h"

enum {
    INPUT_BYTES = 64 << 10,
    GZIP_ONLY = 16 /* added to zlib's window bits */
};

struct lm_inflater {
    struct lm_byte_source source;
    uint64_t offset;
    bool must_identify;
    enum lm_codec codec;
    z_stream gzip; /* libdeflate can't stream */
    ZSTD_DCtx *zstd;
    bool within_frame;
    ZSTD_inBuffer in;
    char input[INPUT_BYTES];
};

struct lm_inflater *lm_inflater_new(struct lm_byte_source source, bool decompresses)
{
    struct lm_inflater *self = g_new0(struct lm_inflater, 1);
    self->source = source;
    self->must_identify = decompresses;
    self->in.src = self->input;
    return self;
}

void lm_inflater_free(struct lm_inflater *inflater)
{
    if (inflater->codec == LM_CODEC_GZIP)
        inflateEnd(&inflater->gzip);
    ZSTD_freeDCtx(inflater->zstd);
    g_free(inflater);
}

static enum lm_code identify(struct lm_inflater *self, struct lm_error *err)
{
    uint32_t magic = 0;
    size_t got = 0;
    LM_TRY(self->source.read(self->source.context, 0, (char *)&magic, sizeof magic, &got, err));
    self->must_identify = false;
    if (lm_is_gzip(&magic, got))
        self->codec = LM_CODEC_GZIP;
    magic = GUINT32_FROM_LE(magic);
    if (magic == ZSTD_MAGICNUMBER ||
        (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
        self->codec = LM_CODEC_ZSTD;
    if ((self->codec == LM_CODEC_GZIP &&
         inflateInit2(&self->gzip, MAX_WBITS + GZIP_ONLY) != Z_OK) ||
        (self->codec == LM_CODEC_ZSTD && !(self->zstd = ZSTD_createDCtx())))
        return lm_fail(err, LM_IO, "no memory to decompress it");
    return LM_OK;
}

/* These give NULL, or what is wrong with the data. */

static const char *step_gzip(struct lm_inflater *self, ZSTD_outBuffer *out)
{
    z_stream *stream = &self->gzip;
    stream->next_in = (Bytef *)self->input + self->in.pos;
    stream->avail_in = (uInt)(self->in.size - self->in.pos);
    stream->next_out = (Bytef *)out->dst + out->pos;
    stream->avail_out = (uInt)(out->size - out->pos);
    int status = inflate(stream, Z_NO_FLUSH);
    self->in.pos = self->in.size - stream->avail_in;
    out->pos = out->size - stream->avail_out;
    self->within_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END)
        status = inflateReset(stream); /* another member may follow */
    return status == Z_OK || status == Z_BUF_ERROR ? NULL : stream->msg ?: "unknown error";
}

static const char *step_zstd(struct lm_inflater *self, ZSTD_outBuffer *out)
{
    size_t status = ZSTD_decompressStream(self->zstd, out, &self->in);
    self->within_frame = status != 0;
    return ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL;
}

static enum lm_code read_source(struct lm_inflater *self, char *into, size_t size, size_t *got,
                                struct lm_error *err)
{
    LM_TRY(self->source.read(self->source.context, self->offset, into, size, got, err));
    self->offset += *got;
    return LM_OK;
}

enum lm_code lm_inflater_read(struct lm_inflater *inflater, char *into, size_t size, size_t *got,
                              struct lm_error *err)
{
    if (inflater->must_identify)
        LM_TRY(identify(inflater, err));
    if (inflater->codec == LM_CODEC_NONE)
        return read_source(inflater, into, size, got, err);
    ZSTD_outBuffer out = {into, size, 0};
    ZSTD_inBuffer *in = &inflater->in;
    while (out.pos < size) {
        if (in->pos == in->size) {
            in->pos = in->size = 0;
            LM_TRY(read_source(inflater, inflater->input, INPUT_BYTES, &in->size, err));
        }
        if (in->size == 0 && !inflater->within_frame)
            break;
        size_t before = out.pos;
        const char *fault = (inflater->zstd ? step_zstd : step_gzip)(inflater, &out);
        if (fault || (in->size == 0 && out.pos == before))
            return lm_fail(err, LM_INVALID, "it can't be decompressed (%s); copy the file again",
                           fault ?: "it was cut short");
    }
    *got = out.pos;
    return LM_OK;
}
