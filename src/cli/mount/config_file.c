#include "cli/mount/config_file.h"

#include <string.h>

#include "lakemount/base/encoding.h"
#include "lakemount/base/file.h"

enum {
    CONFIG_LIMIT = 1 << 20
};

static char *trim(char *text)
{
    /* Text copied from a web page brings no-break and zero-width spaces. */
    char *end = text + strlen(text);
    while (*text && (g_unichar_isspace(g_utf8_get_char(text)) ||
                     g_unichar_iszerowidth(g_utf8_get_char(text))))
        text = g_utf8_next_char(text);
    for (char *last; end > text; end = last) {
        last = g_utf8_prev_char(end);
        if (!g_unichar_isspace(g_utf8_get_char(last)) &&
            !g_unichar_iszerowidth(g_utf8_get_char(last)))
            break;
    }
    *end = '\0';
    return text;
}

/* Strips quotes, or else a comment that follows a space. NULL if a quote is not closed. */
static char *plain_value(char *value)
{
    if (*value == '"' || *value == '\'') {
        char *closing = strchr(value + 1, *value);
        const char *rest = closing ? trim(closing + 1) : NULL;
        if (!rest || (*rest && *rest != '#'))
            return NULL;
        *closing = '\0';
        return value + 1;
    }
    for (char *at = value; *at; at++) {
        if (g_ascii_isspace(at[0]) && at[1] == '#') {
            *at = '\0';
            break;
        }
    }
    return trim(value);
}

static bool is_property_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!g_ascii_isalnum(*at) && !strchr(".-_", *at))
            return false;
    }
    return *name;
}

static enum lm_code read_line(char *line, GHashTable *properties, struct lm_error *err)
{
    line = trim(line);
    if (!*line || strchr("#;!", *line))
        return LM_OK;
    char *separator = line + strcspn(line, "=:");
    char kind = *separator;
    *separator = '\0';
    const char *name = trim(line);
    if (!kind || !is_property_name(name))
        return lm_fail(err, LM_INVALID,
                       "expected name=value, such as s3.region=eu-west-1, with no sections");
    char *written = trim(separator + 1);
    if (kind == ':' && !*written)
        return lm_fail(
            err, LM_INVALID,
            "nested YAML is not read; give one catalog's properties, one name=value a line");
    const char *value = plain_value(written);
    if (!value || g_str_has_prefix(value, "\u201c") || g_str_has_prefix(value, "\u2018"))
        return lm_fail(
            err, LM_INVALID,
            "the quotes round the value of %s are unclosed or curly; use straight quotes, or none",
            name);
    const char *earlier = g_hash_table_lookup(properties, name);
    if (earlier && !g_str_equal(earlier, value))
        return lm_fail(err, LM_INVALID, "%s is set twice, to different values; remove one", name);
    lm_properties_set(properties, name, value);
    return LM_OK;
}

enum lm_code lm_config_read(const char *path, GHashTable *properties, struct lm_error *err)
{
    g_autoptr(GString) text = NULL;
    if (lm_file_read(path, CONFIG_LIMIT, &text, err) != LM_OK)
        return lm_error_wrap(err, "config= needs a readable file");
    if (lm_text_decode(text, err) != LM_OK)
        return lm_error_wrap(err, "%s", path);
    g_string_replace(text, "\r\n", "\n", 0);
    g_auto(GStrv) lines = g_strsplit_set(text->str, "\r\n", -1);
    g_autoptr(GHashTable) merged = lm_properties_new();
    for (size_t i = 0; lines[i]; i++) {
        if (read_line(lines[i], merged, err) != LM_OK)
            return lm_error_wrap(err, "%s, line %zu", path, i + 1);
    }
    lm_properties_merge(merged, properties);
    lm_properties_merge(properties, merged);
    return LM_OK;
}
