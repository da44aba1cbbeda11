/* Follows the tokens of a paged listing, and ends one that a faulty server never would. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/error.h"

/* Starts zeroed. */
typedef struct lm_pages {
    char *token;      /* of the page to ask for; NULL for the first */
    GHashTable *seen; /* the hashes of the tokens so far */
    unsigned barren;  /* pages in a row that brought nothing */
} lm_pages;

/* Moves on to the page that token names. fruitful says whether the last one brought anything. */
enum lm_code lm_pages_turn(struct lm_pages *pages, const char *token, bool fruitful,
                           struct lm_error *err);
void lm_pages_clear(struct lm_pages *pages);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_pages, lm_pages_clear)
