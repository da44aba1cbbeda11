/* A stream's threads take three kinds of job: open the next file, start the next row group, and
 * decode and map one more batch of a group. One thread at a time decodes a group, but several may
 * map its batches. The first two kinds mostly wait for the store, so there are more threads than
 * cores. The jobs run without the stream's lock. */
#include "lakemount/rows/stream.h"

#include "lakemount/cache/source.h"
#include "rows/admission.h"
#include "rows/scan/state.h"

enum {
    IO_THREADS = 16,
    FILES_AHEAD = 32,
    SMALL_GROUPS_AHEAD = 32, /* beyond one a core, while together they have under SMALL_ROWS */
    SMALL_ROWS = 256 * 1024,
    BUFFER_PER_CORE = 16 << 20,
    MEMORY_SHARE = 3, /* of the working memory, for one stream's readers; as much for its pieces */
};

struct slot {
    bool ready;
    struct lm_row_piece piece;
    int64_t memory;
    struct lm_error *failure;
};

struct group {
    size_t file;
    size_t index;
    int64_t stored_rows;
    int64_t rows; /* decoded so far, less those deleted */
    struct lm_batch_reader *reader;
    int64_t reserved; /* 0 until it is admitted */
    bool decoding;
    bool ended;
    unsigned jobs;        /* under way */
    GSList *states;       /* the mapper's, while no job has them */
    int64_t state_memory; /* charged for them, until they are freed */
    GQueue slots;         /* in order */
};

struct opening {
    bool done;
    struct lm_scan_file *file;
    struct lm_error *failure;
};

struct lm_row_stream {
    struct lm_row_stream_options options; /* with its own scan and entries */
    size_t cores;
    int64_t share;
    atomic_bool stopping;
    int64_t rows_taken;              /* the caller's own */
    void *caller_state;              /* the mapper's, in a limited stream */
    struct lm_error *caller_failure; /* the same */

    pthread_mutex_t lock; /* guards the rest, and the groups */
    pthread_cond_t work;
    pthread_cond_t ready;
    GArray *threads;
    size_t idle_threads;
    size_t busy_cores;
    GQueue openings;  /* of the files from next_file on */
    size_t next_file; /* and next_group: the first that has not started */
    size_t next_group;
    GQueue groups;    /* started, and not yet handed over in full */
    int64_t reserved; /* by readers */
    int64_t buffered; /* in slots */
    int64_t
        rows_opened; /* what the opened files hold, and the started groups, less known deletes */
    int64_t rows_started;
    bool failed;
};

void lm_row_piece_clear(struct lm_row_piece *piece)
{
    lm_unref(piece->batch);
    if (piece->bytes)
        g_string_free(piece->bytes, TRUE);
    *piece = (struct lm_row_piece){0};
}

static struct lm_budget *budget_of(const struct lm_row_stream *stream)
{
    return stream->options.scan->budget;
}

static void *run_thread(void *argument);

/* Each job that begins finds a thread for the next, so threads start only while there is work. */
static void wake_a_thread(struct lm_row_stream *stream)
{
    pthread_t thread;
    struct lm_error ignored;
    if (stream->idle_threads > 0)
        pthread_cond_signal(&stream->work);
    else if (!stream->stopping && stream->threads->len < stream->cores + IO_THREADS &&
             lm_thread_start(&thread, "lm-rows", run_thread, stream, &ignored) == LM_OK)
        g_array_append_val(stream->threads, thread);
}

static void begin_job(struct lm_row_stream *stream)
{
    wake_a_thread(stream);
    pthread_mutex_unlock(&stream->lock);
}

static void end_job(struct lm_row_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
}

static bool wants_more(const struct lm_row_stream *stream, int64_t rows)
{
    return stream->options.limit == 0 || rows < stream->options.limit;
}

static bool open_next_file(struct lm_row_stream *stream)
{
    size_t index = stream->next_file + stream->openings.length;
    size_t ahead = stream->rows_opened - stream->rows_started < SMALL_ROWS ? FILES_AHEAD : 2;
    if (stream->failed || index == stream->options.count || stream->openings.length >= ahead ||
        !wants_more(stream, stream->rows_opened))
        return false;
    const struct lm_entry *entry = stream->options.entries[index];
    struct opening *opening = g_new0(struct opening, 1);
    g_queue_push_tail(&stream->openings, opening);
    /* The manifest's count stands in until the file's own is known. */
    int64_t expected = CLAMP(entry->records, 0, INT32_MAX);
    stream->rows_opened += expected;

    begin_job(stream);
    struct lm_error err;
    if (lm_scan_open_file(stream->options.scan, entry, &opening->file, &err) != LM_OK)
        opening->failure = g_memdup2(&err, sizeof err);
    else if (stream->options.limit > 0)
        lm_cache_source_prefer_few_requests(lm_scan_file_source(opening->file));
    end_job(stream);

    const struct lm_data_file *data = opening->file ? lm_scan_file_stored(opening->file) : NULL;
    stream->rows_opened -= expected;
    for (size_t i = index == 0 ? stream->options.first_group : 0; data && i < data->group_count;
         i++)
        stream->rows_opened += MIN(data->groups[i].rows, INT32_MAX);
    opening->done = true;
    return true;
}

static void free_opening(void *object)
{
    struct opening *opening = object;
    lm_unref(opening->file);
    g_free(opening->failure);
    g_free(opening);
}

static void add_failure(struct lm_row_stream *stream, struct group *group,
                        const struct lm_error *err)
{
    struct slot *slot = g_new(struct slot, 1);
    *slot = (struct slot){.ready = true, .failure = g_memdup2(err, sizeof *err)};
    g_queue_push_tail(&group->slots, slot);
    stream->failed = true;
}

static void free_states(const struct lm_row_stream *stream, struct group *group)
{
    for (GSList *link = group->states; link; link = link->next) {
        if (link->data && stream->options.mapper.free_state)
            stream->options.mapper.free_state(link->data);
    }
    g_slist_free(g_steal_pointer(&group->states));
    lm_budget_release(budget_of(stream), group->state_memory);
    group->state_memory = 0;
}

static void end_group(struct lm_row_stream *stream, struct group *group)
{
    struct lm_batch_reader *reader = g_steal_pointer(&group->reader);
    if (reader)
        reader->free(reader);
    lm_budget_release(budget_of(stream), group->reserved);
    stream->reserved -= group->reserved;
    stream->rows_opened -= MAX(group->stored_rows - group->rows, 0);
    stream->rows_started -= MAX(group->stored_rows - group->rows, 0);
    group->ended = true;
    pthread_cond_signal(&stream->ready);
}

static bool has_room_for_a_group(const struct lm_row_stream *stream)
{
    int64_t rows = 0;
    size_t unfinished = 0;
    for (const GList *link = stream->groups.head; link; link = link->next) {
        const struct group *group = link->data;
        rows += group->stored_rows;
        unfinished += !group->ended;
    }
    if (stream->groups.length >= stream->cores + SMALL_GROUPS_AHEAD)
        return false;
    return unfinished <= stream->cores || rows < SMALL_ROWS;
}

/* Making a reader takes no I/O, so this is done under the lock. */
static bool start_next_group(struct lm_row_stream *stream)
{
    struct opening *opening = g_queue_peek_head(&stream->openings);
    if (stream->failed || !opening || !opening->done || !has_room_for_a_group(stream) ||
        !wants_more(stream, stream->rows_started))
        return false;
    const struct lm_data_file *data = opening->file ? lm_scan_file_stored(opening->file) : NULL;
    if (!data || stream->next_group < data->group_count) {
        struct group *group = g_new(struct group, 1);
        *group = (struct group){.file = stream->next_file, .index = stream->next_group++};
        g_queue_push_tail(&stream->groups, group);
        struct lm_error err;
        if (!data ||
            lm_scan_read_group(opening->file, group->index, &group->reader, &err) != LM_OK) {
            add_failure(stream, group, data ? &err : opening->failure);
            end_group(stream, group);
            return true;
        }
        group->stored_rows = MIN(data->groups[group->index].rows, INT32_MAX);
        stream->rows_started += group->stored_rows;
    }
    if (stream->next_group >= data->group_count) {
        free_opening(g_queue_pop_head(&stream->openings));
        stream->next_file++;
        stream->next_group = 0;
        pthread_cond_signal(&stream->ready);
    }
    return true;
}

static enum lm_code map(const struct lm_row_stream *stream, void **state,
                        struct lm_row_piece *piece, struct lm_error *err)
{
    const struct lm_batch_mapper *mapper = &stream->options.mapper;
    if (!mapper->map)
        return LM_OK;
    LM_SCOPED struct lm_vector *batch = g_steal_pointer(&piece->batch);
    if (mapper->map(mapper->context, state, batch, piece, err) != LM_OK)
        return lm_error_wrap(err, "%s%s", stream->options.entries[piece->file]->directory,
                             stream->options.entries[piece->file]->name);
    return LM_OK;
}

static void fill_slot(struct lm_row_stream *stream, struct group *group, struct lm_vector *batch)
{
    struct slot *slot = g_new(struct slot, 1);
    *slot = (struct slot){
        .piece = {
            .file = group->file, .group = group->index, .rows = batch->length, .batch = batch}};
    g_queue_push_tail(&group->slots, slot);
    group->rows += (int64_t)batch->length;
    void *state = group->states ? group->states->data : NULL;
    group->states = g_slist_delete_link(group->states, group->states);

    begin_job(stream);
    struct lm_error err;
    /* A limited stream maps as it hands over, when it knows where to cut. */
    if (stream->options.limit == 0 && map(stream, &state, &slot->piece, &err) != LM_OK)
        slot->failure = g_memdup2(&err, sizeof err);
    slot->memory =
        (int64_t)(sizeof *slot + (slot->piece.bytes ? slot->piece.bytes->allocated_len : 0) +
                  (slot->piece.batch ? lm_vector_memory(slot->piece.batch) : 0));
    lm_budget_charge(budget_of(stream), slot->memory);
    lm_admission_note_progress();
    end_job(stream);

    group->states = g_slist_prepend(group->states, state);
    /* The states of one group grow alike. */
    int64_t state_memory = (int64_t)(slot->piece.state_memory * g_slist_length(group->states));
    lm_budget_charge(budget_of(stream), MAX(state_memory - group->state_memory, 0));
    group->state_memory = MAX(group->state_memory, state_memory);
    stream->buffered += slot->memory;
    slot->ready = true;
    if (group == g_queue_peek_head(&stream->groups))
        pthread_cond_signal(&stream->ready);
}

static int64_t memory_of(const struct group *group)
{
    return (int64_t)group->reader->memory +
           2 * (int64_t)LM_BATCH_BYTES * group->stored_rows /
               MAX(group->stored_rows, LM_BATCH_ROWS) +
           1;
}

static enum lm_code admit(const struct lm_row_stream *stream, int64_t memory, struct lm_error *err)
{
    if (!stream->options.never_waits)
        return lm_admit_needed(budget_of(stream), memory, err);
    lm_budget_charge(budget_of(stream), memory);
    return LM_OK;
}

static void decode_a_batch(struct lm_row_stream *stream, struct group *group)
{
    bool takes_core = group->rows > 0;
    bool must_wait = group->reserved == 0;
    int64_t memory = memory_of(group);
    stream->busy_cores += takes_core;
    group->jobs++;
    group->decoding = true;

    begin_job(stream);
    struct lm_error err;
    struct lm_vector *batch = NULL;
    bool admitted = !must_wait || admit(stream, memory, &err) == LM_OK;
    bool decoded = admitted && group->reader->next(group->reader, &batch, &err) == LM_OK;
    end_job(stream);

    if (must_wait && admitted)
        stream->reserved += group->reserved = memory;
    group->decoding = false;
    if (!decoded)
        add_failure(stream, group, &err);
    if (decoded && batch)
        fill_slot(stream, group, batch);
    else
        end_group(stream, group);
    stream->busy_cores -= takes_core;
    if (--group->jobs == 0 && group->ended) {
        free_states(stream, group);
        pthread_cond_signal(&stream->ready);
    }
}

static bool has_room_to_buffer(const struct lm_row_stream *stream)
{
    const struct lm_budget *budget = budget_of(stream);
    return stream->buffered < MIN(stream->share, (int64_t)stream->cores * BUFFER_PER_CORE) &&
           budget->working < lm_budget_working_limit(budget);
}

/* The first group goes on however full the buffers are, since the caller waits for it. */
static bool may_decode(struct lm_row_stream *stream, struct group *group)
{
    if (group->ended || group->decoding || !wants_more(stream, group->rows) ||
        (group->rows > 0 && stream->busy_cores >= stream->cores))
        return false;
    if (group == g_queue_peek_head(&stream->groups))
        return group->slots.length <= stream->cores || has_room_to_buffer(stream);
    if (stream->failed || !has_room_to_buffer(stream))
        return false;
    if (group->reserved > 0)
        return true;
    int64_t memory = memory_of(group);
    if (stream->reserved + memory > stream->share || !lm_admit_ahead(budget_of(stream), memory))
        return false;
    stream->reserved += group->reserved = memory;
    return true;
}

/* Threads keep to groups of their own while they can, since each formats dictionaries anew. */
static bool decode_some_group(struct lm_row_stream *stream, bool shared)
{
    for (GList *link = stream->groups.head; link; link = link->next) {
        struct group *group = link->data;
        if ((shared || group->jobs == 0) && may_decode(stream, group)) {
            decode_a_batch(stream, group);
            return true;
        }
        /* Groups are admitted in order, so that none holds memory that an earlier one needs. */
        if (!group->ended && group->reserved == 0)
            break;
    }
    return false;
}

static bool is_stopping(void *context)
{
    return ((struct lm_row_stream *)context)->stopping;
}

static void *run_thread(void *argument)
{
    struct lm_row_stream *stream = argument;
    lm_cancel_swap((struct lm_cancel){is_stopping, stream});
    LM_LOCKED(&stream->lock);
    while (!stream->stopping) {
        if (start_next_group(stream) || open_next_file(stream) ||
            decode_some_group(stream, false) || decode_some_group(stream, true))
            continue;
        stream->idle_threads++;
        pthread_cond_wait(&stream->work, &stream->lock);
        stream->idle_threads--;
    }
    return NULL;
}

enum lm_code lm_row_stream_new(const struct lm_row_stream_options *options,
                               struct lm_row_stream **stream, struct lm_error *err)
{
    g_autoptr(lm_row_stream) made = g_new(struct lm_row_stream, 1);
    *made = (struct lm_row_stream){.options = *options,
                                   .cores = g_get_num_processors(),
                                   .share = lm_budget_working_limit(options->scan->budget) /
                                            MEMORY_SHARE,
                                   .threads = g_array_new(FALSE, FALSE, sizeof(pthread_t)),
                                   .next_group = options->first_group};
    made->options.scan = lm_ref(options->scan);
    made->options.entries = g_memdup2(options->entries, options->count * sizeof *options->entries);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->work);
    lm_cond_init(&made->ready);
    LM_LOCKED(&made->lock);
    pthread_t thread;
    LM_TRY(lm_thread_start(&thread, "lm-rows", run_thread, made, err));
    g_array_append_val(made->threads, thread);
    *stream = g_steal_pointer(&made);
    return LM_OK;
}

static void free_slot(struct lm_row_stream *stream, struct slot *slot)
{
    stream->buffered -= slot->memory;
    lm_budget_release(budget_of(stream), slot->memory);
    lm_row_piece_clear(&slot->piece);
    g_free(slot->failure);
    g_free(slot);
}

static void free_group(struct lm_row_stream *stream, struct group *group)
{
    if (!group->ended)
        end_group(stream, group);
    free_states(stream, group);
    while (group->slots.length > 0)
        free_slot(stream, g_queue_pop_head(&group->slots));
    g_free(group);
}

static enum lm_code take_piece(struct lm_row_stream *stream, struct lm_row_piece *piece,
                               struct lm_error *err)
{
    LM_LOCKED(&stream->lock);
    for (;;) {
        struct group *group = g_queue_peek_head(&stream->groups);
        struct slot *slot = group ? g_queue_peek_head(&group->slots) : NULL;
        if (!group && stream->next_file == stream->options.count)
            return LM_OK;
        if (slot && slot->ready && slot->failure)
            return (*err = *slot->failure).code;
        if (slot && slot->ready) {
            *piece = slot->piece;
            slot->piece = (struct lm_row_piece){0};
            free_slot(stream, g_queue_pop_head(&group->slots));
            wake_a_thread(stream);
            return LM_OK;
        }
        if (group && !slot && group->ended && group->jobs == 0) {
            free_group(stream, g_queue_pop_head(&stream->groups));
            wake_a_thread(stream);
            continue;
        }
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&stream->ready, &stream->lock, LM_CANCEL_POLL_MS);
    }
}

enum lm_code lm_row_stream_next(struct lm_row_stream *stream, struct lm_row_piece *piece,
                                struct lm_error *err)
{
    *piece = (struct lm_row_piece){0};
    if (stream->caller_failure)
        return (*err = *stream->caller_failure).code;
    if (!wants_more(stream, stream->rows_taken))
        return LM_OK;
    LM_TRY(take_piece(stream, piece, err));
    if (stream->options.limit == 0 || piece->rows == 0)
        return LM_OK;
    if ((int64_t)piece->rows > stream->options.limit - stream->rows_taken) {
        piece->rows = (size_t)(stream->options.limit - stream->rows_taken);
        g_autofree uint32_t *rows = g_new(uint32_t, piece->rows);
        for (size_t i = 0; i < piece->rows; i++)
            rows[i] = (uint32_t)i;
        LM_SCOPED struct lm_vector *whole = piece->batch;
        piece->batch = lm_vector_take(whole, rows, piece->rows);
    }
    stream->rows_taken += (int64_t)piece->rows;
    if (map(stream, &stream->caller_state, piece, err) != LM_OK)
        return (stream->caller_failure = g_memdup2(err, sizeof *err))->code;
    return LM_OK;
}

static void stop(struct lm_row_stream *stream)
{
    LM_LOCKED(&stream->lock);
    stream->stopping = true;
    pthread_cond_broadcast(&stream->work);
}

void lm_row_stream_free(struct lm_row_stream *stream)
{
    if (!stream)
        return;
    stop(stream);
    for (guint i = 0; i < stream->threads->len; i++)
        pthread_join(g_array_index(stream->threads, pthread_t, i), NULL);
    while (stream->groups.length > 0)
        free_group(stream, g_queue_pop_head(&stream->groups));
    g_queue_clear_full(&stream->openings, free_opening);
    if (stream->caller_state && stream->options.mapper.free_state)
        stream->options.mapper.free_state(stream->caller_state);
    g_free(stream->caller_failure);
    g_array_unref(stream->threads);
    pthread_cond_destroy(&stream->work);
    pthread_cond_destroy(&stream->ready);
    pthread_mutex_destroy(&stream->lock);
    g_free((void *)stream->options.entries);
    lm_unref(stream->options.scan);
    g_free(stream);
}
