/* CSV files against contracts. JSON is written here with single quotes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include <fcntl.h>

#include "contract/check/key_set.h"
#include "lakemount/base/file.h"
#include "lakemount/format/token.h"
#include "lakemount/input/input.h"

#define FIELDS                                                                                     \
    "'schema': {'primaryKey': 'id', 'fields': [{'name': 'id', 'type': 'integer'},"                 \
    "{'name': 'city', 'constraints': {'enum': ['Тверь', 'Oslo', 'a\\r\\nb']}},"               \
    "{'name': 'amount', 'type': 'number', 'constraints': {'maximum': 1500}}]}"
#define ORDERS "{" FIELDS "}"
#define HEADER "id,city,amount\n"

enum {
    MAX_ROW_BYTES = 4 << 20
};

static char last_notes[1000];

/* fault is part of the expected message, or NULL if the file must pass. */
static void expect_bytes(const char *quoted, GString *bytes, const char *fault)
{
    g_autofree char *json = g_strdelimit(g_strdup(quoted), "'", '"');
    g_autoptr(lm_contract) contract = NULL;
    struct lm_error err = {0};
    if (lm_contract_parse(json, &contract, &err) != LM_OK)
        fail_msg("%s: %s", json, err.text);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(lm_row_checker) checker = lm_row_checker_new(contract, -1);
    struct lm_input_options options = {.contract = contract, .notes = notes};
    enum lm_code code = lm_input_check_csv(
        &options, "a.csv", lm_memory_source(&(struct lm_bytes){bytes->str, bytes->len}), checker,
        &err);
    g_ptr_array_add(notes, NULL);
    g_autofree char *joined = g_strjoinv("; ", (char **)notes->pdata);
    g_strlcpy(last_notes, joined, sizeof last_notes);
    if (fault ? code != LM_INVALID || !strstr(err.text, fault) : code != LM_OK)
        fail_msg("%.200s\nwanted: %s\ngot: %s", bytes->str, fault ? fault : "ok",
                 code ? err.text : "ok");
}

static void expect(const char *contract, const char *text, const char *fault)
{
    g_autoptr(GString) bytes = g_string_new(text);
    expect_bytes(contract, bytes, fault);
}

static void expect_encoded(const char *contract, const char *text, const char *encoding,
                           const char *fault)
{
    gsize length = 0;
    g_autofree char *encoded = g_convert(text, -1, encoding, "UTF-8", NULL, &length, NULL);
    g_autoptr(GString) bytes = g_string_new_len(encoded, (gssize)length);
    expect_bytes(contract, bytes, fault);
}

static void expect_cell(const char *field, const char *value, const char *fault)
{
    g_autofree char *contract =
        g_strdup_printf("{'schema': {'fields': [{'name': 'k'}, {'name': 'v', %s}]}}", field);
    g_autofree char *text = g_strdup_printf("k\tv\nx\t%s\n", value);
    expect(contract, text, fault);
}

static void each_way_of_saving_passes_and_finds_the_same_fault(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text; /* N stands for the amount's hundreds */
        const char *line;
    } ways[] = {
        {HEADER "1,Тверь,1N00.5\n", "line 2"},
        {HEADER "1,Тверь,1N00.5", "line 2"},
        {"\xef\xbb\xbf\"id\",city,amount\r\n1,Тверь,1N00.5\r\n\x1a", "line 2"},
        {"id,city,amount\r2,Oslo,1\r1,Тверь,1N00.5\r", "line 3"},
        {HEADER "2,\"a\r\nb\",1\r\n1,Oslo,1N00.5\n", "line 4"},
        {"id;city;amount\n1;Тверь;1N00,5\n", "line 2"},
        {"id;city;amount\n1;Тверь;1\u00a0N00,50\n", "line 2"},
        {"id;city;amount\n1;Тверь;1.N00\n2;Oslo;0,5\n", "line 2"},
        {HEADER "1,Oslo,\"1,N00\"\n2,Oslo,0.5\n", "line 2"},
        {"sep=;\nid;city;amount;;\n1;Oslo;1N00;;\n", "line 3"},
        {"id\tcity\tamount\n2\t\t\n1\tOslo\t1N00\n", "line 3"},
        {" Amount ,ID\u00a0,CITY\n 1N00 ,1,Oslo\n", "line 2"},
        {"id, city, amount\n1, \"Oslo\", 1N00\n", "line 2"},
        {"\n" HEADER "\n,,\n  \n1,Oslo,1N00\n\n", "line 6"},
        {"Orders by \"city\", amount\nid,,\n\n" HEADER "1,Oslo,1N00\n", "line 5"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        g_autofree char *good = g_strdelimit(g_strdup(ways[i].text), "N", '4');
        g_autofree char *bad = g_strdelimit(g_strdup(ways[i].text), "N", '6');
        g_autofree char *fault = g_strconcat(ways[i].line, ": column \"amount\": \"1", NULL);
        expect(ORDERS, good, NULL);
        expect(ORDERS, bad, fault);
        expect(ORDERS, bad, "above the maximum 1500");
    }
}

static void encodings_are_read_or_named(void **state G_GNUC_UNUSED)
{
    const char *text = HEADER "1,Oslo,1\n2,Тверь,1\n";
    const char *windows = "{'encoding': 'windows-1251', " FIELDS "}";
    expect_encoded(ORDERS, text, "UTF-16", NULL);
    expect_encoded(ORDERS, text, "UTF-16BE", NULL);
    expect_encoded("{'encoding': 'utf-16', " FIELDS "}", text, "UTF-16LE", NULL);
    expect_encoded(windows, text, "CP1251", NULL);
    expect_encoded(ORDERS, text, "CP1251", "line 3 is not UTF-8 text");
    expect_encoded(windows, text, "UTF-8",
                   "it is UTF-8, but the contract's encoding is windows-1251");
    expect_encoded(windows, text, "UTF-16", "it is UTF-16LE, but");
    expect(ORDERS, HEADER "1,\xd0", "line 2 is not UTF-8");
    expect(ORDERS, "PK\3\4", "workbook");
}

static void characters_and_line_ends_survive_every_chunk_boundary(void **state G_GNUC_UNUSED)
{
    for (int shift = 0; shift < 22; shift++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_string_printf(text, "%*s\r\n" HEADER, shift, "");
        for (int id = 10000; id < 14000; id++)
            g_string_append_printf(text, "%d,Тверь,1\r\n", id);
        g_string_append(text, "10000,Oslo,1\r\n");
        expect_encoded(ORDERS, text->str, shift % 4 ? "UTF-8" : "UTF-16",
                       "line 4003: primaryKey (id): \"10000\" is a duplicate of line 3 of a.csv");
    }
}

static void doubtful_and_broken_files_name_the_cause(void **state G_GNUC_UNUSED)
{
    expect(ORDERS, "id;city;amount\n1;Oslo;1,234\n", "\"1,234\" is ambiguous");
    expect(ORDERS, "id;city;amount\n1;Oslo;1,5\n2;Oslo;2.5\n",
           "line 3: column \"amount\": \"2.5\" needs the decimal mark");
    expect("{'dialect': {'delimiter': ','}, " FIELDS "}", "id;city;amount\n", "separated by \";\"");
    expect(ORDERS, HEADER "1,Oslo,1,5\n", "line 2 has 4 cells where 3");
    expect(ORDERS, HEADER "1,Oslo,1\n2,Os", "line 3 has 2 cells");
    expect(ORDERS, HEADER "1,\"Oslo,1\n2,Oslo,1\n", "line 2, cell 2: a quote is never closed");
    expect(ORDERS, HEADER "1,\"Oslo,1\n2,\"Oslo\",1\n", "line 2, cell 2: a quote is out of place");
    expect(ORDERS, HEADER "1,Oslo ,1\n", "(with its spaces) is not among");
    expect(ORDERS, HEADER HEADER, "line 2 repeats the header");
    expect(ORDERS, "1,Oslo,9999\n" HEADER, "line 1 looks like a row");
    expect(ORDERS, "1,Oslo,1\n", "found no header");
    expect(ORDERS, "id,city,amount,ID\n", "columns 1 and 4");
    expect(ORDERS, "id,city,amout\n", "no column \"amount\"");
    expect(ORDERS, HEADER ",Oslo,1\n", "a value is required");
    expect(ORDERS, HEADER "7,Oslo,1\n007,Oslo,1\n", "duplicate of line 2");
    expect(ORDERS, HEADER "1.0,Oslo,1\n", "written as a float");
    expect(ORDERS, HEADER "1,Oslo,#DIV/0!\n", "spreadsheet's error");
    expect(ORDERS, "", "it is empty");
    g_autoptr(GString) with_nul = g_string_new(HEADER "1,Oslo,1");
    expect_bytes(ORDERS, g_string_append_c(with_nul, '\0'), "line 2 holds a NUL");
}

static void the_dialect_is_followed(void **state G_GNUC_UNUSED)
{
    expect("{'dialect': {'header': false}, " FIELDS "}", "1;Oslo;1600\n",
           "line 1: column \"amount\"");
    expect("{'dialect': {'headerRows': [2]}, " FIELDS "}", "a,b,c\n" HEADER "1,Oslo,1\n", NULL);
    expect("{'dialect': {'commentChar': '#', 'nullSequence': 'NULL', 'quoteChar': '~', "
           "'delimiter': ':'}, " FIELDS "}",
           "#id:city:amount\nid:city:amount\n# ~\n1:~Oslo~:NULL\n", NULL);
    expect("{'dialect': {'caseSensitiveHeader': true}, " FIELDS "}", "id,city,Amount\n",
           "no column \"amount\"");
    expect("{'schema': {'fieldsMatch': 'equal', 'fields': [{'name': 'a'}]}}", "a,b\n",
           "\"b\" is not in the contract");
    expect("{'schema': {'fieldsMatch': 'exact', 'fields': [{'name': 'a'}, {'name': 'b'}]}}",
           "b,a\n", "reorder");
    expect(ORDERS, "id,city,amount,\"Tax, RUB\"\n1, Oslo,1,1\n", "with its spaces");
}

static void every_type_takes_its_values_and_no_others(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"'type': 'integer'", "-123456789012345678901234567890", "1.5"},
        {"'type': 'integer'", "1 234 567", "12 34"},
        {"'type': 'number'", "-1.5E-3", "1.2.3"},
        {"'type': 'number'", "-INF", "n/a"},
        {"'type': 'number', 'decimalChar': ','", "1,234", "1.5"},
        {"'type': 'number', 'groupChar': ','", "12,34,567.5", "12,5"},
        {"'type': 'number', 'bareNumber': false", "€ 9.5 net", "9 of 10"},
        {"'type': 'number', 'bareNumber': false", "9.5 per man-hour", "9.5 RUB -"},
        {"'type': 'number', 'missingValues': ['n/a']", "n/a", ""},
        {"'type': 'boolean'", "TRUE", "yes"},
        {"'type': 'boolean', 'trueValues': ['да']", "да", "true"},
        {"'type': 'date'", "2024-02-29", "2026-02-29"},
        {"'type': 'date', 'format': '%d.%m.%Y'", "1.09.2026", "01.09.26"},
        {"'type': 'date', 'format': 'any'", "Sep 1, 2026", "01/02/2026"},
        {"'type': 'date', 'format': 'any'", "202691", "2026"},
        {"'type': 'date', 'format': 'any'", "1.9.988", "1.9.88"},
        {"'type': 'datetime', 'format': 'any'", "988/9/1 10:00", "988/9/31 10:00"},
        {"'type': 'time'", "23:59:59.5", "24:00:01"},
        {"'type': 'datetime'", "2026-09-01 12:00:00+03:00", "2026-09-01"},
        {"'type': 'datetime', 'format': '%Y%m%d %H:%M:%S.%f%z'", "20260901 01:02:03.4Z",
         "20260901"},
        {"'type': 'year'", "2026", "26"},
        {"'type': 'yearmonth'", "2026-12", "2026-13"},
        {"'type': 'duration'", "P1DT2H", "1 day"},
        {"'type': 'object'", "{}", "[]"},
        {"'type': 'array'", "[1]", "[1"},
        {"'type': 'list', 'itemType': 'integer'", "1,2", "1,b"},
        {"'type': 'geopoint'", "37.6, 55.7", "37.6, 95"},
        {"'type': 'geojson'", "\"{\"\"type\"\": \"\"Point\"\"}\"", "{}"},
        {"'type': 'string', 'format': 'email'", "a@example.org", "a.example.org"},
        {"'type': 'string', 'format': 'uri'", "s3://b/k", "b/k"},
        {"'type': 'string', 'format': 'binary'", "YQ==", "YQ="},
        {"'type': 'string', 'format': 'uuid'", "30313233-3435-3637-3839-616263646566", "3031"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect_cell(cases[i][0], cases[i][1], NULL);
        expect_cell(cases[i][0], cases[i][2], "\" is not a");
    }
}

static void constraints_hold_exactly_at_their_edges(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][4] = {
        {"'type': 'integer', 'constraints': {'maximum': 9007199254740992}", "9007199254740992",
         "9007199254740993", "above the maximum"},
        {"'type': 'integer', 'constraints': {'maximum': 1e3}", "1000", "1001", "above the maximum"},
        {"'type': 'number', 'constraints': {'minimum': -0.1}", "-0.10", "-0.10000000000000000001",
         "below the minimum"},
        {"'type': 'number', 'constraints': {'exclusiveMinimum': 0}", "1e-400", "-0.0", "not above"},
        {"'type': 'number', 'constraints': {'exclusiveMaximum': 1}", "0.9999", "NaN",
         "can't be compared"},
        {"'type': 'number', 'bareNumber': false, 'constraints': {'minimum': 0}", "$5", "($5)",
         "below"},
        {"'type': 'number', 'bareNumber': false, 'constraints': {'minimum': 0}", "$5",
         "\u20135 RUB", "below"},
        {"'type': 'number', 'decimalChar': ',', 'constraints': {'enum': [1.5]}", "1,50", "15",
         "not among"},
        {"'type': 'date', 'format': '%d.%m.%Y', 'constraints': {'minimum': '1969-12-31'}",
         "31.12.1969", "30.12.1969", "below"},
        {"'type': 'datetime', 'constraints': {'maximum': '2026-01-01T00:00:00Z'}",
         "2026-01-01T03:00:00+03:00", "2026-01-01T00:00:00.000000001", "above"},
        {"'constraints': {'maxLength': 2}", "да", "нет", "has length 3"},
        {"'constraints': {'minLength': 2}", "да", "я", "minLength"},
        {"'constraints': {'pattern': 'a|b+'}", "bb", "ab", "does not match"},
        {"'constraints': {'required': true}", "0", " ", "required"},
        {"'categories': [{'value': 'x', 'label': 'Ex'}]", "x", "Ex", "not among"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect_cell(cases[i][0], cases[i][1], NULL);
        expect_cell(cases[i][0], cases[i][2], cases[i][3]);
    }
}

static void what_a_plain_reader_would_see_otherwise_is_noted(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {HEADER "1,Oslo,1\n\n,,\n\"\",,\n", "skipped 2 rows whose cells are all empty"},
        {HEADER "1,Oslo,1\n\n,,\n", "line 4 of a.csv"},
        {HEADER "1,Oslo,\"1,234.5\"\n", "marks of thousands"},
        {HEADER "1 000,Oslo,1\n", "marks of thousands"},
        {"ID,city,Amount\n1,Oslo,1\n", "matched \"ID\", \"Amount\" in the header to \"id\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect(ORDERS, cases[i][0], NULL);
        if (!strstr(last_notes, cases[i][1]))
            fail_msg("%s: %s", cases[i][1], last_notes);
    }
    expect(ORDERS, HEADER "1,Oslo,1.5\n\n", NULL);
    assert_string_equal(last_notes, "");
    expect("{'dialect': {'skipBlankRows': false}, " FIELDS "}", HEADER ",,\n", "required");
}

static void a_pattern_is_bounded_in_memory_and_steps(void **state G_GNUC_UNUSED)
{
    g_autofree char *letters = g_strnfill(3 << 20, 'a');
    expect_cell("'constraints': {'pattern': '(.|\\\\n)*'}", letters, "32 MiB for a value");
    expect_cell("'constraints': {'pattern': '[\\\\s\\\\S]*'}", letters, NULL);
    letters[60] = '\0';
    expect_cell("'constraints': {'pattern': '(a+)+[bc]'}", letters, "10 million steps");
}

static void limits_are_refused(void **state G_GNUC_UNUSED)
{
    g_autofree char *letters = g_strnfill(MAX_ROW_BYTES + 1, 'x');
    g_autofree char *long_line = g_strconcat(HEADER, letters, NULL);
    expect(ORDERS, long_line, "line 2 is over the limit of 4 MiB");
    for (size_t i = 0; i < MAX_ROW_BYTES; i += 1000)
        letters[i] = '\n';
    g_autofree char *long_row = g_strconcat(HEADER "1,\"", letters, NULL);
    expect(ORDERS, long_row, "the row is over the limit");
    g_autofree char *commas = g_strnfill(LM_MAX_COLUMNS, ',');
    g_autofree char *wide = g_strconcat(HEADER, commas, NULL);
    expect(ORDERS, wide, "over 20000 cells");
}

static void keys_are_found_again_after_they_move_to_disk(void **state G_GNUC_UNUSED)
{
    enum {
        COUNT = 20000
    };
    LM_SCOPED_FD int scratch = open(g_get_tmp_dir(), O_RDONLY | O_DIRECTORY);
    g_autoptr(lm_key_set) keys = lm_key_set_new(scratch, 8192);
    g_autoptr(GString) key = g_string_new(NULL);
    struct lm_error err;
    for (uint32_t place = 1, earlier = 0; place <= 2 * COUNT; place++) {
        g_string_printf(key, "%u", place % COUNT);
        assert_int_equal(lm_key_set_add(keys, key, place, &earlier, &err), LM_OK);
        assert_int_equal(earlier, place > COUNT ? place - COUNT : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_of_saving_passes_and_finds_the_same_fault),
        cmocka_unit_test(encodings_are_read_or_named),
        cmocka_unit_test(characters_and_line_ends_survive_every_chunk_boundary),
        cmocka_unit_test(doubtful_and_broken_files_name_the_cause),
        cmocka_unit_test(keys_are_found_again_after_they_move_to_disk),
        cmocka_unit_test(the_dialect_is_followed),
        cmocka_unit_test(every_type_takes_its_values_and_no_others),
        cmocka_unit_test(constraints_hold_exactly_at_their_edges),
        cmocka_unit_test(what_a_plain_reader_would_see_otherwise_is_noted),
        cmocka_unit_test(a_pattern_is_bounded_in_memory_and_steps),
        cmocka_unit_test(limits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
