/* Parsing and comparing contracts. JSON is written here with single quotes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/contract/contract.h"

#define FIELD(keys) "{'schema': {'fields': [{'name': 'a', " keys "}]}}"

static struct lm_contract *parse(const char *quoted, struct lm_error *err)
{
    g_autofree char *json = g_strdelimit(g_strdup(quoted), "'", '"');
    struct lm_contract *contract = NULL;
    return lm_contract_parse(json, &contract, err) == LM_OK ? contract : NULL;
}

static void a_key_that_would_do_nothing_is_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"{'shema': {}}", "did you mean \"schema\""},
        {"{'scheme': {}}", "did you mean \"schema\""},
        {"{'fields': []}", "move it in"},
        {"{'delimiter': ';'}", "\"delimiter\" does nothing"},
        {"{'schema': {'primary_key': 'a'}}", "did you mean \"primaryKey\""},
        {"{'schema': {'primaryKey': 'a'}}", "not in \"fields\""},
        {"{'schema': {}, 'schema': {}}", "given twice"},
        {"{'schema': 'schema.json'}", "expected a JSON object"},
        {"{'freshness': '1 day'}", "ISO 8601"},
        {"{'encoding': 'ansi'}", "unknown encoding"},
        {"{'encoding': 'utf-8//IGNORE'}", "unknown encoding"},
        {"{'dialect': {'sep': ';'}}", "unknown key \"sep\""},
        {"{'dialect': {'delimiter': '||'}}", "one ASCII character"},
        {"{'dialect': {'doubleQuote': false}}", "not supported"},
        {"{'owner': 'x',}", "plain JSON"},
        {FIELD("'units': 'RUB'"), "did you mean \"unit\""},
        {FIELD("'minimum': 0"), "\"constraints\""},
        {FIELD("'type': 'int'"), "field \"a\": unknown type"},
        {FIELD("'type': 'date', 'format': 'DD.MM.YYYY'"), "pattern such as"},
        {FIELD("'constraints': {'maximum': null}"), "is null"},
        {FIELD("'constraints': {'min': 0}"), "unknown key \"min\""},
        {FIELD("'constraints': {'unit': 'RUB'}"), "\"unit\" does nothing"},
        {FIELD("'constraints': {'required': 'true'}"), "true or false"},
        {FIELD("'constraints': {'minimum': 0}"), "does not apply to type any"},
        {FIELD("'constraints': {'pattern': 'a)(b'}"), "\"pattern\""},
        {FIELD("'type': 'number', 'constraints': {'maximum': '1,500'}"), "not a number"},
        {FIELD("'type': 'number', 'constraints': {'minimum': 2, 'maximum': 1}"), "swap"},
        {FIELD("'type': 'date', 'constraints': {'enum': ['soon']}"), "not a date"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct lm_error err = {0};
        g_autoptr(lm_contract) contract = parse(cases[i][0], &err);
        if (contract || err.code != LM_INVALID || !strstr(err.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], contract ? "ok" : err.text);
    }
}

static void other_keys_are_kept_and_reported(void **state G_GNUC_UNUSED)
{
    struct lm_error err;
    g_autoptr(lm_contract) contract =
        parse("{'freshness': 'PT6H', 'x-team': 1, 'title': 't', 'retention': 'a year',"
              " 'type': 'table', 'path': 'a.csv', 'scheme': 'file', 'format': 'csv',"
              " 'schema': {'foreignKeys': []}}",
              &err);
    assert_non_null(contract);
    assert_int_equal(contract->freshness_ms, 6 * 3600 * 1000);
    assert_int_equal(contract->unchecked->len, 2);
    assert_string_equal(contract->unchecked->pdata[0], "retention");
    assert_string_equal(contract->unchecked->pdata[1], "foreignKeys");
    g_autoptr(lm_contract) ruled = parse("{'retention': 'P1Y'}", &err);
    assert_int_equal(ruled->unchecked->len, 0);
}

static void only_units_types_and_dropped_fields_break(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *before;
        const char *after;
        const char *text;
        bool breaking;
    } cases[] = {
        {FIELD("'unit': 'RUB'"), FIELD("'unit': 'kopecks'"),
         "field \"a\": unit changed from \"RUB\" to \"kopecks\"", true},
        {FIELD("'unit': 'RUB'"), FIELD("'unit': null"), "field \"a\": unit \"RUB\" removed", true},
        {FIELD("'unit': null"), FIELD("'unit': 'RUB'"), "field \"a\": unit set to \"RUB\"", false},
        {FIELD("'type': 'integer'"), FIELD("'type': 'number'"),
         "field \"a\": type changed from \"integer\" to \"number\"", true},
        {FIELD("'type': 'any'"), "{}", "field \"a\" dropped", true},
        {"{}", FIELD("'type': 'any'"), "field \"a\" added", false},
        {FIELD("'constraints': {}"), FIELD("'constraints': {'required': true}"),
         "field \"a\": required set to true", false},
        {"{'owner': 'x'}", "{'owner': 'y'}", "owner changed from \"x\" to \"y\"", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct lm_error err;
        g_autoptr(lm_contract) before = parse(cases[i].before, &err);
        g_autoptr(lm_contract) after = parse(cases[i].after, &err);
        g_autoptr(GPtrArray) changes = lm_contract_diff(before, after);
        assert_int_equal(changes->len, 1);
        const struct lm_contract_change *change = changes->pdata[0];
        assert_string_equal(change->text, cases[i].text);
        assert_int_equal(change->breaking, cases[i].breaking);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_that_would_do_nothing_is_refused),
        cmocka_unit_test(other_keys_are_kept_and_reported),
        cmocka_unit_test(only_units_types_and_dropped_fields_break),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
