#include "lakemount/base/notes.h"

#include "lakemount/base/text.h"

enum {
    MAX_NOTES = 12,
    SHOWN_NAMES = 5,
    SHOWN_NAME_BYTES = 60
};

void lm_note(GPtrArray *notes, const char *format, ...)
{
    if (notes->len > MAX_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *note = lm_text_printable(raw);
    if (!g_ptr_array_find_with_equal_func(notes, note, g_str_equal, NULL))
        g_ptr_array_add(notes, g_strdup(notes->len < MAX_NOTES ? note : "and more"));
}

char *lm_names_in_brief(GPtrArray *names)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MIN(names->len, SHOWN_NAMES); i++) {
        const char *name = names->pdata[i];
        g_string_append_printf(text, "%s\"%.*s\"", i ? ", " : "",
                               (int)lm_utf8_prefix(name, SHOWN_NAME_BYTES), name);
    }
    if (names->len > SHOWN_NAMES)
        g_string_append_printf(text, " and %u more", names->len - SHOWN_NAMES);
    return g_string_free(text, false);
}
