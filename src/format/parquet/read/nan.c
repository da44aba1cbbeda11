#include "lakemount/format/parquet/nan.h"

#include <string.h>

#include "lakemount/format/compress.h"

enum page_type {
    DATA_PAGE,
    DICTIONARY_PAGE = 2,
    DATA_PAGE_V2
};

enum encoding {
    PLAIN,
    PLAIN_DICTIONARY = 2,
    RLE,
    RLE_DICTIONARY = 8
};

enum {
    HEADER_BYTES = 512, /* a number's page header takes about 100 */
    FREE_WORK = 256 << 20,
    WORK_PER_BYTE = 100
};

enum finding {
    NO_NAN,
    SOME_NAN,
    UNDECODABLE
};

struct page {
    int type;
    int encoding;
    int level_encoding;
    int64_t values;
    int64_t stored_bytes;
    int64_t plain_bytes;
    int64_t level_bytes; /* of a v2 page, which never compresses them */
    bool compressed;
};

struct search {
    struct lm_parquet_footer *footer;
    struct lm_byte_source source;
    struct lm_decompressor *decompressor;
    GString *buffer;
    int64_t work_left; /* bytes to read and expand; chunks may overlap, and pages be bombs */
    struct lm_error *err;
};

struct column {
    size_t width;
    bool has_levels;
};

static void read_page_details(struct lm_thrift *in, struct lm_thrift_field outer, bool is_v2,
                              struct page *page)
{
    enum {
        VALUES = 1,
        ENCODING,
        LEVEL_ENCODING
    };
    enum {
        V2_ENCODING = 4,
        V2_DEFINITION_BYTES,
        V2_REPETITION_BYTES,
        V2_COMPRESSED
    };
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == VALUES)
            page->values = lm_thrift_int32(in, field);
        else if (field.id == (is_v2 ? V2_ENCODING : (int)ENCODING))
            page->encoding = lm_thrift_int32(in, field);
        else if (field.id == LEVEL_ENCODING && page->type == DATA_PAGE)
            page->level_encoding = lm_thrift_int32(in, field);
        else if (is_v2 && (field.id == V2_DEFINITION_BYTES || field.id == V2_REPETITION_BYTES))
            page->level_bytes += lm_thrift_int32(in, field);
        else if (is_v2 && field.id == V2_COMPRESSED)
            page->compressed = lm_thrift_bool(in, field);
        else
            lm_thrift_skip(in, field);
    }
}

static bool read_page_header(struct lm_thrift *in, struct page *page)
{
    enum {
        TYPE = 1,
        PLAIN_BYTES,
        STORED_BYTES,
        DATA = 5,
        DICTIONARY = 7,
        DATA_V2
    };
    *page = (struct page){.type = -1, .encoding = -1, .values = -1, .compressed = true};
    for (struct lm_thrift_field field = {0}; lm_thrift_next(in, &field);) {
        if (field.id == TYPE)
            page->type = lm_thrift_int32(in, field);
        else if (field.id == PLAIN_BYTES)
            page->plain_bytes = lm_thrift_int32(in, field);
        else if (field.id == STORED_BYTES)
            page->stored_bytes = lm_thrift_int32(in, field);
        else if (field.id == DATA || field.id == DICTIONARY || field.id == DATA_V2)
            read_page_details(in, field, field.id == DATA_V2, page);
        else
            lm_thrift_skip(in, field);
    }
    return !in->failed && page->values >= 0 && page->level_bytes >= 0 &&
           page->level_bytes <= MIN(page->stored_bytes, page->plain_bytes) &&
           MAX(page->stored_bytes, page->plain_bytes) <= LM_PARQUET_MAX_PAGE &&
           (page->type == DATA_PAGE || page->type == DICTIONARY_PAGE || page->type == DATA_PAGE_V2);
}

static bool holds_nan(const uint8_t *bytes, size_t length, size_t width)
{
    bool found = false;
    for (size_t at = 0; width == sizeof(uint32_t) && at < length; at += sizeof(uint32_t)) {
        uint32_t bits;
        memcpy(&bits, bytes + at, sizeof bits);
        found |= GUINT32_FROM_LE(bits) << 1 > UINT32_C(0xff) << 24;
    }
    for (size_t at = 0; width == sizeof(uint64_t) && at < length; at += sizeof(uint64_t)) {
        uint64_t bits;
        memcpy(&bits, bytes + at, sizeof bits);
        found |= GUINT64_FROM_LE(bits) << 1 > UINT64_C(0x7ff) << 53;
    }
    return found;
}

static bool expand(struct search *search, int codec, const struct page *page, struct lm_bytes *out)
{
    struct lm_bytes stored = {search->buffer->str + page->level_bytes,
                              (size_t)(page->stored_bytes - page->level_bytes)};
    size_t length = (size_t)(page->plain_bytes - page->level_bytes);
    enum lm_codec chosen = LM_CODEC_NONE;
    if (page->compressed && length > 0 && codec != LM_PARQUET_UNCOMPRESSED) {
        if (codec != LM_PARQUET_SNAPPY && codec != LM_PARQUET_GZIP && codec != LM_PARQUET_ZSTD)
            return false;
        chosen = codec == LM_PARQUET_SNAPPY ? LM_CODEC_SNAPPY
                 : codec == LM_PARQUET_GZIP ? LM_CODEC_GZIP
                                            : LM_CODEC_ZSTD;
    }
    stored.length = length > 0 ? stored.length : 0;
    struct lm_error ignored;
    return lm_decompress(search->decompressor, chosen, stored, length, out, &ignored) == LM_OK &&
           out->length == length;
}

/* The page is in the buffer. Nulls take no room among its values. */
static enum finding search_values(struct search *search, struct column column, int codec,
                                  const struct page *page)
{
    struct lm_bytes plain = {0};
    if (!expand(search, codec, page, &plain))
        return UNDECODABLE;
    uint64_t start = 0;
    if (page->type == DATA_PAGE && column.has_levels) {
        uint32_t level_bytes;
        if (page->level_encoding != RLE || plain.length < sizeof level_bytes)
            return UNDECODABLE;
        memcpy(&level_bytes, plain.data, sizeof level_bytes);
        start = sizeof level_bytes + (uint64_t)GUINT32_FROM_LE(level_bytes);
    }
    if (start > plain.length || (plain.length - start) % column.width != 0)
        return UNDECODABLE;
    return holds_nan((const uint8_t *)plain.data + start, plain.length - start, column.width)
               ? SOME_NAN
               : NO_NAN;
}

static enum lm_code fill_buffer(struct search *search, int64_t offset, int64_t length)
{
    size_t got = 0;
    g_string_set_size(search->buffer, (size_t)length);
    LM_TRY(search->source.read(search->source.context, (uint64_t)offset, search->buffer->str,
                               (size_t)length, &got, search->err));
    search->work_left -= MAX(length, HEADER_BYTES);
    return got == (size_t)length
               ? LM_OK
               : lm_fail(search->err, LM_IO, "it shrank while being checked; publish again");
}

/* A page that refers to the dictionary adds no value to it, and so is not read. */
static enum lm_code search_chunk(struct search *search, struct column column,
                                 const struct lm_parquet_chunk *chunk, enum finding *finding)
{
    int64_t offset = chunk->offset;
    int64_t end = offset + chunk->size;
    bool has_dictionary = false;
    *finding = UNDECODABLE;
    for (int64_t values = 0; values < chunk->values;) {
        if (search->work_left <= 0)
            return LM_OK;
        LM_TRY(fill_buffer(search, offset, MIN(end - offset, HEADER_BYTES)));
        const uint8_t *header = (const uint8_t *)search->buffer->str;
        struct lm_thrift in = {.at = header, .end = header + search->buffer->len};
        struct page page;
        if (!read_page_header(&in, &page))
            return LM_OK;
        offset += (in.at - header) + page.stored_bytes;
        bool is_dictionary = page.type == DICTIONARY_PAGE;
        bool is_indirect = page.encoding == PLAIN_DICTIONARY || page.encoding == RLE_DICTIONARY;
        if (offset > end || !(page.encoding == PLAIN || is_indirect) ||
            (is_indirect && !is_dictionary && !has_dictionary))
            return LM_OK;
        has_dictionary |= is_dictionary;
        values += is_dictionary ? 0 : page.values;
        if (is_indirect && !is_dictionary)
            continue;
        LM_TRY(fill_buffer(search, offset - page.stored_bytes, page.stored_bytes));
        search->work_left -= page.plain_bytes;
        enum finding in_page = search_values(search, column, chunk->codec, &page);
        if (in_page != NO_NAN) {
            *finding = in_page;
            return LM_OK;
        }
    }
    *finding = NO_NAN;
    return LM_OK;
}

static enum lm_code search_column(struct search *search, size_t leaf, struct column column)
{
    for (size_t i = 0; i < search->footer->row_group_count; i++) {
        struct lm_parquet_chunk *chunk = &search->footer->row_groups[i].chunks[leaf];
        enum finding finding = UNDECODABLE;
        if (chunk->nans < 0)
            LM_TRY(search_chunk(search, column, chunk, &finding));
        if (finding == NO_NAN)
            chunk->nans = 0;
        chunk->has_nan = finding == SOME_NAN || chunk->nans > 0;
    }
    return LM_OK;
}

static enum lm_code search_below(struct search *search, const struct lm_parquet_node *group,
                                 bool optional)
{
    for (const struct lm_parquet_node *node = group->child_count > 0 ? group + 1 : NULL; node;
         node = node->next_sibling) {
        bool has_levels = optional || node->repetition == LM_PARQUET_OPTIONAL;
        size_t width = node->physical == LM_PARQUET_FLOAT ? sizeof(float) : sizeof(double);
        if (node->repetition == LM_PARQUET_REPEATED)
            continue;
        if (node->physical == LM_PARQUET_GROUP)
            LM_TRY(search_below(search, node, has_levels));
        else if (node->physical == LM_PARQUET_FLOAT || node->physical == LM_PARQUET_DOUBLE)
            LM_TRY(search_column(search, node->leaf, (struct column){width, has_levels}));
    }
    return LM_OK;
}

enum lm_code lm_parquet_find_nans(struct lm_parquet_footer *footer, struct lm_byte_source source,
                                  uint64_t file_size, struct lm_error *err)
{
    g_autoptr(lm_decompressor) decompressor = lm_decompressor_new();
    g_autoptr(GString) buffer = g_string_new(NULL);
    int64_t work = FREE_WORK + (int64_t)MIN(file_size, UINT64_C(1) << 50) * WORK_PER_BYTE;
    struct search search = {footer, source, decompressor, buffer, work, err};
    return search_below(&search, footer->nodes, false);
}
