/* Scoped locks, bounded waits, cancellation, and loops run on several threads. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

static inline pthread_mutex_t *lm_scope_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void lm_scope_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the enclosing block ends. */
#define LM_LOCKED(mutex)                                                                           \
    __attribute__((cleanup(lm_scope_unlock), unused)) pthread_mutex_t *G_PASTE(                    \
        lm_locked_, __LINE__) = lm_scope_lock(mutex)

/* How often a blocked thread should ask lm_cancelled. */
enum {
    LM_CANCEL_POLL_MS = 100
};

/* Initialises a condition on the monotonic clock, as lm_cond_wait_ms requires. */
void lm_cond_init(pthread_cond_t *cond);
void lm_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t timeout_ms);

/* Tells whether whoever this thread works for has gone away. Any thread may call requested. */
struct lm_cancel {
    bool (*requested)(void *context);
    void *context;
};

/* Sets this thread's cancellation and returns the one before. All zeros means none. */
struct lm_cancel lm_cancel_swap(struct lm_cancel cancel);
bool lm_cancelled(void);
/* Sleeps, or gives LM_CANCELLED early. */
enum lm_code lm_sleep_ms(int64_t duration_ms, struct lm_error *err);

/* Starts a thread with every signal blocked, so that signals reach the main one. */
enum lm_code lm_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                             void *argument, struct lm_error *err);

typedef enum lm_code (*lm_task)(void *context, size_t index, struct lm_error *err);

/* Runs task for each index below count, on at most width threads that inherit the caller's
 * cancellation. Starts no more after a failure, and returns the failure of the lowest index. */
enum lm_code lm_parallel(size_t count, size_t width, lm_task task, void *context,
                         struct lm_error *err);
