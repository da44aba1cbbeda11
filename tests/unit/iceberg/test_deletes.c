/* The delete index against the specification's rules, applied one delete at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/iceberg/manifest/deletes.h"

enum {
    MOST_DELETES = 24,
    SEQUENCE_NUMBERS = 6
};

static const char *const paths[] = {"d/a", "d/b", "d/bb", "d/c", "d/d", "d/e"};
static const struct lm_partition partitions[] = {{.key = "0"}, {.key = "1/1"}, {.key = "1/2"}};

struct deletes {
    struct lm_entry entries[MOST_DELETES];
    struct lm_delete_scope scopes[MOST_DELETES];
    struct lm_manifest manifests[MOST_DELETES];
    char names[MOST_DELETES][16];
    size_t count;
};

static const char *any_path(GRand *random)
{
    return paths[g_rand_int_range(random, 0, G_N_ELEMENTS(paths))];
}

static void add_random(struct deletes *set, GRand *random)
{
    size_t i = set->count++;
    int kind = g_rand_int_range(random, 0, 6);
    bool is_vector = kind == 0 && i < G_N_ELEMENTS(paths);
    struct lm_delete_scope *scope = &set->scopes[i];
    if (is_vector || kind == 1)
        scope->referenced_file = is_vector ? paths[i] : any_path(random);
    if (kind == 2 || kind == 3) {
        scope->lowest_path = any_path(random);
        scope->highest_path = any_path(random);
    }
    g_snprintf(set->names[i], sizeof set->names[i], "x%zu", i);
    set->entries[i] = (struct lm_entry){
        .directory = "d/",
        .name = set->names[i],
        .scope = scope,
        .partition = &partitions[g_rand_int_range(random, 0, G_N_ELEMENTS(partitions))],
        .sequence_number = g_rand_int_range(random, 0, SEQUENCE_NUMBERS),
        .content = kind == 4 ? LM_EQUALITY_DELETES : LM_POSITION_DELETES,
        .format = is_vector ? LM_FORMAT_PUFFIN : LM_FORMAT_PARQUET};
    set->manifests[i] =
        (struct lm_manifest){.entries = &set->entries[i],
                             .count = 1,
                             .unpartitioned = set->entries[i].partition == partitions};
}

static bool applies(const struct lm_entry *delete, const struct lm_entry *data, const char *path)
{
    const struct lm_delete_scope *scope = delete->scope;
    bool together = delete->partition == data->partition;
    if (delete->content == LM_EQUALITY_DELETES)
        return data->sequence_number < delete->sequence_number &&
               (together || delete->partition == partitions);
    if (data->sequence_number > delete->sequence_number)
        return false;
    if (scope->referenced_file)
        return scope->referenced_file == path;
    if (!scope->lowest_path || strcmp(scope->lowest_path, scope->highest_path) > 0)
        return together;
    if (scope->lowest_path == scope->highest_path)
        return scope->lowest_path == path;
    return together && strcmp(scope->lowest_path, path) <= 0 &&
           strcmp(path, scope->highest_path) <= 0;
}

static struct lm_delete_index *index_of(struct lm_manifest *manifests, size_t count)
{
    g_autoptr(GPtrArray) array = g_ptr_array_new();
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(array, &manifests[i]);
    struct lm_delete_index *index = NULL;
    struct lm_error err;
    return lm_delete_index_new(array, &index, &err) == LM_OK ? index : NULL;
}

static uint64_t expected_match(struct deletes *set, const struct lm_entry *data, const char *path)
{
    bool has_vector = false;
    for (size_t i = 0; i < set->count; i++)
        has_vector |=
            set->entries[i].format == LM_FORMAT_PUFFIN && applies(&set->entries[i], data, path);
    uint64_t sum = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct lm_entry *delete = &set->entries[i];
        struct lm_delete_index *alone = index_of(&set->manifests[i], 1);
        uint64_t hash = lm_delete_index_match(alone, data);
        lm_delete_index_free(alone);
        assert_int_equal(hash != 0, applies(delete, data, path));
        if (!has_vector || delete->content == LM_EQUALITY_DELETES ||
            delete->format == LM_FORMAT_PUFFIN)
            sum += hash;
    }
    return sum;
}

static void check_lists(const struct lm_delete_index *index, const struct deletes *set,
                        const struct lm_entry *data, const char *path)
{
    g_autoptr(GPtrArray) positions = lm_delete_index_positions(index, data);
    g_autoptr(GPtrArray) local = lm_delete_index_equalities(index, data, false);
    g_autoptr(GPtrArray) global = lm_delete_index_equalities(index, data, true);
    bool has_vector = false;
    for (size_t i = 0; i < set->count; i++)
        has_vector |=
            set->entries[i].format == LM_FORMAT_PUFFIN && applies(&set->entries[i], data, path);
    for (size_t i = 0; i < set->count; i++) {
        const struct lm_entry *delete = &set->entries[i];
        bool listed = g_ptr_array_find(positions, delete, NULL);
        if (delete->content == LM_EQUALITY_DELETES)
            listed =
                delete->sequence_number > data->sequence_number &&
                (g_ptr_array_find(local, delete, NULL) || g_ptr_array_find(global, delete, NULL));
        bool replaced = has_vector && delete->content == LM_POSITION_DELETES &&
                        delete->format != LM_FORMAT_PUFFIN;
        assert_int_equal(listed, applies(delete, data, path) && !replaced);
    }
}

static void a_match_is_exactly_the_deletes_that_apply(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 200; round++) {
        struct deletes set = {0};
        while (set.count < round % MOST_DELETES)
            add_random(&set, random);
        struct lm_delete_index *index = index_of(set.manifests, set.count);
        for (int i = 0; i < 20; i++) {
            const char *path = any_path(random);
            struct lm_entry data = {.directory = "d/",
                                    .name = path + 2,
                                    .partition = &partitions[i % G_N_ELEMENTS(partitions)],
                                    .sequence_number =
                                        g_rand_int_range(random, 0, SEQUENCE_NUMBERS)};
            assert_int_equal(lm_delete_index_match(index, &data),
                             expected_match(&set, &data, path));
            check_lists(index, &set, &data, path);
        }
        lm_delete_index_free(index);
    }
}

static void two_vectors_for_one_file_are_refused(void **state)
{
    (void)state;
    struct lm_delete_scope scope = {.referenced_file = "d/a"};
    struct lm_entry vector = {.directory = "",
                              .name = "v",
                              .partition = partitions,
                              .scope = &scope,
                              .content = LM_POSITION_DELETES,
                              .format = LM_FORMAT_PUFFIN};
    struct lm_manifest manifests[] = {{.entries = &vector, .count = 1},
                                      {.entries = &vector, .count = 1}};
    assert_null(index_of(manifests, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_match_is_exactly_the_deletes_that_apply),
        cmocka_unit_test(two_vectors_for_one_file_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
