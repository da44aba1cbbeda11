/* Copies staged files to objects under keys that have never been used. */
#include <string.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/names.h"
#include "publish/job.h"

enum {
    UPLOAD_WIDTH = 64,
    FILES_PER_NOTE = 5000,
    LONGEST_S3_KEY = 1024,
    MOST_AHEAD_S = 24 * 60 * 60,
};

void lm_upload_clear(struct lm_upload *upload)
{
    g_free(upload->directory);
    g_free(upload->name);
    if (upload->locations)
        g_ptr_array_unref(upload->locations);
    *upload = (struct lm_upload){0};
}

/* The mtime of the files that snapshot added, rounded up. */
static int64_t added_mtime_s(const struct lm_snapshot *snapshot)
{
    int64_t mtime_s = 0;
    const char *upload = lm_snapshot_summary(snapshot, LM_SUMMARY_UPLOAD);
    if (upload && lm_published_key_parse(upload, NULL, &mtime_s))
        return mtime_s;
    return snapshot->timestamp_ms / 1000 + 1;
}

static bool only_adds(const struct lm_snapshot *snapshot)
{
    return lm_text_equal(lm_snapshot_summary(snapshot, "operation"), "append") ||
           lm_text_equal(lm_snapshot_summary(snapshot, LM_SUMMARY_MODE), "append");
}

/* A second past every snapshot that may have added one of our names. Those whose files an append
 * keeps can't have, and leaving them out stops quick appends from running ahead of the clock. */
static int64_t earliest_mtime_s(const struct lm_plan *plan)
{
    const struct lm_metadata *metadata = plan->table->metadata;
    g_autofree bool *kept = g_new0(bool, metadata->snapshot_count + 1);
    const struct lm_snapshot *snapshot = lm_plan_only_adds(plan) ? lm_plan_parent(plan) : NULL;
    while (snapshot && !kept[snapshot - metadata->snapshots]) {
        kept[snapshot - metadata->snapshots] = true;
        snapshot = only_adds(snapshot) ? lm_metadata_snapshot(metadata, snapshot->parent_id) : NULL;
    }
    /* A time far ahead comes from a wrong clock, and must not be passed on. */
    int64_t limit = lm_store_now_ms(plan->table->store) / 1000 + MOST_AHEAD_S;
    int64_t earliest = 0;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        if (!kept[i] && added_mtime_s(&metadata->snapshots[i]) < limit)
            earliest = MAX(earliest, added_mtime_s(&metadata->snapshots[i]) + 1);
    }
    return earliest;
}

static bool needs_object(const struct lm_job *job, size_t index)
{
    return !job->plan.kept || !job->plan.kept[index];
}

static bool upload_serves_plan(const struct lm_job *job, const char *directory)
{
    const struct lm_upload *upload = &job->upload;
    if (!upload->name || !g_str_equal(upload->directory, directory))
        return false;
    for (size_t i = 0; i < job->file_count; i++) {
        if (needs_object(job, i) && !upload->locations->pdata[i])
            return false;
    }
    /* Only force=yes replaces files that have arrived since the upload. */
    return !job->options.force || lm_plan_only_adds(&job->plan) ||
           upload->mtime_s >= earliest_mtime_s(&job->plan);
}

static enum lm_code check_key(const char *location, const char *path, struct lm_error *err)
{
    const char *key = lm_location_is_s3(location) ? strchr(location + strlen("s3://"), '/') : NULL;
    if (key && strlen(key + 1) > LONGEST_S3_KEY)
        return lm_fail(err, LM_INVALID,
                       "%s makes an object key longer than S3's %d bytes; shorten the path", path,
                       LONGEST_S3_KEY);
    return LM_OK;
}

/* Whichever file arrives first makes these round trips, while the others are on their way. Like the
 * commit, they ignore an interrupt: cut short, they could leave a scratch object behind. */
static enum lm_code prepare_commit_once(struct lm_job *job, struct lm_error *err)
{
    if (lm_cancelled() || atomic_exchange(&job->commit_prepared, true))
        return LM_OK;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code = lm_catalog_prepare(lm_dataset_options(job->request->dataset)->catalog,
                                           job->plan.table, err);
    lm_cancel_swap(cancel);
    return lm_as_io_error(code, err);
}

static enum lm_code upload_file(void *context, size_t index, struct lm_error *err)
{
    struct lm_job *job = context;
    const struct lm_staged_file *file = &job->files[index];
    const char *recorded = job->upload.locations->pdata[index];
    if (!recorded)
        return LM_OK;
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(job->stage->fd, file, &fd, err));
    g_autofree char *location = lm_table_resolve(job->plan.table, recorded);
    g_autoptr(GArray) known = lm_early_checksums_collect(job->stage->publisher->checksums, fd);
    struct lm_upload_source source = {fd, file->size, &job->stage->bytes_sent,
                                      (const struct lm_checksum *)known->data, known->len};
    LM_TRY(lm_as_io_error(lm_store_upload(job->plan.table->store, location, &source, err), err));
    return prepare_commit_once(job, err);
}

static enum lm_code choose_keys(struct lm_job *job, const char *id, struct lm_error *err)
{
    struct lm_upload *upload = &job->upload;
    upload->locations = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(upload->locations, (gint)job->file_count);
    uint64_t bytes = 0;
    for (size_t i = 0; i < job->file_count; i++) {
        const struct lm_staged_file *file = &job->files[i];
        if (!needs_object(job, i))
            continue;
        g_autofree char *key = lm_published_key(upload->mtime_s, id, file->path);
        upload->locations->pdata[i] = lm_location_join(upload->directory, key);
        g_autofree char *location = lm_table_resolve(job->plan.table, upload->locations->pdata[i]);
        LM_TRY(check_key(location, file->path, err));
        bytes += file->size;
    }
    job->stage->bytes_sent = 0;
    job->stage->bytes_total = bytes;
    return LM_OK;
}

static enum lm_code note_objects(const struct lm_job *job, const char *name, struct lm_error *err)
{
    for (size_t first = 0; first < job->file_count; first += FILES_PER_NOTE) {
        g_autoptr(GPtrArray) resolved = g_ptr_array_new_with_free_func(g_free);
        for (size_t i = first; i < MIN(first + FILES_PER_NOTE, job->file_count); i++) {
            if (needs_object(job, i))
                g_ptr_array_add(resolved,
                                lm_table_resolve(job->plan.table, job->upload.locations->pdata[i]));
        }
        if (resolved->len > 0)
            LM_TRY(lm_uploads_note(job->stage, name, first / FILES_PER_NOTE, resolved, err));
    }
    return LM_OK;
}

enum lm_code lm_job_upload(struct lm_job *job, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    g_autofree char *directory = job->kind->upload_directory(table);
    if (upload_serves_plan(job, directory))
        return LM_OK;
    struct lm_upload *upload = &job->upload;
    lm_upload_clear(upload);
    upload->directory = g_steal_pointer(&directory);
    upload->mtime_s = MAX(lm_store_now_ms(table->store) / 1000, earliest_mtime_s(&job->plan));

    uint8_t random[12];
    lm_random_bytes(random, sizeof random);
    g_autofree char *id = lm_text_hex(random, sizeof random);
    g_autofree char *name = lm_published_key(upload->mtime_s, id, "");
    LM_TRY(choose_keys(job, id, err));
    LM_TRY(note_objects(job, name, err));
    LM_TRY(lm_parallel(job->file_count, UPLOAD_WIDTH, upload_file, job, err));
    upload->name = g_steal_pointer(&name);
    return LM_OK;
}
