/* Which files of the last version a publish removes. */
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/location.h"
#include "publish/job.h"

struct scope {
    const struct lm_job *job;
    GHashTable *partitions; /* under mode=partitions: partition keys, else directories */
    GHashTable *paths;      /* of remove= */
};

static enum lm_code add_path(GHashTable *set, const char *path, struct lm_error *err)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_autoptr(GString) plain = g_string_new(NULL);
    for (char **name = names; *name; name++) {
        if (**name && !g_str_equal(*name, "."))
            g_string_append_printf(plain, "%s%s", plain->len ? "/" : "", *name);
    }
    if (*path == '/' || g_strv_contains((const char *const *)names, ".."))
        return lm_fail(err, LM_INVALID,
                       "%s is not a path within a version; give it as ls shows it in current/",
                       path);
    g_hash_table_add(set, g_strdup(plain->str));
    return LM_OK;
}

enum lm_code lm_path_set_new(GPtrArray *paths, GHashTable **set, struct lm_error *err)
{
    g_autoptr(GHashTable) made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < paths->len; i++)
        LM_TRY(add_path(made, paths->pdata[i], err));
    *set = g_steal_pointer(&made);
    return LM_OK;
}

static void select_file(const struct lm_file *file, GHashTable *files)
{
    if (file && file->entry->content == LM_DATA)
        g_hash_table_add(files, (void *)file);
}

static void select_directory(const struct lm_tree *tree, const struct lm_directory *directory,
                             GHashTable *files)
{
    for (uint32_t i = 0; directory && i < directory->file_count; i++)
        select_file(&tree->files[directory->first_file + i], files);
    for (uint32_t i = 0; directory && i < directory->directory_count; i++)
        select_directory(tree, &tree->directories[directory->first_directory + i], files);
}

const struct lm_directory *lm_tree_parent_of(const struct lm_tree *tree, const char *path)
{
    const struct lm_directory *directory = tree->directories;
    for (const char *slash; directory && (slash = strchr(path, '/')); path = slash + 1) {
        g_autofree char *name = g_strndup(path, (size_t)(slash - path));
        directory = lm_tree_find_directory(tree, directory, name);
    }
    return directory;
}

const struct lm_file *lm_tree_file_at(const struct lm_tree *tree, const char *path)
{
    const struct lm_directory *parent = lm_tree_parent_of(tree, path);
    return parent ? lm_tree_find_file(tree, parent, lm_location_base(path)) : NULL;
}

void lm_tree_select(const struct lm_tree *tree, const char *path, GHashTable *files)
{
    g_autofree char *inside = g_strconcat(path, *path ? "/" : "", NULL);
    select_file(lm_tree_file_at(tree, path), files);
    select_directory(tree, lm_tree_parent_of(tree, inside), files);
}

static bool has_partitions(const struct lm_plan *plan)
{
    return plan->spec && !lm_spec_is_unpartitioned(plan->spec);
}

static GHashTable *staged_partitions(const struct lm_job *job)
{
    const struct lm_plan *plan = &job->plan;
    GHashTable *keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < job->file_count; i++)
        g_hash_table_add(keys, has_partitions(plan)
                                   ? lm_partition_key(plan->spec, job->entries[i].partition)
                                   : lm_location_parent(plan->paths->pdata[i]));
    return keys;
}

static enum lm_code select_partitions(const struct scope *scope, const struct lm_tree *tree,
                                      GHashTable *files, struct lm_error *err)
{
    const struct lm_job *job = scope->job;
    bool by_key = has_partitions(&job->plan);
    for (const struct lm_file *file = tree->files; file < tree->files + tree->file_count; file++) {
        if (file->entry->content != LM_DATA)
            continue;
        if (job->kind->check_partitioned)
            LM_TRY(job->kind->check_partitioned(job, tree, file, err));
        g_autofree char *path = by_key ? NULL : lm_tree_path(tree, file);
        g_autofree char *directory = by_key ? NULL : lm_location_parent(path);
        if (g_hash_table_contains(scope->partitions, directory ?: file->entry->partition->key))
            select_file(file, files);
    }
    return LM_OK;
}

static enum lm_code select_files(const struct scope *scope, const struct lm_tree *tree,
                                 GHashTable *files, struct lm_error *err)
{
    const struct lm_plan *plan = &scope->job->plan;
    if (!tree)
        return LM_OK;
    if (plan->mode == LM_MODE_PARTITIONS)
        return select_partitions(scope, tree, files, err);
    if (plan->mode == LM_MODE_REPLACE)
        select_directory(tree, tree->directories, files);
    for (guint i = 0; plan->mode == LM_MODE_UPDATE && i < plan->paths->len; i++)
        select_file(lm_tree_file_at(tree, plan->paths->pdata[i]), files);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, scope->paths);
    for (void *path; g_hash_table_iter_next(&iterator, &path, NULL);)
        lm_tree_select(tree, path, files);
    return LM_OK;
}

/* Of the files, and of the deletes that apply to them. */
static uint64_t fingerprint(const struct lm_tree *tree, GHashTable *files)
{
    uint64_t sum = g_hash_table_size(files);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, files);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct lm_file *file = key;
        g_autofree char *location = lm_entry_path(file->entry);
        sum += XXH3_64bits_withSeed(location, strlen(location), lm_tree_deletes(tree, file));
    }
    return sum;
}

static enum lm_code check_base(const struct scope *scope, struct lm_error *err)
{
    const struct lm_job *job = scope->job;
    const struct lm_plan *plan = &job->plan;
    int64_t base = lm_job_base(job);
    if (base == plan->parent || job->options.force)
        return LM_OK;
    const struct lm_snapshot *snapshot = lm_metadata_snapshot(plan->table->metadata, base);
    if (!snapshot && base != LM_NO_SNAPSHOT)
        return lm_job_stale(job, ", and the earlier one has expired", err);
    LM_SCOPED struct lm_tree *tree = NULL;
    if (snapshot)
        LM_TRY(lm_job_tree(job, snapshot, &tree, err));
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    if (select_files(scope, tree, files, err) == LM_OK &&
        fingerprint(tree, files) == fingerprint(plan->tree, plan->removed))
        return LM_OK;
    return lm_job_stale(job,
                        plan->mode == LM_MODE_PARTITIONS
                            ? ", changing partitions that the stage replaces"
                            : ", changing files that the publish replaces or removes",
                        err);
}

/* A mistyped path would otherwise leave the file in, and report success. */
static enum lm_code check_present(const struct scope *scope, struct lm_error *err)
{
    const struct lm_tree *tree = scope->job->plan.tree;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, scope->paths);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const char *path = key;
        g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
        if (!*path)
            return lm_fail(err, LM_INVALID, "remove= names the whole version; use mode=replace");
        if (tree)
            lm_tree_select(tree, path, files);
        if (g_hash_table_size(files) == 0)
            return lm_fail(err, LM_INVALID,
                           "remove=%s names no data file or directory of %s; give the path as ls "
                           "shows it in that version",
                           path, scope->job->options.branch);
    }
    return LM_OK;
}

enum lm_code lm_job_select_removed(struct lm_job *job, struct lm_error *err)
{
    struct lm_plan *plan = &job->plan;
    g_autoptr(GHashTable) paths = NULL;
    LM_TRY(lm_path_set_new(job->options.removals, &paths, err));
    g_autoptr(GHashTable) partitions =
        plan->mode == LM_MODE_PARTITIONS ? staged_partitions(job) : NULL;
    struct scope scope = {job, partitions, paths};
    if (lm_plan_parent(plan))
        LM_TRY(lm_job_tree(job, lm_plan_parent(plan), &plan->tree, err));
    plan->removed = g_hash_table_new(NULL, NULL);
    LM_TRY(select_files(&scope, plan->tree, plan->removed, err));
    plan->removed_count = g_hash_table_size(plan->removed);
    LM_TRY(check_base(&scope, err));
    return check_present(&scope, err);
}
