/* Whole-buffer compression, with a bound on what decompression may produce. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/bytes.h"
#include "lakemount/base/error.h"

enum lm_codec {
    LM_CODEC_NONE,
    LM_CODEC_DEFLATE, /* no zlib header */
    LM_CODEC_GZIP,
    LM_CODEC_SNAPPY, /* one raw block */
    LM_CODEC_ZSTD,
    LM_CODEC_LZ4,        /* one raw block */
    LM_CODEC_LZ4_HADOOP, /* blocks that follow their lengths; else one raw block */
    LM_CODEC_BROTLI,
    LM_CODEC_LZO, /* raw LZO1X */
    LM_CODEC_BZIP2,
    LM_CODEC_XZ,
};

/* Keeps its tables and its buffer between calls; for one thread. */
struct lm_decompressor;

struct lm_decompressor *lm_decompressor_new(void);
void lm_decompressor_free(struct lm_decompressor *decompressor);
typedef struct lm_decompressor lm_decompressor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_decompressor, lm_decompressor_free)

/* out is valid until the next call, and for as long as in. LM_CORRUPT if in is damaged, or if it
 * holds more than limit bytes. */
enum lm_code lm_decompress(struct lm_decompressor *decompressor, enum lm_codec codec,
                           struct lm_bytes in, size_t limit, struct lm_bytes *out,
                           struct lm_error *err);
/* For formats that record the length: LM_CORRUPT unless in holds exactly that many bytes. */
enum lm_code lm_decompress_into(struct lm_decompressor *decompressor, enum lm_codec codec,
                                struct lm_bytes in, void *into, size_t length,
                                struct lm_error *err);

/* Keeps its tables between calls; for one thread. codec is one of those up to LM_CODEC_LZ4, and
 * level is 0 for its usual one. */
struct lm_compressor;

struct lm_compressor *lm_compressor_new(enum lm_codec codec, int level);
void lm_compressor_free(struct lm_compressor *compressor);
typedef struct lm_compressor lm_compressor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_compressor, lm_compressor_free)
/* Appends to out. in is below 2 GiB. */
void lm_compress(struct lm_compressor *compressor, struct lm_bytes in, GString *out);

bool lm_is_gzip(const void *bytes, size_t length);
/* These append to out. */
void lm_deflate(const void *bytes, size_t length, GString *out);
void lm_gzip(const void *bytes, size_t length, GString *out);
