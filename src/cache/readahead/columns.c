#include "cache/readahead/columns.h"

#include <string.h>

#define PAGE (4 * LM_KIB)
#define FOOTER_GUESS (32 * LM_KIB)
#define MAX_CHUNK_AHEAD (16 * LM_MIB)
#define REQUEST_SIZE (2 * LM_MIB)

enum {
    TRAILER_SIZE = 8, /* the footer's length, and the magic */
    MAX_GROUPS_AHEAD = 4,
    MAX_REQUESTS_PER_FILE = 16,
    /* The kernel reads on by itself for two of its reads; a third is the program's doing. */
    OVERSHOOT_READS = 3,
};

struct lm_footer_load {
    struct lm_cache_ref ref;
    uint64_t length; /* of the tail that was asked for */
    struct lm_columns columns;
    uint64_t limit;
};

static void fetch_span(struct lm_cache_ref ref, struct lm_span span)
{
    /* The kernel's read that holds a chunk's last byte runs on past it. */
    span.end = MIN(span.end + LM_KERNEL_READ, span.start + MAX_CHUNK_AHEAD);
    span.end = MIN(span.end, span.start + lm_block_cache_allowance(ref.cache));
    lm_cache_ref_prefetch(ref, span, REQUEST_SIZE);
}

static void fetch_columns(struct lm_cache_ref ref, const struct lm_columns *columns, uint64_t limit)
{
    const struct lm_chunks *chunks = lm_hints_of(ref)->chunks;
    size_t requests = 0;
    for (size_t i = 0; i < chunks->count && limit > 0 && requests < MAX_REQUESTS_PER_FILE; i++) {
        if (!lm_columns_has(columns, chunks->items[i].column))
            continue;
        struct lm_span span = chunks->items[i].span;
        while (i + 1 < chunks->count && lm_columns_has(columns, chunks->items[i + 1].column))
            span.end = chunks->items[++i].span.end;
        span.end = MIN(span.end, span.start + limit);
        fetch_span(ref, span);
        limit -= span.end - span.start;
        requests++;
    }
}

static void on_tail(void *load, const struct iovec *parts, int count, const struct lm_error *err);

static bool read_tail(struct lm_footer_load *load, uint64_t length)
{
    uint64_t size = load->ref.size;
    struct lm_span span = {size - MIN(size, length), size};
    if (lm_cache_ref_prefetch(load->ref, span, LM_SEGMENT_SIZE) < span.end)
        return false;
    load->length = span.end - span.start;
    lm_read_start(&(struct lm_read_request){.ref = load->ref,
                                            .span = span,
                                            .around = span,
                                            .speculative = true,
                                            .reply = on_tail,
                                            .context = load});
    return true;
}

/* The length of the footer and its trailer, or 0 if this is not plain Parquet. */
static uint64_t tail_needed(const GString *tail)
{
    if (tail->len < TRAILER_SIZE || memcmp(tail->str + tail->len - 4, "PAR1", 4) != 0)
        return 0;
    uint32_t length;
    memcpy(&length, tail->str + tail->len - TRAILER_SIZE, sizeof length);
    return (uint64_t)GUINT32_FROM_LE(length) + TRAILER_SIZE;
}

/* Returns whether a longer tail has been asked for. */
static bool take_tail(struct lm_footer_load *load, const GString *tail)
{
    uint64_t needed = tail_needed(tail);
    struct lm_chunks *chunks = NULL;
    if (needed > 0 && needed <= tail->len)
        chunks =
            lm_chunks_parse(tail->str + tail->len - needed, needed - TRAILER_SIZE, load->ref.size);

    struct lm_hints *hints = lm_hints_of(load->ref);
    LM_LOCKED(&hints->lock);
    if (needed > load->length && needed <= MIN(load->ref.size, LM_READ_LIMIT) &&
        read_tail(load, needed))
        return true;
    hints->chunks = chunks;
    hints->footer_load = NULL;
    if (chunks)
        fetch_columns(load->ref, &load->columns, load->limit);
    return false;
}

static void free_load(struct lm_footer_load *load)
{
    lm_cache_ref_close(load->ref);
    g_free(load);
}

static void on_tail(void *load, const struct iovec *parts, int count, const struct lm_error *err)
{
    g_autoptr(GString) tail = g_string_new(NULL);
    for (int i = 0; !err && i < count; i++)
        g_string_append_len(tail, parts[i].iov_base, (gssize)parts[i].iov_len);
    if (!take_tail(load, tail))
        free_load(load);
}

bool lm_columns_prepare(struct lm_cache_ref ref, const struct lm_columns *columns, uint64_t limit)
{
    struct lm_hints *hints = lm_hints_of(ref);
    if (hints->chunks) {
        if (columns)
            fetch_columns(ref, columns, limit);
        return true;
    }
    if (!hints->footer_load) {
        hints->footer_load = g_new0(struct lm_footer_load, 1);
        hints->footer_load->ref = lm_cache_ref_copy(ref);
        if (!read_tail(hints->footer_load, FOOTER_GUESS)) {
            g_clear_pointer(&hints->footer_load, free_load);
            return false;
        }
    }
    if (columns) {
        hints->footer_load->columns = *columns;
        hints->footer_load->limit = limit;
    }
    return true;
}

/* A column that was read in two row groups will probably be read in the next ones. */
static void fetch_later_groups(struct lm_cache_ref ref, size_t position)
{
    const struct lm_chunks *chunks = lm_hints_of(ref)->chunks;
    uint64_t bytes = 0, limit = lm_block_cache_allowance(ref.cache) / 8;
    size_t groups = 0;
    for (size_t i = position + 1; i < chunks->count && groups < MAX_GROUPS_AHEAD; i++) {
        const struct lm_chunk *chunk = &chunks->items[i];
        if (chunk->column != chunks->items[position].column)
            continue;
        bytes += chunk->span.end - chunk->span.start;
        if (bytes > limit)
            return;
        fetch_span(ref, chunk->span);
        groups++;
    }
}

/* The last chunk that starts in the run's first page, or else count. */
static size_t chunk_sought(const struct lm_chunks *chunks, const struct lm_sequential_run *run)
{
    size_t last = chunks->count;
    for (size_t i = lm_chunks_find(chunks, run->seen.start);
         i < chunks->count && chunks->items[i].span.start < run->seen.start + PAGE; i++)
        if (chunks->items[i].span.start >= run->seen.start)
            last = i;
    return last;
}

bool lm_columns_follow(struct lm_cache_ref ref, const struct lm_sequential_run *run,
                       struct lm_span read, struct lm_columns *seen)
{
    const struct lm_chunks *chunks = lm_hints_of(ref)->chunks;
    size_t sought = chunks ? chunk_sought(chunks, run) : 0;
    if (!chunks || sought == chunks->count)
        return false;
    const struct lm_chunk *chunk = &chunks->items[sought];
    if (read.start == run->seen.start) {
        fetch_span(ref, chunk->span);
        if (lm_columns_has(seen, chunk->column))
            fetch_later_groups(ref, sought);
        lm_columns_add(seen, chunk->column);
    }
    /* Neighbouring columns are read as one run. */
    for (size_t i = MAX(lm_chunks_find(chunks, read.start), sought + 1);
         i < chunks->count && chunks->items[i].span.end <= read.end; i++)
        lm_columns_add(seen, chunks->items[i].column);
    uint64_t overshoot = OVERSHOOT_READS * MAX(read.end - read.start, LM_KERNEL_READ);
    return run->seen.end <= chunk->span.end + overshoot && run->bytes < MAX_CHUNK_AHEAD / 2;
}
