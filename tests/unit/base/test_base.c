#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/json.h"
#include "lakemount/base/location.h"
#include "lakemount/base/memo.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/value/datetime.h"

static void assert_owned_equal(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    g_free(actual);
}

static void json_keeps_every_number_as_written(G_GNUC_UNUSED void **state)
{
    const char text[] =
        "{\"a 1\":\"\\\"2\",\"id\":9223372036854775807,\"n\":[-1,1.10,{\"e\":1E+400}]}";
    g_autoptr(cJSON) json = NULL;
    struct lm_error err;
    assert_int_equal(lm_json_parse(text, strlen(text), &json, &err), LM_OK);
    assert_int_equal(lm_json_int(json, "id", 0), INT64_MAX);
    assert_int_equal(lm_json_int(json, "ID", 7), 7);
    assert_owned_equal(lm_json_print(json, false), text);
}

static void json_is_indented_with_spaces(G_GNUC_UNUSED void **state)
{
    g_autoptr(cJSON) json = cJSON_CreateObject();
    lm_json_set_string(json, "a", ":\t");
    assert_owned_equal(lm_json_print(json, true), "{\n  \"a\": \":\\t\"\n}");
}

static void json_refuses_what_it_would_misread(G_GNUC_UNUSED void **state)
{
    g_autofree char *opening = g_strnfill(600, '[');
    g_autofree char *closing = g_strnfill(600, ']');
    g_autofree char *deep = g_strconcat(opening, closing, NULL);
    const char *cases[][2] = {
        {"{\"a\":\"x\\u0000y\"}", "\\u0000"},
        {"{} {}", "column 4"},
        {"{\n\"a\":}", "line 2"},
        {"", "empty"},
        {deep, "512 deep"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        cJSON *json = NULL;
        struct lm_error err;
        assert_int_equal(lm_json_parse(cases[i][0], strlen(cases[i][0]), &json, &err), LM_CORRUPT);
        assert_non_null(strstr(err.text, cases[i][1]));
    }
}

static void times_parse_in_every_spelling(G_GNUC_UNUSED void **state)
{
    const char *cases[][2] = {
        {"2026-09-01", "2026-09-01T23:59:59.999Z"},
        {"20260901", "2026-09-01T23:59:59.999Z"},
        {"2026-09-01 9:05", "2026-09-01T09:05:00.000Z"},
        {"2026-09-01T12:30:15.123456Z", "2026-09-01T12:30:15.123Z"},
        {"2026-09-01 01:30:00 +0300", "2026-08-31T22:30:00.000Z"},
        {"20260901T013000-03:30", "2026-09-01T05:00:00.000Z"},
        {"1969-12-31T23:59:59.5", "1969-12-31T23:59:59.500Z"},
    };
    int64_t time_ms = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(lm_time_parse(cases[i][0], &time_ms));
        assert_string_equal(lm_time_format(time_ms).text, cases[i][1]);
    }
    const char *wrong[] = {"2026-02-30",
                           "2026-09-01T",
                           "2026-09-01T25:00",
                           "2026-09-01T10:61",
                           "01.09.2026",
                           "2026-09",
                           ""};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(lm_time_parse(wrong[i], &time_ms));
}

static void the_calendar_reaches_every_day(G_GNUC_UNUSED void **state)
{
    assert_int_equal(lm_date_to_days((struct lm_date){2017, 11, 16}), 17486);
    assert_int_equal(lm_date_from_days(-719529).year, -1);
    for (int64_t days = INT32_MIN; days < INT32_MAX; days += 999331)
        assert_int_equal(lm_date_to_days(lm_date_from_days(days)), days);
}

static void durations_and_sizes_parse(G_GNUC_UNUSED void **state)
{
    int64_t duration_ms = 0;
    assert_true(lm_duration_parse("P1DT1M0.5S", &duration_ms));
    assert_int_equal(duration_ms, 86460500);
    assert_false(lm_duration_parse("P1H", &duration_ms));
    assert_false(lm_duration_parse("PT", &duration_ms));
    uint64_t bytes = 0;
    assert_true(lm_parse_size("1.5GiB", &bytes));
    assert_int_equal(bytes, UINT64_C(3) << 29);
    assert_false(lm_parse_size("1e3", &bytes));
    assert_false(lm_parse_size("5X", &bytes));
}

static void redaction_leaves_no_password(G_GNUC_UNUSED void **state)
{
    assert_owned_equal(lm_location_redact("postgresql://u:p@ss/w@db:5432/x"),
                       "postgresql://db:5432/x");
    assert_owned_equal(lm_location_redact("postgresql://db/x?password=secret"),
                       "postgresql://db/x");
    assert_owned_equal(lm_location_redact("postgresql://db/x?password=se@cret"),
                       "postgresql://...");
    assert_owned_equal(lm_location_redact("s3://bucket/team@home"), "s3://bucket/team@home");
}

static void a_long_error_keeps_its_subject_and_remedy_on_one_line(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) name = g_string_new("\n");
    for (int i = 0; i < 2000; i++)
        g_string_append(name, "я");
    struct lm_error err;
    lm_fail(&err, LM_IO, "subject %s; remedy", name->str);
    assert_true(g_str_has_prefix(err.text, "subject \\x0a"));
    assert_true(g_str_has_suffix(err.text, "; remedy"));
    assert_true(g_utf8_validate(err.text, -1, NULL));
}

struct maker {
    struct lm_memo *memo;
    atomic_int calls;
};

static enum lm_code make_value(void *context, void **value, G_GNUC_UNUSED struct lm_error *err)
{
    ((struct maker *)context)->calls++;
    g_usleep(2000);
    struct lm_shared *shared = g_new(struct lm_shared, 1);
    lm_shared_init(shared, g_free);
    shared->bytes = 40;
    *value = shared;
    return LM_OK;
}

static enum lm_code ask_for_one_key(void *context, G_GNUC_UNUSED size_t index, struct lm_error *err)
{
    LM_SCOPED void *value = NULL;
    return lm_memo_get(((struct maker *)context)->memo, "one", make_value, context, &value, err);
}

static void a_memo_makes_once_and_evicts_only_what_is_unused(G_GNUC_UNUSED void **state)
{
    struct lm_budget budget = {.limit = 200};
    struct maker maker = {lm_memo_new(&budget), 0};
    struct lm_error err;
    void *held = NULL;
    assert_int_equal(lm_memo_get(maker.memo, "held", make_value, &maker, &held, &err), LM_OK);
    assert_int_equal(lm_parallel(16, 8, ask_for_one_key, &maker, &err), LM_OK);
    assert_int_equal(maker.calls, 2);

    void *third = NULL;
    assert_int_equal(lm_memo_get(maker.memo, "third", make_value, &maker, &third, &err), LM_OK);
    assert_null(lm_memo_peek(maker.memo, "one"));
    void *again = lm_memo_peek(maker.memo, "held");
    assert_ptr_equal(again, held);
    assert_int_equal(budget.metadata, 80);
    lm_unref(third);
    lm_memo_expire(maker.memo, "th", 60000);
    lm_memo_expire(maker.memo, "he", 0);
    assert_int_equal(budget.metadata, 80);
    lm_memo_expire(maker.memo, "th", 0);
    assert_int_equal(budget.metadata, 40);
    lm_unref(again);
    lm_unref(held);
    lm_memo_free(maker.memo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_keeps_every_number_as_written),
        cmocka_unit_test(json_is_indented_with_spaces),
        cmocka_unit_test(json_refuses_what_it_would_misread),
        cmocka_unit_test(times_parse_in_every_spelling),
        cmocka_unit_test(the_calendar_reaches_every_day),
        cmocka_unit_test(durations_and_sizes_parse),
        cmocka_unit_test(redaction_leaves_no_password),
        cmocka_unit_test(a_long_error_keeps_its_subject_and_remedy_on_one_line),
        cmocka_unit_test(a_memo_makes_once_and_evicts_only_what_is_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
