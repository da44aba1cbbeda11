/* Turns the writes to a control handle into lines of words, quoted as in a shell. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/error.h"

enum {
    LM_LINE_LIMIT = 65536,
    /* Shells split longer output at this size, so only a shorter write ends a line by itself. */
    LM_SHORT_WRITE = 4096,
};

struct lm_lines;

struct lm_lines *lm_lines_new(void);
void lm_lines_free(struct lm_lines *lines);

/* Takes the bytes of one write: UTF-8, or UTF-16 if the first write starts as that. */
enum lm_code lm_lines_feed(struct lm_lines *lines, const char *bytes, size_t length,
                           struct lm_error *err);
/* The next whole line that has words, in an array that owns them; or NULL if there is none yet. */
enum lm_code lm_lines_next(struct lm_lines *lines, GPtrArray **words, struct lm_error *err);
/* Whether part of a line still waits for its end. */
bool lm_lines_unfinished(const struct lm_lines *lines);
