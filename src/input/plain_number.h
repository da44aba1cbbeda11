/* Most cells are short numbers such as -12.50. These read one with no loop over its digits, whose
 * uneven count would cost more than the arithmetic. */
#pragma once

#include "lakemount/base/block.h"
#include "lakemount/format/token.h"
#include "lakemount/value/parse.h"

enum {
    LM_WORD_DIGITS = 8
};

/* Sets all but the digits, if the cell has 1 to 8 of them and perhaps a point and up to 7 more. The
 * cell lies in a chunk, which has room for a block after it. */
static inline bool lm_measure_plain_number(const struct lm_text_token *cell,
                                           struct lm_short_number *number)
{
    number->negative = cell->text[0] == '-';
    const char *text = cell->text + number->negative;
    uint32_t length = cell->length - number->negative;
    if (length > sizeof(lm_block))
        return false;
    lm_block in = lm_block_load(text);
    unsigned end = 1U << length;
    unsigned others = lm_block_bits((in < '0') | (in > '9')) & (end - 1);
    number->whole = __builtin_ctz(others | end);
    number->decimals = (int)length - number->whole - (others != 0);
    bool has_fraction = others == 1U << number->whole && text[number->whole] == '.' &&
                        number->decimals > 0 && number->decimals < LM_WORD_DIGITS;
    return (others == 0 || has_fraction) && (unsigned)number->whole - 1 < LM_WORD_DIGITS;
}

/* Up to eight digits. Each step joins neighbours: into pairs, fours and eights. */
static inline uint64_t lm_word_of_digits(const char *text, int count)
{
    int half_shift = 4 * (LM_WORD_DIGITS - count);
    uint64_t word;
    memcpy(&word, text, sizeof word);
    word = (GUINT64_FROM_LE(word) << half_shift << half_shift) & 0x0f0f0f0f0f0f0f0f;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    return (word * 10000 + (word >> 32)) & 0xffffffff;
}

static inline bool lm_read_plain_number(const struct lm_text_token *cell,
                                        struct lm_short_number *number)
{
    if (!lm_measure_plain_number(cell, number))
        return false;
    const char *text = cell->text + number->negative;
    number->digits = lm_word_of_digits(text, number->whole);
    if (number->decimals > 0)
        number->digits = number->digits * lm_powers_of_ten[number->decimals] +
                         lm_word_of_digits(text + number->whole + 1, number->decimals);
    return true;
}
