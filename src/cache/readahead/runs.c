#include "cache/readahead/runs.h"

#include <glib.h>

/* The kernel reads ahead by itself, so a run no longer than this may be one small read. */
#define MIN_STREAM (256 * LM_KIB)
#define ANNOUNCED_WINDOW (16 * LM_MIB)
#define MAX_SLACK (4 * LM_MIB)
#define WHOLE_FILE_WINDOW (32 * LM_MIB)

enum {
    /* A reader that began at the start probably wants it all; one that sought, perhaps a part. */
    GROWTH_FROM_START = 8,
    GROWTH_AFTER_SEEK = 2,
    REQUESTS_PER_WINDOW = 16,
};

/* The kernel sends a stream's reads several at a time, and threads deliver them in any order. */
static bool continues(const struct lm_sequential_run *run, struct lm_span read)
{
    uint64_t slack = MIN(2 * (read.end - read.start) + run->bytes / 4, MAX_SLACK);
    return run->bytes > 0 && read.start <= run->seen.end + slack &&
           read.end + slack >= run->seen.end;
}

struct lm_sequential_run *lm_sequential_runs_observe(struct lm_sequential_runs *stream,
                                                     struct lm_span read)
{
    struct lm_sequential_run *found = NULL, *oldest = stream->runs;
    for (struct lm_sequential_run *run = stream->runs; run < stream->runs + LM_MAX_RUNS; run++) {
        if (continues(run, read) && (!found || run->last_use > found->last_use))
            found = run;
        if (run->last_use < oldest->last_use)
            oldest = run;
    }
    if (!found) {
        found = oldest;
        *found = (struct lm_sequential_run){.seen = read};
    }
    found->seen =
        (struct lm_span){MIN(found->seen.start, read.start), MAX(found->seen.end, read.end)};
    found->bytes = MIN(found->bytes + (read.end - read.start), found->seen.end - found->seen.start);
    /* A reader that has been elsewhere first, as at a footer, knows which parts it wants. */
    bool only_run = stream->runs[1].bytes == 0;
    found->announced |= only_run && read.start == 0 && read.end > LM_KERNEL_READ;
    found->last_use = ++stream->reads;
    return found;
}

uint64_t lm_sequential_run_window(const struct lm_sequential_run *run, bool whole_files)
{
    bool from_start = run->seen.start == 0;
    uint64_t window = 0;
    if (run->bytes > MIN_STREAM)
        window =
            MIN(run->bytes, LM_MAX_WINDOW) * (from_start ? GROWTH_FROM_START : GROWTH_AFTER_SEEK);
    if (run->announced)
        window = MAX(window, ANNOUNCED_WINDOW);
    if (from_start && whole_files)
        window = MAX(window, WHOLE_FILE_WINDOW);
    return MIN(window, LM_MAX_WINDOW);
}

uint64_t lm_request_size(uint64_t window)
{
    uint64_t size = MIN(LM_MIB, LM_BLOCK_SIZE << (g_bit_storage(window / LM_BLOCK_SIZE / 2) - 1));
    while (size < LM_SEGMENT_SIZE && size * 2 * REQUESTS_PER_WINDOW <= window)
        size *= 2;
    return size;
}

static struct lm_ahead ahead_in(const struct lm_sequential_run *run, uint64_t window,
                                uint64_t request_size, uint64_t size)
{
    uint64_t start = MAX(run->seen.end, run->fetched_to);
    /* Whole requests only, or each small read would add a small request. */
    uint64_t end = run->seen.end + window;
    end = end >= size ? size : end / request_size * request_size;
    return (struct lm_ahead){{start, MAX(start, end)}, request_size};
}

struct lm_ahead lm_sequential_run_ahead(const struct lm_sequential_run *run, uint64_t window,
                                        uint64_t size)
{
    return ahead_in(run, window, lm_request_size(window), size);
}

struct lm_ahead lm_sequential_run_ahead_in_crowd(const struct lm_sequential_run *run,
                                                 uint64_t window, uint64_t size)
{
    uint64_t request_size = LM_BLOCK_SIZE << (g_bit_storage(window / LM_BLOCK_SIZE) - 1);
    return ahead_in(run, window, MIN(request_size, LM_SEGMENT_SIZE), size);
}
