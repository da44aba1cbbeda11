/* A chunk starts with a dictionary, and goes on in plain pages once that stops paying. Only v1
 * pages and these two encodings are written, since every engine reads them. */
#include "format/parquet/write/chunk_writer.h"

#include <libdeflate.h>
#include <math.h>

#include "format/parquet/write/dictionary.h"

enum {
    PAGE_BYTES = 512 << 10,
    PAGE_VALUES = 64 << 10,
    DICTIONARY_BYTES = 1 << 20,
    DICTIONARY_TRIAL = 4096, /* values that are enough to tell that nearly all are distinct */
    MAX_BOUND_BYTES = 4096
};

struct lm_chunk_writer {
    const struct lm_parquet_column *column;
    struct lm_parquet_chunk chunk;
    struct lm_plain_bounds bounds;
    struct lm_dictionary *dictionary; /* NULL once it has been given up */
    size_t indexed_bytes;             /* what its values would have taken as plain ones */
    GString *dictionary_page;
    GString *pages;
    /* The page under way. A level takes a byte. */
    size_t count;
    GString *repetitions;
    GString *definitions;
    GArray *indexes;
    GString *plain;
};

struct lm_chunk_tools lm_chunk_tools_new(enum lm_codec codec, int level)
{
    return (struct lm_chunk_tools){.codec = codec == LM_CODEC_ZSTD     ? LM_PARQUET_ZSTD
                                            : codec == LM_CODEC_SNAPPY ? LM_PARQUET_SNAPPY
                                            : codec == LM_CODEC_GZIP   ? LM_PARQUET_GZIP
                                                                       : LM_PARQUET_UNCOMPRESSED,
                                   .compressor = lm_compressor_new(codec, level),
                                   .page = g_string_new(NULL),
                                   .compressed = g_string_new(NULL)};
}

void lm_chunk_tools_clear(struct lm_chunk_tools *tools)
{
    lm_compressor_free(tools->compressor);
    lm_shredded_clear(&tools->shredded);
    g_string_free(tools->page, true);
    g_string_free(tools->compressed, true);
}

struct lm_chunk_writer *lm_chunk_writer_new(const struct lm_parquet_column *column)
{
    struct lm_chunk_writer *writer = g_new(struct lm_chunk_writer, 1);
    *writer = (struct lm_chunk_writer){
        .column = column,
        .chunk = {.nans = lm_type_is_real(column->type) ? 0 : -1, .encodings = 1 << LM_PAGE_RLE},
        .dictionary_page = g_string_new(NULL),
        .pages = g_string_new(NULL),
        .repetitions = g_string_new(NULL),
        .definitions = g_string_new(NULL),
        .indexes = g_array_new(false, false, sizeof(uint32_t)),
        .plain = g_string_new(NULL)};
    if (column->type.kind != LM_TYPE_BOOLEAN)
        writer->dictionary = lm_dictionary_new(lm_parquet_width(column->node));
    return writer;
}

void lm_chunk_writer_free(struct lm_chunk_writer *writer)
{
    if (!writer)
        return;
    GString *strings[] = {writer->dictionary_page, writer->pages, writer->repetitions,
                          writer->definitions, writer->plain};
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++)
        g_string_free(strings[i], true);
    g_array_unref(writer->indexes);
    lm_plain_bounds_clear(&writer->bounds);
    lm_dictionary_free(writer->dictionary);
    g_free(writer);
}

struct page {
    enum lm_page_type type;
    enum lm_page_encoding encoding;
    size_t count;
    const GString *body;
};

static void put_header(struct page page, const GString *stored, GString *out)
{
    enum {
        TYPE = 1,
        PLAIN_BYTES,
        STORED_BYTES,
        CHECKSUM,
        DATA,
        DICTIONARY = 7
    };
    enum {
        VALUES = 1,
        ENCODING,
        DEFINITION_ENCODING,
        REPETITION_ENCODING
    };
    struct lm_thrift_writer to = {.out = out};
    lm_thrift_put_i32(&to, TYPE, (int32_t)page.type);
    lm_thrift_put_i32(&to, PLAIN_BYTES, (int32_t)page.body->len);
    lm_thrift_put_i32(&to, STORED_BYTES, (int32_t)stored->len);
    lm_thrift_put_i32(&to, CHECKSUM, (int32_t)libdeflate_crc32(0, stored->str, stored->len));
    struct lm_thrift_writer details =
        lm_thrift_put_struct(&to, page.type == LM_DATA_PAGE ? DATA : DICTIONARY);
    lm_thrift_put_i32(&details, VALUES, (int32_t)page.count);
    lm_thrift_put_i32(&details, ENCODING, (int32_t)page.encoding);
    if (page.type == LM_DATA_PAGE) {
        lm_thrift_put_i32(&details, DEFINITION_ENCODING, LM_PAGE_RLE);
        lm_thrift_put_i32(&details, REPETITION_ENCODING, LM_PAGE_RLE);
    }
    lm_thrift_end_struct(&details);
    lm_thrift_end_struct(&to);
}

static void put_page(struct lm_chunk_writer *writer, struct page page, struct lm_chunk_tools *tools)
{
    GString *out = page.type == LM_DATA_PAGE ? writer->pages : writer->dictionary_page;
    GString *stored = g_string_truncate(tools->compressed, 0);
    lm_compress(tools->compressor, (struct lm_bytes){page.body->str, page.body->len}, stored);
    size_t start = out->len;
    put_header(page, stored, out);
    writer->chunk.plain_size += (int64_t)(out->len - start + page.body->len);
    writer->chunk.encodings |= 1U << page.encoding;
    writer->chunk.codec = (int)tools->codec;
    g_string_append_len(out, stored->str, (gssize)stored->len);
}

static void move_levels(GString *levels, unsigned highest, GString *page)
{
    if (highest == 0)
        return;
    g_autofree uint32_t *wide = g_new(uint32_t, levels->len);
    for (size_t i = 0, count = levels->len; i < count; i++)
        wide[i] = (uint8_t)levels->str[i];
    size_t start = page->len;
    g_string_set_size(page, start + sizeof(uint32_t));
    lm_hybrid_write(wide, levels->len, lm_bit_width(highest), page);
    uint32_t length = GUINT32_TO_LE((uint32_t)(page->len - start - sizeof length));
    memcpy(page->str + start, &length, sizeof length);
    g_string_truncate(levels, 0);
}

static void pack_booleans(const GString *plain, GString *page)
{
    for (size_t at = 0; at < plain->len; at += 8) {
        unsigned bits = 0;
        for (size_t i = 0; i < MIN(8, plain->len - at); i++)
            bits |= (unsigned)(plain->str[at + i] != 0) << i;
        g_string_append_c(page, (char)bits);
    }
}

static void end_page(struct lm_chunk_writer *writer, struct lm_chunk_tools *tools)
{
    if (writer->count == 0)
        return;
    struct page page = {LM_DATA_PAGE, LM_PAGE_PLAIN, writer->count, tools->page};
    GString *body = g_string_truncate(tools->page, 0);
    move_levels(writer->repetitions, writer->column->repetition, body);
    move_levels(writer->definitions, writer->column->value_level, body);
    if (writer->dictionary) {
        unsigned width = MAX(lm_bit_width(writer->dictionary->count - 1), 1);
        g_string_append_c(body, (char)width);
        lm_hybrid_write((const uint32_t *)writer->indexes->data, writer->indexes->len, width, body);
        page.encoding = LM_PAGE_RLE_DICTIONARY;
    } else if (writer->column->type.kind == LM_TYPE_BOOLEAN) {
        pack_booleans(writer->plain, body);
    } else {
        g_string_append_len(body, writer->plain->str, (gssize)writer->plain->len);
    }
    lm_plain_bounds_widen(&writer->bounds, writer->column->node, writer->plain);
    put_page(writer, page, tools);
    writer->count = 0;
    g_array_set_size(writer->indexes, 0);
    g_string_truncate(writer->plain, 0);
}

/* Before the first page, a dictionary that more than half of the values need alone is dropped. */
static bool dictionary_is_wasted(const struct lm_chunk_writer *writer)
{
    const struct lm_dictionary *dictionary = writer->dictionary;
    return writer->pages->len == 0 && writer->indexed_bytes <= 2 * dictionary->plain->len;
}

static void end_dictionary(struct lm_chunk_writer *writer, struct lm_chunk_tools *tools)
{
    const struct lm_dictionary *dictionary = writer->dictionary;
    if (dictionary_is_wasted(writer)) {
        lm_dictionary_decode(dictionary, (const uint32_t *)writer->indexes->data,
                             writer->indexes->len, writer->plain);
    } else {
        end_page(writer, tools);
        lm_plain_bounds_widen(&writer->bounds, writer->column->node, dictionary->plain);
        put_page(
            writer,
            (struct page){LM_DICTIONARY_PAGE, LM_PAGE_PLAIN, dictionary->count, dictionary->plain},
            tools);
    }
    g_clear_pointer(&writer->dictionary, lm_dictionary_free);
    g_array_set_size(writer->indexes, 0);
}

/* Turns the plain values, of which there are count, into indexes. */
static void index_values(struct lm_chunk_writer *writer, size_t count, struct lm_chunk_tools *tools)
{
    struct lm_dictionary *dictionary = writer->dictionary;
    size_t first = writer->indexes->len;
    g_array_set_size(writer->indexes, (guint)(first + count));
    if (count > 0)
        lm_dictionary_encode(dictionary, writer->plain->str, count,
                             &g_array_index(writer->indexes, uint32_t, first));
    writer->indexed_bytes += writer->plain->len;
    g_string_truncate(writer->plain, 0);
    size_t seen = writer->indexes->len;
    bool is_decided = writer->count >= PAGE_VALUES ||
                      (seen >= DICTIONARY_TRIAL && dictionary->count >= seen - seen / 32);
    if (dictionary->plain->len > DICTIONARY_BYTES || (is_decided && dictionary_is_wasted(writer)))
        end_dictionary(writer, tools);
}

static void append_levels(const uint32_t *restrict levels, size_t count, GString *out)
{
    char *restrict narrow = g_string_set_size(out, out->len + count)->str;
    narrow += out->len - count;
    for (size_t i = 0; i < count; i++)
        narrow[i] = (char)levels[i];
}

static void add_levels(struct lm_chunk_writer *writer, const struct lm_shredded *shredded)
{
    const struct lm_parquet_column *column = writer->column;
    const struct lm_level_arrays *levels = &shredded->levels;
    if (column->repetition > 0)
        append_levels(levels->repetitions, levels->count, writer->repetitions);
    if (column->value_level > 0)
        append_levels(levels->definitions, levels->count, writer->definitions);
    writer->count += levels->count;
    writer->chunk.values += (int64_t)levels->count;
    writer->chunk.nulls += (int64_t)(levels->count - shredded->present);
    int64_t nans = 0;
    for (size_t i = 0; lm_type_is_real(column->type) && i < shredded->present; i++)
        nans += isnan(lm_vector_real(shredded->vector, levels->rows[i])) != 0;
    writer->chunk.nans += nans;
}

enum lm_code lm_chunk_writer_add(struct lm_chunk_writer *writer, const struct lm_vector *batch,
                                 struct lm_chunk_tools *tools, struct lm_error *err)
{
    const struct lm_shredded *shredded = &tools->shredded;
    LM_TRY(lm_shred(writer->column, batch, &tools->shredded, err));
    if (lm_plain_append(writer->column->node, shredded->vector, shredded->levels.rows,
                        shredded->present, writer->plain, err) != LM_OK)
        return lm_parquet_blame(writer->column, err);
    if (writer->plain->len > LM_PARQUET_MAX_PAGE - 2 * DICTIONARY_BYTES) {
        lm_fail(err, LM_INVALID, "a batch of its values is over the limit of %d MiB for a page",
                LM_PARQUET_MAX_PAGE >> 20);
        return lm_parquet_blame(writer->column, err);
    }
    add_levels(writer, shredded);
    if (writer->dictionary)
        index_values(writer, shredded->present, tools);
    if (writer->count >= PAGE_VALUES || writer->plain->len >= PAGE_BYTES)
        end_page(writer, tools);
    return LM_OK;
}

size_t lm_chunk_writer_held(const struct lm_chunk_writer *writer)
{
    return writer->dictionary_page->len + writer->pages->len + writer->repetitions->len +
           writer->definitions->len + writer->indexes->len * sizeof(uint32_t) + writer->plain->len +
           (writer->dictionary ? lm_dictionary_memory(writer->dictionary) : 0);
}

/* Parquet asks that a zero be recorded as -0.0 in the minimum, and as 0.0 in the maximum. */
static void sign_zero(GString *bound, char sign)
{
    char *last = &bound->str[bound->len - 1];
    for (const char *at = bound->str; at < last; at++) {
        if (*at != 0)
            return;
    }
    if ((*last & 0x7f) == 0)
        *last = sign;
}

void lm_chunk_writer_close(struct lm_chunk_writer *writer, struct lm_chunk_tools *tools)
{
    if (writer->dictionary)
        end_dictionary(writer, tools);
    end_page(writer, tools);
    GString *min = writer->bounds.min;
    GString *max = writer->bounds.max;
    /* Engines disagree on where NaN sorts, so any bounds beside it would mislead some of them. */
    if (!min || MAX(min->len, max->len) > MAX_BOUND_BYTES || writer->chunk.nans > 0)
        return;
    writer->chunk.said_exact = !lm_type_is_real(writer->column->type);
    if (!writer->chunk.said_exact) {
        sign_zero(min, (char)0x80);
        sign_zero(max, 0);
    }
    writer->chunk.min = (struct lm_thrift_bytes){(const uint8_t *)min->str, min->len};
    writer->chunk.max = (struct lm_thrift_bytes){(const uint8_t *)max->str, max->len};
}

enum lm_code lm_chunk_writer_send(const struct lm_chunk_writer *writer,
                                  struct lm_parquet_output *output, struct lm_parquet_chunk *chunk,
                                  struct lm_error *err)
{
    *chunk = writer->chunk;
    chunk->offset = output->offset;
    chunk->dictionary_size = (int64_t)writer->dictionary_page->len;
    chunk->size = chunk->dictionary_size + (int64_t)writer->pages->len;
    LM_TRY(lm_parquet_output_write(output, writer->dictionary_page->str,
                                   writer->dictionary_page->len, err));
    return lm_parquet_output_write(output, writer->pages->str, writer->pages->len, err);
}
