/* The daemon's log, and the recent problems that .lakemount/errors shows. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/error.h"

enum lm_level {
    LM_ERROR,
    LM_WARNING,
    LM_INFO,
    LM_DEBUG
};

/* target is "stderr", "syslog" or a file to append to. Call it before starting threads. */
enum lm_code lm_log_open(const char *target, enum lm_level threshold, struct lm_error *err);
/* Writes one printable line. An error or warning repeated within seconds is written once. */
void lm_log(enum lm_level level, const char *format, ...) LM_PRINTF(2);
/* Appends the recent errors and warnings, oldest first, one a line. */
void lm_log_append_recent(GString *out);
