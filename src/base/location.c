#include "lakemount/base/location.h"

#include <glib.h>
#include <string.h>

char *lm_location_normalize(const char *location)
{
    static const struct {
        const char *spelling;
        const char *meaning;
    } prefixes[] = {
        {"s3://", "s3://"},         {"s3a://", "s3://"},    {"s3n://", "s3://"}, {"file:///", "/"},
        {"file://localhost/", "/"}, {"file://", "file://"}, {"file:/", "/"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        size_t length = strlen(prefixes[i].spelling);
        if (g_ascii_strncasecmp(location, prefixes[i].spelling, length) == 0)
            return g_strconcat(prefixes[i].meaning, location + length, NULL);
    }
    return g_strdup(location);
}

bool lm_location_is_local(const char *normalized)
{
    return normalized[0] == '/';
}

bool lm_location_is_s3(const char *normalized)
{
    return g_str_has_prefix(normalized, "s3://");
}

static size_t length_without_slashes(const char *directory)
{
    size_t length = strlen(directory);
    while (length > 0 && directory[length - 1] == '/')
        length--;
    return length;
}

char *lm_location_join(const char *directory, const char *name)
{
    return g_strdup_printf("%.*s/%s", (int)length_without_slashes(directory), directory,
                           name + strspn(name, "/"));
}

const char *lm_location_below(const char *location, const char *directory)
{
    size_t length = length_without_slashes(directory);
    return strncmp(location, directory, length) == 0 && location[length] == '/'
               ? location + length + 1
               : NULL;
}

const char *lm_location_base(const char *location)
{
    const char *slash = strrchr(location, '/');
    return slash ? slash + 1 : location;
}

char *lm_location_parent(const char *location)
{
    const char *slash = strrchr(location, '/');
    return g_strndup(location, slash ? (size_t)(slash - location) : 0);
}

char *lm_location_redact(const char *uri)
{
    const char *scheme_end = strstr(uri, "://");
    if (!scheme_end)
        return g_strdup(uri);
    const char *authority = scheme_end + 3;
    bool names_objects = authority[0] == '/' || g_str_has_prefix(uri, "s3");
    /* People leave "/" and "@" unescaped in passwords, so cut at the last "@" anywhere. */
    const char *at =
        g_strrstr_len(authority, names_objects ? (gssize)strcspn(authority, "/") : -1, "@");
    const char *query = strchr(authority, '?');
    if (at && query && query < at && memchr(query, '=', (size_t)(at - query)))
        return g_strdup_printf("%.*s...", (int)(authority - uri), uri);
    const char *host = at ? at + 1 : authority;
    return g_strdup_printf("%.*s%.*s", (int)(authority - uri), uri, (int)strcspn(host, "?#"), host);
}
