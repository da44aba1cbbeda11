#include "lakemount/base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "lakemount/base/clock.h"

static _Thread_local struct lm_cancel current_cancel;

void lm_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

void lm_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t timeout_ms)
{
    int64_t end_us = g_get_monotonic_time() + MAX(timeout_ms, 0) * 1000;
    struct timespec end = {end_us / 1000000, end_us % 1000000 * 1000};
    pthread_cond_timedwait(cond, mutex, &end);
}

struct lm_cancel lm_cancel_swap(struct lm_cancel cancel)
{
    struct lm_cancel before = current_cancel;
    current_cancel = cancel;
    return before;
}

bool lm_cancelled(void)
{
    return current_cancel.requested && current_cancel.requested(current_cancel.context);
}

enum lm_code lm_sleep_ms(int64_t duration_ms, struct lm_error *err)
{
    int64_t end = lm_monotonic_ms() + duration_ms;
    for (int64_t left = duration_ms; left > 0; left = end - lm_monotonic_ms()) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        g_usleep((gulong)MIN(left, LM_CANCEL_POLL_MS) * 1000);
    }
    return LM_OK;
}

enum lm_code lm_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                             void *argument, struct lm_error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return lm_fail_errno(err, failure, "cannot start the %s thread", name);
    pthread_setname_np(*thread, name);
    return LM_OK;
}

struct loop {
    size_t count;
    lm_task task;
    void *context;
    struct lm_cancel cancel;
    atomic_size_t next;
    pthread_mutex_t lock; /* guards the two below */
    size_t failed_index;
    struct lm_error failure;
};

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    lm_cancel_swap(loop->cancel);
    for (size_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;) {
        struct lm_error err;
        if (loop->task(loop->context, index, &err) == LM_OK)
            continue;
        atomic_store(&loop->next, loop->count);
        LM_LOCKED(&loop->lock);
        if (index < loop->failed_index) {
            loop->failed_index = index;
            loop->failure = err;
        }
    }
    return NULL;
}

enum lm_code lm_parallel(size_t count, size_t width, lm_task task, void *context,
                         struct lm_error *err)
{
    struct loop loop = {.count = count,
                        .task = task,
                        .context = context,
                        .cancel = current_cancel,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .failed_index = SIZE_MAX};
    size_t wanted = MIN(count, width);
    g_autofree pthread_t *threads = g_new(pthread_t, wanted);
    size_t started = 0;
    /* The caller works too, so a thread that can't start only costs time. */
    struct lm_error ignored;
    while (started + 1 < wanted &&
           lm_thread_start(&threads[started], "lm-parallel", run_loop, &loop, &ignored) == LM_OK)
        started++;
    run_loop(&loop);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    if (loop.failed_index == SIZE_MAX)
        return LM_OK;
    *err = loop.failure;
    return err->code;
}
