/* Becoming a daemon, and telling whoever waits that the mount is usable. */
#pragma once

#include <stdbool.h>

#include "lakemount/base/error.h"

/* Forks, and returns only in the child, which keeps stderr until it is ready. The parent exits with
 * 0 at lm_daemon_ready, or as the child does before that. Call it before starting threads. */
enum lm_code lm_daemon_fork(struct lm_error *err);
/* Releases the parent, if there is one, and notifies systemd, if it asked. */
void lm_daemon_ready(bool keep_stderr);
/* Sets the limits and signal dispositions that a long-lived mount wants. */
void lm_daemon_prepare(void);
/* From here on SIGINT, SIGTERM and SIGHUP wait for the filesystem to take them. */
void lm_daemon_hold_signals(void);
