#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/blocks/disk.h"
#include "lakemount/base/file.h"

enum {
    BLOCKS = 3,
    LAST_BLOCK = 1000
};

static char *directory;
static struct lm_disk *disk;
static char buffers[BLOCKS][LM_BLOCK_SIZE];

static void reopen(uint64_t limit)
{
    struct lm_error err;
    lm_disk_free(disk);
    assert_int_equal(lm_disk_open(directory, limit, &disk, &err), LM_OK);
}

static int set_up(void **state)
{
    (void)state;
    directory = g_dir_make_tmp("lakemount-disk-XXXXXX", NULL);
    reopen(100 * LM_MIB);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    struct lm_error err;
    g_clear_pointer(&disk, lm_disk_free);
    enum lm_code code = lm_remove_recursively(directory, &err);
    g_free(directory);
    return code;
}

static struct lm_cache_key key_of(uint64_t object)
{
    return lm_cache_key("", "s3://b/k", 0, object);
}

static struct lm_disk_run run_of(uint64_t object, size_t first, size_t count)
{
    struct lm_disk_run run = {.key = key_of(object),
                              .location = object % 2 ? "s3://b/odd" : "s3://b/even",
                              .first = first,
                              .count = count};
    for (size_t i = 0; i < count; i++)
        run.blocks[i] =
            (struct iovec){buffers[i], first + i == BLOCKS - 1 ? LAST_BLOCK : LM_BLOCK_SIZE};
    return run;
}

static void store(uint64_t object, const char *version, size_t first, size_t count)
{
    struct lm_disk_run run = run_of(object, first, count);
    g_strlcpy(run.version, version, sizeof run.version);
    for (size_t i = 0; i < count; i++)
        memset(buffers[i], (int)(object + version[0] + first + i), LM_BLOCK_SIZE);
    lm_disk_store(disk, &run);
}

/* Gives the version's first letter for each block found, and a dash for each miss. */
static const char *load(uint64_t object)
{
    static char outcome[BLOCKS + 1];
    memset(buffers, 0, sizeof buffers);
    struct lm_disk_run run = run_of(object, 0, BLOCKS);
    bool found[BLOCKS];
    lm_disk_load(disk, &run, found);
    for (size_t i = 0; i < BLOCKS; i++) {
        outcome[i] = found[i] ? run.version[0] : '-';
        for (size_t at = 0; found[i] && at < run.blocks[i].iov_len; at++)
            if (buffers[i][at] != (char)(object + run.version[0] + i))
                fail_msg("block %zu has a wrong byte at %zu", i, at);
    }
    return outcome;
}

static GStrv cache_files(void)
{
    g_autofree char *pattern = g_strconcat(directory, "/*/*/*", NULL);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    GStrv paths = found.gl_pathc ? g_strdupv(found.gl_pathv) : g_new0(char *, 1);
    globfree(&found);
    return paths;
}

static uint64_t bytes_on_disk(void)
{
    g_auto(GStrv) paths = cache_files();
    uint64_t bytes = 0;
    for (char **path = paths; *path; path++) {
        struct stat status;
        assert_int_equal(stat(*path, &status), 0);
        bytes += (uint64_t)status.st_blocks * 512;
    }
    return bytes;
}

static void flip(off_t offset)
{
    g_auto(GStrv) paths = cache_files();
    LM_SCOPED_FD int fd = open(paths[0], O_RDWR);
    char byte;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 2;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void blocks_accumulate_and_survive_a_restart(void **state)
{
    (void)state;
    store(1, "a", 2, 1);
    assert_string_equal(load(1), "--a");
    store(1, "a", 0, 2);
    reopen(100 * LM_MIB);
    assert_string_equal(load(1), "aaa");
    assert_string_equal(load(2), "---");
    lm_disk_forget(disk, key_of(1), BLOCKS * LM_BLOCK_SIZE);
    assert_string_equal(load(1), "---");
}

static void a_new_version_replaces_all_of_the_old(void **state)
{
    (void)state;
    store(1, "a", 0, BLOCKS);
    store(1, "b", 1, 1);
    assert_string_equal(load(1), "-b-");
}

static void damage_is_a_miss(void **state)
{
    (void)state;
    const struct {
        off_t offset;
        const char *outcome;
    } cases[] = {{0, "---"},
                 {8, "---"},
                 {136 + 8, "a-a"},
                 {4096, "-aa"},
                 {4096 + 2 * LM_BLOCK_SIZE + 999, "aa-"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        store(1, "a", 0, BLOCKS);
        assert_string_equal(load(1), "aaa");
        flip(cases[i].offset);
        assert_string_equal(load(1), cases[i].outcome);
    }
    g_auto(GStrv) paths = cache_files();
    assert_int_equal(truncate(paths[0], 4096 + LM_BLOCK_SIZE + 1), 0);
    assert_string_equal(load(1), "a--");
}

static void a_file_under_another_name_is_a_miss(void **state)
{
    (void)state;
    store(1, "a", 0, BLOCKS);
    store(2, "a", 0, BLOCKS);
    g_auto(GStrv) paths = cache_files();
    assert_int_equal(rename(paths[0], paths[1]), 0);
    assert_string_equal(load(1), "---");
    assert_string_equal(load(2), "---");
}

static void the_least_recently_used_make_room(void **state)
{
    (void)state;
    reopen(2 * LM_MIB);
    for (uint64_t object = 0; object < 40; object++) {
        store(object, "a", 0, BLOCKS);
        assert_string_equal(load(0), "aaa");
        assert_in_range(bytes_on_disk(), 1, 2 * LM_MIB);
        g_usleep(2000); /* file times are coarse */
    }
    assert_string_equal(load(1), "---");
    assert_string_equal(load(39), "aaa");

    reopen(LM_BLOCK_SIZE);
    lm_disk_trim(disk);
    store(1, "a", 0, BLOCKS);
    assert_int_equal(bytes_on_disk(), 0);
}

static void the_directory_may_be_emptied_while_in_use(void **state)
{
    (void)state;
    struct lm_error err;
    store(1, "a", 0, BLOCKS);
    assert_int_equal(lm_remove_recursively(directory, &err), LM_OK);
    assert_string_equal(load(1), "---");
    store(1, "a", 0, BLOCKS);
    assert_string_equal(load(1), "aaa");
}

static void whole_objects_are_checked_too(void **state)
{
    (void)state;
    g_autoptr(GString) content = g_string_new("a manifest");
    lm_disk_put(disk, key_of(1), "s3://b/whole", content);
    g_autoptr(GString) again = lm_disk_get(disk, key_of(1), content->len);
    assert_non_null(again);
    assert_true(g_string_equal(again, content));
    assert_null(lm_disk_get(disk, key_of(1), content->len - 1));
    assert_null(lm_disk_get(disk, key_of(2), content->len));
    flip(4096 + 3);
    assert_null(lm_disk_get(disk, key_of(1), content->len));
}

static void erasing_finds_every_file_of_a_location(void **state)
{
    (void)state;
    g_autoptr(GString) content = g_string_new("a manifest");
    lm_disk_put(disk, key_of(9), "s3://b/whole", content);
    for (uint64_t object = 1; object <= 3; object++)
        store(object, "a", 0, BLOCKS);
    lm_disk_erase(disk, (const char *[]){"s3://b/odd", "s3://b/whole"}, 2);
    g_auto(GStrv) paths = cache_files();
    assert_int_equal(g_strv_length(paths), 1);
    assert_string_equal(load(2), "aaa");
}

static void a_file_that_records_no_location_is_read_until_anything_is_erased(void **state)
{
    (void)state;
    store(2, "a", 0, BLOCKS);
    g_auto(GStrv) paths = cache_files();
    LM_SCOPED_FD int fd = open(paths[0], O_RDWR);
    assert_int_equal(pwrite(fd, &(uint64_t){0}, 8, 136 + 8 * LM_SEGMENT_BLOCKS), 8);
    assert_string_equal(load(2), "aaa");
    lm_disk_erase(disk, (const char *[]){"s3://b/odd"}, 1);
    assert_string_equal(load(2), "---");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(blocks_accumulate_and_survive_a_restart),
        TEST(a_new_version_replaces_all_of_the_old),
        TEST(damage_is_a_miss),
        TEST(a_file_under_another_name_is_a_miss),
        TEST(the_least_recently_used_make_room),
        TEST(the_directory_may_be_emptied_while_in_use),
        TEST(whole_objects_are_checked_too),
        TEST(erasing_finds_every_file_of_a_location),
        TEST(a_file_that_records_no_location_is_read_until_anything_is_erased),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
