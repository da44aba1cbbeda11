#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cache/blocks/versions.h"
#include "cache/readahead/order.h"
#include "cache/readahead/runs.h"

#define READ (128 * LM_KIB)
#define HUGE (LM_MIB << 20)

static struct lm_sequential_run *observe(struct lm_sequential_runs *stream, uint64_t offset,
                                         uint64_t length)
{
    return lm_sequential_runs_observe(stream, (struct lm_span){offset, offset + length});
}

static void random_reads_earn_no_window(void **state)
{
    (void)state;
    struct lm_sequential_runs stream = {0};
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (int i = 0; i < 10000; i++) {
        uint64_t page = (uint64_t)g_rand_int_range(chance, 0, 1 << 14);
        assert_int_equal(lm_sequential_run_window(observe(&stream, page * 4096, 4096), false), 0);
    }
}

static void rereading_one_place_earns_no_window(void **state)
{
    (void)state;
    struct lm_sequential_runs stream = {0};
    for (int i = 0; i < 100; i++)
        assert_int_equal(lm_sequential_run_window(observe(&stream, 0, READ), false), 0);
}

static void a_large_first_read_earns_a_window_unless_it_follows_a_footer(void **state)
{
    (void)state;
    struct lm_sequential_runs plain = {0}, columnar = {0};
    assert_int_equal(lm_sequential_run_window(observe(&plain, 0, 256 * LM_KIB), false),
                     16 * LM_MIB);
    observe(&columnar, 100 * LM_MIB, 4096);
    assert_int_equal(lm_sequential_run_window(observe(&columnar, 0, 256 * LM_KIB), false), 0);
}

static void a_stream_is_fetched_once_in_growing_requests(void **state)
{
    (void)state;
    struct lm_sequential_runs stream = {0};
    uint64_t size = 300 * LM_MIB + 5, fetched_to = 0, request_size = 0;
    for (uint64_t offset = 0; offset + READ < size; offset += READ) {
        struct lm_sequential_run *run = observe(&stream, offset, READ);
        struct lm_ahead ahead =
            lm_sequential_run_ahead(run, lm_sequential_run_window(run, false), size);
        if (ahead.span.start == ahead.span.end)
            continue;
        assert_true(fetched_to == 0 || ahead.span.start == fetched_to);
        assert_true(ahead.span.end <= offset + READ + LM_MAX_WINDOW);
        assert_true(ahead.request_size >= request_size);
        request_size = ahead.request_size;
        fetched_to = run->fetched_to = ahead.span.end;
    }
    assert_int_equal(fetched_to, size);
    assert_true(request_size >= 4 * LM_MIB);
}

static void reordered_reads_are_one_run(void **state)
{
    (void)state;
    struct lm_sequential_runs stream = {0};
    struct lm_sequential_run *first = observe(&stream, READ, READ);
    const int order[] = {0, 3, 2, 5, 4, 7, 6};
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++)
        assert_ptr_equal(observe(&stream, order[i] * READ, READ), first);
    assert_int_equal(first->seen.start, 0);
    assert_int_equal(first->bytes, 8 * READ);
}

static void threads_on_one_handle_have_a_run_each(void **state)
{
    (void)state;
    struct lm_sequential_runs stream = {0};
    for (uint64_t read = 1; read <= 20; read++)
        for (uint64_t thread = 0; thread < LM_MAX_RUNS; thread++)
            assert_int_equal(observe(&stream, thread * HUGE + read * READ, READ)->bytes,
                             read * READ);
}

static void even_a_small_window_fetches_something(void **state)
{
    (void)state;
    for (uint64_t window = LM_BLOCK_SIZE; window <= LM_MAX_WINDOW; window += LM_BLOCK_SIZE) {
        struct lm_sequential_run run = {.seen = {0, 5 * READ}, .bytes = 5 * READ};
        struct lm_ahead ahead = lm_sequential_run_ahead(&run, window, HUGE);
        assert_in_range(ahead.span.end - ahead.span.start, window / 2, window);
        assert_int_equal(LM_SEGMENT_SIZE % ahead.request_size, 0);
    }
}

static void in_a_crowd_one_request_takes_the_window(void **state)
{
    (void)state;
    struct lm_sequential_run run = {.seen = {0, READ}, .bytes = READ};
    size_t requests = 0;
    for (; run.seen.end < 8 * LM_MIB; run.seen.end += READ) {
        struct lm_ahead ahead = lm_sequential_run_ahead_in_crowd(&run, LM_MIB + READ, 8 * LM_MIB);
        requests += ahead.span.end > ahead.span.start;
        run.fetched_to = ahead.span.end;
        assert_in_range(run.fetched_to - run.seen.end, READ, LM_MIB + READ);
    }
    assert_int_equal(requests, 8);
}

static const char *const *names;

static char *named_path(const struct lm_sequence *sequence, size_t index)
{
    (void)sequence;
    return names ? g_strdup(names[index]) : g_strdup_printf("%08zu", index);
}

static void assert_order(const char *listed, enum lm_order_kind kind, const char *expected)
{
    g_auto(GStrv) paths = g_strsplit(listed, " ", -1);
    names = (const char *const *)paths;
    struct lm_sequence sequence = {.count = g_strv_length(paths), .path_at = named_path};
    struct lm_order *order = lm_order_new(&sequence, kind, 0);
    g_autoptr(GString) sorted = g_string_new(NULL);
    for (size_t rank = 0, index, again; lm_order_at(order, rank, &index); rank++) {
        g_string_append_printf(sorted, "%s%s", rank ? " " : "", paths[index]);
        assert_true(lm_order_rank(order, index, &again));
        assert_int_equal(again, rank);
    }
    assert_string_equal(sorted->str, expected);
    lm_order_free(order);
    names = NULL;
}

static void each_order_sorts_as_its_programs_do(void **state)
{
    (void)state;
    assert_order("a z d/b", LM_ORDER_LISTED, "a z d/b");
    assert_order("a z d/b", LM_ORDER_PATH, "a d/b z");
    assert_order("B Z a_c ab f \xc3\xa9", LM_ORDER_LETTERS, "ab a_c B \xc3\xa9 f Z");
    assert_order("B Z a-d a_e ab", LM_ORDER_FOLDED, "a_e a-d ab B Z");
    assert_order("p0 p1 p10 p2 q", LM_ORDER_NUMERIC, "p0 p1 p2 p10 q");
    assert_order("a \xff", LM_ORDER_LETTERS, "a \xff");
}

static void an_order_of_a_large_snapshot_covers_its_centre(void **state)
{
    (void)state;
    struct lm_sequence sequence = {.count = 1000000, .path_at = named_path};
    const size_t centres[] = {0, 500000, 999999};
    for (size_t i = 0, rank; i < G_N_ELEMENTS(centres); i++) {
        struct lm_order *order = lm_order_new(&sequence, LM_ORDER_PATH, centres[i]);
        assert_true(lm_order_suits(order, centres[i]));
        assert_true(lm_order_rank(order, centres[i], &rank));
        assert_false(lm_order_suits(order, 250000));
        assert_false(lm_order_rank(order, 250000, &rank));
        lm_order_free(order);
    }
}

static void an_object_keeps_its_first_version(void **state)
{
    (void)state;
    struct lm_versions *versions = lm_versions_new(1 << 20);
    for (int round = 0; round < 2; round++) {
        for (uint64_t identity = 0; identity < 5000; identity++) {
            struct lm_cache_key key = lm_cache_key("", "s3://b/k", 1, identity);
            assert_int_equal(lm_versions_agree(versions, key, round ? "new" : "old"), round == 0);
            assert_true(lm_versions_agree(versions, key, "old"));
        }
    }
    lm_versions_free(versions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_reads_earn_no_window),
        cmocka_unit_test(rereading_one_place_earns_no_window),
        cmocka_unit_test(a_large_first_read_earns_a_window_unless_it_follows_a_footer),
        cmocka_unit_test(a_stream_is_fetched_once_in_growing_requests),
        cmocka_unit_test(reordered_reads_are_one_run),
        cmocka_unit_test(threads_on_one_handle_have_a_run_each),
        cmocka_unit_test(even_a_small_window_fetches_something),
        cmocka_unit_test(in_a_crowd_one_request_takes_the_window),
        cmocka_unit_test(each_order_sorts_as_its_programs_do),
        cmocka_unit_test(an_order_of_a_large_snapshot_covers_its_centre),
        cmocka_unit_test(an_object_keeps_its_first_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
