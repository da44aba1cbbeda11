/* Each file that is being measured has a thread of its own, so a small file never queues behind a
 * large one. The memory budget bounds how much they do at once. */
#include "view/size_jobs.h"

#include "view/content.h"
#include "view/converter.h"

enum {
    /* diff -r asks only for the files that changed, so two in a row say little. */
    SHORTEST_RUN = 3,
    MOST_JOBS_AHEAD = 12,
    MOST_BYTES_AHEAD = 256 << 20, /* stored */
    /* Of the chunk cache. What a job kept beyond its share would evict the start of its own file.
     */
    WAITED_SIXTEENTHS = 8,
    AHEAD_SIXTEENTHS = 1,
};

struct lm_size_job {
    struct lm_view_file *file; /* a reference */
    unsigned sixteenths;
    atomic_bool cancelled;
    GArray *waiters; /* of lm_size_waiter; under the lock of views, as link is */
    GList link;
};

/* Measuring */

static enum lm_code find_parts(const struct lm_size_job *job, struct lm_view_layout *layout,
                               struct lm_error *err)
{
    const struct lm_view_file *file = job->file;
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    for (guint i = 0; i < layout->entries->len; i++) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        struct lm_row_fingerprint key = lm_view_part_key(file->tree, layout->entries->pdata[i]);
        struct lm_view_part *part = lm_view_part_recall(&file->views->options->loader, key);
        if (!part) {
            part = lm_view_part_new(key);
            g_ptr_array_add(entries, layout->entries->pdata[i]);
            g_ptr_array_add(parts, part);
        }
        g_ptr_array_add(layout->parts, part);
    }
    if (entries->len == 0)
        return LM_OK;
    struct lm_measurement measurement = {file->views, file->tree, entries, parts,
                                         .sixteenths = job->sixteenths};
    enum lm_code code = lm_converter_of(file->tree)->measure(&measurement, err);
    lm_unref(measurement.spill);
    return code;
}

static enum lm_code lay_out(const struct lm_size_job *job, struct lm_view_layout *layout,
                            struct lm_error *err)
{
    const struct lm_view_file *file = job->file;
    layout->entries = lm_view_data_files(file->tree, file->place);
    layout->parts = g_ptr_array_new_full(layout->entries->len, lm_unref);
    g_autoptr(GString) header = g_string_new(NULL);
    LM_TRY(lm_converter_of(file->tree)->header(file->tree, layout->entries->len, header, err));
    LM_TRY(find_parts(job, layout, err));
    layout->offsets = g_new(uint64_t, layout->parts->len + 1);
    layout->offsets[0] = header->len;
    for (guint i = 0; i < layout->parts->len; i++) {
        const struct lm_view_part *part = layout->parts->pdata[i];
        layout->offsets[i + 1] =
            layout->offsets[i] + (part->is_stored ? file->content->stored_bytes : part->length);
    }
    layout->header = g_bytes_new(header->str, header->len);
    return LM_OK;
}

/* Jobs */

static void answer(const GArray *waiters, const struct lm_error *err)
{
    for (guint i = 0; i < waiters->len; i++) {
        const struct lm_size_waiter *waiter = &g_array_index(waiters, struct lm_size_waiter, i);
        waiter->reply(waiter->context, err);
    }
}

/* Under the lock. Whoever asks for the size from now on starts another job. */
static void cancel(struct lm_size_job *job)
{
    job->cancelled = true;
    if (job->file->job == job)
        job->file->job = NULL;
}

static GArray *take_waiters(struct lm_size_job *job)
{
    LM_LOCKED(&job->file->views->lock);
    cancel(job);
    GArray *waiters = g_array_copy(job->waiters);
    g_array_set_size(job->waiters, 0);
    return waiters;
}

static void finish(struct lm_size_job *job, const struct lm_error *err)
{
    struct lm_views *views = job->file->views;
    g_autoptr(GArray) waiters = take_waiters(job);
    answer(waiters, err);
    LM_LOCKED(&views->lock);
    g_queue_unlink(&views->jobs, &job->link);
    g_array_unref(job->waiters);
    lm_unref(job->file);
    g_free(job);
    if (views->stopping)
        pthread_cond_broadcast(&views->changed);
}

static bool is_cancelled(void *job)
{
    return ((struct lm_size_job *)job)->cancelled;
}

static void *run(void *argument)
{
    struct lm_size_job *job = argument;
    struct lm_view_file *file = job->file;
    struct lm_view_layout *layout = g_new0(struct lm_view_layout, 1);
    struct lm_view_layout *none = NULL;
    struct lm_error err;
    lm_cancel_swap((struct lm_cancel){is_cancelled, job});
    enum lm_code code = lay_out(job, layout, &err);
    lm_cancel_swap((struct lm_cancel){0});
    /* A job that was cancelled too late may have finished first. */
    if (code != LM_OK || !atomic_compare_exchange_strong(&file->layout, &none, layout))
        lm_view_layout_free(layout);
    if (code != LM_OK)
        lm_view_file_wrap_error(file, &err);
    finish(job, code == LM_OK ? NULL : &err);
    return NULL;
}

/* Under the lock. */
static struct lm_size_job *add_job(struct lm_view_file *file, unsigned sixteenths)
{
    struct lm_size_job *job = g_new0(struct lm_size_job, 1);
    job->file = lm_ref(file);
    job->sixteenths = sixteenths;
    job->waiters = g_array_new(FALSE, FALSE, sizeof(struct lm_size_waiter));
    job->link.data = job;
    if (file->views->jobs.length == 0)
        pthread_cond_broadcast(&file->views->changed);
    g_queue_push_tail_link(&file->views->jobs, &job->link);
    return file->job = job;
}

static void start(struct lm_size_job *job)
{
    pthread_t thread;
    struct lm_error err;
    if (lm_thread_start(&thread, "lm-rows-size", run, job, &err) == LM_OK)
        pthread_detach(thread);
    else
        finish(job, &err);
}

/* False if the size is known. Sets added if a job has to be started. */
static bool add_waiter(struct lm_view_file *file, struct lm_size_waiter waiter,
                       struct lm_size_job **added)
{
    LM_LOCKED(&file->views->lock);
    if (file->layout)
        return false;
    if (!file->job)
        *added = add_job(file, WAITED_SIXTEENTHS);
    g_array_append_val(file->job->waiters, waiter);
    return true;
}

void lm_view_file_measure(struct lm_view_file *file, struct lm_size_waiter waiter)
{
    struct lm_size_job *added = NULL;
    if (!add_waiter(file, waiter, &added))
        waiter.reply(waiter.context, NULL);
    else if (added)
        start(added);
}

/* Measuring ahead */

/* How many of the files after index to measure. */
static size_t extend_run(struct lm_views *views, struct lm_view_tree *tree, size_t index)
{
    LM_LOCKED(&views->lock);
    if (index + 1 == tree->run_end)
        return 0;
    tree->run_length = index == tree->run_end ? tree->run_length + 1 : 1;
    tree->run_end = index + 1;
    return tree->run_length < SHORTEST_RUN ? 0 : MIN(tree->run_length - 1, MOST_JOBS_AHEAD);
}

static struct lm_size_job *add_job_ahead(struct lm_view_file *file)
{
    struct lm_views *views = file->views;
    LM_LOCKED(&views->lock);
    bool is_needed = !file->layout && !file->job && views->jobs.length <= MOST_JOBS_AHEAD;
    return is_needed ? add_job(file, AHEAD_SIXTEENTHS) : NULL;
}

void lm_views_measure_ahead(struct lm_views *views, struct lm_view_tree *tree,
                            const struct lm_file *file)
{
    size_t index = (size_t)(file - tree->names.files);
    size_t end = index + 1 + extend_run(views, tree, index);
    uint64_t bytes = 0;
    for (size_t i = index + 1; i < end && i < tree->names.file_count; i++) {
        bytes += tree->files[i].stored_bytes;
        if (bytes > MOST_BYTES_AHEAD || tree->files[i].stored_bytes > views->size_limit)
            return;
        LM_SCOPED struct lm_view_file *next = lm_view_file_get(views, tree, &tree->names.files[i]);
        struct lm_size_job *job = add_job_ahead(next);
        if (job)
            start(job);
    }
}

/* Stopping */

static GArray *take_abandoned(struct lm_views *views)
{
    GArray *gone = g_array_new(FALSE, FALSE, sizeof(struct lm_size_waiter));
    LM_LOCKED(&views->lock);
    for (GList *link = views->jobs.head; link; link = link->next) {
        GArray *waiters = ((struct lm_size_job *)link->data)->waiters;
        for (guint i = waiters->len; i-- > 0;) {
            struct lm_size_waiter waiter = g_array_index(waiters, struct lm_size_waiter, i);
            if (waiter.abandoned(waiter.context)) {
                g_array_append_val(gone, waiter);
                g_array_remove_index_fast(waiters, i);
            }
        }
    }
    /* Ctrl-C ends the work ahead too, since it was probably done for the same program. */
    for (GList *link = views->jobs.head; link && gone->len > 0; link = link->next) {
        if (((struct lm_size_job *)link->data)->waiters->len == 0)
            cancel(link->data);
    }
    return gone;
}

void lm_size_jobs_sweep(struct lm_views *views)
{
    g_autoptr(GArray) gone = take_abandoned(views);
    struct lm_error err;
    lm_fail(&err, LM_CANCELLED, "interrupted");
    answer(gone, &err);
}

void lm_size_jobs_stop(struct lm_views *views)
{
    LM_LOCKED(&views->lock);
    for (GList *link = views->jobs.head; link; link = link->next)
        cancel(link->data);
    while (views->jobs.length > 0)
        lm_cond_wait_ms(&views->changed, &views->lock, LM_CANCEL_POLL_MS);
}
