/* A queue of jobs, and the threads that run them. */
#pragma once

#include "lakemount/base/thread.h"

/* The first field of whatever the job works on. run may free it. */
struct lm_work {
    GList link;
    void (*run)(void *job);
};

struct lm_workers;

enum lm_code lm_workers_new(const char *name, size_t threads, struct lm_workers **workers,
                            struct lm_error *err);
void lm_workers_submit(struct lm_workers *workers, struct lm_work *job, void (*run)(void *job),
                       bool first);
/* Runs what is queued, then ends the threads. Accepts NULL. */
void lm_workers_free(struct lm_workers *workers);
