/* The threads that measure files, and those who wait for them. */
#pragma once

#include "view/state.h"

/* Answers the waiters that have gone away, and stops the work that nobody else waits for. */
void lm_size_jobs_sweep(struct lm_views *views);
/* Stops all work, and waits for its threads. */
void lm_size_jobs_stop(struct lm_views *views);
