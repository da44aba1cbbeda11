/* What only the local store does. test_store_ops.c has what both do. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/store/store.h"

static char *root;
static GPtrArray *paths;
static struct lm_store *store;
static struct lm_error err;

static const char *at(const char *relative)
{
    g_ptr_array_add(paths, g_strconcat(root, "/", relative, NULL));
    return paths->pdata[paths->len - 1];
}

static int set_up(void **state G_GNUC_UNUSED)
{
    root = g_dir_make_tmp("lakemount-test-XXXXXX", NULL);
    paths = g_ptr_array_new_with_free_func(g_free);
    g_setenv("AWS_PROFILE", "a profile that local files do not need", TRUE);
    return lm_store_new(NULL, NULL, &store, &err);
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    enum lm_code code = lm_remove_recursively(root, &err);
    lm_unref(store);
    g_ptr_array_unref(paths);
    g_free(root);
    return code;
}

static void put(const char *relative, const char *text)
{
    assert_int_equal(lm_store_put(store, at(relative), text, strlen(text), &err), LM_OK);
}

static enum lm_code get(struct lm_store *from, const char *relative, const char *expected)
{
    g_autoptr(GString) content = NULL;
    LM_TRY(lm_store_get(from, at(relative), 100, &content, NULL, &err));
    assert_string_equal(content->str, expected);
    return LM_OK;
}

static bool note_name(void *names, const struct lm_listed *listed)
{
    g_string_append_printf(names, "%s%s ", listed->name, listed->is_directory ? "/" : "");
    return true;
}

static void assert_listing(struct lm_store *from, const char *relative, const char *prefix,
                           const char *expected)
{
    g_autoptr(GString) names = g_string_new(NULL);
    assert_int_equal(lm_store_list(from, at(relative), prefix, note_name, names, &err), LM_OK);
    assert_string_equal(names->str, expected);
}

static void a_fifo_does_not_block(void **state G_GNUC_UNUSED)
{
    assert_int_equal(mkfifo(at("fifo"), 0600), 0);
    alarm(60);
    assert_int_equal(get(store, "fifo", ""), LM_IO);
    assert_non_null(strstr(err.text, "not a regular file"));
    assert_listing(store, "fifo", "", "");
    assert_int_not_equal(lm_store_put(store, at("fifo/x"), "", 0, &err), LM_OK);
    alarm(0);
}

static void a_view_reaches_only_its_directories(void **state G_GNUC_UNUSED)
{
    put("in/file", "inside");
    put("inn/file", "outside");
    assert_int_equal(symlink("../inn/file", at("in/leak")), 0);
    assert_int_equal(symlink("../inn", at("in/door")), 0);
    assert_int_equal(symlink("file", at("in/alias")), 0);
    assert_int_equal(symlink("in", at("link")), 0);
    LM_SCOPED struct lm_store *view =
        lm_store_confine(store, (const char *[]){at("link"), at("later/table"), NULL});

    assert_int_equal(get(view, "in/alias", "inside"), LM_OK);
    assert_int_equal(get(view, "link/file", "inside"), LM_OK);
    assert_int_equal(get(view, "in/absent", ""), LM_NOT_FOUND);
    assert_listing(view, "in", "", "alias file ");
    assert_int_equal(lm_store_put(view, at("later/table/m/v1"), "x", 1, &err), LM_OK);
    static const char *const outside[] = {"inn/file",     "inn/absent",       "in/../inn/file",
                                          "in/door/file", "in/door/new/file", "in/new/../../inn/x",
                                          "later/other/x"};
    for (size_t i = 0; i < G_N_ELEMENTS(outside); i++) {
        assert_int_equal(get(view, outside[i], ""), LM_DENIED);
        assert_int_equal(lm_store_put(view, at(outside[i]), "x", 1, &err), LM_DENIED);
        assert_int_equal(lm_store_delete(view, at(outside[i]), &err), LM_DENIED);
    }
    assert_int_equal(get(view, "in/leak", ""), LM_DENIED);
    assert_non_null(strstr(err.text, "allow_path="));
    assert_listing(store, "inn", "", "file ");

    LM_SCOPED struct lm_store *wider = lm_store_confine(view, (const char *[]){"/", NULL});
    assert_int_equal(get(wider, "in/file", "inside"), LM_OK);
    assert_int_equal(get(wider, "inn/file", ""), LM_DENIED);
    LM_SCOPED struct lm_store *none = lm_store_confine(store, (const char *[]){NULL});
    assert_int_equal(get(none, "in/file", ""), LM_DENIED);
}

static void only_known_schemes_are_served(void **state G_GNUC_UNUSED)
{
    assert_int_equal(lm_store_stat(store, "gs://b/k", NULL, &err), LM_UNSUPPORTED);
    assert_int_equal(lm_store_stat(store, "s3://b/k", NULL, &err), LM_INVALID);
}

static void nothing_is_listed_or_deleted_through_a_symlink(void **state G_GNUC_UNUSED)
{
    put("t/own", "");
    put("other/file", "kept");
    assert_int_equal(symlink("../other", at("t/door")), 0);
    assert_int_equal(symlink("../other/file", at("t/alias")), 0);
    assert_int_equal(symlink("t", at("link")), 0);
    g_autoptr(GString) names = g_string_new(NULL);
    assert_int_equal(lm_store_list_all(store, at("link"), note_name, names, &err), LM_OK);
    assert_string_equal(names->str, "own ");
    const char *doomed[] = {at("link/door/file"), at("link/alias"), at("link/own")};
    assert_int_equal(lm_store_delete_many(store, at("link"), doomed, 3, NULL, NULL, &err),
                     LM_DENIED);
    assert_non_null(strstr(err.text, "symlink"));
    assert_int_equal(get(store, "other/file", "kept"), LM_OK);
    assert_listing(store, "t", "", "door/ ");
}

static void old_empty_directories_go(void **state G_GNUC_UNUSED)
{
    put("t/full/file", "");
    assert_int_equal(g_mkdir_with_parents(at("t/empty/a/b"), 0700), 0);
    assert_int_equal(g_mkdir_with_parents(at("other/empty"), 0700), 0);
    assert_int_equal(symlink("../../other", at("t/full/door")), 0);
    assert_int_equal(lm_store_remove_empty_directories(store, at("t"), 1000, &err), LM_OK);
    assert_listing(store, "t/empty/a", "", "b/ ");
    assert_int_equal(lm_store_remove_empty_directories(store, at("t"), INT64_MAX, &err), LM_OK);
    assert_listing(store, "t", "", "full/ ");
    assert_listing(store, "other", "", "empty/ ");
    assert_int_equal(lm_store_remove_empty_directories(store, at("other"), INT64_MAX, &err), LM_OK);
    assert_listing(store, "", "", "t/ ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_known_schemes_are_served),
        TEST(nothing_is_listed_or_deleted_through_a_symlink),
        TEST(old_empty_directories_go),
        TEST(a_fifo_does_not_block),
        TEST(a_view_reaches_only_its_directories),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
