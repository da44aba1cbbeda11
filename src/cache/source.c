/* Decoders say what they will read, so nothing here is guessed: only expected ranges are fetched
 * ahead, a window of each at a time. */
#include "lakemount/cache/source.h"

#include <semaphore.h>
#include <string.h>

#include "cache/layers.h"
#include "cache/local.h"
#include "lakemount/base/location.h"

#define MAX_BYTES_AHEAD (64 * LM_MIB)
#define MIN_WINDOW (256 * LM_KIB)
#define REQUEST_SIZE (4 * LM_MIB)
/* A gap up to here costs less to receive than a request of its own. */
#define MAX_GAP (256 * LM_KIB)

enum {
    MAX_EXPECTED = 4096 /* the oldest is forgotten */
};

struct expected_range {
    struct lm_span unread;
    uint64_t fetched_to;
};

struct object_source {
    uint64_t size;
    struct lm_local *local; /* or else the rest */
    struct lm_cache_ref ref;
    int64_t opened_us;
    pthread_mutex_t lock; /* guards the rest; taken before the block cache's */
    GArray *expected;
    bool is_stream; /* counted as one, while it expects anything */
    bool few_requests;
};

static struct expected_range *expected_at(const struct object_source *source, guint index)
{
    return &g_array_index(source->expected, struct expected_range, index);
}

static void count_as_stream(struct object_source *source, bool is_stream)
{
    if (is_stream != source->is_stream)
        lm_block_cache_count_stream(source->ref.cache, is_stream ? 1 : -1);
    source->is_stream = is_stream;
}

static uint64_t allowance_of(const struct object_source *source)
{
    uint64_t allowance = lm_block_cache_allowance(source->ref.cache);
    return MIN(allowance, MAX_BYTES_AHEAD);
}

/* Fetches only once half of the window is used up, so that small reads cause no small requests. */
static void fill_window(const struct object_source *source, struct expected_range *range,
                        uint64_t window)
{
    uint64_t start = MAX(range->fetched_to, range->unread.start);
    if (start >= range->unread.end || start - range->unread.start > window / 2)
        return;
    struct lm_span span = {start, MIN(range->unread.end, range->unread.start + window)};
    range->fetched_to = lm_cache_ref_prefetch(
        source->ref, span,
        source->few_requests ? MAX_BYTES_AHEAD + 2 * LM_BLOCK_SIZE : REQUEST_SIZE);
}

/* How many more ranges will be expected is not known, so one that does not fit takes only a part of
 * what is left. */
static uint64_t first_window(const struct object_source *source, uint64_t size)
{
    uint64_t left = allowance_of(source);
    for (guint i = 0; i < source->expected->len; i++) {
        const struct expected_range *range = expected_at(source, i);
        left -= MIN(left, range->fetched_to - MIN(range->fetched_to, range->unread.start));
    }
    return size <= left / 2 ? size : left / 4;
}

static bool extend_last(struct object_source *source, struct lm_span span)
{
    struct expected_range *last =
        source->expected->len ? expected_at(source, source->expected->len - 1) : NULL;
    if (!last || span.start < last->unread.start || span.start > last->unread.end + MAX_GAP)
        return false;
    last->unread.end = MAX(last->unread.end, span.end);
    return true;
}

static void expect_range(void *context, uint64_t offset, uint64_t size)
{
    struct object_source *source = context;
    if (offset >= source->size || size == 0)
        return;
    struct expected_range range = {{offset, offset + MIN(size, source->size - offset)}, offset};
    LM_LOCKED(&source->lock);
    count_as_stream(source, true);
    /* For few requests, neighbours are joined, and the next read fetches them. */
    if (source->few_requests && extend_last(source, range.unread))
        return;
    if (!source->few_requests)
        fill_window(source, &range, first_window(source, range.unread.end - offset));
    if (source->expected->len == MAX_EXPECTED)
        g_array_remove_index(source->expected, 0);
    g_array_append_val(source->expected, range);
}

/* Moves on the expected range in which a read starts. */
static void advance_expected(struct object_source *source, struct lm_span read)
{
    LM_LOCKED(&source->lock);
    for (guint i = source->expected->len; i-- > 0;) {
        struct expected_range *range = expected_at(source, i);
        if (read.end <= range->unread.start || read.start >= range->unread.end)
            continue;
        if (range->fetched_to < range->unread.end) {
            uint64_t share = allowance_of(source) / source->expected->len;
            fill_window(source, range, MAX(share, MIN_WINDOW));
        }
        range->unread.start = read.end;
        if (read.end >= range->unread.end)
            g_array_remove_index(source->expected, i);
    }
    count_as_stream(source, source->expected->len > 0);
}

struct waiting_read {
    char *into;
    struct lm_cancel cancel;
    struct lm_error *err;
    enum lm_code code;
    sem_t answered;
};

static void take_reply(void *context, const struct iovec *parts, int count,
                       const struct lm_error *err)
{
    struct waiting_read *read = context;
    for (int i = 0; i < count; i++)
        read->into = mempcpy(read->into, parts[i].iov_base, parts[i].iov_len);
    if (err)
        read->code = (*read->err = *err).code;
    sem_post(&read->answered);
}

static bool is_abandoned(void *context)
{
    const struct waiting_read *read = context;
    return read->cancel.requested && read->cancel.requested(read->cancel.context);
}

static void read_span(struct object_source *source, struct lm_span span, struct waiting_read *read)
{
    advance_expected(source, span);
    struct lm_read *ready = lm_read_start(&(struct lm_read_request){.ref = source->ref,
                                                                    .span = span,
                                                                    .around = span,
                                                                    .opened_us = source->opened_us,
                                                                    .reply = take_reply,
                                                                    .abandoned = is_abandoned,
                                                                    .context = read});
    if (ready)
        lm_read_finish(ready);
    while (sem_wait(&read->answered) != 0)
        continue;
}

static enum lm_code read_range(void *context, uint64_t offset, char *into, size_t size, size_t *got,
                               struct lm_error *err)
{
    struct object_source *source = context;
    *got = MIN(size, source->size - MIN(offset, source->size));
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    if (source->local)
        return lm_local_read(source->local, offset, (struct iovec){into, *got}, err);
    if (*got > LM_READ_LIMIT)
        expect_range(source, offset, *got);
    struct waiting_read read = {
        .into = into, .err = err, .cancel = lm_cancel_swap((struct lm_cancel){0})};
    lm_cancel_swap(read.cancel);
    sem_init(&read.answered, 0, 0);
    for (uint64_t end = offset + *got; offset < end && read.code == LM_OK; offset += LM_READ_LIMIT)
        read_span(source, (struct lm_span){offset, MIN(end, offset + LM_READ_LIMIT)}, &read);
    sem_destroy(&read.answered);
    return read.code;
}

enum lm_code lm_cache_source_open(struct lm_cache *cache, struct lm_store *store,
                                  const struct lm_object *object, struct lm_byte_source *source,
                                  struct lm_error *err)
{
    g_autofree struct object_source *made = g_new0(struct object_source, 1);
    made->size = object->size;
    if (lm_location_is_local(object->location)) {
        LM_TRY(lm_local_open(lm_block_cache_versions(cache->blocks), store, object, &made->local,
                             err));
        *source = (struct lm_byte_source){read_range, g_steal_pointer(&made), NULL};
        return LM_OK;
    }
    made->ref = lm_cache_ref_open(cache->blocks, store, object);
    lm_cache_ref_join(made->ref);
    made->opened_us = g_get_monotonic_time();
    pthread_mutex_init(&made->lock, NULL);
    made->expected = g_array_new(false, false, sizeof(struct expected_range));
    *source = (struct lm_byte_source){read_range, g_steal_pointer(&made), expect_range};
    return LM_OK;
}

void lm_cache_source_prefer_few_requests(struct lm_byte_source source)
{
    ((struct object_source *)source.context)->few_requests = true;
}

void lm_cache_source_close(struct lm_byte_source source)
{
    g_autofree struct object_source *opened = source.context;
    if (!opened)
        return;
    if (opened->local) {
        lm_local_close(opened->local);
        return;
    }
    count_as_stream(opened, false);
    lm_cache_ref_leave(opened->ref, true);
    lm_cache_ref_close(opened->ref);
    g_array_unref(opened->expected);
    pthread_mutex_destroy(&opened->lock);
}
