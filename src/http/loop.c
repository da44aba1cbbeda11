/* The transfer threads, and the inboxes through which other threads reach them. Each runs a
 * scheduler with its own connections, and an equal part of the transfers that may be under way. */
#include <stdatomic.h>

#include "http/scheduler.h"
#include "lakemount/base/thread.h"

enum {
    MAX_LOOPS = 8,
    MAX_TRANSFERS = 256,
    /* Light use stays on the first loop, where it finds a connection open. */
    LIGHT_LOAD = 4,
};

struct message {
    struct lm_call *call; /* to start; or else: */
    void (*act)(struct lm_scheduler *scheduler, uint64_t ticket);
    uint64_t ticket;
};

struct job {
    struct lm_http *http;
    pthread_t thread;
    void (*work)(void *context);
    void *context;
    atomic_bool ended;
};

struct loop {
    struct lm_http *http;
    pthread_t thread;
    struct lm_scheduler scheduler; /* the thread's own */
    /* The lock of http guards these. */
    GArray *inbox;
    size_t unfinished;
};

struct lm_http {
    int64_t timeout_ms;
    struct lm_http_settings settings;
    struct lm_origins origins;
    size_t loop_count; /* of those that run */
    struct loop loops[MAX_LOOPS];
    atomic_bool stopping; /* set under lock */

    pthread_mutex_t lock; /* guards the rest; never held during a step */
    pthread_cond_t drained;
    GPtrArray *jobs;
    uint64_t calls_started;
    bool quitting;
};

/* Swaps the inbox for an empty one. Returns false when the loop should end. */
static bool collect(struct loop *loop, GArray **messages)
{
    LM_LOCKED(&loop->http->lock);
    GArray *empty = g_array_set_size(*messages, 0);
    *messages = loop->inbox;
    loop->inbox = empty;
    return !loop->http->quitting || loop->unfinished;
}

static void report_finished(struct loop *loop)
{
    if (!loop->scheduler.finished)
        return;
    LM_LOCKED(&loop->http->lock);
    loop->unfinished -= loop->scheduler.finished;
    loop->scheduler.finished = 0;
    if (!loop->unfinished)
        pthread_cond_broadcast(&loop->http->drained);
}

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    struct lm_scheduler *scheduler = &loop->scheduler;
    g_autoptr(GArray) messages = g_array_new(FALSE, FALSE, sizeof(struct message));
    while (collect(loop, &messages)) {
        for (guint i = 0; i < messages->len; i++) {
            const struct message *message = &g_array_index(messages, struct message, i);
            if (message->call)
                lm_scheduler_add(scheduler, message->call);
            else
                message->act(scheduler, message->ticket);
        }
        if (atomic_load(&loop->http->stopping))
            lm_scheduler_cancel_all(scheduler);
        int64_t until_ms = lm_scheduler_advance(scheduler);
        report_finished(loop);
        lm_poller_run(&scheduler->poller, until_ms);
    }
    return NULL;
}

static void clear_loop(struct loop *loop)
{
    lm_scheduler_close(&loop->scheduler);
    g_array_unref(loop->inbox);
}

static enum lm_code start_loops(struct lm_http *http, struct lm_error *err)
{
    /* A power of two divides the transfers evenly. */
    size_t wanted = 1;
    while (wanted < MIN(g_get_num_processors(), MAX_LOOPS))
        wanted *= 2;
    for (; http->loop_count < wanted; http->loop_count++) {
        struct loop *loop = &http->loops[http->loop_count];
        loop->http = http;
        loop->inbox = g_array_new(FALSE, FALSE, sizeof(struct message));
        loop->scheduler = (struct lm_scheduler){.settings = &http->settings,
                                                .origins = &http->origins,
                                                .most_transfers = MAX_TRANSFERS / wanted};
        if (lm_scheduler_open(&loop->scheduler, http->timeout_ms, err) != LM_OK ||
            lm_thread_start(&loop->thread, "lm-http", run_loop, loop, err) != LM_OK) {
            clear_loop(loop);
            return err->code;
        }
    }
    return LM_OK;
}

static void join_job(void *element)
{
    struct job *job = element;
    pthread_join(job->thread, NULL);
    g_free(job);
}

enum lm_code lm_http_new(GHashTable *properties, int64_t timeout_ms, struct lm_http **http,
                         struct lm_error *err)
{
    struct lm_http *made = g_new0(struct lm_http, 1);
    made->timeout_ms = timeout_ms;
    made->jobs = g_ptr_array_new_with_free_func(join_job);
    lm_origins_init(&made->origins);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->drained);
    if (lm_http_settings_read(properties, &made->settings, err) != LM_OK ||
        start_loops(made, err) != LM_OK) {
        lm_http_free(made);
        return err->code;
    }
    *http = made;
    return LM_OK;
}

int64_t lm_http_timeout_ms(const struct lm_http *http)
{
    return http->timeout_ms;
}

int64_t lm_http_clock_ahead_ms(const struct lm_http *http)
{
    return http->origins.clock_ahead_ms;
}

void lm_http_stop(struct lm_http *http)
{
    if (!http)
        return;
    pthread_mutex_lock(&http->lock);
    atomic_store(&http->stopping, true);
    for (size_t i = 0; i < http->loop_count; i++)
        lm_poller_wake(&http->loops[i].scheduler.poller);
    /* A callback on one loop may start a call on another. */
    for (size_t i = 0; i < http->loop_count;) {
        if (http->loops[i++].unfinished) {
            pthread_cond_wait(&http->drained, &http->lock);
            i = 0;
        }
    }
    GPtrArray *jobs = http->jobs;
    http->jobs = g_ptr_array_new_with_free_func(join_job);
    pthread_mutex_unlock(&http->lock);
    g_ptr_array_unref(jobs);
}

void lm_http_free(struct lm_http *http)
{
    if (!http)
        return;
    lm_http_stop(http);
    pthread_mutex_lock(&http->lock);
    http->quitting = true;
    pthread_mutex_unlock(&http->lock);
    for (struct loop *loop = http->loops; loop < http->loops + http->loop_count; loop++) {
        lm_poller_wake(&loop->scheduler.poller);
        pthread_join(loop->thread, NULL);
        clear_loop(loop);
    }
    g_ptr_array_unref(http->jobs);
    lm_origins_clear(&http->origins);
    lm_http_settings_clear(&http->settings);
    pthread_cond_destroy(&http->drained);
    pthread_mutex_destroy(&http->lock);
    g_free(http);
}

static size_t choose_loop(const struct lm_http *http)
{
    size_t best = 0;
    for (size_t i = 1; i < http->loop_count && http->loops[0].unfinished >= LIGHT_LOAD; i++) {
        if (http->loops[i].unfinished < http->loops[best].unfinished)
            best = i;
    }
    return best;
}

/* A ticket's remainder names its loop. */
static void post(struct lm_http *http, struct message message, uint64_t *ticket)
{
    pthread_mutex_lock(&http->lock);
    if (message.call)
        message.ticket = *ticket = message.call->ticket =
            ++http->calls_started * MAX_LOOPS + choose_loop(http);
    struct loop *loop = &http->loops[message.ticket % MAX_LOOPS];
    loop->unfinished += message.call != NULL;
    bool first = loop->inbox->len == 0;
    g_array_append_val(loop->inbox, message);
    pthread_mutex_unlock(&http->lock);
    if (first)
        lm_poller_wake(&loop->scheduler.poller);
}

void lm_http_start(struct lm_http *http, const struct lm_http_steps *steps, void *context,
                   bool urgent, uint64_t *ticket)
{
    struct lm_call *call = g_new0(struct lm_call, 1);
    call->urgent = urgent;
    call->transfer.steps = steps;
    call->transfer.context = context;
    post(http, (struct message){.call = call}, ticket);
}

void lm_http_hurry(struct lm_http *http, uint64_t ticket)
{
    post(http, (struct message){.act = lm_scheduler_hurry, .ticket = ticket}, NULL);
}

void lm_http_cancel(struct lm_http *http, uint64_t ticket)
{
    post(http, (struct message){.act = lm_scheduler_cancel, .ticket = ticket}, NULL);
}

static bool is_stopping(void *context)
{
    struct lm_http *http = context;
    return atomic_load(&http->stopping);
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    lm_cancel_swap((struct lm_cancel){is_stopping, job->http});
    job->work(job->context);
    atomic_store(&job->ended, true);
    return NULL;
}

enum lm_code lm_http_spawn(struct lm_http *http, void (*work)(void *context), void *context,
                           struct lm_error *err)
{
    LM_LOCKED(&http->lock);
    if (is_stopping(http))
        return lm_fail(err, LM_CANCELLED, "interrupted, because the mount is ending");
    for (guint i = http->jobs->len; i-- > 0;) {
        if (atomic_load(&((struct job *)http->jobs->pdata[i])->ended))
            g_ptr_array_remove_index_fast(http->jobs, i);
    }
    g_autofree struct job *job = g_new(struct job, 1);
    *job = (struct job){.http = http, .work = work, .context = context};
    LM_TRY(lm_thread_start(&job->thread, "lm-http-job", run_job, job, err));
    g_ptr_array_add(http->jobs, g_steal_pointer(&job));
    return LM_OK;
}
