#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/http/pages.h"

/* The number of pages that were followed, of which every spacing-th brought something. */
static int follow(int spacing, struct lm_error *err)
{
    g_auto(lm_pages) pages = {0};
    int count = 1;
    for (; count < 200000; count++) {
        g_autofree char *token = g_strdup_printf("after %d", count);
        if (lm_pages_turn(&pages, token, count % spacing == 0, err) != LM_OK)
            break;
        assert_string_equal(pages.token, token);
    }
    return count;
}

static void empty_pages_count_only_in_a_row(void **state G_GNUC_UNUSED)
{
    struct lm_error err;
    assert_int_equal(follow(1001, &err), 1000);
    assert_non_null(strstr(err.text, "1000 in a row"));
    assert_int_equal(follow(1000, &err), 100000);
    assert_non_null(strstr(err.text, "limit of 100000"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(empty_pages_count_only_in_a_row)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
