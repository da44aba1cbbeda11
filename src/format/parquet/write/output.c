#include "format/parquet/write/output.h"

#include <string.h>

#include "format/parquet/write/schema_writer.h"

#define MAGIC "PAR1"
/* Java's reader trusts the statistics of strings only from a writer that names itself so. */
#define CREATED_BY "lakemount version " LM_VERSION " (build release)"

static void list_leaves(const struct lm_parquet_column *column, GPtrArray *leaves)
{
    if (column->children->len == 0)
        g_ptr_array_add(leaves, (void *)column);
    for (size_t i = 0; i < column->children->len; i++)
        list_leaves(lm_parquet_column_at(column, i), leaves);
}

enum lm_code lm_parquet_output_start(struct lm_parquet_output *output,
                                     const struct lm_field *columns, struct lm_byte_sink sink,
                                     struct lm_error *err)
{
    *output = (struct lm_parquet_output){.sink = sink,
                                         .footer = g_new0(struct lm_parquet_footer, 1),
                                         .leaves = g_ptr_array_new(),
                                         .row_groups = g_string_new(NULL)};
    output->footer->created_by = g_strdup(CREATED_BY);
    LM_TRY(lm_parquet_make_schema(columns, output->footer, err));
    output->layout = lm_parquet_layout(output->footer);
    list_leaves(output->layout, output->leaves);
    return lm_parquet_output_write(output, MAGIC, strlen(MAGIC), err);
}

enum lm_code lm_parquet_output_write(struct lm_parquet_output *output, const void *bytes,
                                     size_t length, struct lm_error *err)
{
    output->offset += (int64_t)length;
    return length > 0 ? output->sink.write(output->sink.context, bytes, length, err) : LM_OK;
}

static void put_statistics(struct lm_thrift_writer to, const struct lm_parquet_chunk *chunk)
{
    enum {
        NULLS = 3,
        MAX = 5,
        MIN,
        MAX_EXACT,
        MIN_EXACT,
        NANS
    };
    bool has_bounds = chunk->min.start && chunk->max.start;
    if (chunk->nulls >= 0)
        lm_thrift_put_i64(&to, NULLS, chunk->nulls);
    if (has_bounds) {
        lm_thrift_put_binary(&to, MAX, chunk->max.start, chunk->max.length);
        lm_thrift_put_binary(&to, MIN, chunk->min.start, chunk->min.length);
    }
    if (has_bounds && (chunk->said_exact || chunk->said_inexact)) {
        lm_thrift_put_bool(&to, MAX_EXACT, chunk->said_exact);
        lm_thrift_put_bool(&to, MIN_EXACT, chunk->said_exact);
    }
    if (chunk->nans >= 0)
        lm_thrift_put_i64(&to, NANS, chunk->nans);
    lm_thrift_end_struct(&to);
}

/* Puts the list of names from the top down to column, which has that many names below it. */
static void put_path(struct lm_thrift_writer *to, int id, const struct lm_parquet_column *column,
                     size_t below)
{
    if (!column->parent) {
        lm_thrift_put_list(to, id, LM_THRIFT_BINARY, below);
        return;
    }
    bool repeats = column->parent->type.kind != LM_TYPE_STRUCT;
    put_path(to, id, column->parent, below + 1 + repeats);
    const char *repeated = column->parent->node[1].name;
    if (repeats)
        lm_thrift_put_binary(to, 0, repeated, strlen(repeated));
    lm_thrift_put_binary(to, 0, column->node->name, strlen(column->node->name));
}

static void put_column_metadata(struct lm_thrift_writer to, const struct lm_parquet_column *column,
                                const struct lm_parquet_chunk *chunk)
{
    enum {
        TYPE = 1,
        ENCODINGS,
        PATH,
        CODEC,
        VALUES,
        PLAIN_SIZE,
        SIZE,
        DATA = 9,
        DICTIONARY = 11,
        STATISTICS
    };
    lm_thrift_put_i32(&to, TYPE, column->node->physical);
    lm_thrift_put_list(&to, ENCODINGS, LM_THRIFT_I32, (size_t)__builtin_popcount(chunk->encodings));
    for (uint32_t left = chunk->encodings; left; left &= left - 1)
        lm_thrift_put_i32(&to, 0, __builtin_ctz(left));
    put_path(&to, PATH, column, 0);
    lm_thrift_put_i32(&to, CODEC, chunk->codec);
    lm_thrift_put_i64(&to, VALUES, chunk->values);
    lm_thrift_put_i64(&to, PLAIN_SIZE, chunk->plain_size);
    lm_thrift_put_i64(&to, SIZE, chunk->size);
    lm_thrift_put_i64(&to, DATA, chunk->offset + chunk->dictionary_size);
    if (chunk->dictionary_size > 0)
        lm_thrift_put_i64(&to, DICTIONARY, chunk->offset);
    put_statistics(lm_thrift_put_struct(&to, STATISTICS), chunk);
    lm_thrift_end_struct(&to);
}

void lm_parquet_output_add_group(struct lm_parquet_output *output,
                                 const struct lm_parquet_row_group *group)
{
    enum {
        COLUMNS = 1,
        PLAIN_SIZE,
        ROWS,
        OFFSET = 5,
        SIZE
    };
    enum {
        CHUNK_OFFSET = 2,
        CHUNK_METADATA
    };
    struct lm_thrift_writer to = {.out = output->row_groups};
    uint64_t plain_size = 0;
    lm_thrift_put_list(&to, COLUMNS, LM_THRIFT_STRUCT, group->chunk_count);
    for (size_t i = 0; i < group->chunk_count; i++) {
        struct lm_thrift_writer chunk = lm_thrift_put_struct(&to, 0);
        lm_thrift_put_i64(&chunk, CHUNK_OFFSET, 0);
        put_column_metadata(lm_thrift_put_struct(&chunk, CHUNK_METADATA), output->leaves->pdata[i],
                            &group->chunks[i]);
        lm_thrift_end_struct(&chunk);
        plain_size += (uint64_t)group->chunks[i].plain_size;
    }
    lm_thrift_put_i64(&to, PLAIN_SIZE, (int64_t)plain_size);
    lm_thrift_put_i64(&to, ROWS, group->rows);
    lm_thrift_put_i64(&to, OFFSET, group->chunks[0].offset);
    lm_thrift_put_i64(&to, SIZE, output->offset - group->chunks[0].offset);
    lm_thrift_end_struct(&to);
    output->footer->rows += group->rows;
    output->row_group_count++;
}

static void put_column_orders(struct lm_thrift_writer *to, int id, size_t count)
{
    enum {
        TYPE_ORDER = 1
    };
    lm_thrift_put_list(to, id, LM_THRIFT_STRUCT, count);
    for (size_t i = 0; i < count; i++) {
        struct lm_thrift_writer order = lm_thrift_put_struct(to, 0);
        struct lm_thrift_writer empty = lm_thrift_put_struct(&order, TYPE_ORDER);
        lm_thrift_end_struct(&empty);
        lm_thrift_end_struct(&order);
    }
}

enum lm_code lm_parquet_output_finish(struct lm_parquet_output *output, struct lm_error *err)
{
    enum {
        VERSION = 1,
        SCHEMA,
        ROWS,
        ROW_GROUPS,
        WRITER = 6,
        COLUMN_ORDERS
    };
    const struct lm_parquet_footer *footer = output->footer;
    g_autoptr(GString) bytes = g_string_new(NULL);
    struct lm_thrift_writer to = {.out = bytes};
    lm_thrift_put_i32(&to, VERSION, 1);
    lm_parquet_put_schema(&to, SCHEMA, footer);
    lm_thrift_put_i64(&to, ROWS, footer->rows);
    lm_thrift_put_list(&to, ROW_GROUPS, LM_THRIFT_STRUCT, output->row_group_count);
    g_string_append_len(bytes, output->row_groups->str, (gssize)output->row_groups->len);
    lm_thrift_put_binary(&to, WRITER, footer->created_by, strlen(footer->created_by));
    put_column_orders(&to, COLUMN_ORDERS, footer->leaf_count);
    lm_thrift_end_struct(&to);
    uint32_t length = GUINT32_TO_LE((uint32_t)bytes->len);
    g_string_append(g_string_append_len(bytes, (const char *)&length, sizeof length), MAGIC);
    return lm_parquet_output_write(output, bytes->str, bytes->len, err);
}

void lm_parquet_output_clear(struct lm_parquet_output *output)
{
    lm_parquet_column_free(output->layout);
    lm_parquet_footer_free(output->footer);
    g_ptr_array_unref(output->leaves);
    g_string_free(output->row_groups, true);
}
