#include "lakemount/value/parse.h"

#include <float.h>
#include <math.h>

bool lm_parse_boolean(const char *text, bool *value)
{
    *value = (*text | ' ') == 't' || *text == '1';
    if (*text == '0' || *text == '1')
        return !text[1];
    const char *word = *value ? "true" : "false";
    for (; *word && (*text | ' ') == *word; text++)
        word++;
    return !*word && !*text;
}

static __int128 wide_power_of_ten(int exponent)
{
    return (__int128)lm_powers_of_ten[exponent / 2] * lm_powers_of_ten[exponent - exponent / 2];
}

static bool parse_unscaled(const char *text, int scale, __int128 *unscaled)
{
    struct lm_number number;
    if (!lm_number_parse(text, &number) || number.exponent > LM_MAX_PRECISION)
        return false;
    int count = (int)strlen(number.digits);
    int zeros = count > 0 ? number.exponent + scale - count : 0;
    if (zeros < 0 || count + zeros > LM_MAX_PRECISION)
        return false;
    *unscaled = 0;
    for (int i = 0; i < count; i++)
        *unscaled = *unscaled * 10 + (number.digits[i] - '0');
    *unscaled *= number.sign * wide_power_of_ten(zeros);
    return true;
}

bool lm_parse_exact(const char *text, struct lm_type type, __int128 *unscaled)
{
    if (!parse_unscaled(text, type.scale, unscaled))
        return false;
    if (type.kind == LM_TYPE_DECIMAL)
        return ABS(*unscaled) < wide_power_of_ten(type.precision);
    return *unscaled == (type.kind == LM_TYPE_INT ? (int32_t)*unscaled : (int64_t)*unscaled);
}

bool lm_parse_real(const char *text, bool single_precision, double *real)
{
    text += text[0] == '+' && text[1] != '-';
    const char *end = text + strlen(text);
    /* from_chars would also take nan(123). */
    return end > text && end[-1] != ')' && lm_nearest_real(text, end, single_precision, real);
}

static bool keeps_digits(const char *text, bool single_precision, double real)
{
    struct lm_number written;
    if (!lm_number_parse(text, &written))
        return false;
    struct lm_number stored = lm_number_from_real(real, single_precision);
    if (!isfinite(real) || lm_number_compare(&written, &stored) == 0)
        return true;
    /* printf's %.17g and %.18e give more digits than the shortest. */
    char format[16];
    char printed[LM_NUMBER_DIGITS + 16];
    g_snprintf(format, sizeof format, "%%.%de", MAX((int)strlen(written.digits) - 1, 0));
    return lm_number_parse(g_ascii_formatd(printed, sizeof printed, format, real), &stored) &&
           lm_number_compare(&written, &stored) == 0;
}

bool lm_parse_real_exactly(const char *text, bool single_precision, double *real)
{
    struct lm_short_number quick;
    bool is_short = lm_parse_short_number(text, &quick);
    if (is_short && quick.digits < lm_powers_of_ten[single_precision ? FLT_DIG : DBL_DIG] &&
        quick.decimals <= (single_precision ? 10 : 19)) {
        /* Both operands are exact, so the quotient is the nearest number. */
        double quotient = (double)quick.digits / (double)lm_powers_of_ten[quick.decimals];
        *real = copysign(single_precision ? (float)quotient : quotient, quick.negative ? -1 : 1);
        return true;
    }
    if (!lm_parse_real(text, single_precision, real))
        return false;
    if (is_short && LDBL_MANT_DIG >= 64 && quick.digits < lm_powers_of_ten[17] &&
        fabsl(fabsl(*real) * lm_powers_of_ten[quick.decimals] - quick.digits) < 0.49)
        return true;
    return keeps_digits(text, single_precision, *real);
}

static uint8_t hex_byte(const char *digits)
{
    return (uint8_t)(g_ascii_xdigit_value(digits[0]) << 4 | g_ascii_xdigit_value(digits[1]));
}

bool lm_parse_uuid(const char *text, uint8_t bytes[LM_UUID_BYTES])
{
    if (!g_uuid_string_is_valid(text))
        return false;
    for (size_t i = 0; i < LM_UUID_BYTES; i++, text += 2) {
        text += *text == '-';
        bytes[i] = hex_byte(text);
    }
    return true;
}

bool lm_parse_hex(char *text, size_t *length)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    if (text[digits] || digits % 2 != 0)
        return false;
    *length = digits / 2;
    for (size_t i = 0; i < *length; i++)
        text[i] = (char)hex_byte(text + 2 * i);
    return true;
}

bool lm_parse_base64(char *text, size_t *length)
{
    size_t body = strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/");
    size_t padding = strspn(text + body, "=");
    if (text[body + padding] || padding > 2 || (body + padding) % 4 != 0)
        return false;
    *length = 0;
    if (*text)
        g_base64_decode_inplace(text, length);
    return true;
}
