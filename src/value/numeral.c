#include "lakemount/value/numeral.h"

#include <string.h>

static size_t prefix_length(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? length : 0;
}

/* Word processors turn a minus into a dash. */
static size_t minus_length(const char *at)
{
    return *at == '-' ? 1 : prefix_length(at, "\u2212") + prefix_length(at, "\u2013");
}

/* Ledgers write "12.50-" and "12.50 RUB -" for a negative amount. */
static bool has_minus_at_an_end(const char *text)
{
    size_t length = strlen(text);
    return minus_length(text + strspn(text, " ")) > 0 || text[length - 1] == '-' ||
           (length >= 3 && minus_length(text + length - 3) == 3);
}

static size_t group_mark_length(const char *at, const struct lm_numeral_style *style)
{
    static const char *const spaces[] = {" ", "\u00a0", "\u202f", "\u2009"};
    const char *mark = style->group_mark;
    /* Spreadsheets write a space that doesn't break where people type a plain one. */
    for (size_t i = 0; (!mark || strcmp(mark, " ") == 0) && i < G_N_ELEMENTS(spaces); i++)
        if (prefix_length(at, spaces[i]))
            return strlen(spaces[i]);
    if (mark)
        return prefix_length(at, mark);
    if (*at == '\'' || *at == (style->decimal_mark == '.' ? ',' : '.'))
        return 1;
    return prefix_length(at, "\u2019");
}

static size_t count_digits(const char *at)
{
    size_t count = 0;
    while (g_ascii_isdigit(at[count]))
        count++;
    return count;
}

static void copy(const char **at, size_t length, char **out)
{
    memcpy(*out, *at, length);
    *out += length;
    *at += length;
}

/* Groups have three digits; India's have two before the last. */
static bool copy_whole_part(const char **at, const struct lm_numeral_style *style, char **out,
                            bool *grouped)
{
    size_t digits = count_digits(*at);
    bool may_group = digits >= 1 && digits <= 3 && **at != '0';
    copy(at, digits, out);
    for (size_t mark; may_group && **at && (mark = group_mark_length(*at, style)) > 0;) {
        size_t next = count_digits(*at + mark);
        if (next != 2 && next != 3)
            break;
        *at += mark;
        copy(at, next, out);
        digits = next;
        *grouped = true;
    }
    return !*grouped || digits == 3;
}

static void copy_fraction_and_exponent(const char **at, char decimal_mark, char **out)
{
    if (**at == decimal_mark) {
        *(*out)++ = '.';
        ++*at;
        copy(at, count_digits(*at), out);
    }
    if (**at != 'e' && **at != 'E')
        return;
    size_t lead = (*at)[1] == '-' || (*at)[1] == '+' ? 2 : 1;
    size_t digits = count_digits(*at + lead);
    if (digits > 0)
        copy(at, lead + digits, out);
}

/* Moves past the sign and, if decorated, whatever else precedes the digits. */
static bool read_is_negative(const char **at, const struct lm_numeral_style *style)
{
    bool negative = false;
    for (const char *start = *at; **at && !g_ascii_isdigit(**at);) {
        size_t minus = minus_length(*at);
        bool after_word = *at > start && g_ascii_isalpha((*at)[-1]); /* "Rs.5" */
        if (!style->decorated) {
            *at += minus ? minus : **at == '+';
            return minus > 0;
        }
        if ((**at == '.' || **at == ',') && g_ascii_isdigit((*at)[1]) && !after_word)
            break;
        negative |= minus > 0 || **at == '('; /* accountants' minus */
        *at += MAX(minus, 1);
    }
    return negative;
}

bool lm_numeral_parse(const char *text, const struct lm_numeral_style *style,
                      struct lm_numeral *numeral)
{
    if (strnlen(text, LM_NUMERAL_MAX_BYTES) == LM_NUMERAL_MAX_BYTES)
        return false;
    char *out = numeral->plain;
    numeral->is_grouped = false;
    if (!strpbrk(text, G_CSET_DIGITS))
        return !style->whole && lm_number_parse(strcpy(out, text), &numeral->number);
    const char *at = text;
    if (read_is_negative(&at, style))
        *out++ = '-';
    if (!copy_whole_part(&at, style, &out, &numeral->is_grouped))
        return false;
    if (!style->whole)
        copy_fraction_and_exponent(&at, style->decimal_mark, &out);
    *out = '\0';
    if (*at && (!style->decorated || has_minus_at_an_end(at) || strpbrk(at, G_CSET_DIGITS)))
        return false;
    return lm_number_parse(numeral->plain, &numeral->number);
}

enum lm_numeral_evidence lm_numeral_evidence(const char *text, bool decorated)
{
    if (!strpbrk(text, ".,"))
        return LM_NUMERAL_SILENT;
    struct lm_numeral_style style = {.decimal_mark = '.', .decorated = decorated};
    struct lm_numeral with_point;
    struct lm_numeral with_comma;
    bool point = lm_numeral_parse(text, &style, &with_point);
    style.decimal_mark = ',';
    bool comma = lm_numeral_parse(text, &style, &with_comma);
    if (point != comma)
        return point ? LM_NUMERAL_POINT : LM_NUMERAL_COMMA;
    return point && lm_number_compare(&with_point.number, &with_comma.number) != 0
               ? LM_NUMERAL_AMBIGUOUS
               : LM_NUMERAL_SILENT;
}
