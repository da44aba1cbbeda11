#include "format/parquet/read/page.h"

#include <libdeflate.h>

enum {
    READ_AHEAD = 8 << 10,  /* fetched with a page, to hold the next one's header */
    MAX_HEADER = 16 << 20, /* its statistics may hold two whole values */
    LARGE_PAGE = 64 << 20
};

struct header {
    int32_t stored_bytes;
    int32_t plain_bytes;
    int32_t repetition_bytes;
    int32_t definition_bytes;
    bool compressed;
    bool has_checksum;
    uint32_t checksum;
};

enum lm_code lm_page_damaged(struct lm_error *err, const char *how)
{
    return lm_fail(err, LM_CORRUPT, "a page is damaged: %s", how);
}

enum lm_code lm_page_charge(struct lm_page_context *context, size_t bytes, struct lm_error *err)
{
    if (bytes > context->memory_limit - context->memory)
        return lm_fail(err, LM_CORRUPT,
                       "the pages and dictionaries of one row need over the limit of %zu MiB; "
                       "rewrite the file with smaller pages",
                       context->memory_limit >> 20);
    context->memory += bytes;
    return LM_OK;
}

enum lm_code lm_page_buffer_grow(struct lm_page_context *context, struct lm_page_buffer *buffer,
                                 size_t capacity, struct lm_error *err)
{
    if (buffer->bytes && capacity <= buffer->capacity)
        return LM_OK;
    LM_TRY(lm_page_charge(context, capacity - buffer->capacity, err));
    uint8_t *bytes = g_try_realloc(buffer->bytes, capacity + LM_VECTOR_PADDING);
    if (!bytes)
        return lm_fail(err, LM_IO, "no memory for a page of %zu bytes", capacity);
    *buffer = (struct lm_page_buffer){bytes, capacity};
    return LM_OK;
}

struct lm_page_reader lm_page_reader_of(struct lm_page_context *context,
                                        const struct lm_parquet_chunk *chunk)
{
    return (struct lm_page_reader){.context = context,
                                   .codec = chunk->codec,
                                   .offset = (uint64_t)chunk->offset,
                                   .end = (uint64_t)(chunk->offset + chunk->size)};
}

void lm_page_reader_clear(struct lm_page_reader *pages)
{
    g_free(pages->stored.bytes);
    g_free(pages->plain.bytes);
}

static uint64_t chunk_left(const struct lm_page_reader *pages)
{
    return pages->filled - pages->used + (pages->end - pages->offset);
}

/* Has at least length unused bytes in the buffer. The chunk holds that many. */
static enum lm_code fetch(struct lm_page_reader *pages, size_t length, struct lm_error *err)
{
    size_t held = pages->filled - pages->used;
    if (held >= length)
        return LM_OK;
    if (held > 0)
        memmove(pages->stored.bytes, pages->stored.bytes + pages->used, held);
    size_t more = MIN(length + READ_AHEAD, chunk_left(pages)) - held;
    pages->used = 0;
    pages->filled = held;
    LM_TRY(lm_page_buffer_grow(pages->context, &pages->stored, held + more, err));
    LM_TRY(lm_source_read_exactly(pages->context->source, pages->offset, pages->stored.bytes + held,
                                  more, err));
    pages->offset += more;
    pages->filled += more;
    return LM_OK;
}

static void read_v1_details(struct lm_thrift *in, struct lm_thrift_field outer, bool has_levels,
                            struct lm_page *page)
{
    enum {
        VALUES = 1,
        ENCODING,
        DEFINITION_ENCODING,
        REPETITION_ENCODING
    };
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == VALUES)
            page->count = lm_thrift_int32(in, field);
        else if (field.id == ENCODING)
            page->encoding = lm_thrift_int32(in, field);
        else if (field.id == DEFINITION_ENCODING && has_levels)
            page->definition_encoding = lm_thrift_int32(in, field);
        else if (field.id == REPETITION_ENCODING && has_levels)
            page->repetition_encoding = lm_thrift_int32(in, field);
        else
            lm_thrift_skip(in, field);
    }
}

static void read_v2_details(struct lm_thrift *in, struct lm_thrift_field outer,
                            struct lm_page *page, struct header *header)
{
    enum {
        VALUES = 1,
        ENCODING = 4,
        DEFINITION_BYTES,
        REPETITION_BYTES,
        COMPRESSED
    };
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == VALUES)
            page->count = lm_thrift_int32(in, field);
        else if (field.id == ENCODING)
            page->encoding = lm_thrift_int32(in, field);
        else if (field.id == DEFINITION_BYTES)
            header->definition_bytes = lm_thrift_int32(in, field);
        else if (field.id == REPETITION_BYTES)
            header->repetition_bytes = lm_thrift_int32(in, field);
        else if (field.id == COMPRESSED)
            header->compressed = lm_thrift_bool(in, field);
        else
            lm_thrift_skip(in, field);
    }
}

static void parse_header(struct lm_thrift *in, struct lm_page *page, struct header *header)
{
    enum {
        TYPE = 1,
        PLAIN_BYTES,
        STORED_BYTES,
        CHECKSUM,
        DATA,
        DICTIONARY = 7,
        DATA_V2
    };
    *page = (struct lm_page){.encoding = -1, .count = -1};
    *header = (struct header){.stored_bytes = -1, .plain_bytes = -1, .compressed = true};
    for (struct lm_thrift_field field = {0}; lm_thrift_next(in, &field);) {
        if (field.id == TYPE)
            page->type = lm_thrift_int32(in, field);
        else if (field.id == PLAIN_BYTES)
            header->plain_bytes = lm_thrift_int32(in, field);
        else if (field.id == STORED_BYTES)
            header->stored_bytes = lm_thrift_int32(in, field);
        else if (field.id == CHECKSUM)
            header->checksum = (uint32_t)lm_thrift_int(in, field);
        else if (field.id == DATA || field.id == DICTIONARY)
            read_v1_details(in, field, field.id == DATA, page);
        else if (field.id == DATA_V2)
            read_v2_details(in, field, page, header);
        else
            lm_thrift_skip(in, field);
        header->has_checksum |= field.id == CHECKSUM;
    }
}

/* A header does not record its own length, so it is tried on more and more bytes. */
static enum lm_code read_header(struct lm_page_reader *pages, struct lm_page *page,
                                struct header *header, struct lm_error *err)
{
    if (chunk_left(pages) == 0)
        return lm_fail(err, LM_CORRUPT, "its pages end before its values do");
    for (size_t length = 1;; length = 4 * (pages->filled - pages->used)) {
        LM_TRY(fetch(pages, MIN(length, chunk_left(pages)), err));
        const uint8_t *start = pages->stored.bytes;
        struct lm_thrift in = {.at = start + pages->used, .end = start + pages->filled};
        parse_header(&in, page, header);
        if (!in.failed) {
            pages->used = (size_t)(in.at - start);
            return LM_OK;
        }
        if (pages->offset == pages->end || length >= MAX_HEADER)
            return lm_page_damaged(err, "its header can't be decoded");
    }
}

static enum lm_code check_header(const struct header *header, uint64_t room, struct lm_error *err)
{
    if (header->repetition_bytes < 0 || header->definition_bytes < 0 ||
        (int64_t)header->repetition_bytes + header->definition_bytes >
            MIN(header->stored_bytes, header->plain_bytes) ||
        (uint64_t)header->stored_bytes > room)
        return lm_page_damaged(err, "its sizes do not fit its column chunk");
    if (MAX(header->stored_bytes, header->plain_bytes) > LM_PARQUET_MAX_PAGE)
        return lm_fail(err, LM_CORRUPT,
                       "a page or dictionary is over the limit of %d MiB; rewrite the file with "
                       "smaller pages",
                       LM_PARQUET_MAX_PAGE >> 20);
    if (header->plain_bytes > LARGE_PAGE &&
        header->plain_bytes / LM_PARQUET_MAX_EXPANSION > header->stored_bytes)
        return lm_fail(err, LM_CORRUPT, "a page expands past the limit of %d times its size",
                       LM_PARQUET_MAX_EXPANSION);
    return LM_OK;
}

static enum lm_code find_codec(int number, enum lm_codec *codec, struct lm_error *err)
{
    static const enum lm_codec codecs[] = {
        [LM_PARQUET_SNAPPY] = LM_CODEC_SNAPPY, [LM_PARQUET_GZIP] = LM_CODEC_GZIP,
        [LM_PARQUET_BROTLI] = LM_CODEC_BROTLI, [LM_PARQUET_LZ4] = LM_CODEC_LZ4_HADOOP,
        [LM_PARQUET_ZSTD] = LM_CODEC_ZSTD,     [LM_PARQUET_LZ4_RAW] = LM_CODEC_LZ4,
    };
    if ((size_t)number >= G_N_ELEMENTS(codecs) || number == LM_PARQUET_LZO)
        return lm_fail(
            err, LM_UNSUPPORTED,
            "it is compressed with %s, which is not supported; rewrite the file with zstd",
            number == LM_PARQUET_LZO ? "LZO" : "an unknown codec");
    *codec = codecs[number];
    return LM_OK;
}

static enum lm_code expand(struct lm_page_reader *pages, const struct header *header,
                           struct lm_page *page, struct lm_error *err)
{
    lm_page_split(&page->body, (uint64_t)header->repetition_bytes, &page->repetitions);
    lm_page_split(&page->body, (uint64_t)header->definition_bytes, &page->definitions);
    size_t length =
        (size_t)(header->plain_bytes - header->repetition_bytes - header->definition_bytes);
    pages->context->expanded += (uint64_t)header->plain_bytes;
    if (length == 0) {
        page->body.end = page->body.at;
        return LM_OK;
    }
    struct lm_bytes stored = {page->body.at, lm_page_left(page->body)};
    if (pages->codec == LM_PARQUET_UNCOMPRESSED || !header->compressed)
        return stored.length == length ? LM_OK : lm_page_damaged(err, "its two sizes differ");
    enum lm_codec codec = LM_CODEC_NONE;
    LM_TRY(find_codec(pages->codec, &codec, err));
    LM_TRY(lm_page_buffer_grow(pages->context, &pages->plain, length, err));
    page->body = (struct lm_page_cursor){pages->plain.bytes, pages->plain.bytes + length};
    return lm_decompress_into(pages->context->decompressor, codec, stored, pages->plain.bytes,
                              length, err);
}

enum lm_code lm_page_next(struct lm_page_reader *pages, struct lm_page *page, struct lm_error *err)
{
    struct header header = {0};
    do {
        LM_TRY(read_header(pages, page, &header, err));
        LM_TRY(check_header(&header, chunk_left(pages), err));
        LM_TRY(fetch(pages, (size_t)header.stored_bytes, err));
        const uint8_t *start = pages->stored.bytes + pages->used;
        page->body = (struct lm_page_cursor){start, start + header.stored_bytes};
        pages->used += (size_t)header.stored_bytes;
    } while (page->type != LM_DATA_PAGE && page->type != LM_DATA_PAGE_V2 &&
             page->type != LM_DICTIONARY_PAGE);
    if (page->count < 0)
        return lm_page_damaged(err, "it has no count of values");
    if (header.has_checksum &&
        libdeflate_crc32(0, page->body.at, lm_page_left(page->body)) != header.checksum)
        return lm_page_damaged(err, "its checksum is wrong");
    return expand(pages, &header, page, err);
}
