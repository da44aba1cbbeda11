#include "lakemount/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

char *lm_text_printable(const char *text)
{
    GString *out = g_string_new(NULL);
    while (*text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c) || g_unichar_iscntrl(c)) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        } else {
            g_string_append_unichar(out, c);
            text = g_utf8_next_char(text);
        }
    }
    return g_string_free(out, FALSE);
}

size_t lm_utf8_prefix(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && ((unsigned char)text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

void lm_text_append_tsv(GString *out, const char *cell)
{
    static const char special[] = "\\\t\r\n";
    for (; cell && *cell; cell++) {
        const char *found = strchr(special, *cell);
        if (found)
            g_string_append_printf(out, "\\%c", "\\trn"[found - special]);
        else
            g_string_append_c(out, *cell);
    }
}

char *lm_text_hex(const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *in = bytes;
    char *hex = g_malloc(length * 2 + 1);
    for (size_t i = 0; i < length; i++) {
        hex[2 * i] = digits[in[i] >> 4];
        hex[2 * i + 1] = digits[in[i] & 15];
    }
    hex[length * 2] = '\0';
    return hex;
}

bool lm_text_equal(const char *a, const char *b)
{
    return g_strcmp0(a, b) == 0;
}

int lm_text_compare_indirect(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

enum {
    LONGEST_SUGGESTED = 40
};

/* Insertions, deletions, substitutions and swaps of neighbours each cost one. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    if (rows > LONGEST_SUGGESTED || columns > LONGEST_SUGGESTED)
        return SIZE_MAX;
    size_t cost[LONGEST_SUGGESTED + 1][LONGEST_SUGGESTED + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]);
            size_t gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(gap, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *lm_text_suggest(const char *word, const char *const *candidates)
{
    const char *best = NULL;
    size_t best_distance = strlen(word) <= 4 ? 2 : 3;
    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);
        if (strlen(word) >= 3 && g_str_has_prefix(*candidates, word))
            distance = MIN(distance, 1);
        if (distance < best_distance) {
            best = *candidates;
            best_distance = distance;
        }
    }
    return best;
}

bool lm_parse_int64(const char *text, int64_t *value)
{
    if (!text || !g_ascii_isdigit(text[text[0] == '-']))
        return false;
    char *end = NULL;
    errno = 0;
    int64_t parsed = strtoll(text, &end, 10);
    if (errno || *end)
        return false;
    *value = parsed;
    return true;
}

bool lm_parse_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "KMGT";
    if (!g_ascii_isdigit(text[0]))
        return false;
    char *end = NULL;
    double value = g_ascii_strtod(text, &end);
    if (end != text + strspn(text, "0123456789."))
        return false;
    const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;
    if (unit) {
        value *= (double)(UINT64_C(1) << (10 * (unit - units + 1)));
        end += end[1] == 'i' ? 2 : 1;
    }
    end += g_ascii_toupper(*end) == 'B';
    if (*end || value >= 0x1p62)
        return false;
    *bytes = (uint64_t)value;
    return true;
}

char *lm_format_size(uint64_t bytes)
{
    if (bytes < 1024)
        return g_strdup_printf("%" PRIu64 " B", bytes);
    double value = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; value >= 1024; unit++)
        value /= 1024;
    return g_strdup_printf("%.1f %ciB", value, *unit);
}
