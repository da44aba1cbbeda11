#include "lakemount/lake/lake.h"

#include <fnmatch.h>
#include <string.h>

#include "lake/dataset.h"
#include "lakemount/base/clock.h"

static void free_dataset(void *object)
{
    struct lm_dataset *dataset = object;
    lm_dataset_set_table(dataset, NULL);
    g_free(dataset->failure);
    g_free(dataset->name);
    g_free(dataset);
}

struct lm_lake *lm_lake_new(const struct lm_lake_options *options)
{
    struct lm_lake *lake = g_new0(struct lm_lake, 1);
    lake->options = *options;
    pthread_mutex_init(&lake->lock, NULL);
    lm_cond_init(&lake->changed);
    lake->datasets = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_dataset);
    lake->reading_failures = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    lake->listed_ms = LM_NEVER;
    lake->list_failed_ms = LM_NEVER;
    return lake;
}

void lm_lake_free(struct lm_lake *lake)
{
    if (!lake)
        return;
    {
        LM_LOCKED(&lake->lock);
        while (lake->loads_running > 0)
            pthread_cond_wait(&lake->changed, &lake->lock);
    }
    g_hash_table_destroy(lake->datasets);
    g_hash_table_destroy(lake->reading_failures);
    pthread_cond_destroy(&lake->changed);
    pthread_mutex_destroy(&lake->lock);
    g_free(lake);
}

const struct lm_lake_options *lm_lake_options(const struct lm_lake *lake)
{
    return &lake->options;
}

bool lm_lake_selects(const struct lm_lake *lake, const char *name)
{
    const char *const *globs = lake->options.dataset_globs;
    for (size_t i = 0; globs[i]; i++) {
        if (fnmatch(globs[i], name, 0) == 0)
            return true;
    }
    return !globs[0];
}

static struct lm_dataset *intern(struct lm_lake *lake, const char *name)
{
    struct lm_dataset *dataset = g_hash_table_lookup(lake->datasets, name);
    if (dataset)
        return dataset;
    dataset = g_new(struct lm_dataset, 1);
    *dataset = (struct lm_dataset){.lake = lake,
                                   .name = g_strdup(name),
                                   .presence_noted = {.ms = LM_NEVER},
                                   .confirmed_ms = LM_NEVER,
                                   .answered_ms = LM_NEVER};
    g_hash_table_insert(lake->datasets, dataset->name, dataset);
    return dataset;
}

void lm_lake_note_table(struct lm_lake *lake, const char *name)
{
    LM_LOCKED(&lake->lock);
    struct lm_dataset *dataset = intern(lake, name);
    lm_dataset_note_presence(dataset, true, lm_lake_now(lake));
    dataset->needs_reload = true;
}

static void note_listing(struct lm_lake *lake, GPtrArray *names, struct lm_moment began)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < names->len; i++) {
        if (lm_lake_selects(lake, names->pdata[i]))
            g_hash_table_add(listed, intern(lake, names->pdata[i]));
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lake->datasets);
    for (void *dataset = NULL; g_hash_table_iter_next(&iterator, NULL, &dataset);)
        lm_dataset_note_presence(dataset, g_hash_table_contains(listed, dataset), began);
    lake->listed_ms = began.ms;
}

/* Needs the lock, and drops it for the request. */
static enum lm_code refresh_listing(struct lm_lake *lake, struct lm_error *err)
{
    int64_t asked_ms = lm_monotonic_ms();
    while (lake->listing) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&lake->changed, &lake->lock, LM_CANCEL_POLL_MS);
    }
    if (asked_ms - lake->listed_ms < lake->options.refresh_ms)
        return LM_OK;
    if (lake->list_failed_ms > asked_ms) {
        *err = lake->list_failure;
        return err->code;
    }

    lake->listing = true;
    struct lm_moment began = lm_lake_now(lake);
    g_autoptr(GPtrArray) names = NULL;
    pthread_mutex_unlock(&lake->lock);
    enum lm_code code = lm_catalog_list(lake->options.catalog, &names, err);
    pthread_mutex_lock(&lake->lock);
    lake->listing = false;
    pthread_cond_broadcast(&lake->changed);

    if (code == LM_OK) {
        note_listing(lake, names, began);
    } else if (code != LM_CANCELLED) {
        lake->list_failure = *err;
        lake->list_failed_ms = lm_monotonic_ms();
    }
    return code;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct lm_dataset *const *)a)->name, (*(struct lm_dataset *const *)b)->name);
}

GPtrArray *lm_lake_known(struct lm_lake *lake)
{
    LM_LOCKED(&lake->lock);
    GPtrArray *datasets = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lake->datasets);
    for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct lm_dataset *dataset = value;
        if (dataset->present || dataset->declared)
            g_ptr_array_add(datasets, dataset);
    }
    g_ptr_array_sort(datasets, compare_names);
    return datasets;
}

enum lm_code lm_lake_list(struct lm_lake *lake, GPtrArray **datasets, struct lm_error *err)
{
    {
        LM_LOCKED(&lake->lock);
        LM_TRY(refresh_listing(lake, err));
    }
    *datasets = lm_lake_known(lake);
    return LM_OK;
}

/* Needs the lock, and drops it for the request. A dataset that was there stays through an outage.
 */
static enum lm_code refresh_presence(struct lm_lake *lake, const char *name, struct lm_error *err)
{
    struct lm_dataset *known = g_hash_table_lookup(lake->datasets, name);
    struct lm_moment began = lm_lake_now(lake);
    if (known &&
        (known->declared || began.ms - known->presence_noted.ms < lake->options.refresh_ms))
        return LM_OK;
    bool was_present = known && known->present;
    /* A dataset in use is about to be reloaded anyway, and that answers both questions. */
    bool reload = was_present && known->table;

    LM_SCOPED struct lm_table *table = NULL;
    pthread_mutex_unlock(&lake->lock);
    enum lm_code code = reload ? lm_dataset_table(known, LM_RECENT_OR_KNOWN, &table, err)
                               : lm_catalog_find(lake->options.catalog, name, err);
    pthread_mutex_lock(&lake->lock);

    if (!reload && (code == LM_OK || (code == LM_NOT_FOUND && known)))
        lm_dataset_note_presence(intern(lake, name), code == LM_OK, began);
    return code == LM_NOT_FOUND || (was_present && code != LM_CANCELLED) ? LM_OK : code;
}

enum lm_code lm_lake_find(struct lm_lake *lake, const char *name, struct lm_dataset **dataset,
                          struct lm_error *err)
{
    if (name[0] == '.' || !lm_lake_selects(lake, name))
        return lm_fail(err, LM_NOT_FOUND, "this mount has no dataset %s", name);
    LM_LOCKED(&lake->lock);
    LM_TRY(refresh_presence(lake, name, err));
    struct lm_dataset *found = g_hash_table_lookup(lake->datasets, name);
    if (!found || !(found->present || found->declared))
        return lm_fail(err, LM_NOT_FOUND, "this mount has no dataset %s", name);
    *dataset = found;
    return LM_OK;
}

struct lm_dataset *lm_lake_declare(struct lm_lake *lake, const char *name)
{
    if (!lm_lake_selects(lake, name))
        return NULL;
    LM_LOCKED(&lake->lock);
    struct lm_dataset *dataset = intern(lake, name);
    dataset->declared = true;
    return dataset;
}

void lm_lake_undeclare(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    dataset->declared = false;
}

struct reading_failure {
    int64_t snapshot_id;
    struct lm_error error;
};

void lm_lake_note_reading(struct lm_lake *lake, const struct lm_table *table,
                          const struct lm_snapshot *snapshot, const struct lm_error *failure)
{
    if (snapshot->id != table->metadata->current_snapshot_id ||
        (failure && failure->code == LM_CANCELLED))
        return;
    LM_LOCKED(&lake->lock);
    if (!failure) {
        g_hash_table_remove(lake->reading_failures, table->root);
        return;
    }
    struct reading_failure noted = {snapshot->id, *failure};
    g_hash_table_insert(lake->reading_failures, g_strdup(table->root),
                        g_memdup2(&noted, sizeof noted));
}

void lm_lake_reading_failure(struct lm_lake *lake, const struct lm_table *table,
                             struct lm_error *failure)
{
    LM_LOCKED(&lake->lock);
    const struct reading_failure *noted = g_hash_table_lookup(lake->reading_failures, table->root);
    if (noted && noted->snapshot_id == table->metadata->current_snapshot_id)
        *failure = noted->error;
}
