#include "lakemount/format/avro/reader.h"

#include "format/avro/container.h"
#include "lakemount/base/properties.h"

struct lm_avro_reader {
    struct lm_avro_container container;
    struct lm_avro_plan *plan;
    struct lm_decompressor *decompressor;
    size_t count;
    size_t block_count;
    uint64_t expansion_limit;
    uint64_t expanded;

    struct lm_avro_cursor file;
    struct lm_avro_cursor block;
    const uint8_t *block_start;
    const uint8_t *record_start;
    uint64_t left_in_block;
};

static enum lm_code read_block(const struct lm_avro_reader *reader, struct lm_avro_cursor *file,
                               uint64_t *records, struct lm_bytes *stored, struct lm_error *err)
{
    struct lm_avro_frame frame;
    LM_TRY(lm_avro_read_frame(&reader->container, file, &frame, err));
    *records = frame.records;
    *stored = (struct lm_bytes){lm_avro_read_fixed(file, frame.length), frame.length};
    return lm_avro_read_marker(&reader->container, file, err);
}

static enum lm_code count_records(struct lm_avro_reader *reader, struct lm_error *err)
{
    for (struct lm_avro_cursor file = reader->file; file.at < file.end;) {
        uint64_t count = 0;
        struct lm_bytes stored;
        LM_TRY(read_block(reader, &file, &count, &stored, err));
        if (count > LM_AVRO_MAX_RECORDS - reader->count)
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
    g_autoptr(lm_avro_reader) made = g_new0(struct lm_avro_reader, 1);
    made->decompressor = lm_decompressor_new();
    made->file = (struct lm_avro_cursor){bytes, (const uint8_t *)bytes + length, NULL};
    made->expansion_limit = LM_AVRO_FREE_EXPANSION + (uint64_t)length * LM_AVRO_MAX_RATIO;
    LM_TRY(lm_avro_container_parse(&made->file, &made->container, err));
    LM_TRY(count_records(made, err));
    made->plan = lm_avro_plan_new(made->container.schema->root, wanted, wanted_count);
    *reader = g_steal_pointer(&made);
    return LM_OK;
}

void lm_avro_close(struct lm_avro_reader *reader)
{
    if (!reader)
        return;
    lm_avro_plan_free(reader->plan);
    lm_avro_container_clear(&reader->container);
    lm_decompressor_free(reader->decompressor);
    g_free(reader);
}

size_t lm_avro_count(const struct lm_avro_reader *reader)
{
    return reader->count;
}

const char *lm_avro_header(const struct lm_avro_reader *reader, const char *key)
{
    return lm_properties_get(reader->container.metadata, key);
}

const struct lm_avro_type *lm_avro_root(const struct lm_avro_reader *reader)
{
    return reader->container.schema->root;
}

const struct lm_avro_field *lm_avro_wanted_field(const struct lm_avro_reader *reader, size_t index)
{
    return lm_avro_plan_field(reader->plan, index);
}

static enum lm_code next_block(struct lm_avro_reader *reader, struct lm_error *err)
{
    struct lm_bytes stored = {0};
    while (reader->left_in_block == 0) {
        if (reader->file.at == reader->file.end)
            return lm_avro_damaged(err, "it has no more records");
        LM_TRY(read_block(reader, &reader->file, &reader->left_in_block, &stored, err));
    }
    LM_TRY(lm_avro_expand(&reader->container, reader->decompressor, stored, &reader->block, err));
    reader->block_start = reader->block.at;
    reader->expanded += (uint64_t)(reader->block.end - reader->block.at);
    if (reader->expanded > reader->expansion_limit)
        return lm_fail(err, LM_CORRUPT, "the Avro file expands past the limit of %zu MiB",
                       (size_t)(reader->expansion_limit >> 20));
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
        return lm_avro_damaged(err, reader->block.fault);
    if (--reader->left_in_block == 0 && reader->block.at != reader->block.end)
        return lm_avro_damaged(err, "a block holds more than its records");
    return LM_OK;
}

struct lm_avro_value lm_avro_record(const struct lm_avro_reader *reader)
{
    struct lm_avro_cursor cursor = {reader->record_start, reader->block.end, NULL};
    struct lm_avro_value record;
    lm_avro_read(&cursor, reader->container.schema->root, &record);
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
