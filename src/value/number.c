#include "lakemount/value/number.h"

#include "lakemount/value/print.h"

enum {
    MAX_EXPONENT = 1000000,
    INFINITE_EXPONENT = INT32_MAX
};

const uint64_t lm_powers_of_ten[20] = {1,
                                       10,
                                       100,
                                       1000,
                                       10000,
                                       100000,
                                       1000000,
                                       10000000,
                                       100000000,
                                       1000000000,
                                       10000000000,
                                       100000000000,
                                       1000000000000,
                                       10000000000000,
                                       100000000000000,
                                       1000000000000000,
                                       10000000000000000,
                                       100000000000000000,
                                       1000000000000000000,
                                       10000000000000000000U};

/* Gives what follows the digits and their point, or NULL. */
static const char *parse_mantissa(const char *at, struct lm_number *number)
{
    size_t length = 0;
    size_t zeros = 0; /* seen since the last other digit */
    bool after_point = false;
    bool any_digit = false;
    for (; g_ascii_isdigit(*at) || (*at == '.' && !after_point); at++) {
        if (*at == '.') {
            after_point = true;
            continue;
        }
        any_digit = true;
        if (*at == '0' && length == 0) {
            number->exponent -= after_point;
            continue;
        }
        number->exponent += !after_point;
        if (*at == '0') {
            zeros++;
            continue;
        }
        if (length + zeros >= LM_NUMBER_DIGITS)
            return NULL;
        for (; zeros > 0; zeros--)
            number->digits[length++] = '0';
        number->digits[length++] = *at;
    }
    number->digits[length] = '\0';
    return any_digit ? at : NULL;
}

static bool parse_exponent(const char *at, int *exponent)
{
    int sign = *at == '-' ? -1 : 1;
    at += *at == '-' || *at == '+';
    if (!*at)
        return false;
    int value = 0;
    for (; g_ascii_isdigit(*at) && value < MAX_EXPONENT; at++)
        value = value * 10 + (*at - '0');
    *exponent += sign * value;
    return !*at;
}

static bool parse_special(const char *word, struct lm_number *number)
{
    number->digits[0] = '\0';
    number->exponent = INFINITE_EXPONENT;
    number->is_nan = g_ascii_strcasecmp(word, "nan") == 0;
    if (number->is_nan)
        number->sign = 0;
    return number->is_nan || g_ascii_strcasecmp(word, "inf") == 0 ||
           g_ascii_strcasecmp(word, "infinity") == 0;
}

bool lm_number_parse(const char *text, struct lm_number *number)
{
    number->sign = *text == '-' ? -1 : 1;
    number->exponent = 0;
    number->is_nan = false;
    text += *text == '-' || *text == '+';
    if (g_ascii_isalpha(*text))
        return parse_special(text, number);
    const char *rest = parse_mantissa(text, number);
    if (!rest)
        return false;
    if (*rest && ((*rest != 'e' && *rest != 'E') || !parse_exponent(rest + 1, &number->exponent)))
        return false;
    if (!number->digits[0])
        number->sign = number->exponent = 0;
    return true;
}

static struct lm_number from_decimal(__int128 unscaled, int scale)
{
    char text[LM_PRINT_ROOM];
    *lm_print_decimal(text, unscaled, 0) = '\0';
    struct lm_number number;
    lm_number_parse(text, &number);
    number.exponent -= number.sign ? scale : 0;
    return number;
}

struct lm_number lm_number_from_int(int64_t value)
{
    return from_decimal(value, 0);
}

struct lm_number lm_number_from_time(int64_t seconds, int nanoseconds)
{
    return from_decimal((__int128)seconds * 1000000000 + nanoseconds, 9);
}

struct lm_number lm_number_from_real(double value, bool single_precision)
{
    char text[LM_PRINT_ROOM];
    *lm_print_real(text, value, single_precision) = '\0';
    struct lm_number number;
    lm_number_parse(text, &number);
    return number;
}

struct lm_number lm_number_from_row(const struct lm_vector *vector, size_t row)
{
    enum lm_type_kind kind = vector->type.kind;
    if (kind == LM_TYPE_DECIMAL)
        return from_decimal(lm_vector_decimal(vector, row), vector->type.scale);
    if (lm_type_is_real(vector->type))
        return lm_number_from_real(lm_vector_real(vector, row), kind == LM_TYPE_FLOAT);
    __int128 integer = lm_vector_integer(vector, row);
    if (kind <= LM_TYPE_DATE)
        return from_decimal(kind == LM_TYPE_DATE ? integer * 86400 : integer, 0);
    return from_decimal(integer, kind >= LM_TYPE_TIMESTAMP_NS ? 9 : 6);
}

bool lm_number_is_whole(const struct lm_number *number)
{
    return number->exponent != INFINITE_EXPONENT && number->exponent >= (int)strlen(number->digits);
}

int lm_number_compare(const struct lm_number *a, const struct lm_number *b)
{
    if (a->sign != b->sign)
        return a->sign < b->sign ? -1 : 1;
    if (a->exponent != b->exponent)
        return a->exponent < b->exponent ? -a->sign : a->sign;
    int order = strcmp(a->digits, b->digits);
    return a->sign * ((order > 0) - (order < 0));
}

void lm_number_append_key(const struct lm_number *number, GString *key)
{
    g_string_append_c(key, (char)('1' + number->sign));
    g_string_append_len(key, (const char *)&number->exponent, sizeof number->exponent);
    g_string_append(key, number->digits);
}
