/* The values of one record of CSV or JSON, as text that has yet to be given a type. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LM_MAX_COLUMNS = 20000
};

enum lm_token_kind {
    LM_TOKEN_CELL,
    LM_TOKEN_QUOTED_CELL, /* or one with escapes: if it is empty, it is the empty string */
    LM_TOKEN_NULL,        /* \N, or JSON's null */
    LM_TOKEN_JSON_STRING,
    LM_TOKEN_JSON_LITERAL, /* a number, true or false */
    LM_TOKEN_JSON_NESTED,  /* an object or array, as written */
};

struct lm_text_token {
    char *text; /* within the parsed text, and ended by a NUL; only a string may hold others */
    uint32_t length;
    enum lm_token_kind kind;
};

typedef struct lm_text_tokens {
    struct lm_text_token *items;
    size_t count;
    size_t capacity;
} lm_text_tokens;

static inline void lm_text_tokens_clear(struct lm_text_tokens *tokens)
{
    g_free(tokens->items);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_text_tokens, lm_text_tokens_clear)

/* Adds the text from start to end, and writes a NUL at end. */
static inline void lm_text_tokens_add(struct lm_text_tokens *tokens, enum lm_token_kind kind,
                                      char *start, char *end)
{
    if (G_UNLIKELY(tokens->count == tokens->capacity)) {
        tokens->capacity = 2 * tokens->capacity + 16;
        tokens->items = g_renew(struct lm_text_token, tokens->items, tokens->capacity);
    }
    tokens->items[tokens->count++] = (struct lm_text_token){start, (uint32_t)(end - start), kind};
    *end = '\0';
}

/* The token without the white space, ASCII's or not, at its ends. The text is not changed, so its
 * NUL may come later than its length says. */
struct lm_text_token lm_token_trimmed(struct lm_text_token token);

static inline bool lm_token_is_blank(const struct lm_text_token *token)
{
    return token->length == 0 ||
           ((signed char)token->text[0] <= ' ' && lm_token_trimmed(*token).length == 0);
}

static inline void lm_token_trim(struct lm_text_token *token)
{
    if (token->length == 0 ||
        ((signed char)token->text[0] > ' ' && (signed char)token->text[token->length - 1] > ' '))
        return;
    *token = lm_token_trimmed(*token);
    token->text[token->length] = '\0';
}
