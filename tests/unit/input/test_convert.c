/* Text files as batches. Contracts and JSON Lines are written here with single quotes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <zstd.h>

#include "lakemount/format/compress.h"
#include "lakemount/input/input.h"
#include "lakemount/rows/text.h"

struct job {
    const char *path;     /* a.csv if NULL */
    const char *contract; /* may be NULL */
    const char *table;    /* "id:long|name:string", with ! after a required column; may be NULL */
};

static struct lm_field *parse_columns(const char *text)
{
    struct lm_field *root = lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    g_auto(GStrv) columns = g_strsplit(text, "|", -1);
    for (char **column = columns; *column; column++) {
        g_auto(GStrv) parts = g_strsplit_set(*column, ":!", -1);
        g_ptr_array_add(root->children,
                        lm_field_new(1, parts[0], parts[2] != NULL, lm_type_parse(parts[1])));
    }
    return root;
}

static void describe(const struct lm_field *field, GString *out)
{
    for (size_t i = 0; i < field->children->len; i++) {
        const struct lm_field *child = lm_field_at(field, i);
        g_autofree char *type = lm_type_name(child->type);
        g_string_append_printf(out, "%s%s:%s", i ? "|" : "", child->name, type);
        if (child->children->len > 0) {
            describe(child, g_string_append_c(out, '<'));
            g_string_append_c(out, '>');
        }
    }
}

struct output {
    struct lm_text_options options;
    GString *text;
};

static enum lm_code print_rows(void *context, const struct lm_vector *batch,
                               struct lm_error *err G_GNUC_UNUSED)
{
    struct output *output = context;
    for (size_t row = 0; row < batch->length; row++)
        lm_text_append_row(&output->options, batch, row, output->text);
    return LM_OK;
}

/* The columns on a line, the rows as CSV and a line for each note; or the refusal. */
static char *convert(struct job job, struct lm_bytes bytes)
{
    const char *path = job.path ?: "a.csv";
    g_autofree char *json = g_strdelimit(g_strdup(job.contract ?: "{}"), "'", '"');
    g_autoptr(lm_contract) contract = NULL;
    struct lm_error err;
    if (job.contract && lm_contract_parse(json, &contract, &err) != LM_OK)
        fail_msg("%s", err.text);
    g_autoptr(lm_field) table = job.table ? parse_columns(job.table) : NULL;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    struct lm_input_options options = {.contract = contract, .table = table, .notes = notes};
    g_autoptr(lm_inference) inference = lm_inference_new(&options);
    if (!table && lm_inference_add_file(inference, path, lm_memory_source(&bytes), &err) != LM_OK)
        return g_strconcat("refused ", err.text, NULL);
    g_autoptr(lm_field) columns = lm_inference_columns(inference);
    g_autoptr(lm_row_checker) checker = contract ? lm_row_checker_new(contract, -1) : NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    describe(columns, text);
    struct output output = {{LM_TEXT_CSV, columns, false}, g_string_append_c(text, '\n')};
    if (lm_input_read(&options, path, lm_memory_source(&bytes), columns, checker,
                      (struct lm_batch_sink){print_rows, &output}, &err) != LM_OK)
        return g_strconcat("refused ", err.text, NULL);
    for (size_t i = 0; i < notes->len; i++)
        g_string_append_printf(text, "note %s\n", (char *)notes->pdata[i]);
    return g_strdup(text->str);
}

/* pattern may have * in it. */
static void expect_bytes(struct job job, struct lm_bytes bytes, const char *pattern)
{
    g_autofree char *result = convert(job, bytes);
    if (!g_pattern_match_simple(pattern, result))
        fail_msg("%.300s\nwanted: %.600s\ngot: %.600s", (const char *)bytes.data, pattern, result);
}

static void expect(struct job job, const char *text, const char *pattern)
{
    g_autofree char *copy = g_strdup(text);
    if (job.path && g_str_has_suffix(job.path, ".jsonl"))
        g_strdelimit(copy, "'", '"');
    expect_bytes(job, (struct lm_bytes){copy, strlen(copy)}, pattern);
}

#define CSV ((struct job){0})
#define TSV ((struct job){.path = "a.tsv"})
#define JSONL ((struct job){.path = "a.jsonl"})
#define INTO(columns) ((struct job){.table = (columns)})
#define FIELD(json) ((struct job){.contract = "{'schema': {'fields': [{'name': 'v', " json "}]}}"})

static void types_come_from_every_value(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"1\n-2\n", "long\n1\n-2\n"},
        {"00123\n5\n", "string\n00123\n5\nnote *because of \"00123\" on line 2 of a.csv*"},
        {"+79161234567\n", "string\n+79161234567\n"},
        {"12.50\n3\n", "decimal(18, 2)\n12.50\n3.00\n"},
        {"9223372036854775807\n", "long\n9223372036854775807\n"},
        {"9223372036854775808\n", "decimal(38, 0)\n9223372036854775808\n"},
        {"0.30000000000000004\n1.5\n", "double\n0.30000000000000004\n1.5\n"},
        {"0.12345678901234567\n1.5\n", "decimal(38, 17)\n0.12345678901234567\n1.5000*"},
        {"1e-05\nNaN\n-inf\n", "double\n1e-05\nNaN\n-Infinity\n"},
        {"9007199254740993\nNaN\n", "string\n9007199254740993\nNaN\nnote *"},
        {"12E3\n7\n", "string\n12E3\n7\nnote *"},
        {"192.168.100.200\n", "string\n192.168.100.200\nnote *"},
        {"\"1,2\"\n", "string\n\"1,2\"\nnote *"},
        {"\"1,234.5\"\n", "decimal(18, 1)\n1234.5\nnote *thousands*"},
        {"TRUE\nfalse\n", "boolean\ntrue\nfalse\n"},
        {"2026/09/01\n30.09.2026\n1 Sep 2026\n", "date\n2026-09-01\n2026-09-30\n2026-09-01\n"},
        {"01/02/2026\n13/02/2026\n", "date\n2026-02-01\n2026-02-13\n"},
        {"01/02/2026\n2/13/2026\n", "date\n2026-01-02\n2026-02-13\n"},
        {"2026-09-01\n2026-02-30\n", "string\n*note *\"2026-02-30\" on line 3*"},
        {"2024.10.1\n2025.1.3\n", "string\n2024.10.1\n2025.1.3\n"},
        {"2024.10.01\n", "date\n2024-10-01\n"},
        {"1\n\"\"\n\n3\n", "long\n1\n\n3\nnote skipped 1 row*"},
        {"1.2.345\n", "string\n1.2.345\n"},
        {"2026-09-01\n2026-09-01 1:05 PM\n",
         "timestamp\n2026-09-01T00:00:00.000000\n2026-09-01T13:05:00.000000\n"},
        {"2026-09-01T03:00:00+0300\n", "timestamptz\n2026-09-01T00:00:00.000000+00:00\n"},
        {"2026-09-01T00:00:00.000000001\n", "timestamp_ns\n2026-09-01T00:00:00.000000001\n"},
        {"2026-09-01T00:00Z\n2026-09-01T00:00\n", "string\n*note *"},
        {"14:30:00\n", "time\n14:30:00.000000\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("v\n", cases[i][0], NULL);
        g_autofree char *pattern = g_strconcat("v:", cases[i][1], NULL);
        expect(CSV, text, pattern);
    }
}

static void a_contract_gives_types_and_spellings(void **state G_GNUC_UNUSED)
{
    expect(FIELD("'type': 'integer'"), "v\n00123\n", "v:long\n123\n");
    expect(FIELD("'type': 'string'"), "V\n12\n", "v:string\n12\nnote matched*");
    expect(FIELD("'type': 'number'"), "v\n12\n", "v:double\n12.0\n");
    expect(FIELD("'type': 'number', 'decimalChar': ','"), "v\n\"1,234\"\n",
           "v:decimal(18, 3)\n1.234\n");
    expect(FIELD("'type': 'number', 'bareNumber': false, 'missingValues': ['n/a']"),
           "v\n($5.25)\nn/a\n", "v:decimal(18, 2)\n-5.25\n\n");
    expect(FIELD("'type': 'date', 'format': '%m/%d/%Y'"), "v\n01/02/2026\n",
           "v:date\n2026-01-02\n");
    expect(FIELD("'type': 'datetime', 'format': '%d-%b-%y %I.%M.%S.%f %p'"),
           "v\n01-SEP-26 01.30.00.123 PM\n01-SEP-26 12.30.00.5 AM\n",
           "v:timestamp\n2026-09-01T13:30:00.123000\n2026-09-01T00:30:00.500000\n");
    expect(FIELD("'type': 'boolean', 'trueValues': ['Y'], 'falseValues': ['N']"), "v\nY\nN\n",
           "v:boolean\ntrue\nfalse\n");
    expect(FIELD("'type': 'number', 'constraints': {'maximum': 5}"), "v\n5.0\n5.1\nx\n",
           "refused a.csv: line 3: column \"v\": \"5.1\" is above the maximum 5*");
    expect(FIELD("'type': 'integer', 'constraints': {'unique': true}"), "v\n7\n007\n",
           "refused a.csv: line 3: unique (v): \"7\" is a duplicate of line 2 of a.csv*");
    expect((struct job){.contract = "{'encoding': 'cp1251'}"}, "v\n\xe4\xe0\n", "v:string\nда\n");
    expect((struct job){.path = "k=7/a.csv",
                        .contract = "{'schema': {'fields': [{'name': 'v'}, "
                                    "{'name': 'k', 'type': 'integer'}]}}"},
           "v\nx\n", "v:string|k:long\nx,7\n");
}

static void files_as_people_save_them_give_the_same_table(void **state G_GNUC_UNUSED)
{
    static const char *const ways[] = {
        "id,day,amount\n1,2026-09-30,1234.50\n2,2026-09-01,\n",
        "\ufeffid;day;amount\r\n1;30.09.2026;1.234,50\r\n;;\r\n2;01.09.2026;\r\n\r\n",
        "Orders;;\n\nid;day;amount;\n1;30/09/2026;1\u00a0234,50;\n2;01/09/2026;;",
        "Orders\nid,day,amount\n1,30 Sep 2026,\"1,234.50\"\n2,1 Sep 2026,\n",
        "sep=|\nid|day|amount\r1|2026/09/30|1234.50\r2|2026/09/01|\r",
        "id, day, amount\n1, 2026-09-30, 1234.50\n2, 2026-09-01, \n",
        ",,,\n,\"id\",\"day\",\"amount\"\n,\"1\",9/30/2026,\"1234.50\"\n,2,\"9/1/2026\",\"\"\n",
    };
#define COLUMNS "id:long|day:date|amount:decimal(18, 2)"
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        expect(CSV, ways[i], COLUMNS "\n1,2026-09-30,1234.50\n2,2026-09-01,\n*");
        expect(INTO(COLUMNS), ways[i], COLUMNS "\n1,2026-09-30,1234.50\n2,2026-09-01,\n*");
    }
}

static void nothing_is_rounded_cut_or_guessed(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"v:decimal(4, 2)", "1.0051", "can't be held exactly"},
        {"v:decimal(4, 2)", "100", "can't be held exactly"},
        {"v:int", "2147483648", "can't be held exactly"},
        {"v:long", "1.5", "can't be held exactly"},
        {"v:long", "1.000", "is ambiguous"},
        {"v:float", "16777217", "can't be held exactly"},
        {"v:double", "9007199254740993", "can't be held exactly"},
        {"v:double", "1e-400", "can't be held exactly"},
        {"v:double", "n/a", "is not of the type double"},
        {"v:date", "01/02/2026", "is ambiguous"},
        {"v:date", "2026-09-01 12:00", "can't be held exactly"},
        {"v:timestamp", "2026-09-01T00:00:00.0000001", "can't be held exactly"},
        {"v:timestamp", "2026-09-01T00:00Z", "has a time zone"},
        {"v:time", "23:59:60", "can't be held exactly"},
        {"v:fixed[2]", "abcdef", "has the wrong length"},
        {"v:binary", "xyz", "is not of the type binary"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat("v\n", cases[i][1], NULL);
        g_autofree char *pattern = g_strdup_printf(
            "refused a.csv: line 2: column \"v\": \"%s\" %s*", cases[i][1], cases[i][2]);
        expect(INTO(cases[i][0]), text, pattern);
    }
    expect(INTO("v:double"), "v\n1.000000000000000056e-01\n-0.0\n", "*\n0.1\n-0.0\n");
    expect(INTO("v:long"), "v\n7.0\n", "*\n7\n");
    expect(CSV, "v\n13/01/2026\n01/13/2026\n", "refused *line 3*the other way round*");
    expect(CSV, "a;v\nx;1.234\n", "refused *\"1.234\" is ambiguous*");
    expect(CSV, "1,2026-09-01\n2,2026-09-02\n", "refused *line 1 looks like a row*");
    expect(CSV, ",v\n0,x\n", "refused *line 2: column 1 holds \"0\", but has no name*");
    expect(CSV, "v,V\n1,2\n", "refused *columns 1 and 2*");
    expect(CSV, "k,v\na,1\nTotal,1\n", "*note line 3 of a.csv looks like a row of totals*");
    expect(INTO("id:long|amount:long"), "id,amout\n1,2\n", "refused *did you mean \"amount\"*");
    expect(INTO("id:long!|v:long"), "id,v\n,2\n", "refused *line 2: column \"id\"*requires*");
    expect((struct job){.path = "k=null/b=abcd/a.csv", .table = "v:int|k:date|b:binary"}, "v\n1\n",
           "*\n1,,69b71d\n");
    expect(INTO("id:long|v:long"), "id\n1\n", "*\n1,\nnote null where a file lacks*\"v\"\n");
}

static void exports_keep_their_meaning_or_get_a_note(void **state G_GNUC_UNUSED)
{
    expect(CSV, "firm;sold;v\n552 100 554;552 100 554;1 234,50\n542 065 479;7;3,00\n",
           "firm:string|sold:long|*\n552 100 554,552100554,1234.50\n*");
    expect(CSV, "ip;v\n192.168.100.200;1.234,50\n", "ip:string|*\n192.168.100.200,1234.50\n*");
    expect(INTO("v:boolean"), "v\nt\nf\n", "*\ntrue\nfalse\n");
    expect(INTO("v:long"), "v\n1.2E+03\n1.23457E+15\n", "*note *cut their digits*line 3*");
    expect(TSV, "k\tv\na\t1.234\n", "*\na,1.234\nnote *with a decimal point*");
    expect(CSV, "k,n,v\nTotalEnergies,x,1\n,Total,1\n", "*note line 3 *a row of totals*");
    struct job decorated = FIELD("'type': 'number', 'bareNumber': false");
    expect(decorated, "v\n12.50 CR\n", "refused *line 2*ends in a sign*");
    expect(decorated, "v\n0012J\n", "refused *line 2*ends in a sign*");
    expect(decorated, "v\n12.50 IDR\n5A\n", "*\n12.50\n5.00\n");
}

static void null_is_told_from_the_empty_string(void **state G_GNUC_UNUSED)
{
    expect(CSV, "a,b\n\"\",\"x\r\ny\"\n, z \n", "*\n\"\",\"x\r\ny\"\n, z \n");
    expect(INTO("a:long|b:string"), "a,b\n,\n1,x\n", "*\n,\n1,x\nnote kept 1 row*");
    expect(INTO("a:long|b:string"), "a,b\r\n,\r\n1,x\r\n", "*string\n1,x\nnote skipped 1 row*");
    expect(CSV, "\"a\",\"b\"\n\"1\",\"\"\n", "*\n1,\"\"\nnote read \"\" as the empty string*");
    expect(TSV, "a\tb\r\n\\N\tx\\ty\r\n", "*\n,x\ty\n");
    expect((struct job){.contract = "{'schema': {'missingValues': ['', 'NA']}}"},
           "a,b\n1,\"\"\n NA,NA\n2,x\n\"\",x\n", "a:long|b:string\n1,\"\"\n,\n2,x\n,x\n");
    expect(TSV, "a\tb\n\\N\t\nC:\\\\new\t\"x\"\\n\n", "*\n,\"\"\nC:\\new,\"\"\"x\"\"\n\"\n");
    expect(TSV, "a\tb\nC:\\Users\\new\t\"x\"\"y\"\nz\t\n", "*\nC:\\Users\\new,\"x\"\"y\"\nz,\n");
    expect(TSV, "a\tb\nC:\\new\tx\n", "*note read backslashes as the escapes*");
}

static void json_lines_give_nested_columns(void **state G_GNUC_UNUSED)
{
    expect(JSONL,
           "{'id': 1, 'code': '12', 's': {'day': '2026-09-01'}, 'l': [1.5, 'NaN']}\n\n"
           "{'s': {'n': true}, 'id': 2, 'l': [], 'x': '\\ud83d\\ude00'}\r\n",
           "id:long|code:string|s:struct<day:date|n:boolean>|l:list<element:double>|x:string\n"
           "1,12,\"{\"\"day\"\":\"\"2026-09-01\"\",\"\"n\"\":null}\",\"[1.5,\"\"NaN\"\"]\",\n"
           "2,,\"{\"\"day\"\":null,\"\"n\"\":true}\",[],😀\n");
    expect(JSONL, "{'v': [1]}\n{'v': 2}\n", "v:string\n[1]\n2\nnote *");
    expect(JSONL, "{'v': 1}\n{'v': 1,}\n",
           "refused a.jsonl: line 2: the JSON has \"}\" where a key*");
    expect(JSONL, "{'v': 1, 'v': 2}\n", "refused *line 1: column \"v\" is given twice*");
    expect(JSONL, "{'v': '\\ud83d'}\n", "refused *an escape that stands for a character*");
    expect(JSONL, "[{'v': 1}]\n", "refused *one object on each line*");
}

static void compressed_files_are_read_whole_or_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) gzip = g_string_new(NULL);
    lm_gzip("v\n1\n", 4, gzip);
    lm_gzip("2\n", 2, gzip);
    struct job job = {.path = "a.csv.gz"};
    expect_bytes(job, (struct lm_bytes){gzip->str, gzip->len}, "v:long\n1\n2\n");
    expect_bytes(job, (struct lm_bytes){gzip->str, gzip->len - 1}, "refused *cut short*");
    char zstd[100];
    size_t length = ZSTD_compress(zstd, sizeof zstd, "{\"v\":1}", 7, 1);
    job.path = "a.jsonl.zst";
    expect_bytes(job, (struct lm_bytes){zstd, length}, "v:long\n1\n");
    expect_bytes(job, (struct lm_bytes){zstd, length - 1}, "refused *cut short*");
}

static void many_chunks_keep_their_order_and_their_line_numbers(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new("id,memo,amount\n");
    g_autoptr(GString) expected = g_string_new("id:long|memo:string|amount:decimal(18, 3)\n");
    for (int id = 0; id < 60000; id++) {
        g_string_append_printf(text, "%d,\"é\"\"\r\n,\",\"1,500\"\r\n", id);
        g_string_append_printf(expected, "%d,\"é\"\"\r\n,\",1.500\n", id);
    }
    g_string_append(text, "-1,,\"0,5\"\n");
    struct job job = {.contract = "{'schema': {'fields': [{'name': 'amount', 'type': 'number'}]}}"};
    expect(job, text->str, g_string_append(expected, "-1,,0.500\nnote *")->str);
    expect(job, g_string_append(text, "1,2,x\n")->str, "refused a.csv: line 120003: *");
}

/* A column's first numbers take the long way, and those like them a shortcut. */
static void numbers_of_every_length_keep_their_digits(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new("v\n");
    g_autoptr(GString) rows = g_string_new("v:decimal(38, 9)\n");
    for (int i = 0; i < 4 * 100; i++) {
        const char *sign = i / 100 % 2 ? "-" : "";
        int whole = i % 10 + 1;
        int decimals = i / 10 % 10;
        g_string_append_printf(text, "%s%.*s%.*s\n", sign, whole, "9081726354",
                               decimals + (decimals > 0), ".102938475");
        g_string_append_printf(rows, "%s%.*s.%.*s%.*s\n", sign, whole, "9081726354", decimals,
                               "102938475", 9 - decimals, "000000000");
    }
    expect(INTO("v:decimal(38, 9)"), text->str, rows->str);
    expect(CSV, "v\n1.5\n2.5\n3.25\n4.25\n", "v:decimal(18, 2)\n1.50\n2.50\n3.25\n4.25\n");
    for (const char *const *odd = (const char *[]){"012", "12.", "1-2", "1:2", "1/2", "-", NULL};
         *odd; odd++) {
        g_autofree char *mixed = g_strdup_printf("v\n123\n123\n1.2\n1.2\n12\n12\n%s\n", *odd);
        expect(CSV, mixed, "v:string\n*");
    }
    expect(INTO("v:long"), "v\n1.0\n1.5\n", "refused *line 3*");
}

static void keys_are_checked_against_the_table(void **state G_GNUC_UNUSED)
{
    g_autoptr(lm_contract) contract = NULL;
    struct lm_error err;
    assert_int_equal(lm_contract_parse("{\"schema\": {\"primaryKey\": \"v\", \"fields\": "
                                       "[{\"name\": \"v\", \"type\": \"integer\"}]}}",
                                       &contract, &err),
                     LM_OK);
    g_autoptr(lm_row_checker) checker = lm_row_checker_new(contract, -1);
    g_autoptr(lm_field) columns = parse_columns("v:int");
    LM_SCOPED struct lm_vector *rows = lm_vector_for_field(columns, 2);
    for (; rows->length < 2; rows->length++)
        lm_vector_append_integer(rows->children[0], 7);
    struct lm_checked_batch batch = {.columns = columns, .rows = rows, .first_row = 10};
    assert_int_equal(lm_check_keys(checker, &batch, &err), LM_OK);
    batch.path = "a.parquet";
    assert_int_equal(lm_check_keys(checker, &batch, &err), LM_INVALID);
    assert_non_null(strstr(err.text, "row 11: primaryKey (v): \"7\" is a duplicate of a row that"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_come_from_every_value),
        cmocka_unit_test(a_contract_gives_types_and_spellings),
        cmocka_unit_test(files_as_people_save_them_give_the_same_table),
        cmocka_unit_test(nothing_is_rounded_cut_or_guessed),
        cmocka_unit_test(exports_keep_their_meaning_or_get_a_note),
        cmocka_unit_test(null_is_told_from_the_empty_string),
        cmocka_unit_test(json_lines_give_nested_columns),
        cmocka_unit_test(compressed_files_are_read_whole_or_refused),
        cmocka_unit_test(many_chunks_keep_their_order_and_their_line_numbers),
        cmocka_unit_test(numbers_of_every_length_keep_their_digits),
        cmocka_unit_test(keys_are_checked_against_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
