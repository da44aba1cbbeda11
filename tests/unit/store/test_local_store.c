#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/thread.h"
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

static void objects_come_and_go(void **state G_GNUC_UNUSED)
{
    struct lm_object_info first;
    struct lm_object_info second;
    put("t/m/v1", "one");
    put("t/m/vdir/x", "");
    put("t/m/other", "");
    assert_int_equal(lm_store_stat(store, at("t/m/v1"), &first, &err), LM_OK);
    put("t/m/v1", "two");
    assert_int_equal(lm_store_stat(store, at("t/m/v1"), &second, &err), LM_OK);
    assert_string_not_equal(first.version, second.version);
    assert_int_equal(get(store, "t/m/v1", "two"), LM_OK);
    assert_listing(store, "t/m", "", "other v1 vdir/ ");
    assert_listing(store, "t/m/", "v", "v1 vdir/ ");
    assert_listing(store, "t/absent", "", "");
    assert_listing(store, "t/m/v1", "", "");
    GString *content = NULL;
    assert_int_equal(lm_store_get(store, at("t/m/v1"), 2, &content, NULL, &err), LM_CORRUPT);
    for (int i = 0; i < 2; i++)
        assert_int_equal(lm_store_delete(store, at("t/m/v1"), &err), LM_OK);
    assert_int_equal(get(store, "t/m/v1", ""), LM_NOT_FOUND);
    assert_non_null(strstr(err.text, at("t/m/v1")));
    assert_int_equal(lm_store_get(store, "gs://b/k", 2, &content, NULL, &err), LM_UNSUPPORTED);
    assert_int_equal(lm_store_get(store, "s3://b/k", 2, &content, NULL, &err), LM_INVALID);
}

static atomic_int winners;
static atomic_int winning_letter;

static enum lm_code race(void *location, size_t index, struct lm_error *error)
{
    char letter = (char)('a' + index);
    enum lm_code code = lm_store_create(store, location, &letter, 1, error);
    if (code == LM_OK) {
        winners++;
        winning_letter = (unsigned char)letter;
    }
    return code == LM_EXISTS ? LM_OK : code;
}

static void one_of_many_creators_wins(void **state G_GNUC_UNUSED)
{
    assert_int_equal(lm_parallel(16, 16, race, (void *)at("new/dir/v1"), &err), LM_OK);
    assert_int_equal(winners, 1);
    assert_int_equal(get(store, "new/dir/v1", (char[]){(char)winning_letter, 0}), LM_OK);
    assert_listing(store, "new/dir", "", "v1 ");
}

static void an_upload_is_whole_or_absent(void **state G_GNUC_UNUSED)
{
    put("source", "0123456789");
    LM_SCOPED_FD int fd = -1;
    assert_int_equal(lm_store_open_local(store, at("source"), &fd, &err), LM_OK);
    _Atomic uint64_t progress = 0;
    assert_int_equal(
        lm_store_upload(store, at("d/whole"),
                        &(struct lm_upload_source){.fd = fd, .size = 4, .progress = &progress},
                        &err),
        LM_OK);
    assert_int_equal(progress, 4);
    assert_int_equal(get(store, "d/whole", "0123"), LM_OK);
    assert_int_equal(lm_store_upload(store, at("d/short"),
                                     &(struct lm_upload_source){.fd = fd, .size = 11}, &err),
                     LM_IO);
    assert_listing(store, "d", "", "whole ");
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(objects_come_and_go),
        TEST(one_of_many_creators_wins),
        TEST(an_upload_is_whole_or_absent),
        TEST(a_fifo_does_not_block),
        TEST(a_view_reaches_only_its_directories),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
