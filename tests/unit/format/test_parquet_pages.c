/* What no writer at hand produces: old encodings and layouts, and pages that lie. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "format/parquet/encoding.h"
#include "lakemount/format/parquet/layout.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/format/parquet/writer.h"

#define TYPE(name) ((struct lm_type){.kind = LM_TYPE_##name})

static void runs_of_every_width_read_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (unsigned width = 1; width <= 32; width++) {
        uint32_t values[3000];
        uint32_t back[G_N_ELEMENTS(values)];
        size_t count = G_N_ELEMENTS(values) - width;
        for (size_t i = 0; i < count; i++) {
            bool repeats = i > 1000 && g_rand_int_range(random, 0, 20) > 0;
            values[i] = repeats ? values[i - 1] : g_rand_int(random) >> (32 - width);
        }
        g_autoptr(GString) bytes = g_string_new(NULL);
        lm_hybrid_write(values, count, width, bytes);
        size_t length = bytes->len;
        const uint8_t *start = (uint8_t *)g_string_set_size(bytes, length + LM_VECTOR_PADDING)->str;
        struct lm_hybrid runs = {.in = {start, start + length}, .width = width};
        assert_true(lm_hybrid_read(&runs, back, 5) && lm_hybrid_read(&runs, back + 5, count - 5));
        assert_memory_equal(back, values, count * sizeof *values);
        assert_false(lm_hybrid_read(&runs, back, 8));
    }
}

/* The example in Parquet's Encodings.md. */
static void deprecated_levels_start_at_the_high_bit(void **state G_GNUC_UNUSED)
{
    static const uint8_t packed[3 + LM_VECTOR_PADDING] = {0x05, 0x39, 0x77};
    struct lm_hybrid runs = lm_hybrid_packed((struct lm_page_cursor){packed, packed + 3}, 3);
    runs.high_bit_first = true;
    uint32_t values[8];
    assert_true(lm_hybrid_read(&runs, values, 8));
    assert_memory_equal(values, ((uint32_t[]){0, 1, 2, 3, 4, 5, 6, 7}), sizeof values);
}

static void lz4_is_read_with_and_without_hadoops_frames(void **state G_GNUC_UNUSED)
{
    /* A frame of two blocks, then a frame of one. */
    static const char framed[] = "\0\0\0\3\0\0\0\3\40ab\0\0\0\2\20c\0\0\0\1\0\0\0\2\20d";
    const struct lm_bytes inputs[] = {{framed, sizeof framed - 1}, {"\100abcd", 5}};
    g_autoptr(lm_decompressor) decompressor = lm_decompressor_new();
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++) {
        char text[6] = "";
        struct lm_error err;
        for (size_t length = 3; length <= 5; length++)
            assert_int_equal(lm_decompress_into(decompressor, LM_CODEC_LZ4_HADOOP, inputs[i], text,
                                                length, &err),
                             length == 4 ? LM_OK : LM_CORRUPT);
        assert_memory_equal(text, "abcd", 4);
    }
}

static void describe(const struct lm_parquet_column *column, GString *out)
{
    g_autofree char *type = lm_type_name(column->type);
    g_string_append_printf(out, "%s%s%s", type, column->required ? "" : "?",
                           column->children->len ? "<" : " ");
    for (size_t i = 0; i < column->children->len; i++)
        describe(lm_parquet_column_at(column, i), out);
    g_string_append(out, column->children->len ? ">" : "");
}

static struct lm_parquet_node node(const char *name, enum lm_parquet_repetition repetition,
                                   int children, enum lm_parquet_logical logical)
{
    return (struct lm_parquet_node){.name = (char *)name,
                                    .physical = children ? LM_PARQUET_GROUP : LM_PARQUET_INT32,
                                    .repetition = repetition,
                                    .child_count = children,
                                    .logical.kind = logical};
}

/* A column "c" that is annotated so, and holds a repeated node with that many ints. */
static void expect_layout(enum lm_parquet_logical logical, const char *name, int ints,
                          const char *expected)
{
    struct lm_parquet_node nodes[] = {
        node("", LM_PARQUET_REQUIRED, 1, 0), node("c", LM_PARQUET_OPTIONAL, 1, logical),
        node(name, LM_PARQUET_REPEATED, ints, 0), node("a", LM_PARQUET_OPTIONAL, 0, 0),
        node("b", LM_PARQUET_REQUIRED, 0, 0)};
    struct lm_parquet_footer footer = {.nodes = nodes, .node_count = 3 + (size_t)ints};
    struct lm_error err;
    assert_int_equal(lm_parquet_link_schema(&footer, &err), LM_OK);
    g_autoptr(lm_parquet_column) root = lm_parquet_layout(&footer);
    g_autoptr(GString) found = g_string_new(NULL);
    describe(lm_parquet_column_at(root, 0), found);
    assert_string_equal(found->str, expected);
}

static void old_lists_and_maps_follow_parquets_rules(void **state G_GNUC_UNUSED)
{
    expect_layout(LM_LOGICAL_LIST, "bag", 1, "list?<int? >");
    expect_layout(LM_LOGICAL_LIST, "array", 0, "list?<int >");
    expect_layout(LM_LOGICAL_LIST, "array", 1, "list?<struct<int? >>");
    expect_layout(LM_LOGICAL_LIST, "c_tuple", 1, "list?<struct<int? >>");
    expect_layout(LM_LOGICAL_LIST, "list", 2, "list?<struct<int? int >>");
    expect_layout(LM_LOGICAL_NONE, "bare", 0, "struct?<list<int >>");
    expect_layout(LM_LOGICAL_MAP, "map", 2, "map?<int? int >");
    expect_layout(LM_LOGICAL_MAP, "map", 1, "list?<int? >");
}

static enum lm_code append_bytes(void *context, const void *bytes, size_t size,
                                 struct lm_error *err G_GNUC_UNUSED)
{
    g_string_append_len(context, bytes, (gssize)size);
    return LM_OK;
}

/* Two columns "s" and "t", each a struct of the strings "a" and "b". */
static struct lm_field *two_structs(bool required)
{
    struct lm_field *root = lm_field_new(0, "", true, TYPE(STRUCT));
    for (int i = 0; i < 2; i++) {
        struct lm_field *outer = lm_field_new(3 * i, i ? "t" : "s", required, TYPE(STRUCT));
        g_ptr_array_add(outer->children, lm_field_new(3 * i + 1, "a", true, TYPE(STRING)));
        g_ptr_array_add(outer->children, lm_field_new(3 * i + 2, "b", true, TYPE(STRING)));
        g_ptr_array_add(root->children, outer);
    }
    return root;
}

/* In every row s is null, and both strings of t are text. */
static enum lm_code write_rows(bool required, size_t rows, const char *text, GString *out,
                               struct lm_error *err)
{
    g_autoptr(lm_field) columns = two_structs(required);
    LM_SCOPED struct lm_vector *batch = lm_vector_for_field(columns, 1);
    lm_vector_append_null(batch->children[0]);
    for (size_t i = 0; i < 2; i++)
        lm_vector_append_bytes(batch->children[1]->children[i], text, strlen(text));
    lm_vector_append_nested(batch->children[1]);
    lm_vector_append_nested(batch);
    g_autoptr(lm_parquet_writer) writer = NULL;
    LM_TRY(lm_parquet_writer_new(&(struct lm_parquet_options){.columns = columns},
                                 (struct lm_byte_sink){append_bytes, out}, &writer, err));
    for (size_t i = 0; i < rows; i++)
        LM_TRY(lm_parquet_writer_add(writer, batch, err));
    return lm_parquet_writer_finish(writer, err);
}

static void a_null_in_a_required_column_is_not_written(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) out = g_string_new(NULL);
    struct lm_error err;
    assert_int_equal(write_rows(true, 1, "x", out, &err), LM_INVALID);
    assert_string_equal(err.text, "column \"s\": it is required, but a row has no value for it");
}

/* Reads the first batch, with the chunk of t.b in place of that of s.b if swapped. */
static enum lm_code read_first(const GString *stored, bool swapped, struct lm_vector **batch,
                               struct lm_error *err)
{
    struct lm_bytes bytes = {stored->str, stored->len};
    LM_SCOPED struct lm_data_file *file = NULL;
    LM_TRY(lm_parquet_open(lm_memory_source(&bytes), bytes.length, &file, err));
    assert_int_equal(lm_field_at(file->root, 0)->id, 0);
    struct lm_parquet_chunk *chunks = lm_parquet_footer_of(file)->row_groups[0].chunks;
    if (swapped)
        chunks[1] = chunks[3];
    struct lm_batch_reader *reader = NULL;
    LM_TRY(file->read_group(file, 0, file->root, &reader, err));
    enum lm_code code = reader->next(reader, batch, err);
    reader->free(reader);
    return code;
}

static void columns_of_one_struct_must_agree_on_its_nulls(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) out = g_string_new(NULL);
    LM_SCOPED struct lm_vector *batch = NULL;
    struct lm_error err;
    assert_int_equal(write_rows(false, 3, "x", out, &err), LM_OK);
    assert_int_equal(read_first(out, true, &batch, &err), LM_CORRUPT);
    assert_non_null(strstr(err.text, "column \"s.b\": its nulls or lengths contradict"));
}

static void a_batch_keeps_its_dictionary_but_counts_each_use(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autofree char *text = g_strnfill(50000, 'x');
    LM_SCOPED struct lm_vector *batch = NULL;
    struct lm_error err;
    assert_int_equal(write_rows(false, 200, text, out, &err), LM_OK);
    assert_int_equal(read_first(out, false, &batch, &err), LM_OK);
    assert_non_null(batch->children[1]->children[0]->dictionary);
    assert_in_range(lm_vector_plain_size(batch), LM_BATCH_BYTES / 2, 2 * LM_BATCH_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_of_every_width_read_back),
        cmocka_unit_test(deprecated_levels_start_at_the_high_bit),
        cmocka_unit_test(lz4_is_read_with_and_without_hadoops_frames),
        cmocka_unit_test(old_lists_and_maps_follow_parquets_rules),
        cmocka_unit_test(a_null_in_a_required_column_is_not_written),
        cmocka_unit_test(columns_of_one_struct_must_agree_on_its_nulls),
        cmocka_unit_test(a_batch_keeps_its_dictionary_but_counts_each_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
