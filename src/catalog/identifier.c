#include "catalog/identifier.h"

#include <string.h>

#include "lakemount/base/text.h"

char *lm_identifier_escape(const char *level)
{
    GString *out = g_string_new(*level ? "" : "%");
    bool is_utf8 = g_utf8_validate(level, -1, NULL);
    for (const char *at = level; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool unsafe = byte == '%' || byte == '/' || g_ascii_iscntrl(byte) ||
                      (byte > 0x7f && !is_utf8) || byte == '.';
        if (unsafe)
            g_string_append_printf(out, "%%%02X", byte);
        else
            g_string_append_c(out, *at);
    }
    return g_string_free(out, FALSE);
}

char *lm_identifier_of_directory(const char *directory_name)
{
    g_auto(GStrv) levels = g_strsplit(directory_name, ".", -1);
    if (!levels[0] || g_strv_contains((const char *const *)levels, ""))
        return lm_identifier_escape(directory_name);
    g_autofree char *table = g_steal_pointer(&levels[g_strv_length(levels) - 1]);
    return lm_identifier_name(levels, table);
}

char *lm_identifier_unescape(const char *text)
{
    return strcmp(text, "%") == 0 ? g_strdup("") : g_uri_unescape_string(text, NULL);
}

char *lm_identifier_name(char *const *namespace_levels, const char *table)
{
    GString *name = g_string_new(NULL);
    for (char *const *level = namespace_levels; *level; level++) {
        g_autofree char *escaped = lm_identifier_escape(*level);
        g_string_append_printf(name, "%s.", escaped);
    }
    g_autofree char *escaped = lm_identifier_escape(table);
    return g_string_free(g_string_append(name, escaped), FALSE);
}

char **lm_identifier_parse(const char *name)
{
    g_auto(GStrv) levels = g_strsplit(name, ".", -1);
    for (char **level = levels; *level; level++) {
        g_autofree char *plain = lm_identifier_unescape(*level);
        g_autofree char *canonical = plain ? lm_identifier_escape(plain) : NULL;
        if (!lm_text_equal(canonical, *level))
            return NULL;
        g_free(*level);
        *level = g_steal_pointer(&plain);
    }
    return levels[0] ? g_steal_pointer(&levels) : NULL;
}

char *lm_identifier_namespace(char *const *identifier, const char *separator)
{
    GString *joined = g_string_new(NULL);
    for (size_t i = 0; identifier[i + 1]; i++)
        g_string_append_printf(joined, "%s%s", i ? separator : "", identifier[i]);
    return g_string_free(joined, FALSE);
}

const char *lm_identifier_table(char *const *identifier)
{
    while (identifier[1])
        identifier++;
    return identifier[0];
}
