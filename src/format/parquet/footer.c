#include "lakemount/format/parquet/footer.h"

#include <string.h>

enum {
    MAX_GAP = 32 << 10 /* between wanted chunks, that is cheaper to fetch than to skip */
};

struct parser {
    struct lm_thrift in;
    struct lm_parquet_footer *footer;
    size_t chunk_count;
    struct lm_error *err;
};

enum lm_code lm_parquet_damaged(struct lm_error *err, const char *how)
{
    return lm_fail(err, LM_INVALID, "the Parquet footer is damaged: %s; write the file again", how);
}

static enum lm_code refuse_encrypted(struct lm_error *err)
{
    return lm_fail(err, LM_INVALID,
                   "it is encrypted Parquet, which engines could not read; write it unencrypted");
}

enum lm_code lm_parquet_locate(const uint8_t head[LM_PARQUET_MAGIC_BYTES],
                               const uint8_t tail[LM_PARQUET_TAIL_BYTES], uint64_t file_size,
                               size_t *footer_length, struct lm_error *err)
{
    const uint64_t framing = LM_PARQUET_MAGIC_BYTES + LM_PARQUET_TAIL_BYTES;
    if (file_size < framing)
        return lm_fail(err, LM_INVALID,
                       "it is %s, so it is not a whole Parquet file; copy it again or remove it",
                       file_size ? "only a few bytes long" : "empty");
    if (memcmp(head, "PARE", 4) == 0)
        return refuse_encrypted(err);
    if (memcmp(head, "PAR1", 4) != 0)
        return lm_fail(err, LM_INVALID,
                       "it is not Parquet, and a table holds nothing else; remove it, or publish "
                       "to a new dataset with kind=files");
    if (memcmp(tail + 4, "PAR1", 4) != 0)
        return lm_fail(err, LM_INVALID,
                       "it has no Parquet footer, so it is truncated or its writer did not "
                       "finish; copy it again");
    uint32_t length;
    memcpy(&length, tail, sizeof length);
    length = GUINT32_FROM_LE(length);
    if (length == 0 || length > file_size - framing)
        return lm_parquet_damaged(err, "its length does not fit the file");
    if (length > LM_PARQUET_MAX_FOOTER)
        return lm_fail(err, LM_INVALID,
                       "its Parquet footer is over the limit of %d MiB; write fewer row groups",
                       LM_PARQUET_MAX_FOOTER >> 20);
    *footer_length = length;
    return LM_OK;
}

static void read_statistics(struct lm_thrift *in, struct lm_thrift_field outer,
                            struct lm_parquet_chunk *chunk)
{
    enum {
        OLD_MAX = 1,
        OLD_MIN,
        NULLS,
        MAX = 5,
        MIN,
        MAX_EXACT,
        MIN_EXACT,
        NANS
    };
    struct lm_thrift_bytes bounds[MIN + 1] = {0};
    int exact = 0;
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == OLD_MAX || field.id == OLD_MIN || field.id == MAX || field.id == MIN)
            bounds[field.id] = lm_thrift_binary(in, field);
        else if (field.id == NULLS)
            chunk->nulls = lm_thrift_int(in, field);
        else if (field.id == NANS)
            chunk->nans = lm_thrift_int(in, field);
        else if (field.id != MAX_EXACT && field.id != MIN_EXACT)
            lm_thrift_skip(in, field);
        else if (lm_thrift_bool(in, field))
            exact++;
        else
            chunk->said_inexact = true;
    }
    chunk->said_exact = exact == 2;
    chunk->old_order = !bounds[MIN].start || !bounds[MAX].start;
    chunk->min = bounds[chunk->old_order ? OLD_MIN : MIN];
    chunk->max = bounds[chunk->old_order ? OLD_MAX : MAX];
}

static uint32_t read_encodings(struct lm_thrift *in, struct lm_thrift_field field)
{
    struct lm_thrift_field element;
    uint32_t encodings = 0;
    for (size_t left = lm_thrift_list(in, field, &element); left > 0 && !in->failed; left--) {
        uint32_t encoding = (uint32_t)lm_thrift_int32(in, element);
        encodings |= UINT32_C(1) << MIN(encoding, 31);
    }
    return encodings;
}

static void read_column_metadata(struct lm_thrift *in, struct lm_thrift_field outer,
                                 struct lm_parquet_chunk *chunk)
{
    enum {
        ENCODINGS = 2,
        CODEC = 4,
        VALUES,
        PLAIN_SIZE,
        SIZE,
        DATA = 9,
        DICTIONARY = 11,
        STATISTICS
    };
    int64_t dictionary = 0;
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == ENCODINGS)
            chunk->encodings = read_encodings(in, field);
        else if (field.id == CODEC)
            chunk->codec = lm_thrift_int32(in, field);
        else if (field.id == VALUES)
            chunk->values = lm_thrift_int(in, field);
        else if (field.id == PLAIN_SIZE)
            chunk->plain_size = lm_thrift_int(in, field);
        else if (field.id == SIZE)
            chunk->size = lm_thrift_int(in, field);
        else if (field.id == DATA)
            chunk->offset = lm_thrift_int(in, field);
        else if (field.id == DICTIONARY)
            dictionary = lm_thrift_int(in, field);
        else if (field.id == STATISTICS)
            read_statistics(in, field, chunk);
        else
            lm_thrift_skip(in, field);
    }
    if (dictionary > 0 && (dictionary < chunk->offset || chunk->offset == 0)) {
        chunk->dictionary_size = MAX(chunk->offset - dictionary, 0);
        chunk->offset = dictionary;
    }
    if (chunk->nulls < 0 || chunk->nulls > chunk->values)
        chunk->nulls = -1;
    if (chunk->nans < 0 || chunk->nans > chunk->values)
        chunk->nans = -1;
}

static enum lm_code read_chunk(struct parser *parser, struct lm_thrift_field outer,
                               struct lm_parquet_chunk *chunk)
{
    enum {
        FILE_PATH = 1,
        METADATA = 3
    };
    struct lm_thrift *in = &parser->in;
    *chunk = (struct lm_parquet_chunk){.values = -1, .nulls = -1, .nans = -1};
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == METADATA)
            read_column_metadata(in, field, chunk);
        else if (field.id != FILE_PATH)
            lm_thrift_skip(in, field);
        else if (lm_thrift_binary(in, field).length > 0)
            return lm_fail(parser->err, LM_INVALID,
                           "it is a summary of other Parquet files and holds no data; remove it");
    }
    return LM_OK;
}

static enum lm_code count_chunks(struct parser *parser, size_t count)
{
    parser->chunk_count += count;
    if (parser->chunk_count <= LM_PARQUET_MAX_CHUNKS)
        return LM_OK;
    return lm_fail(parser->err, LM_INVALID,
                   "it has over %d row groups and column chunks; write larger row groups",
                   LM_PARQUET_MAX_CHUNKS);
}

static enum lm_code read_row_group(struct parser *parser, struct lm_thrift_field outer,
                                   struct lm_parquet_row_group *group)
{
    enum {
        COLUMNS = 1,
        ROWS = 3
    };
    struct lm_thrift *in = &parser->in;
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == ROWS) {
            group->rows = lm_thrift_int(in, field);
        } else if (field.id == COLUMNS && !group->chunks) {
            struct lm_thrift_field element;
            size_t count = lm_thrift_list(in, field, &element);
            LM_TRY(count_chunks(parser, count));
            group->chunks = g_new0(struct lm_parquet_chunk, count);
            for (; group->chunk_count < count && !in->failed; group->chunk_count++)
                LM_TRY(read_chunk(parser, element, &group->chunks[group->chunk_count]));
        } else {
            lm_thrift_skip(in, field);
        }
    }
    return LM_OK;
}

static enum lm_code read_row_groups(struct parser *parser, struct lm_thrift_field field)
{
    struct lm_parquet_footer *footer = parser->footer;
    struct lm_thrift_field element;
    size_t count = lm_thrift_list(&parser->in, field, &element);
    LM_TRY(count_chunks(parser, count));
    footer->row_groups = g_new0(struct lm_parquet_row_group, count);
    while (footer->row_group_count < count && !parser->in.failed)
        LM_TRY(read_row_group(parser, element, &footer->row_groups[footer->row_group_count++]));
    return LM_OK;
}

static void read_column_orders(struct parser *parser, struct lm_thrift_field outer)
{
    enum {
        TYPE_ORDER = 1
    };
    struct lm_thrift *in = &parser->in;
    struct lm_parquet_footer *footer = parser->footer;
    struct lm_thrift_field element;
    size_t node = 0;
    for (size_t left = lm_thrift_list(in, outer, &element); left > 0 && !in->failed; left--) {
        while (node < footer->node_count && footer->nodes[node].physical == LM_PARQUET_GROUP)
            node++;
        struct lm_thrift_field field = lm_thrift_struct(in, element);
        while (lm_thrift_next(in, &field)) {
            if (node < footer->node_count)
                footer->nodes[node].has_type_order = field.id == TYPE_ORDER;
            lm_thrift_skip(in, field);
        }
        node++;
    }
}

static bool is_key(struct lm_thrift_bytes key, const char *wanted)
{
    return key.length == strlen(wanted) && memcmp(key.start, wanted, key.length) == 0;
}

static void read_key_values(struct lm_thrift *in, struct lm_thrift_field outer,
                            struct lm_parquet_footer *footer)
{
    enum {
        KEY = 1,
        VALUE
    };
    struct lm_thrift_field element;
    for (size_t left = lm_thrift_list(in, outer, &element); left > 0 && !in->failed; left--) {
        struct lm_thrift_bytes pair[VALUE + 1] = {0};
        struct lm_thrift_field field = lm_thrift_struct(in, element);
        while (lm_thrift_next(in, &field)) {
            if (field.id == KEY || field.id == VALUE)
                pair[field.id] = lm_thrift_binary(in, field);
            else
                lm_thrift_skip(in, field);
        }
        if (is_key(pair[KEY], "ARROW:schema"))
            footer->arrow_schema = pair[VALUE];
        else if (is_key(pair[KEY], "pandas"))
            footer->pandas = pair[VALUE];
    }
}

static enum lm_code read_footer(struct parser *parser)
{
    enum {
        SCHEMA = 2,
        ROWS,
        ROW_GROUPS,
        KEY_VALUES,
        CREATED_BY,
        COLUMN_ORDERS,
        ENCRYPTION
    };
    struct lm_thrift *in = &parser->in;
    struct lm_parquet_footer *footer = parser->footer;
    struct lm_thrift_bytes creator = {0};
    for (struct lm_thrift_field field = {0}; lm_thrift_next(in, &field);) {
        if (field.id == SCHEMA)
            LM_TRY(lm_parquet_read_schema(in, field, footer, parser->err));
        else if (field.id == ROWS)
            footer->rows = lm_thrift_int(in, field);
        else if (field.id == ROW_GROUPS && !footer->row_groups)
            LM_TRY(read_row_groups(parser, field));
        else if (field.id == KEY_VALUES)
            read_key_values(in, field, footer);
        else if (field.id == CREATED_BY)
            creator = lm_thrift_binary(in, field);
        else if (field.id == COLUMN_ORDERS)
            read_column_orders(parser, field);
        else if (field.id == ENCRYPTION)
            return refuse_encrypted(parser->err);
        else
            lm_thrift_skip(in, field);
    }
    footer->created_by =
        g_strndup(creator.start ? (const char *)creator.start : "", creator.length);
    if (in->failed || !footer->nodes)
        return lm_parquet_damaged(parser->err, "it can't be decoded");
    return LM_OK;
}

/* Afterwards no sum of rows, values or sizes can overflow. */
static enum lm_code check_totals(struct lm_parquet_footer *footer, uint64_t data_end,
                                 struct lm_error *err)
{
    int64_t rows = 0;
    int64_t total = 0;
    for (size_t g = 0; g < footer->row_group_count; g++) {
        const struct lm_parquet_row_group *group = &footer->row_groups[g];
        if (group->chunk_count != footer->leaf_count || group->rows < 0 ||
            __builtin_add_overflow(rows, group->rows, &rows))
            return lm_parquet_damaged(err, "a row group does not match the schema");
        for (size_t c = 0; c < group->chunk_count; c++) {
            const struct lm_parquet_chunk *chunk = &group->chunks[c];
            if (chunk->offset < 0 || chunk->size < 0 ||
                (uint64_t)chunk->offset + (uint64_t)chunk->size > data_end)
                return lm_parquet_damaged(err, "it describes more data than the file holds");
            if (chunk->values < group->rows ||
                __builtin_add_overflow(total, MAX(chunk->values, chunk->size), &total))
                return lm_parquet_damaged(err, "a column's count of values is impossible");
        }
    }
    footer->rows_unrecorded = rows != footer->rows;
    if (rows != footer->rows && footer->rows != 0)
        return lm_parquet_damaged(err, "its row groups do not add up to its row count");
    footer->rows = rows;
    return LM_OK;
}

enum lm_code lm_parquet_parse(const uint8_t *bytes, size_t length, uint64_t footer_offset,
                              struct lm_parquet_footer **footer, struct lm_error *err)
{
    struct parser parser = {.in = {.at = bytes, .end = bytes + length},
                            .footer = g_new0(struct lm_parquet_footer, 1),
                            .err = err};
    if (read_footer(&parser) != LM_OK || check_totals(parser.footer, footer_offset, err) != LM_OK) {
        lm_parquet_footer_free(parser.footer);
        return err->code;
    }
    *footer = parser.footer;
    return LM_OK;
}

void lm_parquet_footer_free(struct lm_parquet_footer *footer)
{
    if (!footer)
        return;
    for (size_t i = 0; i < footer->node_count; i++)
        g_free(footer->nodes[i].name);
    for (size_t i = 0; i < footer->row_group_count; i++)
        g_free(footer->row_groups[i].chunks);
    g_free(footer->nodes);
    g_free(footer->row_groups);
    g_free(footer->created_by);
    g_free(footer);
}

void lm_parquet_expect_chunks(struct lm_byte_source source, const struct lm_parquet_chunk *chunks,
                              size_t count)
{
    int64_t start = 0;
    int64_t end = 0;
    for (const struct lm_parquet_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        if (chunk->size == 0)
            continue;
        if (start == end || chunk->offset < end || chunk->offset > end + MAX_GAP) {
            lm_source_expect(source, (uint64_t)start, (uint64_t)(end - start));
            start = chunk->offset;
        }
        end = chunk->offset + chunk->size;
    }
    lm_source_expect(source, (uint64_t)start, (uint64_t)(end - start));
}
