/* What a command reports of itself: one line of KEY=VALUE words, quoted as in a shell. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lakemount/base/error.h"

/* Appends word on one line, quoted if it needs it. */
void lm_word_append(GString *out, const char *word);

/* These append " key=value". */
void lm_outcome_add(GString *outcome, const char *key, const char *value);
void lm_outcome_add_int(GString *outcome, const char *key, int64_t value);
void lm_outcome_note(GString *outcome, const char *format, ...) LM_PRINTF(2);
