/* Remarks for the user that do not stop a command. */
#pragma once

#include <glib.h>

#include "lakemount/base/error.h"

/* Adds a phrase to notes, unless it is there or there are already many. */
void lm_note(GPtrArray *notes, const char *format, ...) LM_PRINTF(2);
/* Quotes the first few of names, and counts the rest, so that they take one note. g_free it. */
char *lm_names_in_brief(GPtrArray *names);
