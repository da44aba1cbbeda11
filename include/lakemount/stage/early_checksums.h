/* Checksums staged files as their writers close them, so that a publish need not. Whatever it has
 * no room or time for is left to the upload. Safe on any thread. */
#pragma once

#include <glib.h>

#include "lakemount/base/error.h"

struct lm_early_checksums;

enum lm_code lm_early_checksums_new(struct lm_early_checksums **checksums, struct lm_error *err);
/* Accepts NULL. */
void lm_early_checksums_free(struct lm_early_checksums *checksums);

/* Drops what is known of the file. It must follow every change of a staged file's bytes, before a
 * publish can begin. */
void lm_early_checksums_forget(struct lm_early_checksums *checksums, int fd);
/* Starts on the file as it is now. The caller keeps fd, which need not be readable. */
void lm_early_checksums_start(struct lm_early_checksums *checksums, int fd);
/* Stops work on the file, and gives the lm_checksum of each part done so far: perhaps none. */
GArray *lm_early_checksums_collect(struct lm_early_checksums *checksums, int fd);
