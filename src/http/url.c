#include "lakemount/http/url.h"

#include <string.h>

void lm_url_append_escaped(GString *out, const char *text, const char *keep)
{
    g_string_append_uri_escaped(out, text, keep, FALSE);
}

void lm_url_append_parameter(GString *query, const char *name, const char *value)
{
    g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
    lm_url_append_escaped(query, value, NULL);
}

static const char *after_scheme(const char *url)
{
    const char *separator = strstr(url, "://");
    return separator ? separator + 3 : url;
}

const char *lm_url_target(const char *url)
{
    const char *authority = after_scheme(url);
    return authority + strcspn(authority, "/?");
}

char *lm_url_authority(const char *url)
{
    const char *start = after_scheme(url);
    const char *end = lm_url_target(url);
    const char *at = memrchr(start, '@', (size_t)(end - start));
    if (at)
        start = at + 1;
    char *authority = g_strndup(start, (size_t)(end - start));
    const char *default_port = g_ascii_strncasecmp(url, "https:", 6) == 0 ? ":443" : ":80";
    if (g_str_has_suffix(authority, default_port))
        *strrchr(authority, ':') = '\0';
    return authority;
}
