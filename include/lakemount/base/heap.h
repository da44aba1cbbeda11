/* Gives freed memory back to the system, which malloc does by itself only at the end of a heap. */
#pragma once

#include <stdint.h>

/* Starts as all zeros. Times are the process's CPU time. */
struct lm_heap_trimmer {
    int64_t called_us;
    int64_t trimmed_us;
    int64_t cost_us;   /* of the last trim */
    int64_t called_ms; /* by the monotonic clock */
};

/* Call it several times a second. Pages that are given back cost time to use again, so it trims
 * only when work has ended, or while the process is larger than limit. */
void lm_heap_trim(struct lm_heap_trimmer *trimmer, int64_t limit);
