/* A publish to a table, whose files are Iceberg's data files. */
#include <string.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/cache/source.h"
#include "lakemount/lake/names.h"
#include "publish/job.h"

enum {
    COMPARE_BYTES = 1 << 20,
    COMPARE_WIDTH = 8
};

static enum lm_code create(struct lm_job *job, struct lm_error *err)
{
    struct lm_dataset *dataset = job->request->dataset;
    struct lm_table_definition definition = {job->inspection->schema, job->inspection->spec, NULL};
    return lm_catalog_create(lm_dataset_options(dataset)->catalog, lm_dataset_name(dataset),
                             &definition, &job->plan.table, err);
}

static enum lm_code place(struct lm_job *job, G_GNUC_UNUSED struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    plan->spec = plan->table ? plan->table->metadata->spec : job->inspection->spec;
    for (size_t i = 0; i < job->file_count; i++) {
        g_autofree char *partition = lm_partition_path(plan->spec, job->entries[i].partition);
        g_ptr_array_add(plan->paths, lm_shown_path(partition, job->files[i].path));
    }
    return LM_OK;
}

static enum lm_code check_partitioned(const struct lm_job *job, const struct lm_tree *tree,
                                      const struct lm_file *file, struct lm_error *err)
{
    const struct lm_manifest *manifest = tree->owners->pdata[file->owner];
    bool by_directory = lm_spec_is_unpartitioned(job->plan.spec);
    if (by_directory ? !manifest->unpartitioned : manifest->spec_id != job->plan.spec->id)
        return lm_fail(err, LM_INVALID,
                       "%s was written under an earlier partition spec, so its rows could belong "
                       "to any partition; rewrite such files with an engine, or use another mode",
                       file->entry->name);
    if (by_directory && !lm_published_key_parse(file->entry->directory, NULL, NULL))
        return lm_fail(err, LM_INVALID,
                       "the table has no partitions, and %s was not published through lakemount, "
                       "so directories can't stand in for them; use another mode",
                       file->entry->name);
    return LM_OK;
}

struct comparison {
    const struct lm_job *job;
    GPtrArray *counterparts; /* for each of the job's files, an lm_file of the same size */
    atomic_bool differs;
};

static enum lm_code compare_sources(struct comparison *comparison, struct lm_byte_source ours,
                                    struct lm_byte_source theirs, uint64_t size,
                                    struct lm_error *err)
{
    g_autofree char *left = g_malloc(COMPARE_BYTES);
    g_autofree char *right = g_malloc(COMPARE_BYTES);
    lm_source_expect(theirs, 0, size);
    for (uint64_t at = 0; at < size && !comparison->differs; at += COMPARE_BYTES) {
        size_t length = MIN(size - at, COMPARE_BYTES);
        LM_TRY(lm_source_read_exactly(ours, at, left, length, err));
        enum lm_code code = lm_source_read_exactly(theirs, at, right, length, err);
        if (code == LM_CANCELLED)
            return code;
        /* An object that can't be read is mended by publishing it again. */
        if (code != LM_OK || memcmp(left, right, length) != 0)
            comparison->differs = true;
    }
    return LM_OK;
}

static enum lm_code compare_file(void *context, size_t index, struct lm_error *err)
{
    struct comparison *comparison = context;
    const struct lm_job *job = comparison->job;
    if (comparison->differs)
        return LM_OK;
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_staged_open(job->stage->fd, &job->files[index], &fd, err));
    struct lm_object object;
    lm_tree_object(job->plan.tree, comparison->counterparts->pdata[index], &object);
    struct lm_byte_source source = {0};
    enum lm_code code =
        lm_cache_source_open(job->loader->cache, job->plan.table->store, &object, &source, err);
    if (code == LM_OK)
        code = compare_sources(comparison, lm_descriptor_source(&fd), source, object.size, err);
    lm_cache_source_close(source);
    g_free((char *)object.location);
    return lm_as_io_error(code, err);
}

/* Takes out of candidates the file that the job's file at index would stand for: the one of its
 * name or, since converted files get new names, one of its size in its directory. */
static const struct lm_file *take_counterpart(const struct lm_job *job, size_t index,
                                              GHashTable *candidates)
{
    const struct lm_tree *tree = job->plan.tree;
    const char *path = job->plan.paths->pdata[index];
    const struct lm_file *first = lm_tree_file_at(tree, path);
    size_t count = first != NULL;
    const struct lm_directory *directory = lm_tree_parent_of(tree, path);
    if (job->files[index].local_path && directory) {
        first = tree->files + directory->first_file;
        count = directory->file_count;
    }
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)lm_tree_size(tree, &first[i]) == job->files[index].size &&
            !lm_tree_deletes(tree, &first[i]) && g_hash_table_remove(candidates, &first[i]))
            return &first[i];
    }
    return NULL;
}

/* A table records no checksums, so files of equal names and sizes are read. */
static enum lm_code compare(struct lm_job *job, bool *same, struct lm_error *err)
{
    if (!job->plan.removed)
        LM_TRY(lm_job_select_removed(job, err));
    g_autoptr(GHashTable) candidates = g_hash_table_new(NULL, NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, job->plan.removed);
    for (void *file; g_hash_table_iter_next(&iterator, &file, NULL);)
        g_hash_table_add(candidates, file);
    g_autoptr(GPtrArray) counterparts = g_ptr_array_new();
    struct comparison comparison = {job, counterparts, false};
    for (size_t i = 0; i < job->file_count && !comparison.differs; i++) {
        g_ptr_array_add(counterparts, (void *)take_counterpart(job, i, candidates));
        comparison.differs = !counterparts->pdata[i];
    }
    LM_TRY(lm_parallel(counterparts->len, COMPARE_WIDTH, compare_file, &comparison, err));
    *same = !comparison.differs && g_hash_table_size(candidates) == 0;
    return LM_OK;
}

static enum lm_code write_change(struct lm_job *job, struct lm_change *change,
                                 struct lm_commit *commit, struct lm_error *err)
{
    const struct lm_plan *plan = &job->plan;
    g_autofree struct lm_new_file *added = g_new(struct lm_new_file, job->file_count);
    for (size_t i = 0; i < job->file_count; i++) {
        added[i] = job->entries[i];
        added[i].location = job->upload.locations->pdata[i];
    }
    if (job->inspection && job->inspection->schema) {
        lm_commit_set_schema(commit, plan->table, job->inspection->schema);
        change->schema = job->inspection->schema;
    }
    g_autoptr(GHashTable) removed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GList) files = plan->removed ? g_hash_table_get_keys(plan->removed) : NULL;
    for (const GList *link = files; link; link = link->next)
        g_hash_table_add(removed, lm_entry_path(((const struct lm_file *)link->data)->entry));
    g_autoptr(GHashTable) restored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; plan->restored && i < plan->restored->len; i++)
        g_hash_table_add(restored,
                         lm_entry_path(((const struct lm_file *)plan->restored->pdata[i])->entry));
    change->added = added;
    change->added_count = job->file_count;
    change->removed = removed;
    change->restored = restored;
    change->restored_from = plan->source ? plan->source->snapshot_id : LM_NO_SNAPSHOT;
    return lm_change_write(job->loader, plan->table, change, commit, job->transaction.written, err);
}

const struct lm_kind_ops lm_table_ops = {
    .file_count_key = "total-data-files",
    .inspect = lm_inspect_table,
    .create = create,
    .place = place,
    .check_partitioned = check_partitioned,
    .check_append = lm_claims_check_manifests,
    .load_keys = lm_table_load_keys,
    .compare = compare,
    .upload_directory = lm_table_data_directory,
    .write = write_change,
    .engines_delete_files = true,
};
