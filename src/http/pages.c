#include "lakemount/http/pages.h"

#include <string.h>
#include <xxhash.h>

enum {
    MAX_PAGES = 100000,
    /* A server may filter a page down to nothing: by permission, or past deleted objects. */
    MAX_BARREN_PAGES = 1000,
};

static enum lm_code fail_endless(struct lm_error *err)
{
    return lm_fail(err, LM_IO, "its pages never end: %s; check the server, and any proxy before it",
                   err->text);
}

static enum lm_code note_token(struct lm_pages *pages, const char *token, struct lm_error *err)
{
    if (!pages->seen)
        pages->seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    uint64_t hash = XXH3_64bits(token, strlen(token));
    if (!g_hash_table_add(pages->seen, g_memdup2(&hash, sizeof hash)))
        return lm_fail(err, LM_IO, "one leads back to an earlier one");
    if (g_hash_table_size(pages->seen) >= MAX_PAGES)
        return lm_fail(err, LM_IO, "there are more than the limit of %d", MAX_PAGES);
    if (pages->barren >= MAX_BARREN_PAGES)
        return lm_fail(err, LM_IO, "%d in a row had nothing new", MAX_BARREN_PAGES);
    return LM_OK;
}

enum lm_code lm_pages_turn(struct lm_pages *pages, const char *token, bool fruitful,
                           struct lm_error *err)
{
    pages->barren = fruitful ? 0 : pages->barren + 1;
    if (note_token(pages, token, err) != LM_OK)
        return fail_endless(err);
    g_free(pages->token);
    pages->token = g_strdup(token);
    return LM_OK;
}

void lm_pages_clear(struct lm_pages *pages)
{
    g_clear_pointer(&pages->token, g_free);
    g_clear_pointer(&pages->seen, g_hash_table_destroy);
}
