/* Whether the staged files' names are free. An append must not cost a pass over a large table, so
 * it asks a tree that is already built, and for the other manifests an index made once for each. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lakemount/base/text.h"
#include "lakemount/lake/names.h"
#include "lakemount/lake/tree.h"
#include "publish/job.h"

enum {
    INDEX_WIDTH = 32
};

/* Paths that must not exist if the staged files are to keep their names. A directory's ends with a
 * slash. For "a/b" they are "a/b", "a/b/" and "a". */
struct lm_claims {
    const struct lm_job *job;
    GHashTable *staged_by_path;
};

static enum lm_code taken(const char *staged, const char *path, struct lm_error *err)
{
    return lm_fail(err, LM_INVALID,
                   "%s would collide with %s, which the dataset already has; rename the staged "
                   "file, or use a mode that replaces the other, such as mode=update",
                   staged, path);
}

static enum lm_code check_free(const struct lm_claims *claims, const char *path,
                               struct lm_error *err)
{
    const char *staged = g_hash_table_lookup(claims->staged_by_path, path);
    return staged ? taken(staged, path, err) : LM_OK;
}

/* Checks a file that is to stay, and the directories that hold it. */
static enum lm_code check_existing(const struct lm_claims *claims, const char *path,
                                   struct lm_error *err)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *directory = g_strndup(path, (size_t)(slash - path) + 1);
        LM_TRY(check_free(claims, directory, err));
    }
    return check_free(claims, path, err);
}

static enum lm_code claim(struct lm_claims *claims, size_t index, struct lm_error *err)
{
    const struct lm_job *job = claims->job;
    const char *path = job->plan.paths->pdata[index];
    char *staged = index < job->file_count ? job->files[index].path : (char *)path;
    const char *rival = g_hash_table_lookup(claims->staged_by_path, path);
    if (rival)
        return lm_fail(err, LM_INVALID, "%s and %s would both be shown as %s; rename one", rival,
                       staged, path);
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        g_hash_table_insert(claims->staged_by_path, g_strndup(path, (size_t)(slash - path)),
                            staged);
    g_hash_table_insert(claims->staged_by_path, g_strconcat(path, "/", NULL), staged);
    g_hash_table_insert(claims->staged_by_path, g_strdup(path), staged);
    return LM_OK;
}

enum lm_code lm_claims_check_lists(const struct lm_claims *claims, struct lm_error *err)
{
    const struct lm_plan *plan = &claims->job->plan;
    for (guint i = 0; i < plan->lists->len; i++) {
        const struct lm_fileset_list *list = plan->lists->pdata[i];
        for (size_t j = 0; j < list->count; j++)
            LM_TRY(check_existing(claims, list->rows[j].path, err));
    }
    return LM_OK;
}

static enum lm_code check_survivors(const struct lm_claims *claims, struct lm_error *err)
{
    const struct lm_plan *plan = &claims->job->plan;
    for (size_t i = 0; i < plan->tree->file_count; i++) {
        const struct lm_file *file = &plan->tree->files[i];
        g_autofree char *path = lm_tree_path(plan->tree, file);
        if (file->entry->content == LM_DATA && !g_hash_table_contains(plan->removed, file))
            LM_TRY(check_existing(claims, path, err));
    }
    return LM_OK;
}

static bool tree_has(const struct lm_tree *tree, const char *path)
{
    return g_str_has_suffix(path, "/") ? lm_tree_parent_of(tree, path) != NULL
                                       : lm_tree_file_at(tree, path) != NULL;
}

/* The sorted hashes of the paths of one manifest's files and their directories. */
struct name_index {
    struct lm_shared shared;
    GArray *hashes;
};

static void destroy_index(void *object)
{
    struct name_index *index = object;
    g_array_unref(index->hashes);
    g_free(index);
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void index_path(struct name_index *index, const char *path, GString *previous)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        size_t length = (size_t)(slash - path) + 1;
        if (strncmp(previous->str, path, length) != 0)
            g_array_append_vals(index->hashes, &(uint64_t){XXH3_64bits(path, length)}, 1);
    }
    g_array_append_vals(index->hashes, &(uint64_t){XXH3_64bits(path, strlen(path))}, 1);
    g_string_assign(previous, path);
}

struct index_order {
    const struct lm_loader *loader;
    const struct lm_table *table;
    const struct lm_manifest_file *file;
};

static enum lm_code make_index(void *context, void **value, struct lm_error *err)
{
    const struct index_order *order = context;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_manifests(order->loader, order->table, order->file, 1, &manifests, err));
    const struct lm_manifest *manifest = manifests->pdata[0];
    struct name_index *index = g_new0(struct name_index, 1);
    lm_shared_init(&index->shared, destroy_index);
    index->hashes = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), manifest->count);
    struct lm_namer *namer = lm_namer_new(order->table);
    g_autoptr(GString) previous = g_string_new(NULL);
    for (size_t i = 0; i < manifest->count; i++)
        index_path(index, lm_namer_path(namer, &manifest->entries[i]), previous);
    lm_namer_free(namer);
    g_array_sort(index->hashes, compare_hashes);
    /* The memo's key and slot count too: most of these indexes are tiny. */
    index->shared.bytes = 512 + index->hashes->len * sizeof(uint64_t);
    *value = index;
    return LM_OK;
}

static char *index_key(const struct lm_table *table, const struct lm_manifest_file *file)
{
    return g_strdup_printf("names %" PRIx64 " %s", lm_table_identity(table), file->path);
}

static bool index_has(const struct name_index *index, const char *path)
{
    uint64_t hash = XXH3_64bits(path, strlen(path));
    return index->hashes->len > 0 &&
           bsearch(&hash, index->hashes->data, index->hashes->len, sizeof hash, compare_hashes);
}

/* Looks in whichever of tree and index is not NULL. */
static enum lm_code check_claims(const struct lm_claims *claims, const struct lm_tree *tree,
                                 const struct name_index *index, struct lm_error *err)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, claims->staged_by_path);
    for (void *path, *staged; g_hash_table_iter_next(&iterator, &path, &staged);) {
        if (tree ? tree_has(tree, path) : index_has(index, path))
            return taken(staged, path, err);
    }
    return LM_OK;
}

struct unindexed {
    const struct lm_claims *claims;
    GPtrArray *files;
};

static enum lm_code index_and_check(void *context, size_t position, struct lm_error *err)
{
    const struct unindexed *unindexed = context;
    const struct lm_job *job = unindexed->claims->job;
    struct index_order order = {job->loader, job->plan.table, unindexed->files->pdata[position]};
    g_autofree char *key = index_key(order.table, order.file);
    LM_SCOPED void *index = NULL;
    LM_TRY(
        lm_as_io_error(lm_memo_get(order.loader->memo, key, make_index, &order, &index, err), err));
    return check_claims(unindexed->claims, NULL, index, err);
}

/* A built tree whose files the parent all has: its own, or one that only appends have followed. */
static struct lm_tree *nearest_tree(const struct lm_job *job, const struct lm_snapshot **snapshot)
{
    struct lm_table *table = job->plan.table;
    *snapshot = lm_plan_parent(&job->plan);
    for (size_t steps = 0; *snapshot && steps < table->metadata->snapshot_count; steps++) {
        struct lm_tree *tree =
            lm_tree_peek(lm_dataset_lake(job->request->dataset), table, *snapshot);
        if (tree || !lm_text_equal(lm_snapshot_summary(*snapshot, "operation"), "append"))
            return tree;
        *snapshot = lm_metadata_snapshot(table->metadata, (*snapshot)->parent_id);
    }
    return NULL;
}

/* Checks the nearest tree, if there is one, and adds the paths of its manifests to covered. */
static enum lm_code check_tree(const struct lm_claims *claims, GHashTable *covered,
                               struct lm_error *err)
{
    const struct lm_snapshot *snapshot = NULL;
    LM_SCOPED struct lm_tree *tree = nearest_tree(claims->job, &snapshot);
    if (!tree)
        return LM_OK;
    const struct lm_loader *loader = claims->job->loader;
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_as_io_error(
        lm_load_manifest_list(loader, claims->job->plan.table, snapshot, &list, err), err));
    for (size_t i = 0; i < list->count; i++)
        g_hash_table_add(covered, g_strdup(list->files[i].path));
    return check_claims(claims, tree, NULL, err);
}

enum lm_code lm_claims_check_manifests(const struct lm_claims *claims, struct lm_error *err)
{
    const struct lm_plan *plan = &claims->job->plan;
    const struct lm_loader *loader = claims->job->loader;
    g_autoptr(GHashTable) covered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    LM_TRY(check_tree(claims, covered, err));
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_as_io_error(
        lm_load_manifest_list(loader, plan->table, lm_plan_parent(plan), &list, err), err));
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].holds_deletes || g_hash_table_contains(covered, list->files[i].path))
            continue;
        g_autofree char *key = index_key(plan->table, &list->files[i]);
        LM_SCOPED struct name_index *index = lm_memo_peek(loader->memo, key);
        if (index)
            LM_TRY(check_claims(claims, NULL, index, err));
        else
            g_ptr_array_add(missing, &list->files[i]);
    }
    struct unindexed unindexed = {claims, missing};
    return lm_parallel(missing->len, INDEX_WIDTH, index_and_check, &unindexed, err);
}

enum lm_code lm_job_check_names(const struct lm_job *job, struct lm_error *err)
{
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct lm_claims claims = {job, paths};
    for (size_t i = 0; i < job->plan.paths->len; i++)
        LM_TRY(claim(&claims, i, err));
    if (job->plan.mode == LM_MODE_REPLACE || !lm_plan_parent(&job->plan))
        return LM_OK;
    return job->plan.removed ? check_survivors(&claims, err)
                             : job->kind->check_append(&claims, err);
}
