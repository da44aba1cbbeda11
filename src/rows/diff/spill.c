#include "rows/diff/spill.h"

#include <unistd.h>

#include "lakemount/base/scratch.h"
#include "lakemount/base/thread.h"
#include "rows/diff/encoding.h"

enum {
    BUFFER_BYTES = 32 << 10,
    /* This many runs of one size are merged into one, which bounds buffers and descriptors. */
    FAN_IN = 48,
};

/* What comes before a row's bytes in a file. */
struct stored_row {
    int64_t count;
    uint64_t length;
};

/* Written to its end, and then read from its start. */
struct run {
    int fd;
    unsigned level; /* how many merges its rows have been through */
    uint64_t size;
    uint64_t read;
    GString *buffer;
    size_t used;                /* of the buffer, while reading */
    struct lm_counted_row head; /* in the buffer */
};

struct merge {
    GPtrArray *heap; /* of the runs that have rows left, with the least head first; owns them */
    GString *row;
};

struct lm_spill {
    GPtrArray *runs; /* that have ended; their levels never rise */
    struct run *open;
    struct merge last;
};

static void free_run(void *object)
{
    struct run *run = object;
    close(run->fd);
    g_string_free(run->buffer, TRUE);
    g_free(run);
}

static void clear_merge(struct merge *merge)
{
    if (!merge->heap)
        return;
    g_ptr_array_free(merge->heap, TRUE);
    g_string_free(merge->row, TRUE);
}

struct lm_spill *lm_spill_new(void)
{
    struct lm_spill *spill = g_new0(struct lm_spill, 1);
    spill->runs = g_ptr_array_new_with_free_func(free_run);
    return spill;
}

void lm_spill_free(struct lm_spill *spill)
{
    if (!spill)
        return;
    g_ptr_array_free(spill->runs, TRUE);
    g_clear_pointer(&spill->open, free_run);
    clear_merge(&spill->last);
    g_free(spill);
}

static enum lm_code check_cancelled(struct lm_error *err)
{
    return lm_cancelled() ? lm_fail(err, LM_CANCELLED, "interrupted while sorting rows") : LM_OK;
}

static enum lm_code flush(struct run *run, struct lm_error *err)
{
    LM_TRY(check_cancelled(err));
    LM_TRY(lm_scratch_write(run->fd, run->size, run->buffer->str, run->buffer->len, err));
    run->size += run->buffer->len;
    g_string_truncate(run->buffer, 0);
    return LM_OK;
}

enum lm_code lm_spill_append(struct lm_spill *spill, struct lm_counted_row row,
                             struct lm_error *err)
{
    if (!spill->open) {
        int fd = -1;
        LM_TRY(lm_scratch_open(&fd, err));
        spill->open = g_new(struct run, 1);
        *spill->open = (struct run){.fd = fd, .buffer = g_string_new(NULL)};
    }
    struct run *run = spill->open;
    struct stored_row stored = {row.count, row.bytes.length};
    g_string_append_len(run->buffer, (const char *)&stored, sizeof stored);
    g_string_append_len(run->buffer, row.bytes.data, (gssize)row.bytes.length);
    return run->buffer->len >= BUFFER_BYTES ? flush(run, err) : LM_OK;
}

/* Makes size unused bytes available in the buffer. */
static enum lm_code fill(struct run *run, size_t size, struct lm_error *err)
{
    size_t kept = run->buffer->len - run->used;
    if (kept >= size)
        return LM_OK;
    LM_TRY(check_cancelled(err));
    size_t more = MAX(size - kept, MIN(BUFFER_BYTES, run->size - run->read));
    g_string_set_size(g_string_erase(run->buffer, 0, (gssize)run->used), kept + more);
    LM_TRY(lm_scratch_read(run->fd, run->read, run->buffer->str + kept, more, err));
    run->used = 0;
    run->read += more;
    return LM_OK;
}

static enum lm_code advance(struct run *run, struct lm_error *err)
{
    run->head.count = 0;
    if (run->read == run->size && run->used == run->buffer->len)
        return LM_OK;
    struct stored_row stored;
    LM_TRY(fill(run, sizeof stored, err));
    memcpy(&stored, run->buffer->str + run->used, sizeof stored);
    run->used += sizeof stored;
    LM_TRY(fill(run, stored.length, err));
    run->head =
        (struct lm_counted_row){{run->buffer->str + run->used, stored.length}, stored.count};
    run->used += stored.length;
    return LM_OK;
}

static int compare_heads(const void *a, const void *b)
{
    return lm_sortable_compare((*(struct run *const *)a)->head.bytes,
                               (*(struct run *const *)b)->head.bytes);
}

static void sift_down(GPtrArray *heap)
{
    void **runs = heap->pdata;
    for (guint parent = 0, child = 1; child < heap->len; parent = child, child = 2 * child + 1) {
        if (child + 1 < heap->len && compare_heads(&runs[child + 1], &runs[child]) < 0)
            child++;
        if (compare_heads(&runs[parent], &runs[child]) <= 0)
            return;
        void *lower = runs[parent];
        runs[parent] = runs[child];
        runs[child] = lower;
    }
}

/* Takes the last count runs, none of which is empty. Clear the merge whatever the outcome. */
static enum lm_code start_merge(struct merge *merge, GPtrArray *runs, guint count,
                                struct lm_error *err)
{
    *merge = (struct merge){g_ptr_array_new_with_free_func(free_run), g_string_new(NULL)};
    for (guint i = 0; i < count; i++) {
        struct run *run = g_ptr_array_steal_index(runs, runs->len - 1);
        g_ptr_array_add(merge->heap, run);
        LM_TRY(advance(run, err));
    }
    g_ptr_array_sort(merge->heap, compare_heads); /* a sorted array is a heap */
    return LM_OK;
}

static enum lm_code merge_next(struct merge *merge, struct lm_counted_row *row,
                               struct lm_error *err)
{
    *row = (struct lm_counted_row){0};
    while (merge->heap->len > 0) {
        struct run *least = merge->heap->pdata[0];
        struct lm_bytes head = least->head.bytes;
        if (row->count == 0) {
            g_string_append_len(g_string_truncate(merge->row, 0), head.data, (gssize)head.length);
            row->bytes = (struct lm_bytes){merge->row->str, head.length};
        } else if (lm_sortable_compare(head, row->bytes) != 0) {
            break;
        }
        row->count += least->head.count;
        LM_TRY(advance(least, err));
        if (least->head.count == 0)
            g_ptr_array_remove_index_fast(merge->heap, 0);
        sift_down(merge->heap);
    }
    return LM_OK;
}

static enum lm_code close_run(struct lm_spill *spill, unsigned level, struct lm_error *err)
{
    struct run *run = g_steal_pointer(&spill->open);
    if (!run)
        return LM_OK;
    run->level = level;
    g_ptr_array_add(spill->runs, run);
    LM_TRY(flush(run, err));
    g_string_free(run->buffer, TRUE);
    run->buffer = g_string_new(NULL);
    return LM_OK;
}

static enum lm_code merge_last_runs(struct lm_spill *spill, unsigned level, struct lm_error *err)
{
    __attribute__((cleanup(clear_merge))) struct merge merge = {0};
    LM_TRY(start_merge(&merge, spill->runs, FAN_IN, err));
    for (struct lm_counted_row row;;) {
        LM_TRY(merge_next(&merge, &row, err));
        if (row.count == 0)
            return close_run(spill, level + 1, err);
        LM_TRY(lm_spill_append(spill, row, err));
    }
}

enum lm_code lm_spill_end_run(struct lm_spill *spill, struct lm_error *err)
{
    LM_TRY(close_run(spill, 0, err));
    GPtrArray *runs = spill->runs;
    for (unsigned level = 0;
         runs->len >= FAN_IN && ((struct run *)runs->pdata[runs->len - FAN_IN])->level == level;
         level++)
        LM_TRY(merge_last_runs(spill, level, err));
    return LM_OK;
}

enum lm_code lm_spill_next(struct lm_spill *spill, struct lm_counted_row *row, struct lm_error *err)
{
    if (!spill->last.heap)
        LM_TRY(start_merge(&spill->last, spill->runs, spill->runs->len, err));
    return merge_next(&spill->last, row, err);
}
