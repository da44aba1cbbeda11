/* Footers that no writer at hand produces: hostile ones, and those of old libraries. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/iceberg/datafile/parquet_file.h"

#define BYTES(literal) ((struct lm_thrift_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

/* Thrift: the schema's list header, a group "g" with one child, and an optional INT32 "v". */
#define SCHEMA_OF "\x29\xfc"
#define GROUP "\x48\x01g\x15\x02\x00"
#define LEAF "\x15\x02\x25\x02\x18\x01v\x00"
#define ONE_COLUMN SCHEMA_OF "\x02" GROUP LEAF
/* Three rows, in a row group whose chunk has three values in 20 bytes at offset 4. */
#define THREE_ROWS "\x16\x06\x19\x1c\x19\x1c\x3c\x56\x06\x26\x28\x26\x08\x00\x00\x26\x06\x00"

static void expect_footer(struct lm_thrift_bytes bytes, uint64_t offset, const char *fault)
{
    g_autofree uint8_t *exact = g_memdup2(bytes.start, bytes.length);
    struct lm_parquet_footer *footer = NULL;
    struct lm_error err = {0};
    enum lm_code code = lm_parquet_parse(exact, bytes.length, offset, &footer, &err);
    lm_parquet_footer_free(footer);
    if (fault ? code != LM_INVALID || !strstr(err.text, fault) : code != LM_OK)
        fail_msg("wanted: %s; got: %s", fault ? fault : "ok", code ? err.text : "ok");
}

static void a_footer_must_be_whole_and_fit_its_file(void **state G_GNUC_UNUSED)
{
    struct lm_thrift_bytes whole = BYTES(ONE_COLUMN THREE_ROWS "\x00");
    expect_footer(whole, 24, NULL);
    expect_footer(whole, 23, "more data than the file holds");
    for (size_t length = 1; length < whole.length; length++)
        expect_footer((struct lm_thrift_bytes){whole.start, length}, 24, "damaged");
    expect_footer(BYTES(ONE_COLUMN "\x16\x06\x00"), 24, "do not add up");
}

static void expect_repeated(const char *head, struct lm_thrift_bytes piece, size_t count,
                            struct lm_thrift_bytes tail, const char *fault)
{
    g_autoptr(GString) bytes = g_string_new(head);
    for (size_t i = 0; i < count; i++)
        g_string_append_len(bytes, (const char *)piece.start, (gssize)piece.length);
    g_string_append_len(bytes, (const char *)tail.start, (gssize)tail.length);
    expect_footer((struct lm_thrift_bytes){(uint8_t *)bytes->str, bytes->len}, 24, fault);
}

static void limits_are_refused_before_allocating(void **state G_GNUC_UNUSED)
{
    expect_footer(BYTES(SCHEMA_OF "\xff\xff\xff\xff\x07"), 24, "damaged");
    expect_repeated(SCHEMA_OF "\x91\x4e", BYTES("\0"), 10001, BYTES("\0"), "10001 columns");
    expect_repeated(SCHEMA_OF "\x3d", BYTES(GROUP), 60, BYTES(LEAF "\0"), "nested over 48");
    expect_repeated("\x49\xfc\xc1\x84\x3d", BYTES("\0"), 1000001, BYTES("\0"),
                    "over 1000000 row groups");
    expect_repeated("", BYTES("\xfc"), 100000, BYTES("\0"), "damaged");

    size_t length = 0;
    struct lm_error err;
    assert_int_equal(lm_parquet_locate((const uint8_t *)"PAR1", (const uint8_t *)"\1\0\0\4PAR1",
                                       1 << 30, &length, &err),
                     LM_INVALID);
    assert_non_null(strstr(err.text, "64 MiB"));
}

/* The statistics of a column with two row groups of three rows. */
static struct lm_statistics statistics_of(struct lm_parquet_node node, const char *writer,
                                          struct lm_parquet_chunk first,
                                          struct lm_parquet_chunk second)
{
    char name[] = "v";
    g_autofree char *created_by = g_strdup(writer);
    node.name = name;
    node.repetition = LM_PARQUET_OPTIONAL;
    first.values = second.values = 3;
    struct lm_parquet_node nodes[] = {{.physical = LM_PARQUET_GROUP, .child_count = 1}, node};
    struct lm_parquet_row_group groups[] = {{3, &first, 1}, {3, &second, 1}};
    struct lm_parquet_footer footer = {.rows = 6,
                                       .created_by = created_by,
                                       .nodes = nodes,
                                       .row_groups = groups,
                                       .row_group_count = 2};
    struct lm_column *root = NULL;
    struct lm_error err;
    assert_int_equal(lm_columns_infer(&footer, &root, &err), LM_OK);
    struct lm_statistics statistics = lm_file_statistics(&footer, lm_column_child(root, "v"));
    lm_column_free(root);
    return statistics;
}

static bool is_bounded(struct lm_parquet_node node, const char *writer,
                       struct lm_parquet_chunk first, struct lm_parquet_chunk second)
{
    g_auto(lm_statistics) statistics = statistics_of(node, writer, first, second);
    return statistics.lower.present;
}

static void doubtful_bounds_are_left_out(void **state G_GNUC_UNUSED)
{
    struct lm_parquet_node text = {
        .physical = LM_PARQUET_BYTES, .logical.kind = LM_LOGICAL_STRING, .has_type_order = true};
    struct lm_parquet_chunk good = {.min = BYTES("a"), .max = BYTES("b")};
    assert_true(is_bounded(text, "", good, good));
    assert_true(is_bounded(text, "", good, (struct lm_parquet_chunk){.nulls = 3}));
    assert_false(is_bounded(text, "", good, (struct lm_parquet_chunk){.nulls = 2}));
    assert_false(
        is_bounded(text, "", good,
                   (struct lm_parquet_chunk){.min = good.min, .max = good.max, .old_order = true}));
    assert_false(
        is_bounded(text, "", good, (struct lm_parquet_chunk){.min = good.max, .max = good.min}));
    assert_false(is_bounded(text, "", good,
                            (struct lm_parquet_chunk){.min = good.min, .max = BYTES("\xd0")}));
    text.has_type_order = false;
    assert_false(is_bounded(text, "", good, good));

    struct lm_parquet_node decimal = {.physical = LM_PARQUET_FIXED,
                                      .fixed_length = 1,
                                      .logical = {.kind = LM_LOGICAL_DECIMAL, .precision = 2},
                                      .has_type_order = true};
    assert_true(is_bounded(decimal, "parquet-cpp-arrow version 14.0.1", good, good));
    assert_false(is_bounded(decimal, "parquet-cpp version 1.5.1-SNAPSHOT", good, good));

    struct lm_parquet_node millis = {.physical = LM_PARQUET_INT64,
                                     .logical = {.kind = LM_LOGICAL_TIMESTAMP, .unit = LM_MILLIS}};
    struct lm_parquet_chunk huge = {.min = BYTES("\0\0\0\0\0\0\0\0"),
                                    .max = BYTES("\0\0\0\0\0\0\0\x70")};
    assert_false(is_bounded(millis, "", huge, huge));
    millis.logical.unit = LM_MICROS;
    assert_true(is_bounded(millis, "", huge, huge));
}

static void zeros_widen_and_nan_is_no_bound(void **state G_GNUC_UNUSED)
{
    struct lm_parquet_node real = {.physical = LM_PARQUET_FLOAT};
    struct lm_parquet_chunk zero = {.min = BYTES("\0\0\0\0"), .max = BYTES("\0\0\0\x80")};
    g_auto(lm_statistics) statistics = statistics_of(real, "", zero, zero);
    assert_true(statistics.lower.present && signbit(statistics.lower.real) &&
                !signbit(statistics.upper.real));
    assert_false(is_bounded(
        real, "", zero, (struct lm_parquet_chunk){.min = zero.min, .max = BYTES("\0\0\xc0\x7f")}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_footer_must_be_whole_and_fit_its_file),
        cmocka_unit_test(limits_are_refused_before_allocating),
        cmocka_unit_test(doubtful_bounds_are_left_out),
        cmocka_unit_test(zeros_widen_and_nan_is_no_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
