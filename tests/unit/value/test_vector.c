#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lakemount/value/vector.h"

#define TYPE(name) ((struct lm_type){.kind = LM_TYPE_##name})

/* NULL stands for null. */
static struct lm_vector *strings(const char *const *texts, size_t count)
{
    struct lm_vector *vector = lm_vector_new(TYPE(STRING), 0, 0);
    for (size_t i = 0; i < count; i++) {
        if (texts[i])
            lm_vector_append_bytes(vector, texts[i], strlen(texts[i]));
        else
            lm_vector_append_null(vector);
    }
    return vector;
}

static bool same(const struct lm_vector *a, size_t row_a, const struct lm_vector *b, size_t row_b)
{
    g_autoptr(GString) key_a = g_string_new(NULL);
    g_autoptr(GString) key_b = g_string_new(NULL);
    lm_vector_append_key(a, row_a, key_a);
    lm_vector_append_key(b, row_b, key_b);
    return g_string_equal(key_a, key_b);
}

static void nulls_survive_growth(void **state G_GNUC_UNUSED)
{
    LM_SCOPED struct lm_vector *vector = lm_vector_new(TYPE(LONG), 0, 0);
    for (int64_t i = 0; i < 1000; i++) {
        if (i % 100 == 7)
            lm_vector_append_null(vector);
        else
            lm_vector_append_integer(vector, i);
    }
    for (size_t i = 0; i < 1000; i++) {
        assert_int_equal(lm_vector_is_null(vector, i), i % 100 == 7);
        assert_int_equal(lm_vector_integer(vector, i), i % 100 == 7 ? 0 : i);
    }
}

static void taking_keeps_a_dictionary_and_appending_resolves_it(void **state G_GNUC_UNUSED)
{
    LM_SCOPED struct lm_vector *entries = strings((const char *[]){"one", "three"}, 2);
    LM_SCOPED struct lm_vector *indexes = lm_vector_of_indexes(entries, 3);
    indexes->indexes[indexes->length++] = 1;
    lm_vector_append_null(indexes);
    indexes->indexes[indexes->length++] = 0;
    LM_SCOPED struct lm_vector *taken = lm_vector_take(indexes, (const uint32_t[]){2, 1, 0, 0}, 4);
    LM_SCOPED struct lm_vector *plain = lm_vector_like(taken, 0);
    lm_vector_append_all(plain, taken);
    LM_SCOPED struct lm_vector *expected =
        strings((const char *[]){"one", NULL, "three", "three"}, 4);

    assert_ptr_equal(taken->dictionary, entries);
    assert_null(plain->dictionary);
    for (size_t row = 0; row < 4; row++)
        assert_true(same(taken, row, expected, row) && same(plain, row, expected, row));
    assert_int_equal(lm_vector_plain_size(taken), lm_vector_plain_size(expected));
}

/* ["a", "bc"], null, [], ["ab", "c"] */
static struct lm_vector *lists(void)
{
    struct lm_vector *vector = lm_vector_new(TYPE(LIST), 1, 0);
    struct lm_vector *elements = vector->children[0] = strings((const char *[]){"a", "bc"}, 2);
    lm_vector_append_nested(vector);
    lm_vector_append_null(vector);
    lm_vector_append_nested(vector);
    lm_vector_append_bytes(elements, "ab", 2);
    lm_vector_append_bytes(elements, "c", 1);
    lm_vector_append_nested(vector);
    return vector;
}

static void lists_are_taken_with_their_elements(void **state G_GNUC_UNUSED)
{
    static const uint32_t rows[] = {3, 1, 3, 2};
    LM_SCOPED struct lm_vector *vector = lists();
    LM_SCOPED struct lm_vector *taken = lm_vector_take(vector, rows, 4);
    assert_memory_equal(taken->offsets, ((uint32_t[]){0, 2, 2, 4, 4}), 5 * sizeof(uint32_t));
    assert_memory_equal(taken->children[0]->bytes, "abcabc", 6);
    for (size_t i = 0; i < 4; i++)
        assert_true(same(taken, i, vector, rows[i]));
}

static void keys_are_equal_only_for_equal_values(void **state G_GNUC_UNUSED)
{
    LM_SCOPED struct lm_vector *vector = lists();
    for (size_t a = 0; a < 4; a++) {
        for (size_t b = 0; b < 4; b++)
            assert_int_equal(same(vector, a, vector, b), a == b);
    }
    LM_SCOPED struct lm_vector *reals = lm_vector_new(TYPE(DOUBLE), 0, 0);
    const double values[] = {NAN, -NAN, 0.0, -0.0};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        lm_vector_append_real(reals, values[i]);
    assert_true(same(reals, 0, reals, 1));
    assert_false(same(reals, 2, reals, 3));
}

static void a_null_struct_has_null_children_when_repeated(void **state G_GNUC_UNUSED)
{
    LM_SCOPED struct lm_vector *one = lm_vector_new(TYPE(STRUCT), 1, 0);
    one->children[0] = lm_vector_new(TYPE(DECIMAL), 0, 0);
    lm_vector_append_null(one);
    LM_SCOPED struct lm_vector *many = lm_vector_repeat(one, 100);
    assert_int_equal(many->children[0]->length, 100);
    assert_true(lm_vector_is_null(many, 99) && lm_vector_is_null(many->children[0], 99));
}

static void a_repeated_string_is_stored_once(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = g_strnfill(1000, 'x');
    LM_SCOPED struct lm_vector *one = strings((const char *[]){text}, 1);
    LM_SCOPED struct lm_vector *many = lm_vector_repeat(one, 100);
    assert_true(same(many, 99, one, 0));
    assert_true(lm_vector_memory(many) < 1000);
    assert_true(lm_vector_plain_size(many) >= 100 * 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nulls_survive_growth),
        cmocka_unit_test(taking_keeps_a_dictionary_and_appending_resolves_it),
        cmocka_unit_test(lists_are_taken_with_their_elements),
        cmocka_unit_test(keys_are_equal_only_for_equal_values),
        cmocka_unit_test(a_null_struct_has_null_children_when_repeated),
        cmocka_unit_test(a_repeated_string_is_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
