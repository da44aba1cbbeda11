#include <math.h>
#include <openssl/bn.h>

#include "lakemount/rows/diff/report.h"
#include "lakemount/value/print.h"

/* Of integers or decimals. It can pass 128 bits, and what does goes to carried. */
struct exact_sum {
    __int128 recent;
    BIGNUM *carried; /* may be NULL */
};

/* Values that are not finite are counted, so that one which both versions have cancels out. */
struct real_sum {
    long double sum;
    long double lost; /* to rounding: Neumaier's compensation */
    int64_t nans;
    int64_t infinities[2]; /* positive, negative */
};

struct column_sum {
    struct exact_sum exact;
    struct real_sum real;
};

struct lm_diff_totals {
    const struct lm_field *columns;
    int64_t rows[LM_ROW_CHANGE_KINDS];
    struct column_sum *sums;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)

struct lm_diff_totals *lm_diff_totals_new(const struct lm_field *columns)
{
    struct lm_diff_totals *totals = g_new0(struct lm_diff_totals, 1);
    totals->columns = columns;
    totals->sums = g_new0(struct column_sum, columns->children->len);
    return totals;
}

void lm_diff_totals_free(struct lm_diff_totals *totals)
{
    if (!totals)
        return;
    for (guint i = 0; i < totals->columns->children->len; i++)
        BN_free(totals->sums[i].exact.carried);
    g_free(totals->sums);
    g_free(totals);
}

static bool is_exact_number(struct lm_type type)
{
    return type.kind == LM_TYPE_INT || type.kind == LM_TYPE_LONG || type.kind == LM_TYPE_DECIMAL;
}

/* base + value * times. base may be NULL. */
static BIGNUM *add_product(const BIGNUM *base, __int128 value, int64_t times)
{
    unsigned __int128 magnitude = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
    uint64_t words[] = {GUINT64_TO_BE((uint64_t)(magnitude >> 64)),
                        GUINT64_TO_BE((uint64_t)magnitude)};
    BIGNUM *result = BN_bin2bn((const unsigned char *)words, sizeof words, NULL);
    if (!result || !BN_mul_word(result, (BN_ULONG)ABS(times)))
        g_error("out of memory");
    BN_set_negative(result, (value < 0) != (times < 0));
    if (base && !BN_add(result, result, base))
        g_error("out of memory");
    return result;
}

static void add_exact(struct exact_sum *sum, __int128 value, int64_t times)
{
    __int128 next;
    if (!__builtin_mul_overflow(value, times, &next) &&
        !__builtin_add_overflow(sum->recent, next, &next)) {
        sum->recent = next;
        return;
    }
    g_autoptr(BIGNUM) before = sum->carried;
    sum->carried = add_product(before, value, times);
}

static char *show_exact(const struct exact_sum *sum, int scale)
{
    g_autoptr(BIGNUM) total = add_product(sum->carried, sum->recent, 1);
    char *digits = BN_bn2dec(total);
    GString *text = g_string_new(digits);
    OPENSSL_free(digits);
    gssize first = BN_is_negative(total) ? 1 : 0;
    while ((gssize)text->len - first <= scale)
        g_string_insert_c(text, first, '0');
    if (scale > 0)
        g_string_insert_c(text, (gssize)text->len - scale, '.');
    return g_string_free(text, FALSE);
}

static void add_real(struct real_sum *sum, double value, int64_t times)
{
    if (!isfinite(value)) {
        *(isnan(value) ? &sum->nans : &sum->infinities[value < 0]) += times;
        return;
    }
    long double term = (long double)value * (long double)times;
    long double next = sum->sum + term;
    sum->lost += fabsl(sum->sum) >= fabsl(term) ? sum->sum - next + term : term - next + sum->sum;
    sum->sum = next;
}

static char *show_real(const struct real_sum *sum)
{
    double total = sum->nans != 0 ? NAN : (double)(sum->sum + sum->lost);
    if (sum->infinities[0] != 0)
        total += (double)sum->infinities[0] * INFINITY;
    if (sum->infinities[1] != 0)
        total -= (double)sum->infinities[1] * INFINITY;
    char text[LM_PRINT_ROOM];
    return g_strndup(text, (size_t)(lm_print_real(text, total, false) - text));
}

static void add_row(struct lm_diff_totals *totals, const struct lm_vector *row, int64_t times)
{
    for (size_t i = 0; row && i < row->child_count; i++) {
        const struct lm_vector *cell = row->children[i];
        if (lm_vector_is_null(cell, 0))
            continue;
        if (cell->type.kind == LM_TYPE_DECIMAL)
            add_exact(&totals->sums[i].exact, lm_vector_decimal(cell, 0), times);
        else if (is_exact_number(cell->type))
            add_exact(&totals->sums[i].exact, lm_vector_integer(cell, 0), times);
        else if (lm_type_is_real(cell->type))
            add_real(&totals->sums[i].real, lm_vector_real(cell, 0), times);
    }
}

void lm_diff_totals_add(struct lm_diff_totals *totals, const struct lm_row_change *change)
{
    totals->rows[change->kind] += change->copies;
    add_row(totals, change->from, -change->copies);
    add_row(totals, change->to, change->copies);
}

int64_t lm_diff_totals_rows(const struct lm_diff_totals *totals, enum lm_row_change_kind kind)
{
    return totals->rows[kind];
}

char *lm_diff_totals_sum(const struct lm_diff_totals *totals, size_t column)
{
    struct lm_type type = lm_field_at(totals->columns, column)->type;
    if (is_exact_number(type))
        return show_exact(&totals->sums[column].exact, type.scale);
    return lm_type_is_real(type) ? show_real(&totals->sums[column].real) : NULL;
}
