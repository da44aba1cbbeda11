#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lakemount/lake/version_name.h"
#include "view/part.h"
#include "view/spill.h"

static const struct lm_row_fingerprint key = {{1, 2}};
static const struct lm_row_fingerprint other_key = {{1, 3}};

static GString *record_of(const uint64_t *words, size_t count)
{
    GString *record = g_string_new(NULL);
    for (size_t i = 0; i < count * 8; i++)
        g_string_append_c(record, (char)(words[i / 8] >> i % 8 * 8));
    return record;
}

/* Disk caches hold records of this layout, so it must stay readable. */
static void a_record_of_version_1_is_read_and_written(G_GNUC_UNUSED void **state)
{
    const uint64_t words[] = {1, 0, 900, 0, 0, 2, 400, 3, 401};
    g_autoptr(GString) record = record_of(words, G_N_ELEMENTS(words));
    LM_SCOPED struct lm_view_part *part = lm_view_part_decode(key, record);
    assert_non_null(part);
    assert_int_equal(part->length, 900);
    assert_int_equal(lm_view_part_checkpoint(part, 399), 0);
    assert_int_equal(lm_view_part_checkpoint(part, 400), 1);
    assert_int_equal(lm_view_part_checkpoint(part, 899), 2);
    g_autoptr(GString) again = lm_view_part_encode(part);
    assert_true(g_string_equal(record, again));
}

static void a_record_that_makes_no_sense_is_a_miss(G_GNUC_UNUSED void **state)
{
    const struct {
        size_t count;
        uint64_t words[7];
    } cases[] = {
        {2, {1, 0}},
        {5, {2, 0, 900, 0, 0}},
        {5, {1, 2, 900, 0, 0}},
        {5, {1, 0, UINT64_MAX, 0, 0}},
        {3, {1, 0, 900}},
        {4, {1, 0, 900, 0}},
        {5, {1, 0, 900, 0, 5}},
        {7, {1, 0, 900, 0, 0, 0, 5}},
        {7, {1, 0, 900, 0, 0, 1, 0}},
        {7, {1, 0, 900, 0, 0, 1, 900}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) record = record_of(cases[i].words, cases[i].count);
        assert_null(lm_view_part_decode(key, record));
    }
}

static struct lm_view_chunk *chunk_of(uint64_t offset, size_t length, char letter)
{
    g_autofree char *text = g_strnfill(length, letter);
    return lm_view_chunk_new(key, offset, g_string_new(text));
}

static bool is_kept(struct lm_view_chunk_cache *cache, uint64_t offset)
{
    LM_SCOPED struct lm_view_chunk *chunk = lm_view_chunk_cache_find(cache, key, offset);
    return chunk != NULL;
}

static void chunks_give_way_to_other_work_oldest_first(G_GNUC_UNUSED void **state)
{
    struct lm_budget budget = {.limit = 1000000};
    struct lm_view_chunk_cache *cache = lm_view_chunk_cache_new(&budget);
    for (uint64_t i = 0; i < 3; i++) {
        LM_SCOPED struct lm_view_chunk *chunk = chunk_of(i * 100000, 100000, 'a');
        lm_view_chunk_cache_add(cache, chunk);
    }
    assert_null(lm_view_chunk_cache_find(cache, other_key, 0));
    assert_false(is_kept(cache, 300000));
    assert_true(is_kept(cache, 99999));
    budget.metadata = 150000;
    budget.working = 500000;
    lm_view_chunk_cache_trim(cache);
    assert_true(is_kept(cache, 0) && !is_kept(cache, 100000) && is_kept(cache, 200000));
    lm_view_chunk_cache_free(cache);
    assert_int_equal(budget.converted, 0);
}

static void a_spill_gives_its_bytes_until_it_expires(G_GNUC_UNUSED void **state)
{
    struct lm_view_spills *spills = lm_view_spills_new();
    LM_SCOPED struct lm_view_spill *spill = NULL;
    LM_SCOPED struct lm_view_chunk *first = chunk_of(10, 3, 'a');
    LM_SCOPED struct lm_view_chunk *second = chunk_of(13, 4, 'b');
    assert_true(lm_view_spills_add(spills, &spill, first) &&
                lm_view_spills_add(spills, &spill, second));
    assert_null(lm_view_spills_read(spills, key, 9, 100));
    assert_null(lm_view_spills_read(spills, other_key, 10, 100));
    LM_SCOPED struct lm_view_chunk *read = lm_view_spills_read(spills, key, 15, 100);
    assert_int_equal(read->length, 2);
    assert_memory_equal(read->bytes, "bb", 2);
    lm_view_spills_expire(spills, 0);
    assert_null(lm_view_spills_read(spills, key, 15, 100));
    assert_false(lm_view_spills_add(spills, &spill, first));
    lm_view_spills_free(spills);
}

static void a_version_has_one_spelling(G_GNUC_UNUSED void **state)
{
    const char *const good[] = {"7", "0", "-7", "-7-schema-0", "empty", "empty-schema-12"};
    const char *const bad[] = {
        "",          "07",          "+7",          "-0",        "-1",
        "7-schema-", "7-schema-01", "7-schema--1", "-schema-1", "7-schema-4294967297",
        "7.csv"};
    struct lm_version_name name;
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_true(lm_version_name_parse(good[i], &name));
    assert_true(name.snapshot_id == LM_NO_SNAPSHOT && name.schema_id == 12);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(lm_version_name_parse(bad[i], &name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_of_version_1_is_read_and_written),
        cmocka_unit_test(a_record_that_makes_no_sense_is_a_miss),
        cmocka_unit_test(chunks_give_way_to_other_work_oldest_first),
        cmocka_unit_test(a_spill_gives_its_bytes_until_it_expires),
        cmocka_unit_test(a_version_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
