#include "cli/client/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/client/commands.h"
#include "lakemount/base/text.h"

__attribute__((format(printf, 3, 0))) static void print_line(FILE *out, const char *prefix,
                                                             const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    g_autofree char *line = lm_text_printable(text);
    fprintf(out, "%s%s\n", prefix, line);
}

void lm_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(stdout, "", format, args);
    va_end(args);
}

void lm_complain(const char *format, ...)
{
    fflush(stdout);
    va_list args;
    va_start(args, format);
    print_line(stderr, "lakemount: ", format, args);
    va_end(args);
}

int lm_trouble(const struct lm_error *err, bool json)
{
    lm_complain("%s", err->text);
    if (json) {
        g_autoptr(cJSON) report = cJSON_CreateObject();
        lm_json_set_string(report, "error", err->text);
        lm_print_json(report);
    }
    return LM_EXIT_TROUBLE;
}

char *lm_json_document(const cJSON *json)
{
    g_autofree char *printed = lm_json_print(json, true);
    g_autofree char *valid = g_utf8_make_valid(printed, -1);
    GString *out = g_string_new(NULL);
    /* cJSON escapes the controls below the space, but not DEL and those above it. */
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);
        if (c >= 0x7f && c <= 0x9f)
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
    }
    g_string_append_c(out, '\n');
    return g_string_free(out, FALSE);
}

void lm_print_json(const cJSON *json)
{
    g_autofree char *document = lm_json_document(json);
    fputs(document, stdout);
}

bool lm_output_is_terminal(void)
{
    return isatty(STDOUT_FILENO);
}

char *lm_show_size(int64_t bytes)
{
    if (bytes < 0)
        return g_strdup("");
    return lm_output_is_terminal() ? lm_format_size(bytes) : g_strdup_printf("%" PRId64, bytes);
}

char *lm_show_age(int64_t seconds)
{
    if (seconds < 0)
        return g_strdup("");
    if (!lm_output_is_terminal())
        return g_strdup_printf("%" PRId64, seconds);
    int64_t minutes = seconds / 60;
    int64_t hours = minutes / 60;
    if (hours >= 24)
        return g_strdup_printf("%" PRId64 "d %" PRId64 "h", hours / 24, hours % 24);
    if (hours > 0)
        return g_strdup_printf("%" PRId64 "h %" PRId64 "m", hours, minutes % 60);
    if (minutes > 0)
        return g_strdup_printf("%" PRId64 "m %" PRId64 "s", minutes, seconds % 60);
    return g_strdup_printf("%" PRId64 "s", seconds);
}
