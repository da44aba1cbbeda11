#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "control/command.h"
#include "control/lines.h"
#include "lakemount/base/outcome.h"

/* Words are joined by | and lines by ;. An error is !text. */
static char *take(struct lm_lines *lines, const char *bytes, size_t length)
{
    struct lm_error err;
    GString *out = g_string_new(NULL);
    enum lm_code code = lm_lines_feed(lines, bytes, length, &err);
    while (code == LM_OK) {
        g_autoptr(GPtrArray) words = NULL;
        code = lm_lines_next(lines, &words, &err);
        if (!words)
            break;
        for (guint i = 0; i < words->len; i++)
            g_string_append_printf(out, "%s%c", (char *)words->pdata[i],
                                   i + 1 < words->len ? '|' : ';');
    }
    if (code != LM_OK)
        g_string_append_printf(out, "!%s", err.text);
    return g_string_free(out, FALSE);
}

static void assert_write(struct lm_lines *lines, const char *bytes, size_t length,
                         const char *pattern)
{
    g_autofree char *got = take(lines, bytes, length);
    if (!g_pattern_match_simple(pattern, got))
        fail_msg("expected %s, got %s", pattern, got);
}

static void assert_lexed(const char *text, const char *pattern)
{
    struct lm_lines *lines = lm_lines_new();
    assert_write(lines, text, strlen(text), pattern);
    lm_lines_free(lines);
}

static void words_are_quoted_as_in_a_shell(void **state)
{
    (void)state;
    assert_lexed("  a\tb  \n", "a|b;");
    assert_lexed("m='a \"b\" \\' n=\"c \\\"d\\\" \\e\\\\\"", "m=a \"b\" \\|n=c \"d\" \\e\\;");
    assert_lexed("a\\ b '' 'it'\\''s' $HOME", "a b||it's|$HOME;");
    assert_lexed("a 'two\nlines' \\\n b\nc", "a|two\nlines|b;c;");
    assert_lexed("# don't\n\na#b # it's\n", "a#b;");
}

static void an_open_quote_is_an_error_at_once(void **state)
{
    (void)state;
    assert_lexed("a\nb 'c\n", "a;!*inside quotes*");
    assert_lexed("a \"b", "!*inside quotes*");
    assert_lexed("a \\\n", "!*after a backslash*");
}

static void lines_saved_on_windows_read_the_same(void **state)
{
    (void)state;
    assert_lexed("\xef\xbb\xbftag \\\r\n v\r\nrefresh\rx\xc2\xa0y\r\n\x1a", "tag|v;refresh;x|y;");
    assert_lexed("tag caf\xe9\n", "!*not UTF-8*0xe9*");
    const char *encodings[] = {"UTF-16", "UTF-16LE", "UTF-16BE"};
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        gsize length = 0;
        g_autofree char *bytes =
            g_convert("tag 'é 😀'\r\n", -1, encodings[i], "UTF-8", NULL, &length, NULL);
        struct lm_lines *lines = lm_lines_new();
        /* A shell flushes at the first byte of a little-endian newline. */
        g_autofree char *first = take(lines, bytes, length - 1);
        assert_string_equal(first, "tag|é 😀;");
        assert_write(lines, bytes + length - 1, 1, "");
        assert_false(lm_lines_unfinished(lines));
        lm_lines_free(lines);
    }
}

static void a_long_write_waits_for_the_end_of_its_line(void **state)
{
    (void)state;
    g_autofree char *filler = g_strnfill(LM_SHORT_WRITE, 'x');
    g_autofree char *start = g_strconcat("a\nb '", filler, "\xc3", NULL);
    struct lm_lines *lines = lm_lines_new();
    assert_write(lines, start, strlen(start), "a;");
    assert_true(lm_lines_unfinished(lines));
    assert_write(lines, "\xa9' c", 4, "b|x*xé|c;");
    for (int i = 0; i < LM_LINE_LIMIT / LM_SHORT_WRITE; i++)
        assert_write(lines, filler, LM_SHORT_WRITE, "");
    assert_write(lines, filler, LM_SHORT_WRITE, "!*longer than the limit*");
    lm_lines_free(lines);
}

static void an_echoed_word_stays_one_word_on_one_line(void **state)
{
    (void)state;
    g_autoptr(GString) out = g_string_new(NULL);
    lm_word_append(out, "v1.2");
    lm_word_append(g_string_append_c(out, ' '), "it's\nok: yes");
    lm_word_append(g_string_append_c(out, ' '), "");
    assert_lexed(out->str, "v1.2|it's\\x0aok: yes|;");
}

static GPtrArray *split(const char *line)
{
    struct lm_error err;
    GPtrArray *words = NULL;
    struct lm_lines *lines = lm_lines_new();
    assert_int_equal(lm_lines_feed(lines, line, strlen(line), &err), LM_OK);
    assert_int_equal(lm_lines_next(lines, &words, &err), LM_OK);
    lm_lines_free(lines);
    return words;
}

static void every_key_is_read(void **state)
{
    (void)state;
    g_autoptr(GPtrArray) words =
        split("check a=b mode=partitions files=3 expect=9223372036854775807 branch=b message='m=1' "
              "code=c input=a.b@-5 input=s3://b/k kind=files partition=day(ts),r force=yes "
              "empty=true evolve=no breaking=yes");
    struct lm_error err;
    struct lm_command command;
    assert_int_equal(lm_command_parse(words, &command, &err), LM_OK);
    const struct lm_publish_options *options = &command.options.publish;
    assert_string_equal(command.verb->name, "check");
    assert_string_equal(command.operands[0], "a=b");
    assert_int_equal(options->mode, LM_MODE_PARTITIONS);
    assert_int_equal(options->kind, LM_KIND_FILES);
    assert_int_equal(options->files.count, 3);
    assert_true(options->expect.given && options->expect.snapshot_id == INT64_MAX);
    assert_string_equal(options->branch, "b");
    assert_string_equal(options->message, "m=1");
    assert_string_equal(options->code, "c");
    assert_string_equal(options->partition, "day(ts),r");
    assert_int_equal(options->inputs->len, 2);
    assert_true(options->force && options->empty && !options->evolve && options->breaking);
    lm_command_clear(&command);
}

static void a_bad_command_is_told_what_to_write(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"pubilsh s", "did you mean \"publish\""},
        {"PUBLISH s", "did you mean \"publish\""},
        {"xyzzy", "use one of: publish, check"},
        {"publish", "write: publish STAGE"},
        {"publish s mdoe=append", "did you mean \"mode\""},
        {"publish s mode=apend", "did you mean \"append\""},
        {"publish s mode=overwrite", "replace, append, partitions"},
        {"publish s mode = append", "not KEY=VALUE"},
        {"publish s message=“two words”", "straight quotes"},
        {"publish s mode=append mode=replace", "given twice"},
        {"publish s files=-1", "not a count"},
        {"publish s files=1e3", "not a count"},
        {"publish s expect=", "has no value"},
        {"publish s expect=9223372036854775808", "not a snapshot id"},
        {"publish s force=maybe", "no, yes"},
        {"publish s input=orders", "neither DATASET@ID nor a URI"},
        {"publish s input=postgresql://me:pw@db/x", "holds a password"},
        {"abort s force=yes", "a word too many"},
        {"tag a 1 2", "write: tag NAME [ID]"},
        {"refresh now", "a word too many"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) words = split(cases[i][0]);
        struct lm_error err;
        struct lm_command command;
        assert_int_equal(lm_command_parse(words, &command, &err), LM_INVALID);
        if (!strstr(err.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], err.text);
        lm_command_clear(&command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_quoted_as_in_a_shell),
        cmocka_unit_test(an_open_quote_is_an_error_at_once),
        cmocka_unit_test(lines_saved_on_windows_read_the_same),
        cmocka_unit_test(a_long_write_waits_for_the_end_of_its_line),
        cmocka_unit_test(an_echoed_word_stays_one_word_on_one_line),
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(a_bad_command_is_told_what_to_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
