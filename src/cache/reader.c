/* An open file: a local one is read directly, and one on S3 through read-ahead. */
#include "cache/layers.h"
#include "cache/local.h"
#include "cache/readahead/handle.h"
#include "lakemount/base/location.h"
#include "lakemount/base/metrics.h"

LM_COUNTER(read_bytes, "lakemount_read_bytes_total", "Bytes of data files asked for by readers.")

struct lm_reader {
    uint64_t size;
    struct lm_local *local; /* or else the rest */
    struct lm_cache_ref ref;
    struct lm_readahead *readahead;
    int64_t opened_us;
};

enum lm_code lm_reader_open(struct lm_cache *cache, struct lm_store *store,
                            const struct lm_object *object, struct lm_weak *sequence, size_t index,
                            G_GNUC_UNUSED pid_t process, struct lm_reader **reader,
                            struct lm_error *err)
{
    struct lm_reader opened = {.size = object->size, .opened_us = g_get_monotonic_time()};
    if (lm_location_is_local(object->location)) {
        LM_TRY(lm_local_open(lm_block_cache_versions(cache->blocks), store, object, &opened.local,
                             err));
    } else {
        opened.ref = lm_cache_ref_open(cache->blocks, store, object);
        opened.readahead =
            lm_readahead_open(cache->scans, opened.ref, object->is_parquet, sequence, index);
    }
    *reader = g_memdup2(&opened, sizeof opened);
    return LM_OK;
}

void lm_reader_close(struct lm_reader *reader)
{
    if (!reader)
        return;
    if (reader->local) {
        lm_local_close(reader->local);
    } else {
        lm_readahead_close(reader->readahead);
        lm_cache_ref_close(reader->ref);
    }
    g_free(reader);
}

static void read_local(const struct lm_local *local, struct lm_span span, lm_read_reply reply,
                       void *context)
{
    g_autofree char *bytes = g_malloc(span.end - span.start);
    struct iovec part = {bytes, span.end - span.start};
    struct lm_error err;
    if (lm_local_read(local, span.start, part, &err) == LM_OK)
        reply(context, &part, 1, NULL);
    else
        reply(context, NULL, 0, &err);
}

void lm_reader_read(struct lm_reader *reader, uint64_t offset, size_t length, lm_read_reply reply,
                    bool (*abandoned)(void *context), void *context)
{
    if (offset >= reader->size || length == 0) {
        reply(context, NULL, 0, NULL);
        return;
    }
    if (length > LM_READ_LIMIT) {
        struct lm_error err;
        lm_fail(&err, LM_INVALID, "a read may ask for at most %d bytes", LM_READ_LIMIT);
        reply(context, NULL, 0, &err);
        return;
    }
    struct lm_span span = {offset, offset + MIN(length, reader->size - offset)};
    lm_metric_add(&read_bytes, (int64_t)(span.end - span.start));
    if (reader->local) {
        read_local(reader->local, span, reply, context);
        return;
    }
    struct lm_read_request request = {
        .ref = reader->ref,
        .span = span,
        .opened_us = reader->opened_us,
        .reply = reply,
        .abandoned = abandoned,
        .context = context,
    };
    struct lm_read *ready = lm_readahead_start_read(reader->readahead, request);
    if (ready)
        lm_read_finish(ready);
}
