#include "lakemount/iceberg/snapshot/change.h"

#include <inttypes.h>
#include <string.h>

#include "iceberg/snapshot/change_plan.h"
#include "lakemount/base/location.h"
#include "lakemount/base/random.h"

struct attempt {
    const struct lm_loader *loader;
    const struct lm_table *base;
    struct lm_new_snapshot snapshot;
    struct lm_change_plan *plan;
    const char *list_path;
    const GString *list;
    atomic_size_t bytes_held;
    pthread_mutex_t lock; /* guards written */
    GPtrArray *written;
};

static struct lm_manifest_job *job_at(const struct attempt *attempt, size_t index)
{
    return &g_array_index(attempt->plan->jobs, struct lm_manifest_job, index);
}

static enum lm_code put(struct attempt *attempt, const char *path, const GString *stored,
                        struct lm_error *err)
{
    g_autofree char *location = lm_table_resolve(attempt->base, path);
    {
        LM_LOCKED(&attempt->lock);
        g_ptr_array_add(attempt->written, g_strdup(location));
    }
    return lm_store_put(attempt->base->store, location, stored->str, stored->len, err);
}

static enum lm_code put_manifest(struct attempt *attempt, struct lm_new_manifest *manifest,
                                 struct lm_error *err)
{
    g_autoptr(GString) stored = g_steal_pointer(&manifest->stored);
    return stored ? put(attempt, manifest->file.path, stored, err) : LM_OK;
}

struct fetch {
    const struct attempt *attempt;
    struct lm_manifest_source *sources;
};

static enum lm_code fetch_source(void *context, size_t index, struct lm_error *err)
{
    const struct fetch *fetch = context;
    struct lm_manifest_source *source = &fetch->sources[index];
    return lm_fetch_manifest(fetch->attempt->loader, fetch->attempt->base, source->file,
                             &source->stored, err);
}

static enum lm_code rewrite(const struct attempt *attempt, struct lm_manifest_job *job,
                            struct lm_error *err)
{
    struct fetch fetch = {attempt, job->sources};
    enum lm_code code =
        lm_parallel(job->source_count, job->source_count, fetch_source, &fetch, err);
    if (code == LM_OK)
        code = lm_manifest_write_kept(&attempt->snapshot, job->sources, job->source_count,
                                      &job->manifest, err);
    for (size_t i = 0; i < job->source_count; i++) {
        if (job->sources[i].stored)
            g_string_free(g_steal_pointer(&job->sources[i].stored), TRUE);
    }
    return code;
}

static enum lm_code encode_manifest(void *context, size_t index, struct lm_error *err)
{
    struct attempt *attempt = context;
    struct lm_manifest_job *job = job_at(attempt, index);
    if (job->added)
        LM_TRY(lm_manifest_write_added(&attempt->snapshot, job->added, job->added_count,
                                       &job->manifest, err));
    else
        LM_TRY(rewrite(attempt, job, err));
    /* Manifests wait while there is room, so that they and the list are stored in one round trip.
     */
    size_t length = job->manifest.stored->len;
    size_t held = atomic_fetch_add(&attempt->bytes_held, length) + length;
    bool has_room = held <= (size_t)lm_manifest_bytes_in_flight(attempt->loader) / 2;
    return has_room ? LM_OK : put_manifest(attempt, &job->manifest, err);
}

static enum lm_code put_object(void *context, size_t index, struct lm_error *err)
{
    struct attempt *attempt = context;
    return index == 0 ? put(attempt, attempt->list_path, attempt->list, err)
                      : put_manifest(attempt, &job_at(attempt, index - 1)->manifest, err);
}

static enum lm_code encode_manifests(struct attempt *attempt, const char *directory,
                                     const char *uuid, struct lm_error *err)
{
    int64_t largest = 0;
    for (guint i = 0; i < attempt->plan->jobs->len; i++) {
        struct lm_manifest_job *job = job_at(attempt, i);
        job->manifest.file.path = g_strdup_printf("%s/" LM_MANIFEST_PREFIX "%s-m%u.avro", directory,
                                                  uuid + strlen(LM_MANIFEST_PREFIX), i);
        largest = MAX(largest, job->sources ? job->sources->file->length : job->expected_length);
    }
    return lm_parallel(attempt->plan->jobs->len, lm_manifest_width(attempt->loader, largest),
                       encode_manifest, attempt, err);
}

static enum lm_code encode_list(const struct attempt *attempt, GString **stored,
                                int64_t *assigned_rows, struct lm_error *err)
{
    const struct lm_change_plan *plan = attempt->plan;
    g_autofree const struct lm_new_manifest **manifests =
        g_new(const struct lm_new_manifest *, plan->jobs->len);
    for (guint i = 0; i < plan->jobs->len; i++)
        manifests[i] = &job_at(attempt, i)->manifest;
    struct lm_list_content content = {manifests, plan->jobs->len, plan->list, plan->rows};
    if (lm_list_write(&attempt->snapshot, &content, stored, assigned_rows, err) != LM_OK)
        return lm_error_wrap(err, "cannot write the manifest list");
    return LM_OK;
}

static cJSON *snapshot_to_json(const struct attempt *attempt, GHashTable *properties,
                               int64_t assigned_rows)
{
    const struct lm_new_snapshot *snapshot = &attempt->snapshot;
    const struct lm_metadata *metadata = snapshot->metadata;
    cJSON *json = cJSON_CreateObject();
    if (metadata->format_version >= 2)
        lm_json_set_int(json, "sequence-number", snapshot->sequence_number);
    lm_json_set_int(json, "snapshot-id", snapshot->id);
    if (snapshot->parent_id != LM_NO_SNAPSHOT)
        lm_json_set_int(json, "parent-snapshot-id", snapshot->parent_id);
    lm_json_set_int(json, "timestamp-ms", lm_table_next_time_ms(attempt->base));
    lm_json_set(json, "summary",
                lm_summary_to_json(&attempt->plan->summary, attempt->plan->parent, properties));
    lm_json_set_string(json, "manifest-list", attempt->list_path);
    lm_json_set_int(json, "schema-id", snapshot->schema->id);
    if (metadata->format_version >= 3) {
        lm_json_set_int(json, "first-row-id", metadata->next_row_id);
        lm_json_set_int(json, "added-rows", assigned_rows);
    }
    return json;
}

enum lm_code lm_change_write(const struct lm_loader *loader, const struct lm_table *base,
                             const struct lm_change *change, struct lm_commit *commit,
                             GPtrArray *written, struct lm_error *err)
{
    const struct lm_metadata *metadata = base->metadata;
    const struct lm_snapshot_ref *ref = lm_metadata_ref(metadata, change->branch);
    if (ref && !ref->is_branch)
        return lm_fail(err, LM_INVALID, "%s is a tag, which can't be committed to; name a branch",
                       change->branch);
    g_auto(lm_change_plan) plan = {0};
    LM_TRY(lm_change_plan_make(&plan, loader, base, change, err));

    struct lm_uuid uuid = lm_uuid_random();
    g_autofree char *directory = lm_table_metadata_directory(base);
    g_autofree char *list_path =
        g_strdup_printf("%s/snap-%" PRId64 "-1-%s.avro", directory, change->snapshot_id, uuid.text);
    struct attempt attempt = {.loader = loader,
                              .base = base,
                              .snapshot = {metadata,
                                           change->schema ? change->schema : metadata->schema,
                                           change->snapshot_id, change->parent_id,
                                           metadata->format_version >= 2
                                               ? lm_add_clamped(metadata->last_sequence_number, 1)
                                               : 0},
                              .plan = &plan,
                              .list_path = list_path,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .written = written};
    g_autoptr(GString) list = NULL;
    int64_t assigned_rows = 0;
    LM_TRY(encode_manifests(&attempt, directory, uuid.text, err));
    LM_TRY(encode_list(&attempt, &list, &assigned_rows, err));
    attempt.list = list;
    LM_TRY(
        lm_parallel(plan.jobs->len + 1, lm_manifest_width(loader, 0), put_object, &attempt, err));

    if (change->added_count > 0)
        lm_commit_assert_layout(commit, base);
    /* Once main has moved on, a new branch's parent may expire, and its manifests with it. */
    if (!ref && change->parent_id != LM_NO_SNAPSHOT)
        lm_commit_assert_ref(commit, base, LM_MAIN_BRANCH);
    lm_commit_add_snapshot(commit, snapshot_to_json(&attempt, change->summary, assigned_rows));
    lm_commit_set_ref(commit, base, change->branch, true, change->snapshot_id);
    return LM_OK;
}
