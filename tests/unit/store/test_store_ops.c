/* What every backend must do. It tests the local one, or the S3 directory that LAKEMOUNT_TEST_STORE
 * names, as tests/e2e/store/test_store_ops.py has it do on real servers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/mman.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/store/store.h"

static char *root;
static GPtrArray *paths;
static struct lm_http *http;
static struct lm_store *store;
static struct lm_error err;

static const char *at(const char *relative)
{
    g_ptr_array_add(paths, g_strconcat(root, "/", relative, NULL));
    return paths->pdata[paths->len - 1];
}

static int set_up(void **state G_GNUC_UNUSED)
{
    const char *remote = g_getenv("LAKEMOUNT_TEST_STORE");
    root = remote ? g_strconcat(remote, "/", lm_uuid_random().text, NULL)
                  : g_dir_make_tmp("lakemount-test-XXXXXX", NULL);
    paths = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(lm_http_new(NULL, 60000, &http, &err));
    return lm_store_new(http, NULL, &store, &err);
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    enum lm_code code = root[0] == '/' ? lm_remove_recursively(root, &err) : LM_OK;
    lm_http_free(http);
    lm_unref(store);
    g_ptr_array_unref(paths);
    g_free(root);
    return code;
}

static void write_object(const char *relative, const char *text)
{
    assert_int_equal(lm_store_put(store, at(relative), text, strlen(text), &err), LM_OK);
}

static void assert_content(const char *relative, const char *expected)
{
    g_autoptr(GString) content = NULL;
    assert_int_equal(lm_store_get(store, at(relative), 100, &content, NULL, &err), LM_OK);
    assert_string_equal(content->str, expected);
}

static bool collect(void *names, const struct lm_listed *listed)
{
    g_ptr_array_add(names, g_strconcat(listed->name, listed->is_directory ? "/" : "", NULL));
    return true;
}

/* A NULL prefix asks for the whole tree. */
static void assert_listing(const char *relative, const char *prefix, const char *expected)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    assert_int_equal(prefix ? lm_store_list(store, at(relative), prefix, collect, names, &err)
                            : lm_store_list_all(store, at(relative), collect, names, &err),
                     LM_OK);
    g_ptr_array_sort(names, lm_text_compare_indirect);
    g_ptr_array_add(names, NULL);
    g_autofree char *joined = g_strjoinv(" ", (char **)names->pdata);
    assert_string_equal(joined, expected);
}

static void objects_come_and_go(void **state G_GNUC_UNUSED)
{
    struct lm_object_info first;
    struct lm_object_info second;
    write_object("t/m/v1", "one");
    write_object("t/m/vdir/x", "");
    write_object("t/m/other", "");
    assert_int_equal(lm_store_stat(store, at("t/m/v1"), &first, &err), LM_OK);
    write_object("t/m/v1", "two");
    assert_int_equal(lm_store_stat(store, at("t/m/v1"), &second, &err), LM_OK);
    assert_string_not_equal(first.version, second.version);
    assert_content("t/m/v1", "two");
    assert_listing("t/m", "", "other v1 vdir/");
    assert_listing("t/m/", "v", "v1 vdir/");
    assert_listing("t/absent", "", "");
    assert_listing("t/m/v1", "", "");
    GString *content = NULL;
    assert_int_equal(lm_store_get(store, at("t/m/v1"), 2, &content, NULL, &err), LM_CORRUPT);
    for (int i = 0; i < 2; i++)
        assert_int_equal(lm_store_delete(store, at("t/m/v1"), &err), LM_OK);
    assert_int_equal(lm_store_get(store, at("t/m/v1"), 9, &content, NULL, &err), LM_NOT_FOUND);
    assert_non_null(strstr(err.text, at("t/m/v1")));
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
    assert_int_equal(lm_store_prove_create(store, at("new"), &err), LM_OK);
    assert_int_equal(lm_parallel(16, 16, race, (void *)at("new/dir/v1"), &err), LM_OK);
    assert_int_equal(winners, 1);
    assert_content("new/dir/v1", (char[]){(char)winning_letter, 0});
    assert_listing("new/dir", "", "v1");
}

static void an_upload_is_whole_or_absent(void **state G_GNUC_UNUSED)
{
    LM_SCOPED_FD int fd = memfd_create("source", 0);
    assert_true(lm_write_all(fd, "0123456789", 10));
    _Atomic uint64_t progress = 0;
    struct lm_upload_source source = {.fd = fd, .size = 4, .progress = &progress};
    assert_int_equal(lm_store_upload(store, at("d/whole"), &source, &err), LM_OK);
    assert_int_equal(progress, 4);
    assert_content("d/whole", "0123");
    source.size = 11;
    assert_int_equal(lm_store_upload(store, at("d/short"), &source, &err), LM_IO);
    assert_listing("d", "", "whole");
}

static bool check_first(void *count, const struct lm_listed *listed)
{
    g_autofree char *expected = g_strconcat(root, "/t/", listed->name, NULL);
    assert_string_equal(listed->location, expected);
    assert_int_equal(listed->info.size, 3);
    assert_in_range(listed->info.mtime_ms, lm_time_now_ms() - 600000, lm_time_now_ms() + 2000);
    ++*(int *)count;
    return false;
}

static void a_tree_is_listed_without_its_neighbour(void **state G_GNUC_UNUSED)
{
    write_object("t/a", "abc");
    write_object("t/d/k=a+b%20c/e", "abc");
    write_object("t2/a", "abc");
    assert_listing("t", NULL, "a d/k=a+b%20c/e");
    assert_listing("t/", NULL, "a d/k=a+b%20c/e");
    assert_listing("absent", NULL, "");
    int count = 0;
    assert_int_equal(lm_store_list_all(store, at("t"), check_first, &count, &err), LM_OK);
    assert_int_equal(count, 1);
}

static void note_outcome(void *outcomes, size_t index, const struct lm_error *failure)
{
    ((char *)outcomes)[index] += failure ? 'k' : 'g';
}

static void each_deletion_has_its_own_outcome(void **state G_GNUC_UNUSED)
{
    static const char *const stored[] = {"t/<a&'b\">", "t/d/x ", "t/line\rbreak\1",
                                         "t/\xc3\xa9", "t2/x",   "t/d/x"};
    for (size_t i = 0; i < G_N_ELEMENTS(stored); i++)
        write_object(stored[i], "");
    const char *doomed[] = {at(stored[0]), at("t2/x"),       at(stored[1]), at("t/../t2/x"),
                            at(stored[2]), at("t/absent/x"), at(stored[3]), at(stored[3])};
    char outcomes[G_N_ELEMENTS(doomed) + 1] = "";
    assert_int_equal(lm_store_delete_many(store, at("t"), doomed, G_N_ELEMENTS(doomed),
                                          note_outcome, outcomes, &err),
                     LM_DENIED);
    assert_non_null(strstr(err.text, at("t2/x")));
    assert_string_equal(outcomes, "gkgkgggg");
    assert_listing("", NULL, "t/d/x t2/x");
    assert_int_equal(lm_store_delete_many(store, root[0] == '/' ? "/" : "s3://", doomed + 1, 1,
                                          NULL, NULL, &err),
                     LM_DENIED);
}

static void deletions_span_batches(void **state G_GNUC_UNUSED)
{
    enum {
        COUNT = 1100
    };
    const char *doomed[COUNT];
    char outcomes[COUNT + 1] = "";
    for (int i = 0; i < COUNT; i++) {
        g_autofree char *name = g_strdup_printf("t/%d", i);
        doomed[i] = at(name);
        if (i % 333 == 0 || i >= COUNT - 2)
            write_object(name, "");
    }
    assert_int_equal(
        lm_store_delete_many(store, at("t"), doomed, COUNT - 1, note_outcome, outcomes, &err),
        LM_OK);
    assert_int_equal(strspn(outcomes, "g"), COUNT - 1);
    assert_listing("t", NULL, "1099");
}

static bool abort_upload(void *count, const struct lm_unfinished_upload *upload)
{
    assert_in_range(upload->started_ms, lm_time_now_ms() - 600000, lm_time_now_ms() + 2000);
    struct lm_error failure;
    for (int i = 0; i < 2; i++)
        assert_int_equal(lm_store_abort_upload(store, upload, &failure), LM_OK);
    ++*(int *)count;
    return true;
}

/* The caller on S3 has begun two uploads there, and one beside it. */
static void unfinished_uploads_are_aborted(void **state G_GNUC_UNUSED)
{
    const char *remote = g_getenv("LAKEMOUNT_TEST_STORE");
    g_autofree char *directory = g_strconcat(remote ?: root, "/uploads", NULL);
    int count = 0;
    assert_int_equal(lm_store_list_uploads(store, directory, abort_upload, &count, &err), LM_OK);
    assert_int_equal(count, remote ? 2 : 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(objects_come_and_go),
        TEST(one_of_many_creators_wins),
        TEST(an_upload_is_whole_or_absent),
        TEST(a_tree_is_listed_without_its_neighbour),
        TEST(each_deletion_has_its_own_outcome),
        TEST(deletions_span_batches),
        TEST(unfinished_uploads_are_aborted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
