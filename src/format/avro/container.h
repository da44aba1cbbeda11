/* The framing of an Avro container file: a header, then blocks that each end in its marker. */
#pragma once

#include "lakemount/format/avro/decode.h"
#include "lakemount/format/compress.h"

enum {
    LM_AVRO_MARKER_BYTES = 16,
    LM_AVRO_MAX_HEADER = 64 << 20,
    LM_AVRO_MAX_BLOCK = 128 << 20,
};

struct lm_avro_container {
    GHashTable *metadata;
    struct lm_avro_schema *schema; /* of a record, perhaps an optional one */
    enum lm_codec codec;
    uint8_t marker[LM_AVRO_MARKER_BYTES];
};

/* What comes before a block's bytes. */
struct lm_avro_frame {
    uint64_t records;
    uint64_t length;
};

/* Moves file past the header. Sets file->fault if the header goes on beyond file->end. Clear the
 * container whatever the outcome. */
enum lm_code lm_avro_container_parse(struct lm_avro_cursor *file,
                                     struct lm_avro_container *container, struct lm_error *err);
void lm_avro_container_clear(struct lm_avro_container *container);

enum lm_code lm_avro_read_frame(const struct lm_avro_container *container,
                                struct lm_avro_cursor *file, struct lm_avro_frame *frame,
                                struct lm_error *err);
enum lm_code lm_avro_read_marker(const struct lm_avro_container *container,
                                 struct lm_avro_cursor *file, struct lm_error *err);
/* records is valid until the decompressor's next use, and for as long as stored. */
enum lm_code lm_avro_expand(const struct lm_avro_container *container,
                            struct lm_decompressor *decompressor, struct lm_bytes stored,
                            struct lm_avro_cursor *records, struct lm_error *err);

/* Gives LM_CORRUPT. */
enum lm_code lm_avro_damaged(struct lm_error *err, const char *fault);
