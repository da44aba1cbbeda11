/* A range of an ORC file, fetched and decompressed one chunk at a time. */
#pragma once

#include "lakemount/format/compress.h"
#include "lakemount/format/source.h"

enum {
    LM_ORC_MAX_CHUNK = 8 << 20,     /* a chunk's header can't describe more */
    LM_ORC_MAX_METADATA = 64 << 20, /* the footer of a file or a stripe, decompressed */
    LM_ORC_MAX_BUFFERED = 1 << 30,  /* the chunks and dictionaries of all columns being read */
    LM_ORC_STREAM_PADDING = 8,      /* that may be read past a stream's end */
};

/* What the streams that one thread reads have in common. */
struct lm_orc_input {
    struct lm_byte_source source;
    enum lm_codec codec;
    struct lm_decompressor *decompressor;
    GByteArray *chunk; /* as stored */
    size_t buffered;
};

struct lm_orc_range {
    uint64_t offset;
    uint64_t length;
};

struct lm_orc_stream {
    struct lm_orc_input *input;
    struct lm_orc_range unread;
    const uint8_t *at; /* the decompressed bytes not used yet, within buffer */
    const uint8_t *end;
    uint8_t *buffer;
    size_t capacity;
};

struct lm_orc_input *lm_orc_input_new(struct lm_byte_source source, enum lm_codec codec);
void lm_orc_input_free(struct lm_orc_input *input);
typedef struct lm_orc_input lm_orc_input;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_orc_input, lm_orc_input_free)
/* Counts memory against LM_ORC_MAX_BUFFERED. */
enum lm_code lm_orc_input_charge(struct lm_orc_input *input, size_t bytes, struct lm_error *err);

struct lm_orc_stream lm_orc_stream_of(struct lm_orc_input *input, struct lm_orc_range range);
void lm_orc_stream_clear(struct lm_orc_stream *stream);
#define LM_SCOPED_ORC_STREAM __attribute__((cleanup(lm_orc_stream_clear)))

/* Makes size bytes available at stream->at, or else all that are left. */
enum lm_code lm_orc_stream_fill(struct lm_orc_stream *stream, size_t size, struct lm_error *err);
/* LM_CORRUPT if the stream ends first. */
enum lm_code lm_orc_stream_read(struct lm_orc_stream *stream, void *into, size_t size,
                                struct lm_error *err);
/* The whole of a stream that holds a footer, valid until the stream is cleared. */
enum lm_code lm_orc_stream_metadata(struct lm_orc_stream *stream, struct lm_bytes *bytes,
                                    struct lm_error *err);
/* LM_CORRUPT if any of it is unused. */
enum lm_code lm_orc_stream_finish(struct lm_orc_stream *stream, struct lm_error *err);

/* Gives LM_CORRUPT. */
enum lm_code lm_orc_damaged(struct lm_error *err, const char *fault);

static inline size_t lm_orc_stream_available(const struct lm_orc_stream *stream)
{
    return (size_t)(stream->end - stream->at);
}
