/* The orders in which programs go through files. */
#pragma once

#include "lakemount/cache/readahead/sequence.h"

enum lm_order_kind {
    LM_ORDER_LISTED,  /* the sequence's own: readdir, directory by directory */
    LM_ORDER_PATH,    /* whole paths bytewise: find, tar, sorted() and globs in the C locale */
    LM_ORDER_LETTERS, /* locales that ignore case, accents and punctuation */
    LM_ORDER_FOLDED,  /* locales that ignore case and accents */
    LM_ORDER_NUMERIC, /* part-2 before part-10: counting loops and sort -V */
    LM_ORDER_KINDS,
};

enum {
    LM_ORDER_RADIUS = 2048 /* files each side of the centre */
};

/* The files near one file of a sequence, in one order. Sorting all of a large snapshot would cost
 * more than the reads that it saves. */
struct lm_order;

struct lm_order *lm_order_new(const struct lm_sequence *sequence, enum lm_order_kind kind,
                              size_t centre);
void lm_order_free(struct lm_order *order);
/* Whether it holds index and enough of the files round it. */
bool lm_order_suits(const struct lm_order *order, size_t index);
/* False for a file or rank that it does not hold. */
bool lm_order_rank(const struct lm_order *order, size_t index, size_t *rank);
bool lm_order_at(const struct lm_order *order, size_t rank, size_t *index);
