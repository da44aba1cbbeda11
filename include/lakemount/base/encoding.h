/* Text as editors save it. */
#pragma once

#include <glib.h>

#include "lakemount/base/error.h"

/* Rewrites text as UTF-8 with no BOM. UTF-16 is known by its BOM or its zero bytes; anything else
 * must be UTF-8 already, or LM_INVALID names the line. */
enum lm_code lm_text_decode(GString *text, struct lm_error *err);
