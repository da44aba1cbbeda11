#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "rows/diff/tally.h"

enum {
    DISTINCT_ROWS = 5000
};

/* Adds random counts for rows that are big-endian numbers, and compares the result with an array.
 */
static void check_against_an_array(size_t limit, uint32_t hash_mask, size_t additions)
{
    struct lm_budget budget = {.limit = 1 << 30};
    struct lm_tally *tally = lm_tally_new(&budget, limit);
    g_autofree int64_t *counts = g_new0(int64_t, DISTINCT_ROWS);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct lm_error err;
    for (size_t i = 0; i < additions; i++) {
        uint32_t number = (uint32_t)g_rand_int_range(random, 0, DISTINCT_ROWS);
        uint32_t bytes = GUINT32_TO_BE(number);
        struct lm_counted_row row = {{&bytes, sizeof bytes}, g_rand_boolean(random) ? 1 : -1};
        counts[number] += row.count;
        assert_int_equal(lm_tally_add(tally, row, number * 2654435761U & hash_mask, &err), LM_OK);
    }
    assert_in_range(budget.working, 1, limit + LM_SPILL_MEMORY);
    assert_int_equal(lm_tally_sort(tally, &err), LM_OK);
    struct lm_counted_row row;
    for (uint32_t number = 0; number < DISTINCT_ROWS; number++) {
        if (counts[number] == 0)
            continue;
        uint32_t bytes = GUINT32_TO_BE(number);
        assert_int_equal(lm_tally_next(tally, &row, &err), LM_OK);
        assert_int_equal(row.count, counts[number]);
        assert_int_equal(row.bytes.length, sizeof bytes);
        assert_memory_equal(row.bytes.data, &bytes, sizeof bytes);
    }
    assert_int_equal(lm_tally_next(tally, &row, &err), LM_OK);
    assert_int_equal(row.count, 0);
    lm_tally_free(tally);
    assert_int_equal(budget.working, 0);
}

static void rows_with_one_hash_are_told_apart(G_GNUC_UNUSED void **state)
{
    check_against_an_array(1 << 20, 0, 2000);
}

static void spilled_runs_are_merged_over_several_levels(G_GNUC_UNUSED void **state)
{
    check_against_an_array(512, UINT32_MAX, 25000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_with_one_hash_are_told_apart),
        cmocka_unit_test(spilled_runs_are_merged_over_several_levels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
