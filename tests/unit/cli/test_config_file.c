#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <unistd.h>

#include "cli/mount/config_file.h"
#include "lakemount/base/file.h"

static enum lm_code read_config(const char *bytes, size_t length, GHashTable *properties,
                                struct lm_error *err)
{
    g_autofree char *path = NULL;
    LM_SCOPED_FD int fd = g_file_open_tmp("lakemount-XXXXXX", &path, NULL);
    assert_true(lm_write_all(fd, bytes, length));
    enum lm_code code = lm_config_read(path, properties, err);
    unlink(path);
    return code;
}

static void assert_token(const char *bytes, size_t length)
{
    g_autoptr(GHashTable) properties = lm_properties_new();
    struct lm_error err;
    assert_int_equal(read_config(bytes, length, properties, &err), LM_OK);
    assert_string_equal(lm_properties_get(properties, "token"), "a=b:c#d");
}

static void every_spelling_gives_the_same_value(G_GNUC_UNUSED void **state)
{
    const char *spellings[] = {
        "token=a=b:c#d",
        "# keys\r\n\r\n  token = a=b:c#d \r\n",
        "\xef\xbb\xbftoken: a=b:c#d\n",
        "token=\"a=b:c#d\" # mine\n",
        "token='a=b:c#d'\rother=1",
        "token=a=b:c#d\u00a0\n",
        "token=a=b:c#d  # mine\ntoken=a=b:c#d\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        assert_token(spellings[i], strlen(spellings[i]));
        gsize length = 0;
        g_autofree char *wide =
            g_convert(spellings[i], -1, "UTF-16LE", "UTF-8", NULL, &length, NULL);
        assert_token(wide, length);
    }
}

static void mistakes_name_the_line_and_never_the_value(G_GNUC_UNUSED void **state)
{
    const char *mistakes[] = {"a=1\nhunter2",
                              "a=1\ntoken=\"hunter2",
                              "a=1\r\na=hunter2",
                              "\ncatalog:\n  token: hunter2",
                              "\n[default]\ntoken=hunter2",
                              "\ntoken=\u201chunter2\u201d"};
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        g_autoptr(GHashTable) properties = lm_properties_new();
        struct lm_error err;
        assert_int_equal(read_config(mistakes[i], strlen(mistakes[i]), properties, &err),
                         LM_INVALID);
        assert_non_null(strstr(err.text, "line 2"));
        assert_null(strstr(err.text, "hunter2"));
    }
}

static void options_win_over_the_file(G_GNUC_UNUSED void **state)
{
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_set(properties, "s3.region", "from-option");
    const char text[] = "s3.region=from-file\n";
    struct lm_error err;
    assert_int_equal(read_config(text, strlen(text), properties, &err), LM_OK);
    assert_string_equal(lm_properties_get(properties, "s3.region"), "from-option");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_value),
        cmocka_unit_test(mistakes_name_the_line_and_never_the_value),
        cmocka_unit_test(options_win_over_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
