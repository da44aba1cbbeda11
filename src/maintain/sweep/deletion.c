/* The last check on each candidate, and its deletion in batches. */
#include <inttypes.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/notes.h"
#include "lakemount/iceberg/published_key.h"
#include "maintain/sweep/spool.h"

enum {
    MOST_EXAMPLES = 20,
    /* A writer makes a directory just before it puts a file there. */
    EMPTY_DIRECTORY_AGE_MS = 60 * 60 * 1000,
};

LM_COUNTER(deleted_objects, "lakemount_objects_deleted_total",
           "Objects that expire, gc and drop have deleted.")
LM_COUNTER(deleted_bytes, "lakemount_deleted_bytes_total", "The bytes of those objects.")

struct deletion {
    struct lm_sweep *sweep;
    GPtrArray *batch; /* borrows candidates of one root */
    int64_t refused;
    struct lm_error refusal;            /* the first */
    const struct lm_own_location *root; /* whose uploads are being listed */
    struct lm_error failure;            /* of aborting one */
};

static bool is_in_upload(GHashTable *uploads, const char *location)
{
    if (g_hash_table_size(uploads) == 0)
        return false;
    g_auto(GStrv) names = g_strsplit(location, "/", -1);
    for (char **name = names; *name; name++) {
        if (g_hash_table_contains(uploads, *name))
            return true;
    }
    return false;
}

static bool may_be_in_flight(const struct lm_sweep *sweep, const struct lm_candidate *candidate)
{
    const char *location = candidate->location;
    if (is_in_upload(sweep->in_flight.uploads, location))
        return true;
    if (candidate->mtime_ms < sweep->began_ms - LM_DAY_MS)
        return false;
    const char *name = lm_location_base(location);
    bool is_metadata = (g_str_has_suffix(name, ".avro") || strstr(name, ".metadata.json")) &&
                       !lm_published_key_parse(location, NULL, NULL);
    return sweep->in_flight.data ||
           (sweep->in_flight.metadata && (is_metadata || g_str_has_prefix(name, ".lakemount-")));
}

static bool is_old_enough(const struct lm_sweep *sweep, int64_t mtime_ms)
{
    if (sweep->kind == LM_SWEEP_ALL)
        return true;
    return sweep->age_ms == 0 ? mtime_ms != INT64_MAX : mtime_ms < sweep->began_ms - sweep->age_ms;
}

/* is_obsolete: the table is known to have no more use for it. */
static bool may_delete(struct lm_sweep *sweep, const struct lm_candidate *candidate,
                       bool is_obsolete)
{
    const char *location = candidate->location;
    if (lm_location_set_has(sweep->used.objects, location) ||
        lm_location_set_has(sweep->others.objects, location) ||
        lm_sweep_is_excluded(sweep, location))
        return false;
    if (sweep->kind != LM_SWEEP_ORPHANS &&
        (is_obsolete || lm_location_set_has(sweep->released.objects, location)))
        return true;
    if (sweep->kind == LM_SWEEP_EXPIRED || !lm_sweep_owns_orphan(sweep, candidate))
        return false;
    bool is_due = is_old_enough(sweep, candidate->mtime_ms) && !may_be_in_flight(sweep, candidate);
    sweep->too_recent += !is_due;
    return is_due;
}

static void count_deletion(void *context, size_t index, const struct lm_error *failure)
{
    struct deletion *deletion = context;
    struct lm_sweep *sweep = deletion->sweep;
    const struct lm_candidate *candidate = deletion->batch->pdata[index];
    if (failure) {
        if (deletion->refused++ == 0)
            deletion->refusal = *failure;
        return;
    }
    sweep->objects++;
    sweep->bytes += (int64_t)candidate->size;
    lm_log(sweep->dry_run ? LM_INFO : LM_DEBUG, "%s %s",
           sweep->dry_run ? "would delete" : "deleted", candidate->location);
    if (sweep->dry_run && sweep->examples->len < MOST_EXAMPLES)
        g_ptr_array_add(sweep->examples, g_strdup(candidate->location));
    if (sweep->dry_run)
        return;
    lm_metric_add(&deleted_objects, 1);
    lm_metric_add(&deleted_bytes, (int64_t)candidate->size);
}

static enum lm_code delete_batch(struct deletion *deletion, const struct lm_own_location *root,
                                 struct lm_error *err)
{
    struct lm_sweep *sweep = deletion->sweep;
    size_t count = deletion->batch->len;
    for (size_t i = 0; sweep->dry_run && i < count; i++)
        count_deletion(deletion, i, NULL);
    if (sweep->dry_run || count == 0)
        return LM_OK;
    g_autofree const char **locations = g_new(const char *, count);
    for (size_t i = 0; i < count; i++)
        locations[i] = ((const struct lm_candidate *)deletion->batch->pdata[i])->location;
    int64_t answered_before = sweep->objects + deletion->refused;
    enum lm_code code = lm_store_delete_many(sweep->table->store, root->directory, locations, count,
                                             count_deletion, deletion, err);
    /* Also after a failure, since an unanswered request may have deleted them. */
    lm_cache_erase(lm_dataset_options(sweep->request->dataset)->loader.cache, locations, count);
    /* Objects that are refused one by one don't stop the rest. */
    return sweep->objects + deletion->refused - answered_before == (int64_t)count ? LM_OK : code;
}

static enum lm_code delete_page(struct deletion *deletion, GArray *page, bool are_obsolete,
                                struct lm_error *err)
{
    struct lm_sweep *sweep = deletion->sweep;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    for (guint i = 0; i < sweep->roots->len; i++) {
        const struct lm_own_location *root = sweep->roots->pdata[i];
        g_ptr_array_set_size(deletion->batch, 0);
        for (guint j = 0; j < page->len; j++) {
            struct lm_candidate *candidate = &g_array_index(page, struct lm_candidate, j);
            if (candidate->root == root && may_delete(sweep, candidate, are_obsolete))
                g_ptr_array_add(deletion->batch, candidate);
        }
        LM_TRY(delete_batch(deletion, root, err));
    }
    sweep->progress->done += page->len;
    return LM_OK;
}

static bool abort_upload(void *context, const struct lm_unfinished_upload *upload)
{
    struct deletion *deletion = context;
    struct lm_sweep *sweep = deletion->sweep;
    struct lm_candidate candidate = {upload->location, deletion->root, 0, upload->started_ms};
    /* Uploads are listed last, so this one's writer may have started since the last load. */
    lm_sweep_find_writers(sweep);
    if (!may_delete(sweep, &candidate, false))
        return true;
    if (!sweep->dry_run &&
        lm_store_abort_upload(sweep->table->store, upload, &deletion->failure) != LM_OK)
        return false;
    deletion->failure.code = LM_OK;
    sweep->uploads++;
    return true;
}

static enum lm_code tidy(struct deletion *deletion, const struct lm_own_location *root,
                         struct lm_error *err)
{
    struct lm_sweep *sweep = deletion->sweep;
    struct lm_store *store = sweep->table->store;
    deletion->root = root;
    enum lm_code code = lm_store_list_uploads(store, root->directory, abort_upload, deletion, err);
    if (deletion->failure.code != LM_OK)
        return (*err = deletion->failure).code;
    if (code == LM_DENIED || code == LM_UNSUPPORTED)
        lm_note(sweep->notes, "unfinished uploads can't be listed: %s", err->text);
    else
        LM_TRY(code);
    if (sweep->dry_run || g_hash_table_size(sweep->other_tables) > 0)
        return LM_OK;
    return lm_store_remove_empty_directories(store, root->directory,
                                             sweep->began_ms - EMPTY_DIRECTORY_AGE_MS, err);
}

enum lm_code lm_sweep_delete(struct lm_sweep *sweep, struct lm_error *err)
{
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_autoptr(GArray) page = g_array_new(FALSE, FALSE, sizeof(struct lm_candidate));
    struct deletion deletion = {.sweep = sweep, .batch = batch};
    lm_task_progress_begin(sweep->progress, "deleting",
                           lm_spool_count(sweep->candidates) + sweep->metadata_files->len);
    do {
        LM_TRY(lm_spool_take(sweep->candidates, page, err));
        LM_TRY(delete_page(&deletion, page, false, err));
    } while (page->len > 0);
    LM_TRY(delete_page(&deletion, sweep->metadata_files, true, err));
    for (guint i = 0; i < sweep->roots->len && sweep->kind != LM_SWEEP_EXPIRED; i++) {
        const struct lm_own_location *root = sweep->roots->pdata[i];
        if (root->exclusive)
            LM_TRY(tidy(&deletion, root, err));
    }
    if (deletion.refused > 0)
        return lm_fail(err, LM_IO, "the store refused to delete %" PRId64 " objects: %s",
                       deletion.refused, deletion.refusal.text);
    return LM_OK;
}
