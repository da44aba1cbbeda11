#include "lakemount/base/workers.h"

struct lm_workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue jobs;
    bool stopping;
    size_t started;
    pthread_t threads[];
};

static struct lm_work *next_job(struct lm_workers *workers)
{
    LM_LOCKED(&workers->lock);
    while (workers->jobs.length == 0 && !workers->stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    return (struct lm_work *)g_queue_pop_head_link(&workers->jobs);
}

static void *work(void *workers)
{
    for (struct lm_work *job; (job = next_job(workers));)
        job->run(job);
    return NULL;
}

enum lm_code lm_workers_new(const char *name, size_t threads, struct lm_workers **workers,
                            struct lm_error *err)
{
    struct lm_workers *made = g_malloc0(sizeof *made + threads * sizeof(pthread_t));
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    for (; made->started < threads; made->started++) {
        if (lm_thread_start(&made->threads[made->started], name, work, made, err) != LM_OK) {
            lm_workers_free(made);
            return err->code;
        }
    }
    *workers = made;
    return LM_OK;
}

void lm_workers_submit(struct lm_workers *workers, struct lm_work *job, void (*run)(void *job),
                       bool first)
{
    *job = (struct lm_work){.run = run};
    LM_LOCKED(&workers->lock);
    if (first)
        g_queue_push_head_link(&workers->jobs, &job->link);
    else
        g_queue_push_tail_link(&workers->jobs, &job->link);
    pthread_cond_signal(&workers->changed);
}

void lm_workers_free(struct lm_workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->started; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    g_free(workers);
}
