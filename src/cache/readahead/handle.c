#include "cache/readahead/handle.h"

#include "cache/readahead/columns.h"

enum {
    CROWD_STREAMS = 64
};

struct lm_readahead {
    struct lm_file_scans *scans;
    struct lm_cache_ref ref;
    struct lm_hints *hints;
    bool is_parquet;
    struct lm_weak *sequence;
    struct lm_file_access *access; /* a copy of read, for the file scans */
    /* The lock of hints guards the rest. */
    struct lm_parts_read read;
    struct lm_sequential_runs runs;
    bool streaming;
};

struct lm_readahead *lm_readahead_open(struct lm_file_scans *scans, struct lm_cache_ref ref,
                                       bool is_parquet, struct lm_weak *sequence, size_t index)
{
    struct lm_file_access *access = g_new(struct lm_file_access, 1);
    *access = (struct lm_file_access){
        .index = index, .size = ref.size, .lock = PTHREAD_MUTEX_INITIALIZER};
    lm_shared_init(&access->shared, g_free);
    struct lm_readahead *handle = g_new(struct lm_readahead, 1);
    *handle = (struct lm_readahead){.scans = scans,
                                    .ref = ref,
                                    .hints = lm_hints_of(ref),
                                    .is_parquet = is_parquet,
                                    .sequence = lm_ref(sequence),
                                    .access = access};
    return handle;
}

void lm_readahead_close(struct lm_readahead *handle)
{
    LM_LOCKED(&handle->hints->lock);
    if (handle->streaming)
        lm_block_cache_count_stream(handle->ref.cache, -1);
    /* A column reader may open the file again for its next row group. */
    if (handle->runs.reads > 0)
        lm_cache_ref_leave(handle->ref, !handle->read.footer);
    lm_unref(handle->access);
    lm_unref(handle->sequence);
    g_free(handle);
}

/* Some column readers check the magic at the start before they turn to the end. */
static void notice_footer(struct lm_readahead *handle, struct lm_span read)
{
    uint64_t size = handle->ref.size;
    if (!handle->is_parquet || handle->read.footer || handle->runs.reads > 2 ||
        size <= LM_SMALL_FILE || read.end + 2 * LM_BLOCK_SIZE <= size ||
        read.start <= handle->read.head + (read.end - read.start))
        return;
    handle->read.footer = handle->hints->footer_read = true;
    lm_columns_prepare(handle->ref, NULL, 0);
}

static void fetch_ahead(struct lm_readahead *handle, struct lm_sequential_run *run)
{
    struct lm_cache_ref ref = handle->ref;
    uint64_t window = lm_sequential_run_window(run, handle->hints->read_whole);
    if (window == 0 || run->seen.end == ref.size)
        return;
    if (!handle->streaming)
        lm_block_cache_count_stream(ref.cache, 1);
    handle->streaming = true;
    uint64_t allowance = lm_block_cache_allowance(ref.cache);
    window = MIN(window, allowance);
    struct lm_ahead ahead = lm_block_cache_streams(ref.cache) < CROWD_STREAMS
                                ? lm_sequential_run_ahead(run, window, ref.size)
                                : lm_sequential_run_ahead_in_crowd(run, window, ref.size);
    if (ahead.span.start < ahead.span.end)
        run->fetched_to = lm_cache_ref_prefetch(ref, ahead.span, ahead.request_size);
}

static void tell_file_scans(struct lm_readahead *handle)
{
    pthread_mutex_lock(&handle->access->lock);
    handle->access->read = handle->read;
    pthread_mutex_unlock(&handle->access->lock);
    struct lm_sequence *sequence = handle->runs.reads == 1 ? lm_weak_get(handle->sequence) : NULL;
    if (sequence)
        lm_file_scans_observe(handle->scans, sequence, handle->access);
}

static void anticipate(struct lm_readahead *handle, struct lm_span read)
{
    struct lm_parts_read *parts = &handle->read;
    struct lm_sequential_run *run = lm_sequential_runs_observe(&handle->runs, read);
    if (handle->ref.size <= LM_SMALL_FILE)
        parts->head = handle->ref.size;
    else if (run->seen.start == 0)
        parts->head = MAX(parts->head, run->seen.end);
    if (!parts->footer || !lm_columns_follow(handle->ref, run, read, &parts->columns))
        fetch_ahead(handle, run);
    tell_file_scans(handle);
}

struct lm_read *lm_readahead_start_read(struct lm_readahead *handle, struct lm_read_request request)
{
    LM_LOCKED(&handle->hints->lock);
    if (handle->runs.reads == 0) {
        lm_cache_ref_join(handle->ref);
        handle->read.footer = handle->hints->footer_read;
    }
    notice_footer(handle, request.span);
    uint64_t size = handle->ref.size;
    request.around = size <= LM_SMALL_FILE ? (struct lm_span){0, size} : request.span;
    struct lm_read *ready = lm_read_start(&request);
    /* The reply may have been sent by now, but closing the handle waits for the lock. */
    anticipate(handle, request.span);
    return ready;
}
