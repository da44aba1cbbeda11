/* An open file: each read is passed to the block cache, and shown to the read-ahead policy. */
#include <unistd.h>

#include "cache/local.h"
#include "cache/readahead/columns.h"
#include "cache/readahead/file_scan.h"
#include "lakemount/base/location.h"
#include "lakemount/base/metrics.h"

LM_COUNTER(read_bytes, "lakemount_read_bytes_total", "Bytes of data files asked for by readers.")

struct lm_reader {
    struct lm_cache *cache;
    struct lm_store *store;
    struct lm_object object;
    struct lm_local local; /* fd is -1 for an S3 object */
    struct lm_sequence *sequence;
    struct lm_visit *visit;
    int64_t opened_us;
    /* The cache's lock guards the rest. */
    struct lm_cached_object *entry; /* NULL until the first read */
    struct lm_stream stream;
    bool streaming;
};

enum lm_code lm_reader_open(struct lm_cache *cache, struct lm_store *store,
                            const struct lm_object *object, struct lm_sequence *sequence,
                            size_t index, G_GNUC_UNUSED pid_t process, struct lm_reader **reader,
                            struct lm_error *err)
{
    struct lm_local local = {.fd = -1};
    if (lm_location_is_local(object->location))
        LM_TRY(lm_local_open(cache->versions, store, object, &local, err));
    struct lm_visit *visit = g_new(struct lm_visit, 1);
    *visit = (struct lm_visit){.index = index, .size = object->size};
    lm_shared_init(&visit->shared, g_free);
    *reader = g_new(struct lm_reader, 1);
    **reader = (struct lm_reader){
        .cache = cache,
        .store = lm_ref(store),
        .object = {g_strdup(object->location), object->size, object->identity},
        .local = local,
        .sequence = lm_ref(sequence),
        .visit = visit,
        .opened_us = g_get_monotonic_time(),
    };
    return LM_OK;
}

static void leave_entry(struct lm_reader *reader)
{
    LM_LOCKED(&reader->cache->lock);
    if (!reader->entry)
        return;
    reader->cache->streams -= reader->streaming;
    /* A column reader may open the file again for its next row group. */
    if (--reader->entry->readers == 0 && !reader->visit->footer)
        lm_fetch_abandon(reader->entry);
    lm_cached_object_release(reader->entry);
}

void lm_reader_close(struct lm_reader *reader)
{
    if (!reader)
        return;
    leave_entry(reader);
    if (reader->local.fd >= 0)
        close(reader->local.fd);
    lm_unref(reader->visit);
    lm_unref(reader->sequence);
    lm_unref(reader->store);
    g_free(reader->object.location);
    g_free(reader);
}

static struct lm_source source_of(const struct lm_reader *reader)
{
    return (struct lm_source){reader->entry, reader->store};
}

static void join_entry(struct lm_reader *reader)
{
    const struct lm_object *object = &reader->object;
    struct lm_cache_key key = lm_cache_key("", object->location, object->size, object->identity);
    reader->entry = lm_cached_object_get(reader->cache, key, object);
    reader->entry->readers++;
    reader->visit->footer = reader->entry->footer_read;
}

/* Some column readers check the magic at the start before they turn to the end. */
static void notice_footer(struct lm_reader *reader, struct lm_span read)
{
    if (reader->visit->footer || reader->stream.reads > 2 || reader->object.size <= LM_SMALL_FILE ||
        !lm_columns_is_footer_read(reader->entry, read) ||
        read.start <= reader->visit->head + (read.end - read.start))
        return;
    reader->visit->footer = reader->entry->footer_read = true;
    lm_columns_prepare(source_of(reader), NULL, 0);
}

static void fetch_ahead(struct lm_reader *reader, struct lm_sequential_run *run)
{
    uint64_t window = lm_sequential_run_window(run, reader->entry->read_whole);
    if (window == 0 || run->seen.end == reader->object.size)
        return;
    reader->cache->streams += !reader->streaming;
    reader->streaming = true;
    window = MIN(window, lm_fetch_allowance(reader->cache));
    struct lm_ahead ahead = lm_sequential_run_ahead(run, window, reader->object.size);
    if (ahead.span.start < ahead.span.end)
        run->fetched_to = lm_fetch_ahead(source_of(reader), ahead.span, ahead.request_size);
}

static void anticipate(struct lm_reader *reader, struct lm_span read)
{
    struct lm_visit *visit = reader->visit;
    struct lm_sequential_run *run = lm_stream_observe(&reader->stream, read);
    if (visit->size <= LM_SMALL_FILE)
        visit->head = visit->size;
    else if (run->seen.start == 0)
        visit->head = MAX(visit->head, run->seen.end);
    if (!visit->footer || !lm_columns_follow(source_of(reader), run, read, &visit->columns))
        fetch_ahead(reader, run);
    if (reader->stream.reads == 1 && reader->sequence)
        lm_walks_visit(reader->cache->walks, reader->sequence, visit);
}

static struct lm_read *start_read(struct lm_reader *reader, struct lm_read_request *request)
{
    LM_LOCKED(&reader->cache->lock);
    if (!reader->entry)
        join_entry(reader);
    request->source = source_of(reader);
    notice_footer(reader, request->span);
    struct lm_read *ready = lm_read_start(request);
    /* The reply may have been sent by now, but closing the reader waits for the lock. */
    anticipate(reader, request->span);
    return ready;
}

void lm_reader_read(struct lm_reader *reader, uint64_t offset, size_t length, lm_read_reply reply,
                    bool (*abandoned)(void *context), void *context)
{
    uint64_t size = reader->object.size;
    if (offset >= size || length == 0) {
        reply(context, NULL, 0, NULL);
        return;
    }
    if (length > LM_READ_LIMIT) {
        struct lm_error err;
        lm_fail(&err, LM_INVALID, "a read may ask for at most %d bytes", LM_READ_LIMIT);
        reply(context, NULL, 0, &err);
        return;
    }
    struct lm_span span = {offset, offset + MIN(length, size - offset)};
    lm_metric_add(&read_bytes, (int64_t)(span.end - span.start));
    if (reader->local.fd >= 0) {
        lm_local_read(&reader->local, &reader->object, span, reply, context);
        return;
    }
    struct lm_read_request request = {
        .span = span,
        .around = size <= LM_SMALL_FILE ? (struct lm_span){0, size} : span,
        .opened_us = reader->opened_us,
        .reply = reply,
        .abandoned = abandoned,
        .context = context,
    };
    struct lm_read *ready = start_read(reader, &request);
    if (ready)
        lm_read_finish(ready);
}
