/* The loop's thread, and the inbox through which other threads reach it. */
#include <stdatomic.h>

#include "http/scheduler.h"
#include "lakemount/base/thread.h"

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

struct lm_http {
    int64_t timeout_ms;
    pthread_t thread;
    struct lm_scheduler scheduler; /* the thread's own */
    atomic_bool stopping;          /* set under lock */

    pthread_mutex_t lock; /* guards the rest; never held during a step */
    pthread_cond_t drained;
    GArray *inbox;
    GPtrArray *jobs;
    uint64_t last_ticket;
    size_t unfinished;
    bool quitting;
};

/* Swaps the inbox for an empty one. Returns false when the loop should end. */
static bool collect(struct lm_http *http, GArray **messages)
{
    LM_LOCKED(&http->lock);
    GArray *empty = g_array_set_size(*messages, 0);
    *messages = http->inbox;
    http->inbox = empty;
    return !http->quitting || http->unfinished;
}

static void report_finished(struct lm_http *http)
{
    if (!http->scheduler.finished)
        return;
    LM_LOCKED(&http->lock);
    http->unfinished -= http->scheduler.finished;
    http->scheduler.finished = 0;
    if (!http->unfinished)
        pthread_cond_broadcast(&http->drained);
}

static void *run_loop(void *argument)
{
    struct lm_http *http = argument;
    struct lm_scheduler *scheduler = &http->scheduler;
    g_autoptr(GArray) messages = g_array_new(FALSE, FALSE, sizeof(struct message));
    while (collect(http, &messages)) {
        for (guint i = 0; i < messages->len; i++) {
            const struct message *message = &g_array_index(messages, struct message, i);
            if (message->call)
                lm_scheduler_add(scheduler, message->call);
            else
                message->act(scheduler, message->ticket);
        }
        if (atomic_load(&http->stopping))
            lm_scheduler_cancel_all(scheduler);
        int64_t until_ms = lm_scheduler_advance(scheduler);
        report_finished(http);
        lm_poller_run(&scheduler->poller, until_ms);
    }
    return NULL;
}

static void destroy(struct lm_http *http)
{
    lm_scheduler_close(&http->scheduler);
    g_array_unref(http->inbox);
    g_ptr_array_unref(http->jobs);
    pthread_cond_destroy(&http->drained);
    pthread_mutex_destroy(&http->lock);
    g_free(http);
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
    made->inbox = g_array_new(FALSE, FALSE, sizeof(struct message));
    made->jobs = g_ptr_array_new_with_free_func(join_job);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->drained);
    if (lm_scheduler_open(&made->scheduler, properties, timeout_ms, err) != LM_OK ||
        lm_thread_start(&made->thread, "lm-http", run_loop, made, err) != LM_OK) {
        destroy(made);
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
    return http->scheduler.clock_ahead_ms;
}

void lm_http_stop(struct lm_http *http)
{
    if (!http)
        return;
    pthread_mutex_lock(&http->lock);
    atomic_store(&http->stopping, true);
    lm_poller_wake(&http->scheduler.poller);
    while (http->unfinished)
        pthread_cond_wait(&http->drained, &http->lock);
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
    lm_poller_wake(&http->scheduler.poller);
    pthread_join(http->thread, NULL);
    destroy(http);
}

static void post(struct lm_http *http, struct message message, uint64_t *ticket)
{
    pthread_mutex_lock(&http->lock);
    if (message.call) {
        *ticket = message.call->ticket = ++http->last_ticket;
        http->unfinished++;
    }
    bool first = http->inbox->len == 0;
    g_array_append_val(http->inbox, message);
    pthread_mutex_unlock(&http->lock);
    if (first)
        lm_poller_wake(&http->scheduler.poller);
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
