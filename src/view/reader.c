/* Reads of an open file. What was kept is answered at once. The rest is parked for the
 * reader's own thread, which starts at the first miss. */
#include <string.h>

#include "lakemount/base/clock.h"
#include "view/converter.h"

enum {
    MOST_IOVECS = 64,
    /* A paused cursor converts up to a row group again, so it pauses early only for others. */
    CONTENDED_IDLE_MS = 500,
    IDLE_MS = 30 * 1000,
};

struct read {
    uint64_t next; /* the first byte that it lacks */
    uint64_t end;
    GArray *iovecs;
    GPtrArray *chunks; /* that the iovecs point into */
    lm_read_reply reply;
    bool (*abandoned)(void *context);
    void *context;
};

struct lm_view_reader {
    struct lm_view_file *file; /* a reference */
    const struct lm_view_layout *layout;

    /* The thread's own. */
    struct lm_view_cursor *cursor;
    bool is_converting;
    /* The latest two, since the cache may have no room, and reads arrive a little out of order. */
    struct lm_view_chunk *recent[2];

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread;
    bool closing;
    GQueue parked; /* by offset */
    struct read *serving;
};

/* Gathering the bytes of a read */

static void add_bytes(struct read *read, const char *bytes, uint64_t available)
{
    struct iovec iovec = {(void *)bytes, MIN(available, read->end - read->next)};
    g_array_append_val(read->iovecs, iovec);
    read->next += iovec.iov_len;
}

/* Takes the reference. offset is that of the read's next byte in the chunk's part. */
static void add_chunk(struct read *read, struct lm_view_chunk *chunk, uint64_t offset)
{
    g_ptr_array_add(read->chunks, chunk);
    add_bytes(read, chunk->bytes + (offset - chunk->offset),
              chunk->offset + chunk->length - offset);
}

/* The part that has the byte at position, which is past the header. */
static size_t part_at(const struct lm_view_layout *layout, uint64_t position)
{
    size_t low = 0;
    for (size_t high = layout->parts->len; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(layout->offsets[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static struct lm_row_fingerprint key_of(const struct lm_view_layout *layout, size_t part)
{
    return ((const struct lm_view_part *)layout->parts->pdata[part])->key;
}

/* Whether the read is then complete. */
static bool add_kept_bytes(const struct lm_view_reader *reader, struct read *read)
{
    const struct lm_view_layout *layout = reader->layout;
    const struct lm_views *views = reader->file->views;
    if (read->next < MIN(read->end, layout->offsets[0]))
        add_bytes(read, (const char *)g_bytes_get_data(layout->header, NULL) + read->next,
                  layout->offsets[0] - read->next);
    while (read->next < read->end) {
        size_t part = part_at(layout, read->next);
        uint64_t offset = read->next - layout->offsets[part];
        struct lm_view_chunk *chunk =
            lm_view_chunk_cache_find(views->chunks, key_of(layout, part), offset);
        if (!chunk)
            chunk = lm_view_spills_read(views->spills, key_of(layout, part), offset,
                                        read->end - read->next);
        if (!chunk)
            return false;
        add_chunk(read, chunk, offset);
    }
    return true;
}

static void reply_joined(const struct read *read)
{
    g_autoptr(GString) joined = g_string_new(NULL);
    for (guint i = 0; i < read->iovecs->len; i++) {
        const struct iovec *iovec = &g_array_index(read->iovecs, struct iovec, i);
        g_string_append_len(joined, iovec->iov_base, (gssize)iovec->iov_len);
    }
    read->reply(read->context, &(struct iovec){joined->str, joined->len}, 1, NULL);
}

/* Frees the read. The reader may be closed as soon as the reply is out. */
static void finish(struct read *read, const struct lm_error *err)
{
    if (err)
        read->reply(read->context, NULL, 0, err);
    else if (read->iovecs->len > MOST_IOVECS)
        reply_joined(read);
    else
        read->reply(read->context, (void *)read->iovecs->data, (int)read->iovecs->len, NULL);
    g_array_unref(read->iovecs);
    g_ptr_array_unref(read->chunks);
    g_free(read);
}

/* The thread */

static void stop_converting(struct lm_view_reader *reader)
{
    reader->is_converting = false;
    reader->cursor->pause(reader->cursor);
    for (size_t i = 0; i < G_N_ELEMENTS(reader->recent); i++)
        lm_unref(g_steal_pointer(&reader->recent[i]));
}

static enum lm_code add_converted_bytes(struct lm_view_reader *reader, struct read *read,
                                        struct lm_error *err)
{
    size_t part = part_at(reader->layout, read->next);
    uint64_t offset = read->next - reader->layout->offsets[part];
    for (size_t i = 0; i < G_N_ELEMENTS(reader->recent); i++) {
        if (lm_view_chunk_holds(reader->recent[i], key_of(reader->layout, part), offset)) {
            add_chunk(read, lm_ref(reader->recent[i]), offset);
            return LM_OK;
        }
    }
    struct lm_view_chunk *chunk = NULL;
    reader->is_converting = true;
    if (reader->cursor->fetch(reader->cursor, part, offset, &chunk, err) != LM_OK)
        return lm_view_file_wrap_error(reader->file, err);
    lm_unref(reader->recent[1]);
    reader->recent[1] = reader->recent[0];
    reader->recent[0] = lm_ref(chunk);
    add_chunk(read, chunk, offset);
    return LM_OK;
}

static void serve(struct lm_view_reader *reader, struct read *read)
{
    struct lm_error err;
    enum lm_code code = LM_OK;
    while (code == LM_OK && !add_kept_bytes(reader, read))
        code = add_converted_bytes(reader, read, &err);
    {
        LM_LOCKED(&reader->lock);
        reader->serving = NULL;
    }
    finish(read, code == LM_OK ? NULL : &err);
}

static bool is_abandoned(void *context)
{
    struct lm_view_reader *reader = context;
    LM_LOCKED(&reader->lock);
    const struct read *read = reader->serving;
    return read && read->abandoned && read->abandoned(read->context);
}

/* False once the reader is closing. Leaves read NULL if none came for a while. */
static bool wait_for_read(struct lm_view_reader *reader, struct read **read)
{
    LM_LOCKED(&reader->lock);
    if (!reader->closing && reader->parked.length == 0)
        lm_cond_wait_ms(&reader->changed, &reader->lock,
                        reader->is_converting ? CONTENDED_IDLE_MS : IDLE_MS);
    *read = reader->serving = g_queue_pop_head(&reader->parked);
    return !reader->closing;
}

static bool should_pause(const struct lm_view_reader *reader, int64_t idle_ms)
{
    bool is_contended = reader->file->views->options->budget->waiting > 0;
    return idle_ms >= (is_contended ? CONTENDED_IDLE_MS : IDLE_MS);
}

static void *run(void *argument)
{
    struct lm_view_reader *reader = argument;
    reader->cursor = lm_converter_of(reader->file->tree)->cursor_new(reader->file);
    lm_cancel_swap((struct lm_cancel){is_abandoned, reader});
    int64_t served_ms = lm_monotonic_ms();
    for (struct read *read = NULL; wait_for_read(reader, &read);) {
        if (read) {
            serve(reader, read);
            served_ms = lm_monotonic_ms();
        } else if (should_pause(reader, lm_monotonic_ms() - served_ms)) {
            stop_converting(reader);
        }
    }
    stop_converting(reader);
    reader->cursor->free(reader->cursor);
    return NULL;
}

/* Callers */

static int compare_reads(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return ((const struct read *)a)->next <= ((const struct read *)b)->next ? -1 : 1;
}

static enum lm_code park(struct lm_view_reader *reader, struct read *read, struct lm_error *err)
{
    LM_LOCKED(&reader->lock);
    if (!reader->has_thread)
        LM_TRY(lm_thread_start(&reader->thread, "lm-rows-read", run, reader, err));
    reader->has_thread = true;
    g_queue_insert_sorted(&reader->parked, read, compare_reads, NULL);
    pthread_cond_signal(&reader->changed);
    return LM_OK;
}

void lm_view_reader_read(struct lm_view_reader *reader, uint64_t offset, size_t length,
                         lm_read_reply reply, bool (*abandoned)(void *context), void *context)
{
    uint64_t size = (uint64_t)lm_view_file_size(reader->file);
    struct read *read = g_new(struct read, 1);
    *read = (struct read){.next = MIN(offset, size),
                          .end = MIN(offset + length, size),
                          .iovecs = g_array_new(FALSE, FALSE, sizeof(struct iovec)),
                          .chunks = g_ptr_array_new_with_free_func(lm_unref),
                          .reply = reply,
                          .abandoned = abandoned,
                          .context = context};
    struct lm_error err;
    if (add_kept_bytes(reader, read))
        finish(read, NULL);
    else if (park(reader, read, &err) != LM_OK)
        finish(read, &err);
}

struct lm_view_reader *lm_view_reader_open(struct lm_view_file *file)
{
    struct lm_view_reader *reader = g_new0(struct lm_view_reader, 1);
    reader->file = lm_ref(file);
    reader->layout = file->layout;
    pthread_mutex_init(&reader->lock, NULL);
    lm_cond_init(&reader->changed);
    return reader;
}

/* Whether there is a thread to wait for. */
static bool begin_closing(struct lm_view_reader *reader)
{
    LM_LOCKED(&reader->lock);
    reader->closing = true;
    pthread_cond_signal(&reader->changed);
    return reader->has_thread;
}

void lm_view_reader_close(struct lm_view_reader *reader)
{
    if (begin_closing(reader))
        pthread_join(reader->thread, NULL);
    pthread_cond_destroy(&reader->changed);
    pthread_mutex_destroy(&reader->lock);
    lm_unref(reader->file);
    g_free(reader);
}
