#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "catalog/identifier.h"
#include "catalog/warehouse/layout.h"
#include "catalog/warehouse/metadata_listing.h"

static void test_a_name_gives_back_its_identifier(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"sales", "orders", "sales.orders"}, {"a.b", "c/d", "a%2Eb.c%2Fd"},
        {"größe", "50% x", "größe.50%25 x"}, {"", "..", "%.%2E%2E"},
        {"a\nb", "\xff", "a%0Ab.%FF"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name =
            lm_identifier_name((char *[]){(char *)cases[i][0], NULL}, cases[i][1]);
        assert_string_equal(name, cases[i][2]);
        g_auto(GStrv) identifier = lm_identifier_parse(name);
        assert_int_equal(g_strv_length(identifier), 2);
        assert_string_equal(identifier[0], cases[i][0]);
        assert_string_equal(identifier[1], cases[i][1]);
    }
}

static void test_no_table_has_a_second_name(void **state)
{
    (void)state;
    static const char *const names[] = {"",     ".a",    "a.",  "a..b", "%61",
                                        "a%2e", "a%00b", "a%2", "a\tb"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_null(lm_identifier_parse(names[i]));
}

static void test_directories_have_a_usual_and_an_exact_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"a/b", "a.b", "a.b"},
        {"a.db/b", "a.b", "a%2Edb.b"},
        {"a/b.db", "a.b.db", "a.b%2Edb"},
        {"a..b/c.", "a%2E%2Eb.c%2E", "a%2E%2Eb.c%2E"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *usual = lm_warehouse_usual_name(cases[i][0]);
        g_autofree char *exact = lm_warehouse_exact_name(cases[i][0]);
        assert_string_equal(usual, cases[i][1]);
        assert_string_equal(exact, cases[i][2]);
    }
}

static void test_metadata_files_are_told_apart_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        enum lm_naming naming;
        int64_t number;
    } cases[] = {
        {"v0.metadata.json", LM_NAMED_VERSION, 0},
        {"v12.gz.metadata.json", LM_NAMED_VERSION, 12},
        {"00012-x.metadata.json.gz", LM_NAMED_CATALOG, 12},
        {"v3.1.metadata.json", LM_NAMED_OTHERWISE, -1},
        {"v9223372036854775807.metadata.json", LM_NAMED_OTHERWISE, -1},
        {"12345678-0000-4000-8000-000000000000.metadata.json", LM_NAMED_OTHERWISE, -1},
    };
    enum lm_naming naming;
    int64_t number;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(lm_metadata_file_classify(cases[i].name, &naming, &number));
        assert_int_equal(naming, cases[i].naming);
        assert_int_equal(number, cases[i].number);
    }
    assert_false(lm_metadata_file_classify("._v1.metadata.json", &naming, &number));
    assert_false(lm_metadata_file_classify("v1.metadata.json.tmp", &naming, &number));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_gives_back_its_identifier),
        cmocka_unit_test(test_no_table_has_a_second_name),
        cmocka_unit_test(test_directories_have_a_usual_and_an_exact_name),
        cmocka_unit_test(test_metadata_files_are_told_apart_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
