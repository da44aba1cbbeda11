/* Splits JSON a level at a time. Unlike cJSON it allocates nothing for a value, and keeps \u0000.
 */
#pragma once

#include "lakemount/base/error.h"
#include "lakemount/format/token.h"

enum {
    LM_JSON_MAX_NESTING = 64
};

/* text is UTF-8, and is one object or array up to its NUL at end. It is split in place: an array
 * into its values, and an object into keys and values in turn. NaN, Infinity and -Infinity are
 * numbers, as Python writes them. What is nested is checked only when it is split in its turn. */
enum lm_code lm_json_split(char *text, const char *end, struct lm_text_tokens *members,
                           struct lm_error *err);
