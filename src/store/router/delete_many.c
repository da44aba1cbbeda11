/* Checks the locations to delete, and deals them out to their backends in batches. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/thread.h"
#include "store/router/router.h"

enum {
    PARALLEL_BATCHES = 4
};

struct deletion {
    const struct lm_store *store;
    const char *root;
    const char *const *locations;
    size_t count;
    lm_deletion_report report;
    void *context;
    pthread_mutex_t lock;    /* guards report and refusal */
    struct lm_error refusal; /* the first */
};

static void report_deletion(struct deletion *deletion, size_t index, const struct lm_error *failure)
{
    LM_LOCKED(&deletion->lock);
    if (failure && deletion->refusal.code == LM_OK)
        deletion->refusal = *failure;
    if (deletion->report)
        deletion->report(deletion->context, index, failure);
}

/* root must at least name a bucket, or a directory other than "/". */
static bool is_safely_below(const char *location, const char *root)
{
    const char *below = lm_location_below(location, root);
    bool on_s3 = lm_location_is_s3(location);
    return below && below > location + strlen(on_s3 ? "s3://" : "/") && (*below || on_s3) &&
           !strstr(below - 1, "/../") && !g_str_has_suffix(location, "/..");
}

/* NULL, after a report, for a location that must not be deleted. */
static struct lm_backend *route_deletion(struct deletion *deletion, size_t index)
{
    const char *location = deletion->locations[index];
    struct lm_error err;
    struct lm_backend *backend = NULL;
    if (is_safely_below(location, deletion->root))
        backend = lm_route(deletion->store, location, &err);
    else
        lm_fail(&err, LM_DENIED, "%s is not below %s, so it is not deleted", location,
                deletion->root);
    if (!backend)
        report_deletion(deletion, index, &err);
    return backend;
}

/* Deletes those of count locations from first that backends[0] serves, and clears their backends.
 */
static enum lm_code delete_batch(struct deletion *deletion, size_t first,
                                 struct lm_backend **backends, size_t count, struct lm_error *err)
{
    struct lm_backend *backend = backends[0];
    g_autofree struct lm_delete_batch *batch = g_new0(struct lm_delete_batch, 1);
    size_t indexes[LM_DELETE_BATCH];
    batch->root = deletion->root;
    for (size_t i = 0; i < count; i++) {
        if (backends[i] != backend)
            continue;
        backends[i] = NULL;
        indexes[batch->count] = first + i;
        batch->locations[batch->count++] = deletion->locations[first + i];
    }
    enum lm_code code = backend->ops->remove_batch(backend, batch, err);
    for (size_t i = 0; i < batch->count; i++) {
        g_autofree struct lm_error *refusal = batch->refusals[i];
        if (refusal)
            lm_name_location(refusal->code, batch->locations[i], refusal);
        if (refusal || batch->gone[i])
            report_deletion(deletion, indexes[i], refusal);
    }
    return lm_name_location(code, deletion->root, err);
}

/* A catalog may vend different keys for different directories, so a slice may be several batches.
 */
static enum lm_code delete_slice(void *context, size_t slice, struct lm_error *err)
{
    struct deletion *deletion = context;
    size_t first = slice * LM_DELETE_BATCH;
    size_t count = MIN(deletion->count - first, LM_DELETE_BATCH);
    struct lm_backend *backends[LM_DELETE_BATCH];
    for (size_t i = 0; i < count; i++)
        backends[i] = route_deletion(deletion, first + i);
    for (size_t i = 0; i < count; i++) {
        if (backends[i])
            LM_TRY(delete_batch(deletion, first + i, backends + i, count - i, err));
    }
    return LM_OK;
}

enum lm_code lm_store_delete_many(struct lm_store *store, const char *root,
                                  const char *const *locations, size_t count,
                                  lm_deletion_report report, void *context, struct lm_error *err)
{
    struct deletion deletion = {
        store, root, locations, count, report, context, PTHREAD_MUTEX_INITIALIZER, {0}};
    size_t slices = (count + LM_DELETE_BATCH - 1) / LM_DELETE_BATCH;
    LM_TRY(lm_parallel(slices, PARALLEL_BATCHES, delete_slice, &deletion, err));
    *err = deletion.refusal;
    return err->code;
}
