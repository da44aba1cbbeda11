#include "lakemount/format/avro/reader.h"

#include <libdeflate.h>
#include <string.h>

#include "lakemount/base/properties.h"
#include "lakemount/format/compress.h"

enum {
    MAGIC_BYTES = 4,
    SYNC_BYTES = 16,
    MAX_HEADER_KEYS = 1000,
    MAX_HEADER_BYTES = 64 << 20
};

struct lm_avro_reader {
    GHashTable *header;
    struct lm_avro_schema *schema;
    struct lm_avro_plan *plan;
    enum lm_codec codec;
    struct lm_decompressor *decompressor;
    const uint8_t *sync;
    size_t count;
    size_t block_count;
    uint64_t expansion_limit;
    uint64_t expanded;

    struct lm_avro_cursor file;
    struct lm_avro_cursor block;
    const uint8_t *block_start;
    const uint8_t *record_start;
    int64_t left_in_block;
};

static enum lm_code damaged(struct lm_error *err, const char *fault)
{
    return lm_fail(err, LM_CORRUPT, "the Avro file is truncated or damaged: %s", fault);
}

static enum lm_code read_header_entry(struct lm_avro_reader *reader, struct lm_error *err)
{
    size_t key_length = 0;
    size_t length = 0;
    const char *key = (const char *)lm_avro_read_bytes(&reader->file, &key_length);
    const char *value = (const char *)lm_avro_read_bytes(&reader->file, &length);
    if (reader->file.fault)
        return damaged(err, reader->file.fault);
    reader->expanded += key_length + length;
    if (reader->expanded > MAX_HEADER_BYTES)
        return lm_fail(err, LM_CORRUPT, "the Avro header is past the limit of %d MiB",
                       MAX_HEADER_BYTES >> 20);
    g_hash_table_insert(reader->header, g_strndup(key, key_length), g_strndup(value, length));
    return LM_OK;
}

static enum lm_code read_header(struct lm_avro_reader *reader, struct lm_error *err)
{
    struct lm_avro_cursor *file = &reader->file;
    size_t keys = 0;
    for (int64_t count; (count = lm_avro_read_long(file)) != 0;) {
        if (count < 0)
            lm_avro_read_long(file);
        for (; count != 0; count += count < 0 ? 1 : -1) {
            if (++keys > MAX_HEADER_KEYS)
                return lm_fail(err, LM_CORRUPT, "the Avro header is past the limit of %d keys",
                               MAX_HEADER_KEYS);
            LM_TRY(read_header_entry(reader, err));
        }
    }
    if (file->end - file->at < SYNC_BYTES)
        return damaged(err, "the header ends early");
    reader->sync = file->at;
    file->at += SYNC_BYTES;
    return LM_OK;
}

static enum lm_code choose_codec(struct lm_avro_reader *reader, struct lm_error *err)
{
    static const struct {
        const char *name;
        enum lm_codec codec;
    } codecs[] = {
        {"null", LM_CODEC_NONE},      {"deflate", LM_CODEC_DEFLATE}, {"snappy", LM_CODEC_SNAPPY},
        {"zstandard", LM_CODEC_ZSTD}, {"zstd", LM_CODEC_ZSTD},
    };
    const char *name = lm_avro_header(reader, "avro.codec");
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++) {
        reader->codec = codecs[i].codec;
        if (!name || strcmp(name, codecs[i].name) == 0)
            return LM_OK;
    }
    return lm_fail(err, LM_UNSUPPORTED,
                   "the Avro codec \"%s\" is not supported; rewrite the file with null, deflate, "
                   "snappy or zstandard",
                   name);
}

static enum lm_code count_records(struct lm_avro_reader *reader, struct lm_error *err)
{
    for (struct lm_avro_cursor file = reader->file; file.at < file.end; file.at += SYNC_BYTES) {
        int64_t count = lm_avro_read_long(&file);
        size_t length = 0;
        lm_avro_read_bytes(&file, &length);
        if (file.fault)
            return damaged(err, file.fault);
        if (count < 0 || file.end - file.at < SYNC_BYTES ||
            memcmp(file.at, reader->sync, SYNC_BYTES) != 0)
            return damaged(err, "a block is not framed by its count and marker");
        /* Writers make empty blocks only around nothing, so a longer one has lost its count. */
        if (count == 0 && length > (reader->codec == LM_CODEC_NONE ? 0 : SYNC_BYTES))
            return damaged(err, "a block holds data but no records");
        if ((uint64_t)count > LM_AVRO_MAX_RECORDS - reader->count)
            return lm_fail(err, LM_CORRUPT, "the Avro file is past the limit of %d records",
                           LM_AVRO_MAX_RECORDS);
        reader->count += (size_t)count;
        reader->block_count++;
    }
    return LM_OK;
}

enum lm_code lm_avro_open(const void *bytes, size_t length, const struct lm_avro_wanted *wanted,
                          size_t wanted_count, struct lm_avro_reader **reader, struct lm_error *err)
{
    if (length < MAGIC_BYTES || memcmp(bytes, "Obj\1", MAGIC_BYTES) != 0)
        return lm_fail(err, LM_CORRUPT, "it is not an Avro file, or is damaged or encrypted");
    g_autoptr(lm_avro_reader) made = g_new0(struct lm_avro_reader, 1);
    made->header = lm_properties_new();
    made->decompressor = lm_decompressor_new();
    made->file.at = (const uint8_t *)bytes + MAGIC_BYTES;
    made->file.end = (const uint8_t *)bytes + length;
    made->expansion_limit = LM_AVRO_FREE_EXPANSION + (uint64_t)length * LM_AVRO_MAX_RATIO;
    LM_TRY(read_header(made, err));
    LM_TRY(choose_codec(made, err));
    const char *schema = lm_avro_header(made, "avro.schema");
    if (!schema)
        return damaged(err, "the header has no schema");
    LM_TRY(lm_avro_schema_parse(schema, strlen(schema), &made->schema, err));
    if (lm_avro_unwrap(made->schema->root)->kind != LM_AVRO_RECORD)
        return lm_fail(err, LM_CORRUPT, "the Avro file does not hold records");
    LM_TRY(count_records(made, err));
    made->plan = lm_avro_plan_new(made->schema->root, wanted, wanted_count);
    *reader = g_steal_pointer(&made);
    return LM_OK;
}

void lm_avro_close(struct lm_avro_reader *reader)
{
    if (!reader)
        return;
    lm_avro_plan_free(reader->plan);
    lm_avro_schema_free(reader->schema);
    lm_decompressor_free(reader->decompressor);
    g_hash_table_destroy(reader->header);
    g_free(reader);
}

size_t lm_avro_count(const struct lm_avro_reader *reader)
{
    return reader->count;
}

const char *lm_avro_header(const struct lm_avro_reader *reader, const char *key)
{
    return lm_properties_get(reader->header, key);
}

const struct lm_avro_type *lm_avro_root(const struct lm_avro_reader *reader)
{
    return reader->schema->root;
}

const struct lm_avro_field *lm_avro_wanted_field(const struct lm_avro_reader *reader, size_t index)
{
    return lm_avro_plan_field(reader->plan, index);
}

static enum lm_code expand(struct lm_avro_reader *reader, struct lm_bytes stored,
                           struct lm_bytes *plain, struct lm_error *err)
{
    uint32_t checksum = 0;
    if (reader->codec == LM_CODEC_SNAPPY) {
        if (stored.length < sizeof checksum)
            return damaged(err, "a block has no checksum");
        stored.length -= sizeof checksum;
        memcpy(&checksum, (const char *)stored.data + stored.length, sizeof checksum);
    }
    if (lm_decompress(reader->decompressor, reader->codec, stored, LM_AVRO_MAX_BLOCK, plain, err) !=
        LM_OK)
        return lm_error_wrap(err, "an Avro block");
    if (reader->codec == LM_CODEC_SNAPPY &&
        GUINT32_FROM_BE(checksum) != libdeflate_crc32(0, plain->data, plain->length))
        return damaged(err, "a block fails its checksum");
    reader->expanded += plain->length;
    if (reader->expanded > reader->expansion_limit)
        return lm_fail(err, LM_CORRUPT, "the Avro file expands past the limit of %zu MiB",
                       (size_t)(reader->expansion_limit >> 20));
    return LM_OK;
}

static enum lm_code next_block(struct lm_avro_reader *reader, struct lm_error *err)
{
    struct lm_bytes stored = {0};
    while (reader->left_in_block == 0) {
        if (reader->file.at == reader->file.end)
            return damaged(err, "it has no more records");
        reader->left_in_block = lm_avro_read_long(&reader->file);
        stored.data = lm_avro_read_bytes(&reader->file, &stored.length);
        reader->file.at += SYNC_BYTES;
    }
    struct lm_bytes plain = {0};
    LM_TRY(expand(reader, stored, &plain, err));
    reader->block_start = plain.data;
    reader->block = (struct lm_avro_cursor){plain.data, reader->block_start + plain.length, NULL};
    return LM_OK;
}

enum lm_code lm_avro_next(struct lm_avro_reader *reader, struct lm_avro_value *values,
                          struct lm_error *err)
{
    if (reader->left_in_block == 0)
        LM_TRY(next_block(reader, err));
    reader->record_start = reader->block.at;
    lm_avro_plan_read(reader->plan, &reader->block, values);
    if (reader->block.fault)
        return damaged(err, reader->block.fault);
    if (--reader->left_in_block == 0 && reader->block.at != reader->block.end)
        return damaged(err, "a block holds more than its records");
    return LM_OK;
}

struct lm_avro_value lm_avro_record(const struct lm_avro_reader *reader)
{
    struct lm_avro_cursor cursor = {reader->record_start, reader->block.end, NULL};
    struct lm_avro_value record;
    lm_avro_read(&cursor, reader->schema->root, &record);
    return record;
}

bool lm_avro_may_be_cut(const struct lm_avro_reader *reader)
{
    /* The sizes at which Avro's libraries for Python and Rust, Java, and C++ end a block. */
    static const ptrdiff_t intervals[] = {16000, 64000, 16384, 65536};
    if (reader->count == 0 || (reader->count > 1 && reader->count == reader->block_count))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(intervals); i++) {
        if (reader->record_start - reader->block_start < intervals[i] &&
            reader->block.end - reader->block_start >= intervals[i])
            return true;
    }
    return false;
}
