/* Each thread cuts the next chunk from the file, works on it alone, and then waits for its turn to
 * hand over what it made. So memory is bounded by the number of threads, and results are in order.
 */
#include "input/file.h"
#include "lakemount/base/thread.h"

enum {
    MAX_THREADS = 8,
    THREAD_BYTES = 8 * LM_TEXT_CHUNK_BYTES /* about what a chunk and its batch take */
};

struct lm_chunk_queue {
    struct lm_input_file *file;
    lm_chunk_task task;
    void *context;

    pthread_mutex_t reading; /* guards the file's text and the two below */
    size_t next_number;
    bool has_ended;

    pthread_mutex_t lock; /* guards turn; whoever has the turn may use failure */
    pthread_cond_t turn_changed;
    size_t turn;
    struct lm_error failure;
    atomic_bool has_failed;
};

bool lm_input_take_turn(const struct lm_input_chunk *chunk)
{
    struct lm_chunk_queue *queue = chunk->queue;
    LM_LOCKED(&queue->lock);
    while (queue->turn != chunk->number)
        pthread_cond_wait(&queue->turn_changed, &queue->lock);
    return !queue->has_failed;
}

static void add_findings(struct lm_input_findings *all, const struct lm_input_findings *more)
{
    for (enum lm_input_finding kind = 0; kind < LM_FINDING_KINDS; kind++) {
        all->first_line[kind] = all->first_line[kind] ?: more->first_line[kind];
        all->count[kind] += more->count[kind];
    }
    all->last_row_line = more->last_row_line ?: all->last_row_line;
    all->last_totals_line = more->last_totals_line ?: all->last_totals_line;
}

static void end_turn(const struct lm_input_chunk *chunk, const struct lm_error *failure)
{
    struct lm_chunk_queue *queue = chunk->queue;
    if (lm_input_take_turn(chunk) && failure) {
        queue->failure = *failure;
        queue->has_failed = true;
    }
    add_findings(&queue->file->findings, &chunk->findings);
    LM_LOCKED(&queue->lock);
    queue->turn++;
    pthread_cond_broadcast(&queue->turn_changed);
}

/* False if there is nothing more to take a turn for. */
static bool take_chunk(struct lm_input_chunk *chunk, enum lm_code *code, struct lm_error *err)
{
    struct lm_chunk_queue *queue = chunk->queue;
    LM_LOCKED(&queue->reading);
    if (queue->has_ended || queue->has_failed)
        return false;
    chunk->number = queue->next_number++;
    *code = lm_input_next_chunk(queue->file, chunk, err);
    if (*code == LM_OK && lm_cancelled())
        *code = lm_fail(err, LM_CANCELLED, "interrupted while reading it");
    queue->has_ended = *code != LM_OK || chunk->cursor.at == chunk->cursor.end;
    return *code != LM_OK || !queue->has_ended;
}

static enum lm_code work(void *context, size_t index G_GNUC_UNUSED, struct lm_error *err)
{
    struct lm_chunk_queue *queue = context;
    g_auto(lm_input_chunk) chunk = {.queue = queue};
    for (enum lm_code code = LM_OK; take_chunk(&chunk, &code, err);) {
        if (code == LM_OK)
            code = queue->task(queue->context, &chunk, err);
        end_turn(&chunk, code == LM_OK ? NULL : err);
    }
    return LM_OK;
}

enum lm_code lm_input_for_chunks(struct lm_input_file *file, lm_chunk_task task, void *context,
                                 struct lm_error *err)
{
    struct lm_chunk_queue queue = {.file = file,
                                   .task = task,
                                   .context = context,
                                   .reading = PTHREAD_MUTEX_INITIALIZER,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .turn_changed = PTHREAD_COND_INITIALIZER};
    struct lm_budget *budget = file->request.options->budget;
    int64_t threads = file->is_small ? 1 : MIN(g_get_num_processors(), MAX_THREADS);
    if (budget) {
        threads = CLAMP(lm_budget_working_limit(budget) / 2 / THREAD_BYTES, 1, threads);
        lm_budget_charge(budget, threads * THREAD_BYTES);
    }
    lm_parallel((size_t)threads, (size_t)threads, work, &queue, err);
    if (budget)
        lm_budget_release(budget, threads * THREAD_BYTES);
    if (queue.has_failed)
        *err = queue.failure;
    return queue.has_failed ? err->code : LM_OK;
}
