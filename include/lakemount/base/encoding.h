/* Bytes to text, for every file that people save. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/error.h"

#define LM_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Also takes Python's names, such as utf-8-sig and latin-1. */
bool lm_encoding_is_known(const char *name);

typedef struct lm_decoder lm_decoder;

/* start is the first bytes of the text. UTF-16 is known by its mark or its zero bytes, and anything
 * else is UTF-8 unless declared, which may be NULL, names another. LM_INVALID if the bytes plainly
 * contradict declared. */
enum lm_code lm_decoder_new(const char *declared, const char *start, size_t length,
                            struct lm_decoder **decoder, struct lm_error *err);
void lm_decoder_free(struct lm_decoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_decoder, lm_decoder_free)

const char *lm_decoder_encoding(const struct lm_decoder *decoder); /* "UTF-16LE" */
/* Appends the next bytes to text as UTF-8, as far as the first that is damaged. Text that is UTF-8
 * already is copied unchecked, and a byte order mark is kept. */
enum lm_code lm_decoder_feed(struct lm_decoder *decoder, const char *bytes, size_t length,
                             GString *text, struct lm_error *err);
/* Whether the bytes so far end within a character. */
bool lm_decoder_is_unfinished(const struct lm_decoder *decoder);

/* The length of the longest prefix that is UTF-8, in which NUL is a character. */
size_t lm_utf8_valid_length(const char *text, size_t length);

/* Rewrites a whole file as UTF-8 with no byte order mark and no NUL, or names the line at fault. */
enum lm_code lm_text_decode(GString *text, struct lm_error *err);
