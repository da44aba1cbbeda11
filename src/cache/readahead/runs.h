/* Finds the sequential runs among one handle's reads, and says how far to fetch ahead of each. */
#pragma once

#include <stdbool.h>

#include "cache/blocks/block.h"

enum {
    LM_MAX_RUNS = 8 /* threads may share a handle */
};

/* The kernel asks for more at once only after POSIX_FADV_SEQUENTIAL, or for a larger read. */
#define LM_KERNEL_READ (128 * LM_KIB)
#define LM_MAX_WINDOW (128 * LM_MIB)
/* Up to here, the rest of a file costs less than a second round trip is likely to. */
#define LM_SMALL_FILE (256 * LM_KIB)

struct lm_sequential_run {
    struct lm_span seen;
    uint64_t bytes;      /* read in this run; 0 for an unused one */
    uint64_t fetched_to; /* the caller moves it as it fetches */
    uint64_t last_use;
    bool announced; /* its first read shows that the reader means to go through the file */
};

/* All zeros to start with. */
struct lm_sequential_runs {
    struct lm_sequential_run runs[LM_MAX_RUNS];
    uint64_t reads;
};

struct lm_ahead {
    struct lm_span span; /* may be empty */
    uint64_t request_size;
};

/* Records a read, and gives the run that it continues or starts. */
struct lm_sequential_run *lm_sequential_runs_observe(struct lm_sequential_runs *stream,
                                                     struct lm_span read);
/* How far to fetch ahead of the run. whole_files says that its reader read the last file through.
 */
uint64_t lm_sequential_run_window(const struct lm_sequential_run *run, bool whole_files);
/* What to fetch so that about window bytes lie ahead of the run, in an object of size bytes. */
struct lm_ahead lm_sequential_run_ahead(const struct lm_sequential_run *run, uint64_t window,
                                        uint64_t size);
/* The same where other streams keep the connections busy, so one request may take the window. */
struct lm_ahead lm_sequential_run_ahead_in_crowd(const struct lm_sequential_run *run,
                                                 uint64_t window, uint64_t size);
/* The size of request that keeps enough connections busy with window bytes. */
uint64_t lm_request_size(uint64_t window);
