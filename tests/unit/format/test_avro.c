#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/format/avro/reader.h"
#include "lakemount/format/avro/writer.h"

enum {
    RECORDS = 3000
};

static struct lm_error err;

static const char schema[] =
    "{'type':'record','name':'r','fields':["
    "{'name':'flag','type':'boolean'},{'name':'ratio','type':['float','null']},"
    "{'name':'tags','type':{'type':'map','values':{'type':'array','items':['null','double']}}},"
    "{'name':'id','type':{'type':'fixed','name':'four','size':4}},{'name':'again','type':'four'},"
    "{'name':'kind','type':{'type':'enum','name':'e','symbols':['a','b']}},"
    "{'name':'inner','type':['null',{'type':'record','name':'i','fields':["
    "{'name':'padding','type':'bytes'},{'name':'text','type':'string','field-id':7}]}]},"
    "{'name':'number','type':'long'}]}";

static const struct lm_avro_wanted wanted[] = {{1, "count", "number", 0},
                                               {2, "inner", NULL, 0},
                                               {7, "renamed", NULL, 2},
                                               {3, "ratio", NULL, 0},
                                               {4, "absent", NULL, 0}};

static struct lm_avro_writer *new_writer(const char *quoted)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    struct lm_avro_writer *writer = NULL;
    assert_int_equal(lm_avro_writer_new(text, &writer, &err), LM_OK);
    return writer;
}

static void fill(struct lm_avro_slot row, GRand *random)
{
    char text[200];
    g_snprintf(text, sizeof text, "%0*u", g_rand_int_range(random, 4, 150), g_rand_int(random));
    lm_avro_set_integer(lm_avro_slot(row, "flag"), g_rand_boolean(random));
    lm_avro_set_integer(lm_avro_slot(row, "kind"), g_rand_boolean(random));
    lm_avro_set_bytes(lm_avro_slot(row, "again"), text, 4);
    if (g_rand_boolean(random))
        lm_avro_set_real(lm_avro_slot(row, "ratio"), g_rand_double(random));
    for (int i = g_rand_int_range(random, 0, 3); i > 0; i--) {
        struct lm_avro_slot pair = lm_avro_slot_append(lm_avro_slot(row, "tags"));
        lm_avro_set_text(lm_avro_slot(pair, "key"), i == 1 ? "one" : "two");
        lm_avro_slot_append(lm_avro_slot(pair, "value"));
        lm_avro_set_real(lm_avro_slot_append(lm_avro_slot(pair, "value")), i);
    }
    if (g_rand_boolean(random))
        lm_avro_set_text(lm_avro_slot(lm_avro_slot(row, "inner"), "text"), text);
    uint64_t high = g_rand_int(random);
    uint64_t bits = (high << 32 | 1) >> g_rand_int_range(random, 0, 64);
    lm_avro_set_integer(lm_avro_slot(row, "number"), (int64_t)(high & 1 ? ~bits : bits));
}

static GString *random_file(void)
{
    g_autoptr(lm_avro_writer) writer = new_writer(schema);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int i = 0; i < RECORDS; i++) {
        fill(lm_avro_begin(writer), random);
        assert_int_equal(lm_avro_append(writer, &err), LM_OK);
    }
    return lm_avro_finish(writer);
}

static avro_value_t field_of(avro_value_t record, const char *name)
{
    avro_value_t field;
    assert_int_equal(avro_value_get_by_name(&record, name, &field, NULL), 0);
    avro_value_t branch = field;
    if (avro_value_get_type(&field) == AVRO_UNION)
        avro_value_get_current_branch(&field, &branch);
    return branch;
}

static void assert_same(avro_value_t theirs, const struct lm_avro_value *ours)
{
    avro_value_t field = field_of(theirs, "number");
    int64_t number = 0;
    avro_value_get_long(&field, &number);
    assert_int_equal(ours[0].integer, number);

    field = field_of(theirs, "ratio");
    float ratio = 0;
    assert_int_equal(ours[3].kind == LM_AVRO_FLOAT, avro_value_get_type(&field) == AVRO_FLOAT);
    if (ours[3].kind == LM_AVRO_FLOAT)
        avro_value_get_float(&field, &ratio);
    assert_true(ours[3].real == ratio);

    field = field_of(theirs, "inner");
    assert_int_equal(ours[2].kind == LM_AVRO_NULL, avro_value_get_type(&field) == AVRO_NULL);
    assert_int_equal(ours[4].kind, LM_AVRO_NULL);
    if (ours[2].kind == LM_AVRO_NULL)
        return;
    field = field_of(field, "text");
    const char *text = NULL;
    avro_value_get_string(&field, &text, NULL);
    assert_int_equal(ours[2].length, strlen(text));
    assert_memory_equal(ours[2].bytes, text, strlen(text));
}

static void the_plan_agrees_with_avro_c(void **state)
{
    (void)state;
    g_autoptr(GString) file = random_file();
    g_autoptr(lm_avro_reader) reader = NULL;
    assert_int_equal(
        lm_avro_open(file->str, file->len, wanted, G_N_ELEMENTS(wanted), &reader, &err), LM_OK);
    assert_int_equal(lm_avro_count(reader), RECORDS);

    avro_file_reader_t reference = NULL;
    assert_int_equal(
        avro_file_reader_fp(fmemopen(file->str, file->len, "r"), "file", 1, &reference), 0);
    avro_schema_t parsed = avro_file_reader_get_writer_schema(reference);
    avro_value_iface_t *class = avro_generic_class_from_schema(parsed);
    avro_value_t record;
    avro_generic_value_new(class, &record);
    for (int i = 0; i < RECORDS; i++) {
        struct lm_avro_value values[G_N_ELEMENTS(wanted)];
        assert_int_equal(lm_avro_next(reader, values, &err), LM_OK);
        assert_int_equal(avro_file_reader_read_value(reference, &record), 0);
        assert_same(record, values);
    }
    assert_false(lm_avro_may_be_cut(reader));
    avro_value_decref(&record);
    avro_value_iface_decref(class);
    avro_schema_decref(parsed);
    avro_file_reader_close(reference);
}

static void a_copy_encodes_to_the_same_bytes(void **state)
{
    (void)state;
    g_autoptr(GString) file = random_file();
    g_autoptr(lm_avro_writer) writer = new_writer(schema);
    g_autoptr(lm_avro_reader) reader = NULL;
    g_autoptr(GString) before = g_string_new(NULL);
    assert_int_equal(lm_avro_open(file->str, file->len, NULL, 0, &reader, &err), LM_OK);
    for (int i = 0; i < RECORDS; i++) {
        assert_int_equal(lm_avro_next(reader, NULL, &err), LM_OK);
        struct lm_avro_value record = lm_avro_record(reader);
        g_string_append_len(before, (const char *)record.bytes, (gssize)record.length);
        lm_avro_set_copy(lm_avro_begin(writer), &record, NULL);
        assert_int_equal(lm_avro_append(writer, &err), LM_OK);
    }
    g_autoptr(GString) copy = lm_avro_finish(writer);
    g_autoptr(lm_avro_reader) again = NULL;
    assert_int_equal(lm_avro_open(copy->str, copy->len, NULL, 0, &again, &err), LM_OK);
    for (size_t offset = 0; offset < before->len;) {
        assert_int_equal(lm_avro_next(again, NULL, &err), LM_OK);
        struct lm_avro_value record = lm_avro_record(again);
        assert_memory_equal(record.bytes, before->str + offset, record.length);
        offset += record.length;
    }
}

static void a_file_cut_between_blocks_looks_cut(void **state)
{
    (void)state;
    g_autoptr(GString) file = random_file();
    const char *marker = file->str + file->len - 16;
    const char *first = memmem(file->str, file->len, marker, 16);
    const char *second = memmem(first + 1, (size_t)(marker - first), marker, 16);
    g_autoptr(lm_avro_reader) reader = NULL;
    size_t length = (size_t)(second + 16 - file->str);
    assert_int_equal(lm_avro_open(file->str, length - 1, NULL, 0, &reader, &err), LM_CORRUPT);
    assert_int_equal(lm_avro_open(file->str, length, NULL, 0, &reader, &err), LM_OK);
    for (size_t i = 0; i < lm_avro_count(reader); i++)
        assert_int_equal(lm_avro_next(reader, NULL, &err), LM_OK);
    assert_true(lm_avro_may_be_cut(reader));
}

static void arrays_may_count_their_blocks_negatively(void **state)
{
    (void)state;
    static const char text[] = "{\"type\":\"array\",\"items\":\"int\"}";
    static const uint8_t bytes[] = {3, 4, 2, 4, 2, 6, 0};
    struct lm_avro_schema *parsed = NULL;
    assert_int_equal(lm_avro_schema_parse(text, strlen(text), &parsed, &err), LM_OK);
    struct lm_avro_cursor cursor = {bytes, bytes + sizeof bytes, NULL};
    struct lm_avro_value array;
    lm_avro_read(&cursor, parsed->root, &array);
    assert_int_equal(array.length, sizeof bytes);
    struct lm_avro_members items = lm_avro_members(&array);
    int64_t digits = 0;
    for (struct lm_avro_value item; lm_avro_members_next(&items, &item);)
        digits = digits * 10 + item.integer;
    assert_int_equal(digits, 123);
    lm_avro_schema_free(parsed);
}

static void append_long(GString *out, uint64_t magnitude)
{
    uint64_t zigzag = magnitude << 1;
    for (; zigzag >= 0x80; zigzag >>= 7)
        g_string_append_c(out, (char)(zigzag | 0x80));
    g_string_append_c(out, (char)zigzag);
}

static void statistics_of_every_width_are_skipped_exactly(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        bool has_bytes = round % 2;
        g_autofree char *text = g_strdup_printf(
            "{\"type\":\"array\",\"items\":{\"type\":\"record\",\"name\":\"pair\",\"fields\":["
            "{\"name\":\"key\",\"type\":\"int\"},{\"name\":\"value\",\"type\":\"%s\"}]}}",
            has_bytes ? "bytes" : "long");
        struct lm_avro_schema *parsed = NULL;
        assert_int_equal(lm_avro_schema_parse(text, strlen(text), &parsed, &err), LM_OK);

        g_autoptr(GString) encoded = g_string_new(NULL);
        int count = g_rand_int_range(random, 1, 40);
        append_long(encoded, count);
        while (count-- > 0) {
            append_long(encoded, 1U << g_rand_int_range(random, 0, 15));
            int width = g_rand_int_range(random, 0, has_bytes ? 70 : 63);
            append_long(encoded, has_bytes ? (uint64_t)width : UINT64_C(1) << width);
            while (has_bytes && width-- > 0)
                g_string_append_c(encoded, (char)g_rand_int(random));
        }
        append_long(encoded, 0);

        g_autofree uint8_t *bytes = g_memdup2(encoded->str, encoded->len);
        struct lm_avro_cursor cursor = {bytes, bytes + encoded->len, NULL};
        struct lm_avro_value array;
        lm_avro_read(&cursor, parsed->root, &array);
        assert_null(cursor.fault);
        assert_int_equal(array.length, encoded->len);
        lm_avro_schema_free(parsed);
    }
}

static void a_value_that_does_not_fit_fails_its_record(void **state)
{
    (void)state;
    g_autoptr(lm_avro_writer) writer = new_writer(schema);
    lm_avro_set_text(lm_avro_slot(lm_avro_begin(writer), "number"), "one");
    assert_int_equal(lm_avro_append(writer, &err), LM_CORRUPT);
    lm_avro_set_integer(lm_avro_slot(lm_avro_slot(lm_avro_begin(writer), "absent"), "x"), 1);
    assert_int_equal(lm_avro_append(writer, &err), LM_CORRUPT);
    lm_avro_set_text(lm_avro_slot(lm_avro_begin(writer), "id"), "three");
    assert_int_equal(lm_avro_append(writer, &err), LM_CORRUPT);
    lm_avro_begin(writer);
    assert_int_equal(lm_avro_append(writer, &err), LM_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plan_agrees_with_avro_c),
        cmocka_unit_test(a_copy_encodes_to_the_same_bytes),
        cmocka_unit_test(a_file_cut_between_blocks_looks_cut),
        cmocka_unit_test(statistics_of_every_width_are_skipped_exactly),
        cmocka_unit_test(arrays_may_count_their_blocks_negatively),
        cmocka_unit_test(a_value_that_does_not_fit_fails_its_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
