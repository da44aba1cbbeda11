#include "lakemount/base/encoding.h"

#include <string.h>

static const char *utf16_kind(const GString *text)
{
    if (text->len < 2)
        return NULL;
    if (memcmp(text->str, "\xff\xfe", 2) == 0 || (text->str[0] && !text->str[1]))
        return "UTF-16LE";
    if (memcmp(text->str, "\xfe\xff", 2) == 0 || (!text->str[0] && text->str[1]))
        return "UTF-16BE";
    return NULL;
}

enum lm_code lm_text_decode(GString *text, struct lm_error *err)
{
    const char *kind = utf16_kind(text);
    if (kind) {
        gsize length = 0;
        g_autofree char *converted =
            g_convert(text->str, (gssize)text->len, "UTF-8", kind, NULL, &length, NULL);
        if (!converted)
            return lm_fail(err, LM_INVALID,
                           "the text starts as %s but is damaged; save it as UTF-8", kind);
        g_string_append_len(g_string_truncate(text, 0), converted, (gssize)length);
    }
    if (g_str_has_prefix(text->str, "\xef\xbb\xbf"))
        g_string_erase(text, 0, 3);
    const char *bad = NULL;
    if (g_utf8_validate_len(text->str, text->len, &bad))
        return LM_OK;
    size_t line = 1;
    for (const char *at = text->str; at < bad; at++)
        line += *at == '\n';
    return lm_fail(err, LM_INVALID, "line %zu is not UTF-8 (byte 0x%02x); save it as UTF-8", line,
                   (unsigned char)*bad);
}
