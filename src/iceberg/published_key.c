#include "lakemount/iceberg/published_key.h"

#include <inttypes.h>
#include <string.h>

/* "1" is the version of this layout. */
static const char marker[] = "lm1-";
/* Escaping can make a name too long for a disk. It then goes on in a subdirectory, after this. */
static const char continued[] = "%-/";
enum {
    LONGEST_PIECE = 240
};

char *lm_published_key(int64_t mtime_s, const char *upload, const char *staged_path)
{
    /* Engines cut a location at some of these, or read them as a scheme or a glob. */
    static const char unsafe[] = " \"#%*:;<>?[\\]^`{|}";
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%s%" PRId64 "-%s/", marker, mtime_s, upload);
    size_t piece_start = key->len;
    for (const char *at = staged_path; *at;) {
        bool split = *at != '/' && key->len - piece_start >= LONGEST_PIECE;
        if (split)
            g_string_append(key, continued);
        if (split || *at == '/')
            piece_start = key->len + !split;
        gunichar c = g_utf8_get_char_validated(at, -1);
        if (!g_unichar_validate(c) || g_unichar_iscntrl(c) || strchr(unsafe, *at) ||
            (split && c == '.')) {
            g_string_append_printf(key, "%%%02X", (unsigned char)*at++);
        } else {
            g_string_append_unichar(key, c);
            at = g_utf8_next_char(at);
        }
    }
    return g_string_free(key, FALSE);
}

static char *unescape(const char *escaped)
{
    g_autoptr(GString) joined = g_string_new(escaped);
    g_string_replace(joined, continued, "", 0);
    char *path = g_uri_unescape_string(joined->str, "/");
    return path ? path : g_strdup(escaped);
}

bool lm_published_key_parse(const char *location, char **staged_path, int64_t *mtime_s)
{
    for (const char *at = location; (at = strstr(at, marker)); at++) {
        const char *time = at + strlen(marker);
        size_t digits = strspn(time, "0123456789");
        if ((at > location && at[-1] != '/') || digits == 0 || digits > 12 || time[digits] != '-')
            continue;
        const char *upload = time + digits + 1;
        size_t upload_length = strspn(upload, "0123456789abcdef");
        if (upload_length == 0 || upload[upload_length] != '/')
            continue;
        if (mtime_s)
            *mtime_s = g_ascii_strtoll(time, NULL, 10);
        if (staged_path)
            *staged_path = unescape(upload + upload_length + 1);
        return true;
    }
    return false;
}
