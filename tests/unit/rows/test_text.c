/* The exact bytes of the text views, which no release may change. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <math.h>

#include "lakemount/rows/text.h"
#include "lakemount/value/print.h"

static struct lm_field *add(struct lm_field *parent, const char *name, const char *type)
{
    struct lm_type parsed = strcmp(type, "struct") == 0 ? (struct lm_type){.kind = LM_TYPE_STRUCT}
                            : strcmp(type, "list") == 0 ? (struct lm_type){.kind = LM_TYPE_LIST}
                            : strcmp(type, "map") == 0  ? (struct lm_type){.kind = LM_TYPE_MAP}
                                                        : lm_type_parse(type);
    struct lm_field *field = lm_field_new(1, name, false, parsed);
    if (parent)
        g_ptr_array_add(parent->children, field);
    return field;
}

/* Also checks that the length alone, and the rows one by one, agree with the mapper. */
static GString *render(enum lm_text_format format, const struct lm_field *root,
                       struct lm_vector *batch)
{
    batch->length = batch->children[0]->length;
    GString *by_row = g_string_new(NULL);
    for (size_t row = 0; row < batch->length; row++)
        lm_text_append_row(&(struct lm_text_options){format, root, false}, batch, row, by_row);
    for (int length_only = 0; length_only < 2; length_only++) {
        struct lm_text_options options = {format, root, length_only};
        struct lm_batch_mapper mapper = lm_text_mapper(&options);
        void *state = NULL;
        for (int repeat = 0; repeat < 3; repeat++) {
            struct lm_row_piece piece = {0};
            struct lm_error err;
            assert_int_equal(mapper.map(mapper.context, &state, batch, &piece, &err), LM_OK);
            assert_int_equal(piece.length, by_row->len);
            g_autoptr(GString) bytes = piece.bytes;
            assert_true(length_only ? !bytes : g_string_equal(bytes, by_row));
        }
        mapper.free_state(state);
    }
    return by_row;
}

static void expect(enum lm_text_format format, const struct lm_field *root, struct lm_vector *batch,
                   const char *expected)
{
    g_autoptr(GString) text = render(format, root, batch);
    assert_string_equal(text->str, expected);
}

#define ONE_COLUMN(type)                                                                           \
    g_autoptr(lm_field) root = add(NULL, "", "struct");                                            \
    add(root, "v", type);                                                                          \
    LM_SCOPED struct lm_vector *batch = lm_vector_for_field(root, 1);                              \
    struct lm_vector *column = batch->children[0]

static void integers_dates_and_times(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *type;
        int64_t value;
        const char *text;
    } cases[] = {
        {"boolean", 1, "true\n"},
        {"boolean", 0, "false\n"},
        {"long", INT64_MIN, "-9223372036854775808\n"},
        {"int", 0, "0\n"},
        {"date", 20697, "2026-09-01\n"},
        {"date", 11016, "2000-02-29\n"},
        {"date", 2932896, "9999-12-31\n"},
        {"date", 2932897, "+10000-01-01\n"},
        {"date", -719528, "0000-01-01\n"},
        {"date", -719529, "-0001-12-31\n"},
        {"date", INT32_MAX, "+5881580-07-11\n"},
        {"date", INT32_MIN, "-5877641-06-23\n"},
        {"time", 52200000001, "14:30:00.000001\n"},
        {"time", 86400000000, "24:00:00.000000\n"},
        {"timestamp", -1, "1969-12-31T23:59:59.999999\n"},
        {"timestamp", INT64_MAX, "+294247-01-10T04:00:54.775807\n"},
        {"timestamptz", INT64_MIN, "-290308-12-21T19:59:05.224192+00:00\n"},
        {"timestamptz", 0, "1970-01-01T00:00:00.000000+00:00\n"},
        {"timestamp_ns", INT64_MIN, "1677-09-21T00:12:43.145224192\n"},
        {"timestamptz_ns", 1, "1970-01-01T00:00:00.000000001+00:00\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        ONE_COLUMN(cases[i].type);
        lm_vector_append_integer(column, cases[i].value);
        expect(LM_TEXT_CSV, root, batch, cases[i].text);
    }
}

static void integers_of_every_length(void **state G_GNUC_UNUSED)
{
    ONE_COLUMN("long");
    g_autoptr(GString) expected = g_string_new(NULL);
    for (int64_t power = 1, digits = 0; digits < 18; digits++) {
        power *= 10;
        const int64_t values[] = {power - 1, power, -power, power / 7 * 9};
        for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
            lm_vector_append_integer(column, values[i]);
            g_string_append_printf(expected, "%" G_GINT64_FORMAT "\n", values[i]);
        }
    }
    expect(LM_TEXT_TSV, root, batch, expected->str);
}

static void decimals_keep_their_scale(void **state G_GNUC_UNUSED)
{
    const __int128 e19 = (__int128)1000000000000000000 * 10;
    const struct {
        const char *type;
        __int128 value;
        const char *text;
    } cases[] = {
        {"decimal(9, 2)", -50, "-0.50\n"},
        {"decimal(9, 2)", 0, "0.00\n"},
        {"decimal(9, 0)", 120, "120\n"},
        {"decimal(38, 0)", e19 * e19 - 1, "99999999999999999999999999999999999999\n"},
        {"decimal(38, 10)", -e19 * 10 - 1, "-10000000000.0000000001\n"},
        {"decimal(38, 38)", 5, "0.00000000000000000000000000000000000005\n"},
        {"decimal(38, 20)", 0, "0.00000000000000000000\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        ONE_COLUMN(cases[i].type);
        lm_vector_append_decimal(column, cases[i].value);
        expect(LM_TEXT_CSV, root, batch, cases[i].text);
    }
}

static void doubles_have_their_shortest_digits(void **state G_GNUC_UNUSED)
{
    const double values[] = {0,          -0.0,      100,  12.5,   0.1 + 0.2, 1e-4,
                             0.00012345, 1e-5,      1e15, 1e16,   1.5e300,   5e-324,
                             NAN,        -INFINITY, -NAN, 0.0101, 1.0 / 3,   1234567890123456.8};
    ONE_COLUMN("double");
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        lm_vector_append_real(column, values[i]);
    expect(LM_TEXT_CSV, root, batch,
           "0.0\n-0.0\n100.0\n12.5\n0.30000000000000004\n0.0001\n0.00012345\n1e-05\n"
           "1000000000000000.0\n1e+16\n1.5e+300\n5e-324\nNaN\n-Infinity\nNaN\n0.0101\n"
           "0.3333333333333333\n1234567890123456.8\n");
}

static void floats_are_not_widened(void **state G_GNUC_UNUSED)
{
    const float values[] = {0.1F, -0.0F, 1.2345679e12F, 3.4028235e38F, 1e-4F};
    ONE_COLUMN("float");
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        lm_vector_append_real(column, values[i]);
    expect(LM_TEXT_CSV, root, batch, "0.1\n-0.0\n1234568000000.0\n3.4028235e+38\n0.0001\n");
}

static void random_doubles_read_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 50000; i++) {
        double value = i % 2 ? g_rand_int(random) / pow(10, i % 7)
                             : g_rand_double(random) * pow(10, i % 31 - 10);
        char text[LM_PRINT_ROOM];
        *lm_print_real(text, value, false) = '\0';
        assert_true(g_ascii_strtod(text, NULL) == value);
    }
}

static void strings_are_quoted_and_escaped(void **state G_GNUC_UNUSED)
{
    static const char *const values[] = {"",    "a,b", "say \"hi\"",   "a\r\nb",   "\\.",
                                         "\\N", " é ", "\t\b\f\v\x01", "\xff\xc3", "a;b"};
    ONE_COLUMN("string");
    lm_vector_append_null(column);
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        lm_vector_append_bytes(column, values[i], strlen(values[i]));
    expect(LM_TEXT_CSV, root, batch,
           "\n\"\"\n\"a,b\"\n\"say \"\"hi\"\"\"\n\"a\r\nb\"\n\"\\.\"\n\\N\n é \n\t\b\f\v\x01\n"
           "\xff\xc3\na;b\n");
    lm_vector_append_bytes(column, "a\0b", 3);
    expect(LM_TEXT_TSV, root, batch,
           "\\N\n\na,b\nsay \"hi\"\na\\r\\nb\n\\\\.\n\\\\N\n é \n\\t\\b\\f\\v\x01\n\xff\xc3\na;b\n"
           "a\\000b\n");
    expect(LM_TEXT_JSONL, root, batch,
           "{\"v\":null}\n{\"v\":\"\"}\n{\"v\":\"a,b\"}\n{\"v\":\"say \\\"hi\\\"\"}\n"
           "{\"v\":\"a\\r\\nb\"}\n{\"v\":\"\\\\.\"}\n{\"v\":\"\\\\N\"}\n{\"v\":\" é \"}\n"
           "{\"v\":\"\\t\\b\\f\\u000b\\u0001\"}\n{\"v\":\"\\udcff\\udcc3\"}\n{\"v\":\"a;b\"}\n"
           "{\"v\":\"a\\u0000b\"}\n");
}

static void a_spreadsheet_gets_no_formula(void **state G_GNUC_UNUSED)
{
    g_autoptr(lm_field) root = add(NULL, "", "struct");
    add(root, "=name", "string");
    add(root, "a,b", "double");
    add(root, " day", "date");
    LM_SCOPED struct lm_vector *batch = lm_vector_for_field(root, 1);
    static const char *const texts[] = {"=1+1", " @x", "-1,2", "a;=b", "\uff1d1"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        lm_vector_append_bytes(batch->children[0], texts[i], strlen(texts[i]));
        lm_vector_append_real(batch->children[1], i ? -1.5 : -INFINITY);
        lm_vector_append_integer(batch->children[2], i ? 0 : 2932897);
    }
    expect(LM_TEXT_EXCEL, root, batch,
           "'=1+1,'-Infinity,'+10000-01-01\r\n' @x,-1.5,1970-01-01\r\n\"'-1,2\",-1.5,1970-01-01\r\n"
           "\"a;=b\",-1.5,1970-01-01\r\n'\uff1d1,-1.5,1970-01-01\r\n");
    static const char *const headers[] = {"=name,\"a,b\",\" day\"\n", "=name\ta,b\t day\n", "",
                                          "\ufeff'=name,\"a,b\",\" day\"\r\n"};
    for (enum lm_text_format format = 0; format < LM_TEXT_FORMATS; format++) {
        g_autoptr(GString) header = g_string_new(NULL);
        lm_text_append_header(&(struct lm_text_options){format, root, false}, header);
        assert_string_equal(header->str, headers[format]);
    }
}

static void nested_values_are_json(void **state G_GNUC_UNUSED)
{
    g_autoptr(lm_field) root = add(NULL, "", "struct");
    struct lm_field *record = add(root, "s", "struct");
    add(record, "id", "uuid");
    add(add(record, "l", "list"), "element", "double");
    struct lm_field *by_name = add(root, "m", "map");
    add(by_name, "key", "string");
    add(by_name, "value", "binary");
    struct lm_field *by_day = add(root, "p", "map");
    add(by_day, "key", "date");
    add(by_day, "value", "decimal(3, 1)");
    LM_SCOPED struct lm_vector *batch = lm_vector_for_field(root, 1);
    struct lm_vector **s = batch->children[0]->children;
    lm_vector_append_bytes(s[0], "0123456789:;<=>?", 16);
    lm_vector_append_real(s[1]->children[0], 1);
    lm_vector_append_real(s[1]->children[0], NAN);
    lm_vector_append_null(s[1]->children[0]);
    lm_vector_append_nested(s[1]);
    lm_vector_append_bytes(batch->children[1]->children[0], "\t", 1);
    lm_vector_append_bytes(batch->children[1]->children[1], "\xab\0", 2);
    lm_vector_append_integer(batch->children[2]->children[0], 0);
    lm_vector_append_decimal(batch->children[2]->children[1], 15);
    for (size_t i = 0; i < 3; i++)
        lm_vector_append_nested(batch->children[i]);
    lm_vector_append_null(batch->children[0]);
    lm_vector_append_nested(batch->children[1]);
    lm_vector_append_nested(batch->children[2]);
#define UUID "30313233-3435-3637-3839-3a3b3c3d3e3f"
    expect(LM_TEXT_JSONL, root, batch,
           "{\"s\":{\"id\":\"" UUID "\",\"l\":[1.0,\"NaN\",null]},\"m\":{\"\\t\":\"ab00\"},"
           "\"p\":[[\"1970-01-01\",\"1.5\"]]}\n{\"s\":null,\"m\":{},\"p\":[]}\n");
    expect(LM_TEXT_TSV, root, batch,
           "{\"id\":\"" UUID "\",\"l\":[1.0,\"NaN\",null]}\t{\"\\\\t\":\"ab00\"}\t"
           "[[\"1970-01-01\",\"1.5\"]]\n\\N\t{}\t[]\n");
    expect(LM_TEXT_CSV, root, batch,
           "\"{\"\"id\"\":\"\"" UUID "\"\",\"\"l\"\":[1.0,\"\"NaN\"\",null]}\","
           "\"{\"\"\\t\"\":\"\"ab00\"\"}\",\"[[\"\"1970-01-01\"\",\"\"1.5\"\"]]\"\n,{},[]\n");
}

/* The dictionary is large enough that the first batch is formatted without it. */
static void a_dictionary_gives_the_same_text(void **state G_GNUC_UNUSED)
{
    ONE_COLUMN("string");
    for (int i = 0; i < 20; i++)
        lm_vector_append_bytes(column, "x,xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", 2 * (size_t)i);
    struct lm_vector *indexes = batch->children[0] = lm_vector_of_indexes(column, 3);
    lm_unref(column);
    indexes->indexes[lm_vector_add_row(indexes)] = 19;
    indexes->indexes[lm_vector_add_row(indexes)] = 0;
    lm_vector_append_null(indexes);
    expect(LM_TEXT_CSV, root, batch, "\"x,xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\"\n\"\"\n\n");
    expect(LM_TEXT_TSV, root, batch, "x,xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\n\n\\N\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_dates_and_times),
        cmocka_unit_test(integers_of_every_length),
        cmocka_unit_test(decimals_keep_their_scale),
        cmocka_unit_test(doubles_have_their_shortest_digits),
        cmocka_unit_test(floats_are_not_widened),
        cmocka_unit_test(random_doubles_read_back),
        cmocka_unit_test(strings_are_quoted_and_escaped),
        cmocka_unit_test(a_spreadsheet_gets_no_formula),
        cmocka_unit_test(nested_values_are_json),
        cmocka_unit_test(a_dictionary_gives_the_same_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
