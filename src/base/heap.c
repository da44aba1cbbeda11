#include "lakemount/base/heap.h"

#include <glib.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lakemount/base/clock.h"

enum {
    INTERVAL_MS = 100,
    QUIET_US_PER_MS = 10, /* a hundredth of a core */
    LEAST_WORK_US = 20 * 1000,
    COST_FACTOR = 10, /* trimming may take a tenth of the time */
};

static int64_t cpu_us(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * G_USEC_PER_SEC + now.tv_nsec / 1000;
}

static int64_t resident_bytes(void)
{
    g_autofree char *pages = NULL;
    g_file_get_contents("/proc/self/statm", &pages, NULL, NULL);
    const char *resident = pages ? strchr(pages, ' ') : NULL;
    return resident ? g_ascii_strtoll(resident, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

void lm_heap_trim(struct lm_heap_trimmer *trimmer, int64_t limit)
{
    int64_t elapsed_ms = lm_monotonic_ms() - trimmer->called_ms;
    if (elapsed_ms < INTERVAL_MS)
        return;
    int64_t now_us = cpu_us(CLOCK_PROCESS_CPUTIME_ID);
    bool is_quiet = now_us - trimmer->called_us < elapsed_ms * QUIET_US_PER_MS;
    trimmer->called_us = now_us;
    trimmer->called_ms += elapsed_ms;
    if (now_us - trimmer->trimmed_us < MAX(LEAST_WORK_US, COST_FACTOR * trimmer->cost_us) ||
        (!is_quiet && resident_bytes() <= limit))
        return;
    int64_t began_us = cpu_us(CLOCK_THREAD_CPUTIME_ID);
    malloc_trim(0);
    trimmer->cost_us = cpu_us(CLOCK_THREAD_CPUTIME_ID) - began_us;
    trimmer->trimmed_us = now_us + trimmer->cost_us;
}
