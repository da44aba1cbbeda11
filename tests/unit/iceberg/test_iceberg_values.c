#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "iceberg/snapshot/manifest_schema.h"
#include "iceberg/snapshot/manifest_write.h"

static struct lm_error err;

static struct lm_value value_of(const char *type, const char *text)
{
    struct lm_value value = {0};
    if (text && lm_value_parse(lm_type_parse(type), text, &value, &err) != LM_OK)
        fail_msg("%s", err.text);
    return value;
}

static char *partition_of(const char *type, const char *transform, const char *text,
                          char *(*spell)(const struct lm_spec *, const struct lm_value *))
{
    struct lm_field *column = lm_field_new(1, "c", false, lm_type_parse(type));
    struct lm_spec *spec = lm_spec_new(0);
    assert_int_equal(lm_spec_add(spec, column, "c", transform, &err), LM_OK);
    struct lm_value source = value_of(type, text);
    struct lm_value result;
    assert_int_equal(lm_transform_apply(spec->fields, &source, &result, &err), LM_OK);
    char *spelled = spell(spec, &result);
    lm_value_clear(&source);
    lm_value_clear(&result);
    lm_spec_free(spec);
    lm_field_free(column);
    return spelled;
}

/* The vectors of the specification's appendix B. */
static void buckets_use_the_specified_hashes(void **state)
{
    (void)state;
    static const struct {
        const char *type;
        const char *text;
        int32_t hash;
    } cases[] = {
        {"int", "34", 2017239379},
        {"long", "34", 2017239379},
        {"decimal(9,2)", "14.20", -500754589},
        {"date", "2017-11-16", -653330422},
        {"time", "22:31:08", -662762989},
        {"timestamp", "2017-11-16T22:31:08", -2047944441},
        {"timestamp", "2017-11-16T22:31:08.000001", -1207196810},
        {"timestamptz", "2017-11-16T14:31:08-08:00", -2047944441},
        {"timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810},
        {"string", "iceberg", 1210000089},
        {"uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340},
        {"fixed[4]", "AAECAw==", -188683207},
        {"binary", "AAECAw==", -188683207},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path =
            partition_of(cases[i].type, "bucket[2147483647]", cases[i].text, lm_partition_path);
        g_autofree char *expected = g_strdup_printf("c=%d", cases[i].hash & INT32_MAX);
        assert_string_equal(path, expected);
    }
}

static void transforms_round_down_and_paths_are_escaped(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"int", "truncate[10]", "1", "c=0"},
        {"long", "truncate[10]", "-1", "c=-10"},
        {"decimal(9, 2)", "truncate[50]", "10.65", "c=10.50"},
        {"decimal(9, 2)", "truncate[50]", "-0.05", "c=-0.50"},
        {"string", "truncate[3]", "я😀ёж", "c=я😀ё"},
        {"binary", "truncate[3]", "AQIDBAU=", "c=AQID"},
        {"date", "year", "1969-12-31", "c=1969"},
        {"date", "month", "1969-12-31", "c=1969-12"},
        {"timestamp", "day", "1969-12-31 23:59:59.999999", "c=1969-12-31"},
        {"timestamp_ns", "hour", "1969-12-31T23:59:59.999999999", "c=1969-12-31-23"},
        {"timestamptz", "hour", "2026-09-01T01:00+03", "c=2026-08-31-22"},
        {"int", "bucket[4]", NULL, "c=__HIVE_DEFAULT_PARTITION__"},
        {"int", "void", "5", ""},
        {"string", "identity", "a/b=c%\n d", "c=a%2Fb%3Dc%25%0A d"},
        {"string", "identity", "", "c="},
        {"string", "identity", "NULL", "c=%4EULL"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path =
            partition_of(cases[i][0], cases[i][1], cases[i][2], lm_partition_path);
        assert_string_equal(path, cases[i][3]);
    }
}

static bool same_key(const char *type_a, const char *a, const char *type_b, const char *b)
{
    g_autofree char *key_a = partition_of(type_a, "identity", a, lm_partition_key);
    g_autofree char *key_b = partition_of(type_b, "identity", b, lm_partition_key);
    return strcmp(key_a, key_b) == 0;
}

static void keys_survive_promotion_and_tell_zeros_apart(void **state)
{
    (void)state;
    assert_true(same_key("int", "-7", "long", "-7"));
    assert_true(same_key("float", "0.1", "double", "0.10000000149011612"));
    assert_true(same_key("decimal(4,2)", "-1.5", "decimal(20,2)", "-1.50"));
    assert_true(same_key("double", "nan", "double", "-nan"));
    assert_false(same_key("double", "0.0", "double", "-0.0"));
    assert_false(same_key("string", NULL, "string", "?"));
    assert_false(same_key("string", NULL, "string", ""));
}

static void values_are_spelled_as_they_were_parsed(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"boolean", "false"},
        {"long", "-9223372036854775808"},
        {"float", "0.1"},
        {"double", "-0.0"},
        {"double", "1.5e+300"},
        {"double", "-Infinity"},
        {"double", "NaN"},
        {"decimal(38, 0)", "-99999999999999999999999999999999999999"},
        {"decimal(2, 2)", "0.00"},
        {"date", "0001-01-01"},
        {"date", "+10000-02-29"},
        {"time", "23:59:59.00001"},
        {"timestamptz_ns", "1677-09-21T00:12:43.145224192+00:00"},
        {"binary", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct lm_value value = value_of(cases[i][0], cases[i][1]);
        g_autofree char *text = lm_value_text(lm_type_parse(cases[i][0]), &value);
        assert_string_equal(text, cases[i][1]);
        lm_value_clear(&value);
    }
}

static void other_writers_spellings_parse(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"boolean", "1", "true"},
        {"boolean", "True", "true"},
        {"long", "+7", "7"},
        {"double", "1.0E10", "10000000000.0"},
        {"decimal(20, 10)", "1E-10", "0.0000000001"},
        {"decimal(20, 10)", "0E-10", "0.0000000000"},
        {"date", "10000-01-01", "+10000-01-01"},
        {"time", "10:15", "10:15:00"},
        {"timestamptz", "2026-09-01T10:15Z", "2026-09-01T10:15:00+00:00"},
        {"timestamptz", "2026-09-01 10:15:00.000 UTC", "2026-09-01T10:15:00+00:00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_true(same_key(cases[i][0], cases[i][1], cases[i][0], cases[i][2]));
}

static void inexact_values_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"boolean", "yes"},
        {"int", "2147483648"},
        {"float", "1e39"},
        {"double", ""},
        {"decimal(4,2)", "100"},
        {"decimal(4,2)", "1.005"},
        {"decimal(4,2)", "."},
        {"date", "2026-02-29"},
        {"date", "2026-00-01"},
        {"time", "00:00:00.0000001"},
        {"timestamp", "2026-01-01T00:00Z"},
        {"timestamp_ns", "2263-01-01"},
        {"string", "\xff"},
        {"uuid", "f79c"},
        {"fixed[2]", "AQID"},
        {"variant", "1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct lm_value value;
        assert_int_equal(lm_value_parse(lm_type_parse(cases[i][0]), cases[i][1], &value, &err),
                         LM_INVALID);
    }
}

static void values_sort_in_icebergs_order(void **state)
{
    (void)state;
    static const char *const cases[][7] = {
        {"double", NULL, "-inf", "-0.0", "0.0", "inf", "nan"},
        {"decimal(9,0)", NULL, "-129", "-1", "0", "127", "128"},
        {"string", NULL, "", "a", "ab", "\xef\xbf\xbd", "😀"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (int pair = 0; pair < 36; pair++) {
            struct lm_value a = value_of(cases[i][0], cases[i][1 + pair / 6]);
            struct lm_value b = value_of(cases[i][0], cases[i][1 + pair % 6]);
            assert_int_equal(lm_value_compare(lm_type_parse(cases[i][0]), &a, &b),
                             CLAMP(pair / 6 - pair % 6, -1, 1));
            lm_value_clear(&a);
            lm_value_clear(&b);
        }
    }
}

static void upper_bounds_are_raised_when_cut(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"string", "ab", "ab", "ab"},
        {"string", "abc", "ab", "ac"},
        {"string", "a\xed\x9f\xbfz", "a\xed\x9f\xbf", "a\xee\x80\x80"},
        {"string", "a\U0010ffffz", "a\U0010ffff", "b"},
        {"string", "\U0010ffff\U0010ffffz", "\U0010ffff\U0010ffff", NULL},
        {"string", "\xff\xfe", NULL, NULL},
        {"binary", "a\xffz", "a\xff", "b"},
        {"binary", "\xff\xffz", "\xff\xff", NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct lm_value value = lm_value_of_bytes(cases[i][1], strlen(cases[i][1]));
        for (int is_upper = 0; is_upper < 2; is_upper++) {
            g_autoptr(GString) bound = g_string_new(NULL);
            bool exists =
                lm_bound_serialize(lm_type_parse(cases[i][0]), &value, is_upper, 2, bound);
            assert_int_equal(g_strcmp0(exists ? bound->str : NULL, cases[i][2 + is_upper]), 0);
        }
        lm_value_clear(&value);
    }
    assert_int_equal(lm_decimal_size(9), 4);
    assert_int_equal(lm_decimal_size(10), 5);
    assert_int_equal(lm_decimal_size(38), 16);
}

static struct lm_schema *schema_of(const char *fields, cJSON **json)
{
    g_autofree char *text =
        g_strdup_printf("{'type':'struct','schema-id':3,'fields':[%s]}", fields);
    struct lm_schema *schema = NULL;
    assert_int_equal(lm_json_parse(g_strdelimit(text, "'", '"'), strlen(text), json, &err), LM_OK);
    assert_int_equal(lm_schema_parse(*json, &schema, &err), LM_OK);
    return schema;
}

static void a_schema_keeps_what_it_does_not_model(void **state)
{
    (void)state;
    g_autoptr(cJSON) json = NULL;
    struct lm_schema *schema = schema_of(
        "{'id':1,'name':'a','required':true,'type':'long','doc':'d','initial-default':"
        "9007199254740993},"
        "{'id':2,'name':'m','required':false,'type':{'type':'map','key-id':3,'key':'string',"
        "'value-id':9,'value':'geometry(srid:1)','value-required':false}}",
        &json);
    struct lm_schema *copy = lm_schema_copy(schema);
    g_autoptr(cJSON) again = lm_schema_to_json(copy);
    assert_true(cJSON_Compare(json, again, true));
    assert_int_equal(lm_schema_highest_id(copy), 9);
    lm_schema_free(schema);
    lm_schema_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_use_the_specified_hashes),
        cmocka_unit_test(transforms_round_down_and_paths_are_escaped),
        cmocka_unit_test(keys_survive_promotion_and_tell_zeros_apart),
        cmocka_unit_test(values_are_spelled_as_they_were_parsed),
        cmocka_unit_test(other_writers_spellings_parse),
        cmocka_unit_test(inexact_values_are_refused),
        cmocka_unit_test(values_sort_in_icebergs_order),
        cmocka_unit_test(upper_bounds_are_raised_when_cut),
        cmocka_unit_test(a_schema_keeps_what_it_does_not_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
