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

bool lm_is_gzip(const void *bytes, size_t length);
/* These append to out. */
void lm_deflate(const void *bytes, size_t length, GString *out);
void lm_gzip(const void *bytes, size_t length, GString *out);
