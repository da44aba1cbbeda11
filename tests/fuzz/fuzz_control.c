#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "control/command.h"
#include "control/lines.h"
#include "lakemount/base/outcome.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void parse(GPtrArray *words)
{
    struct lm_error err;
    struct lm_command command;
    if (lm_command_parse(words, &command, &err) != LM_OK && strchr(err.text, '\n'))
        abort();
    lm_command_clear(&command);
    g_autoptr(GString) echo = g_string_new(NULL);
    for (guint i = 0; i < words->len; i++)
        lm_word_append(echo, words->pdata[i]);
    if (strpbrk(echo->str, "\r\n") || !g_utf8_validate(echo->str, -1, NULL))
        abort();
}

static bool take_write(struct lm_lines *lines, const uint8_t *data, size_t size)
{
    struct lm_error err;
    if (lm_lines_feed(lines, (const char *)data, size, &err) != LM_OK)
        return false;
    for (;;) {
        g_autoptr(GPtrArray) words = NULL;
        if (lm_lines_next(lines, &words, &err) != LM_OK)
            return false;
        if (!words)
            return true;
        parse(words);
    }
}

static void write_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    struct lm_lines *lines = lm_lines_new();
    for (size_t at = 0; at < size && take_write(lines, data + at, MIN(piece, size - at));)
        at += piece;
    lm_lines_free(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    write_in_pieces(data, size, LM_SHORT_WRITE);
    write_in_pieces(data, size, size / 2 + 1);
    return 0;
}
