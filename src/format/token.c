#include "lakemount/format/token.h"

static bool is_space_at(const char *at)
{
    if (!(*at & 0x80))
        return g_ascii_isspace(*at);
    gunichar character = g_utf8_get_char(at);
    return g_unichar_isspace(character) || character == 0xfeff || character == 0x200b;
}

struct lm_text_token lm_token_trimmed(struct lm_text_token token)
{
    char *start = token.text;
    char *end = start + token.length;
    while (start < end && is_space_at(start))
        start = g_utf8_next_char(start);
    while (end > start && is_space_at(g_utf8_prev_char(end)))
        end = g_utf8_prev_char(end);
    return (struct lm_text_token){start, (uint32_t)(end - start), token.kind};
}
