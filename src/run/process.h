/* Processes as /proc shows them. An id alone may be reused; with its start time it is not. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lakemount/base/error.h"

struct lm_process {
    pid_t id;
    uint64_t started; /* in clock ticks since boot */
};

/* The process that a thread belongs to. LM_UNSUPPORTED if it is hidden from us. */
enum lm_code lm_process_identify(pid_t thread, struct lm_process *process, struct lm_error *err);
bool lm_process_is_alive(struct lm_process process);
bool lm_process_equal(struct lm_process a, struct lm_process b);
/* Appends the ancestors of thread that started at since or later, nearest first. */
enum lm_code lm_process_ancestors(pid_t thread, uint64_t since, GArray *ancestors,
                                  struct lm_error *err);
