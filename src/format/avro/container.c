#include "format/avro/container.h"

#include <libdeflate.h>
#include <string.h>

#include "lakemount/base/properties.h"

enum {
    MAGIC_BYTES = 4,
    MAX_HEADER_KEYS = 1000,
    LONGEST_EMPTY_BLOCK = 16, /* what a codec makes of nothing */
    LONGEST_EMPTY_XZ_BLOCK = 64,
};

enum lm_code lm_avro_damaged(struct lm_error *err, const char *fault)
{
    return lm_fail(err, LM_CORRUPT, "the Avro file is truncated or damaged: %s", fault);
}

static enum lm_code read_entry(struct lm_avro_cursor *file, const uint8_t *start,
                               GHashTable *metadata, struct lm_error *err)
{
    size_t key_length = 0;
    size_t length = 0;
    const char *key = (const char *)lm_avro_read_bytes(file, &key_length);
    const char *value = (const char *)lm_avro_read_bytes(file, &length);
    if (file->at - start > LM_AVRO_MAX_HEADER)
        return lm_fail(err, LM_CORRUPT, "the Avro header is past the limit of %d MiB",
                       LM_AVRO_MAX_HEADER >> 20);
    if (file->fault)
        return lm_avro_damaged(err, file->fault);
    g_hash_table_insert(metadata, g_strndup(key, key_length), g_strndup(value, length));
    return LM_OK;
}

static enum lm_code read_metadata(struct lm_avro_cursor *file, GHashTable *metadata,
                                  struct lm_error *err)
{
    const uint8_t *start = file->at;
    size_t keys = 0;
    for (int64_t count; (count = lm_avro_read_long(file)) != 0;) {
        if (count < 0)
            lm_avro_read_long(file);
        for (; count != 0; count += count < 0 ? 1 : -1) {
            if (++keys > MAX_HEADER_KEYS)
                return lm_fail(err, LM_CORRUPT, "the Avro header is past the limit of %d keys",
                               MAX_HEADER_KEYS);
            LM_TRY(read_entry(file, start, metadata, err));
        }
    }
    return LM_OK;
}

static enum lm_code choose_codec(struct lm_avro_container *container, struct lm_error *err)
{
    static const struct {
        const char *name;
        enum lm_codec codec;
    } codecs[] = {
        {"null", LM_CODEC_NONE},      {"deflate", LM_CODEC_DEFLATE}, {"snappy", LM_CODEC_SNAPPY},
        {"zstandard", LM_CODEC_ZSTD}, {"zstd", LM_CODEC_ZSTD},       {"bzip2", LM_CODEC_BZIP2},
        {"xz", LM_CODEC_XZ},
    };
    const char *name = lm_properties_get(container->metadata, "avro.codec");
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++) {
        container->codec = codecs[i].codec;
        if (!name || strcmp(name, codecs[i].name) == 0)
            return LM_OK;
    }
    return lm_fail(err, LM_UNSUPPORTED,
                   "the Avro codec \"%s\" is not supported; rewrite the file with null, deflate, "
                   "snappy or zstandard",
                   name);
}

enum lm_code lm_avro_container_parse(struct lm_avro_cursor *file,
                                     struct lm_avro_container *container, struct lm_error *err)
{
    *container = (struct lm_avro_container){.metadata = lm_properties_new()};
    if (file->end - file->at < MAGIC_BYTES || memcmp(file->at, "Obj\1", MAGIC_BYTES) != 0)
        return lm_fail(err, LM_CORRUPT, "it is not an Avro file, or is damaged or encrypted");
    file->at += MAGIC_BYTES;
    LM_TRY(read_metadata(file, container->metadata, err));
    const uint8_t *marker = lm_avro_read_fixed(file, LM_AVRO_MARKER_BYTES);
    if (!marker)
        return lm_avro_damaged(err, "the header ends early");
    memcpy(container->marker, marker, LM_AVRO_MARKER_BYTES);
    LM_TRY(choose_codec(container, err));
    const char *schema = lm_properties_get(container->metadata, "avro.schema");
    if (!schema)
        return lm_avro_damaged(err, "the header has no schema");
    LM_TRY(lm_avro_schema_parse(schema, strlen(schema), &container->schema, err));
    if (lm_avro_unwrap(container->schema->root)->kind != LM_AVRO_RECORD)
        return lm_fail(err, LM_CORRUPT, "the Avro file does not hold records");
    return LM_OK;
}

void lm_avro_container_clear(struct lm_avro_container *container)
{
    g_clear_pointer(&container->schema, lm_avro_schema_free);
    g_clear_pointer(&container->metadata, g_hash_table_destroy);
}

static enum lm_code badly_framed(struct lm_error *err)
{
    return lm_avro_damaged(err, "a block is not framed by its count and marker");
}

enum lm_code lm_avro_read_frame(const struct lm_avro_container *container,
                                struct lm_avro_cursor *file, struct lm_avro_frame *frame,
                                struct lm_error *err)
{
    int64_t records = lm_avro_read_long(file);
    int64_t length = lm_avro_read_long(file);
    if (file->fault)
        return lm_avro_damaged(err, file->fault);
    if (records < 0 || length < 0)
        return badly_framed(err);
    /* Writers make empty blocks only around nothing, so a longer one has lost its count. */
    int64_t longest_empty = container->codec == LM_CODEC_NONE ? 0
                            : container->codec == LM_CODEC_XZ ? LONGEST_EMPTY_XZ_BLOCK
                                                              : LONGEST_EMPTY_BLOCK;
    if (records == 0 && length > longest_empty)
        return lm_avro_damaged(err, "a block holds data but no records");
    *frame = (struct lm_avro_frame){(uint64_t)records, (uint64_t)length};
    return LM_OK;
}

enum lm_code lm_avro_read_marker(const struct lm_avro_container *container,
                                 struct lm_avro_cursor *file, struct lm_error *err)
{
    if (file->fault)
        return lm_avro_damaged(err, file->fault);
    const uint8_t *marker = lm_avro_read_fixed(file, LM_AVRO_MARKER_BYTES);
    if (!marker || memcmp(marker, container->marker, LM_AVRO_MARKER_BYTES) != 0)
        return badly_framed(err);
    return LM_OK;
}

enum lm_code lm_avro_expand(const struct lm_avro_container *container,
                            struct lm_decompressor *decompressor, struct lm_bytes stored,
                            struct lm_avro_cursor *records, struct lm_error *err)
{
    uint32_t checksum = 0;
    if (container->codec == LM_CODEC_SNAPPY) {
        if (stored.length < sizeof checksum)
            return lm_avro_damaged(err, "a block has no checksum");
        stored.length -= sizeof checksum;
        memcpy(&checksum, (const char *)stored.data + stored.length, sizeof checksum);
    }
    struct lm_bytes plain = {0};
    if (lm_decompress(decompressor, container->codec, stored, LM_AVRO_MAX_BLOCK, &plain, err) !=
        LM_OK)
        return lm_error_wrap(err, "an Avro block");
    if (container->codec == LM_CODEC_SNAPPY &&
        GUINT32_FROM_BE(checksum) != libdeflate_crc32(0, plain.data, plain.length))
        return lm_avro_damaged(err, "a block fails its checksum");
    *records =
        (struct lm_avro_cursor){plain.data, (const uint8_t *)plain.data + plain.length, NULL};
    return LM_OK;
}
