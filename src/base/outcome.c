#include "lakemount/base/outcome.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/text.h"

void lm_word_append(GString *out, const char *word)
{
    g_autofree char *line = lm_text_printable(word);
    bool plain = *line != '\0';
    for (const char *at = line; *at; at++)
        plain &= g_ascii_isalnum(*at) || strchr("_-+.,/@%=", *at);
    g_autofree char *quoted = plain ? NULL : g_shell_quote(line);
    g_string_append(out, plain ? line : quoted);
}

void lm_outcome_add(GString *outcome, const char *key, const char *value)
{
    g_string_append_printf(outcome, " %s=", key);
    lm_word_append(outcome, value);
}

void lm_outcome_add_int(GString *outcome, const char *key, int64_t value)
{
    g_string_append_printf(outcome, " %s=%" PRId64, key, value);
}

void lm_outcome_note(GString *outcome, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    lm_outcome_add(outcome, "note", text);
}
