/* The control file: lines in, outcomes out. */
#pragma once

#include "lakemount/stage/publisher.h"

struct lm_control; /* one open handle; safe on any thread */

struct lm_control *lm_control_open(struct lm_publisher *publisher, struct lm_dataset *dataset);
/* Runs nothing. */
void lm_control_close(struct lm_control *control);

/* Runs each line that these bytes complete. Gives 0 or the errno for write. */
int lm_control_write(struct lm_control *control, const struct lm_caller *caller, const char *bytes,
                     size_t length);
/* How many commands it has run that may have deleted data or taken the dataset away. */
uint64_t lm_control_maintained(const struct lm_control *control);
/* Appends the dataset's recent outcomes, newest last; on a handle that has run commands, only its
 * own, so that a program can tell its outcome from other writers'. */
void lm_control_append_outcomes(struct lm_control *control, GString *out);
