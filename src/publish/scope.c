/* mode=partitions: which files a stage replaces. */
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"
#include "lakemount/iceberg/manifest/deletes.h"
#include "lakemount/lake/names.h"
#include "publish/job.h"

enum grouping {
    BY_PARTITION,
    BY_STAGED_DIRECTORY,
    BY_LISTED_DIRECTORY
};

struct lm_scope {
    enum grouping grouping;
    GHashTable *keys; /* partition keys, or directories with their final slash */
};

static char *directory_of(const char *path)
{
    return g_strndup(path, (size_t)(lm_location_base(path) - path));
}

struct lm_scope *lm_scope_new(const struct lm_job *job)
{
    const struct lm_spec *spec = lm_job_spec(job);
    struct lm_scope *scope = g_new0(struct lm_scope, 1);
    scope->grouping = !spec                            ? BY_LISTED_DIRECTORY
                      : lm_spec_is_unpartitioned(spec) ? BY_STAGED_DIRECTORY
                                                       : BY_PARTITION;
    scope->keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < job->contents.count; i++)
        g_hash_table_add(scope->keys,
                         scope->grouping == BY_PARTITION
                             ? lm_partition_key(spec, job->inspection->files[i].partition)
                             : directory_of(job->contents.files[i].path));
    return scope;
}

void lm_scope_free(struct lm_scope *scope)
{
    if (!scope)
        return;
    g_hash_table_destroy(scope->keys);
    g_free(scope);
}

bool lm_scope_has(void *context, const struct lm_entry *entry)
{
    const struct lm_scope *scope = context;
    if (scope->grouping == BY_PARTITION)
        return g_hash_table_contains(scope->keys, entry->partition->key);
    g_autofree char *directory = NULL;
    if (scope->grouping == BY_LISTED_DIRECTORY)
        directory = directory_of(((const struct lm_fileset_row *)entry)->path);
    else if (!lm_published_key_parse(entry->directory, &directory, NULL))
        return false;
    return g_hash_table_contains(scope->keys, directory);
}

static void count(struct lm_partition_fingerprint *survey, const struct lm_entry *entry,
                  uint64_t deletes)
{
    uint64_t hash = XXH3_64bits_withSeed(entry->directory, strlen(entry->directory), deletes);
    survey->files++;
    survey->fingerprint += XXH3_64bits_withSeed(entry->name, strlen(entry->name), hash);
}

static enum lm_code survey_fileset(const struct lm_job *job, const struct lm_snapshot *snapshot,
                                   struct lm_partition_fingerprint *survey, struct lm_error *err)
{
    g_autoptr(GPtrArray) lists = NULL;
    LM_TRY(lm_fileset_lists(&lm_dataset_options(job->request->dataset)->loader, job->plan.table,
                            snapshot, &lists, err));
    for (guint i = 0; i < lists->len; i++) {
        const struct lm_fileset_list *list = lists->pdata[i];
        for (size_t j = 0; j < list->count; j++) {
            if (lm_scope_has(job->plan.scope, &list->rows[j].entry))
                count(survey, &list->rows[j].entry, 0);
        }
    }
    return LM_OK;
}

static enum lm_code check_groupable(const struct lm_job *job, const struct lm_manifest *manifest,
                                    const struct lm_entry *entry, struct lm_error *err)
{
    bool by_partition = job->plan.scope->grouping == BY_PARTITION;
    if (by_partition ? manifest->spec_id != lm_job_spec(job)->id : !manifest->unpartitioned)
        return lm_fail(err, LM_INVALID,
                       "%s was written under an earlier partition spec, so its rows could belong "
                       "to any partition; rewrite such files with an engine, or use another mode",
                       entry->name);
    if (!by_partition && !lm_published_key_parse(entry->directory, NULL, NULL))
        return lm_fail(err, LM_INVALID,
                       "the table has no partitions, and %s was not published through lakemount, "
                       "so directories can't stand in for them; use another mode",
                       entry->name);
    return LM_OK;
}

static enum lm_code survey_manifest(const struct lm_job *job, const struct lm_manifest *manifest,
                                    const struct lm_delete_index *deletes,
                                    struct lm_partition_fingerprint *survey, struct lm_error *err)
{
    for (size_t i = 0; i < manifest->count; i++) {
        const struct lm_entry *entry = &manifest->entries[i];
        if (entry->content != LM_DATA)
            continue;
        LM_TRY(check_groupable(job, manifest, entry, err));
        if (lm_scope_has(job->plan.scope, entry))
            count(survey, entry, lm_delete_index_match(deletes, entry));
    }
    return LM_OK;
}

enum lm_code lm_scope_survey(const struct lm_job *job, const struct lm_snapshot *snapshot,
                             struct lm_partition_fingerprint *survey, struct lm_error *err)
{
    if (!snapshot)
        return LM_OK;
    if (lm_job_is_fileset(job))
        return survey_fileset(job, snapshot, survey, err);
    const struct lm_loader *loader = &lm_dataset_options(job->request->dataset)->loader;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(
        lm_as_io_error(lm_load_snapshot(loader, job->plan.table, snapshot, &manifests, err), err));
    struct lm_delete_index *deletes = NULL;
    LM_TRY(lm_as_io_error(lm_delete_index_new(manifests, &deletes, err), err));
    enum lm_code code = LM_OK;
    for (guint i = 0; i < manifests->len && code == LM_OK; i++)
        code = survey_manifest(job, manifests->pdata[i], deletes, survey, err);
    lm_delete_index_free(deletes);
    return code;
}
