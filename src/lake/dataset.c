/* Keeps each dataset's table fresh. A load runs on a thread of its own, so that one waiter can
 * give up, or use the last known state, without cancelling the load for the others. */
#include "lake/dataset.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"

enum {
    OUTAGE_GRACE_MS = 5 * 60 * 1000,
    LEAST_PATIENCE_MS = 1000,
    FAILURE_MEMORY_MS = 1000, /* one path walk asks several times, and should wait only once */
    IDLE_TABLE_MS = 60 * 1000,
    IN_USE_MS = 1000, /* in its place, when the states alone take half of the budget */
    SPARED_TABLES = 2,
    STAT_PATIENCE_MS = 500,
    LEAST_STAT_INTERVAL_MS = 1000,
    STATS_BEFORE_LOADING_AHEAD = 3,
    LOADS_AHEAD = 16,
};

LM_COUNTER(table_loads, "lakemount_table_loads_total",
           "Times that a table's state was asked of the catalog.")

LM_GAUGE(state_bytes, "lakemount_table_state_bytes", "Memory held by the states of tables.")

const char *lm_dataset_name(const struct lm_dataset *dataset)
{
    return dataset->name;
}

struct lm_lake *lm_dataset_lake(const struct lm_dataset *dataset)
{
    return dataset->lake;
}

const struct lm_lake_options *lm_dataset_options(const struct lm_dataset *dataset)
{
    return &dataset->lake->options;
}

enum lm_code lm_dataset_lock_commits(struct lm_dataset *dataset, struct lm_error *err)
{
    LM_LOCKED(&dataset->lake->lock);
    while (dataset->committing) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&dataset->lake->changed, &dataset->lake->lock, LM_CANCEL_POLL_MS);
    }
    dataset->committing = true;
    return LM_OK;
}

void lm_dataset_unlock_commits(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    dataset->committing = false;
    pthread_cond_broadcast(&dataset->lake->changed);
}

bool lm_dataset_is_committing(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    return dataset->committing;
}

struct lm_moment lm_lake_now(struct lm_lake *lake)
{
    return (struct lm_moment){lm_monotonic_ms(), ++lake->moments};
}

void lm_dataset_note_presence(struct lm_dataset *dataset, bool present, struct lm_moment as_of)
{
    if (as_of.order < dataset->presence_noted.order)
        return;
    if (present != dataset->present)
        dataset->needs_reload = true;
    dataset->present = present;
    dataset->presence_noted = as_of;
}

static int64_t table_bytes(const struct lm_table *table)
{
    return table ? (int64_t)MAX(table->metadata->shared.bytes, table->metadata->text->len) : 0;
}

void lm_dataset_set_table(struct lm_dataset *dataset, struct lm_table *table)
{
    struct lm_table *before = dataset->table;
    dataset->table = lm_ref(table);
    if (table)
        dataset->committed_ms = table->metadata->last_updated_ms;
    int64_t change = table_bytes(table) - table_bytes(before);
    dataset->lake->options.budget->metadata += change;
    dataset->lake->table_bytes += change;
    dataset->lake->tables += (size_t)(table != NULL) - (before != NULL);
    lm_metric_add(&state_bytes, change);
    lm_unref(before);
}

static void drop_idle_tables(struct lm_lake *lake)
{
    const struct lm_budget *budget = lake->options.budget;
    int64_t now = lm_monotonic_ms();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lake->datasets);
    for (void *value = NULL; budget->metadata > budget->limit / 4 * 3 &&
                             g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct lm_dataset *dataset = value;
        bool crowded = lake->table_bytes > budget->limit / 2 && lake->tables > SPARED_TABLES;
        if (dataset->table && !dataset->committing &&
            now - dataset->used_ms > (crowded ? IN_USE_MS : IDLE_TABLE_MS)) {
            lm_dataset_set_table(dataset, NULL);
            dataset->confirmed_ms = LM_NEVER;
            /* Else a waiter that wakes late would take the table for gone from the catalog. */
            dataset->needs_reload = true;
        }
    }
}

void lm_lake_drop_idle_tables(struct lm_lake *lake)
{
    LM_LOCKED(&lake->lock);
    drop_idle_tables(lake);
}

/* Whether table is provably no older than known. */
static bool is_as_new(const struct lm_table *table, const struct lm_table *known)
{
    if (!known)
        return true;
    const struct lm_metadata *a = table->metadata;
    const struct lm_metadata *b = known->metadata;
    if (!lm_text_equal(a->uuid, b->uuid))
        return false;
    if (a->last_sequence_number != b->last_sequence_number)
        return a->last_sequence_number > b->last_sequence_number;
    if (a->last_updated_ms != b->last_updated_ms)
        return a->last_updated_ms > b->last_updated_ms;
    /* The location would not tell: some servers name no metadata file. */
    return a == b || g_string_equal(a->text, b->text);
}

static void accept_state(struct lm_dataset *dataset, struct lm_table *table, struct lm_moment as_of)
{
    if (table && dataset->table &&
        !lm_text_equal(table->metadata->uuid, dataset->table->metadata->uuid))
        lm_log(LM_WARNING, "%s was replaced by another table of that name, which is shown now",
               dataset->name);
    lm_dataset_set_table(dataset, table);
    g_clear_pointer(&dataset->failure, g_free);
    lm_dataset_note_presence(dataset, table != NULL, as_of);
    dataset->confirmed_ms = as_of.ms;
    dataset->needs_reload = false;
}

static void end_load(struct lm_dataset *dataset, enum lm_code code, struct lm_table *table,
                     struct lm_error *err)
{
    if (dataset->adopted_during_load && !(table && is_as_new(table, dataset->table))) {
        /* The load may have read the state from before our commit. */
        dataset->needs_reload = true;
    } else if (code == LM_OK || code == LM_NOT_FOUND) {
        accept_state(dataset, table, dataset->load_began);
    } else {
        lm_error_wrap(err, "%s", dataset->name);
        if (code != LM_CANCELLED)
            lm_log(LM_ERROR, "%s", err->text);
        g_free(dataset->failure);
        dataset->failure = g_memdup2(err, sizeof *err);
        dataset->needs_reload = false;
    }
    dataset->answered_ms = lm_monotonic_ms();
    dataset->loads_ended++;
}

static void *load(void *argument)
{
    struct lm_dataset *dataset = argument;
    struct lm_lake *lake = dataset->lake;
    struct lm_error err;
    struct lm_table *known = lm_dataset_peek(dataset, &err);
    struct lm_table *table = NULL;
    lm_metric_add(&table_loads, 1);
    enum lm_code code = lm_catalog_load(lake->options.catalog, dataset->name, known, &table, &err);
    lm_unref(known);

    LM_LOCKED(&lake->lock);
    end_load(dataset, code, table, &err);
    lm_unref(table);
    drop_idle_tables(lake);
    lake->loads_running--;
    pthread_cond_broadcast(&lake->changed);
    return NULL;
}

static enum lm_code begin_load(struct lm_dataset *dataset, struct lm_error *err)
{
    pthread_t thread;
    dataset->load_began = lm_lake_now(dataset->lake);
    LM_TRY(lm_thread_start(&thread, "lm-load", load, dataset, err));
    pthread_detach(thread);
    dataset->adopted_during_load = false;
    dataset->loads_begun++;
    dataset->lake->loads_running++;
    return LM_OK;
}

struct table_request {
    enum lm_freshness freshness;
    int64_t asked_ms;
    uint64_t loads_begun; /* before it was asked */
};

static bool is_answered(const struct lm_dataset *dataset, const struct table_request *request)
{
    int64_t refresh_ms = dataset->lake->options.refresh_ms;
    if (request->freshness == LM_KNOWN && dataset->table)
        return true;
    if (dataset->needs_reload)
        return false;
    if (dataset->loads_ended > request->loads_begun)
        return true;
    if (dataset->failure) {
        int64_t memory_ms = request->freshness == LM_FRESH ? 0 : MIN(refresh_ms, FAILURE_MEMORY_MS);
        return request->asked_ms - dataset->answered_ms < memory_ms;
    }
    return request->freshness != LM_FRESH && request->asked_ms - dataset->confirmed_ms < refresh_ms;
}

static bool may_use_last_state(const struct lm_dataset *dataset,
                               const struct table_request *request)
{
    if (!dataset->table || dataset->needs_reload ||
        (dataset->failure && dataset->failure->code != LM_IO))
        return false;
    return request->freshness == LM_RECENT_OR_KNOWN ||
           (request->freshness == LM_RECENT_OR_LATELY &&
            request->asked_ms - dataset->confirmed_ms < OUTAGE_GRACE_MS);
}

static enum lm_code give_last_state(struct lm_dataset *dataset, struct lm_table **table)
{
    lm_log(
        LM_WARNING,
        "%s: the catalog does not answer; showing the last known state, which may be out of date",
        dataset->name);
    *table = lm_ref(dataset->table);
    return LM_OK;
}

enum lm_code lm_dataset_table(struct lm_dataset *dataset, enum lm_freshness freshness,
                              struct lm_table **table, struct lm_error *err)
{
    struct lm_lake *lake = dataset->lake;
    int64_t patience_ms = MAX(LEAST_PATIENCE_MS, lake->options.timeout_ms / 4);
    LM_LOCKED(&lake->lock);
    struct table_request request = {freshness, lm_monotonic_ms(), dataset->loads_begun};
    dataset->used_ms = request.asked_ms;
    while (!is_answered(dataset, &request)) {
        if (dataset->loads_ended == dataset->loads_begun)
            LM_TRY(begin_load(dataset, err));
        int64_t waited_ms = lm_monotonic_ms() - MIN(dataset->load_began.ms, request.asked_ms);
        if (waited_ms >= patience_ms && may_use_last_state(dataset, &request))
            return give_last_state(dataset, table);
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        /* However long the load takes, its table must not count as idle when it arrives. */
        dataset->used_ms = lm_monotonic_ms();
        lm_cond_wait_ms(&lake->changed, &lake->lock, LM_CANCEL_POLL_MS);
    }
    if (dataset->failure && !(freshness == LM_KNOWN && dataset->table)) {
        if (may_use_last_state(dataset, &request))
            return give_last_state(dataset, table);
        *err = *dataset->failure;
        return err->code;
    }
    if (!dataset->table && !dataset->declared)
        return lm_fail(err, LM_NOT_FOUND, "%s is no longer in the catalog", dataset->name);
    *table = lm_ref(dataset->table);
    return LM_OK;
}

int64_t lm_dataset_mtime_ms(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    return dataset->committed_ms ? dataset->committed_ms : LM_UNKNOWN_MTIME_MS;
}

static bool is_due_a_load(const struct lm_dataset *dataset)
{
    int64_t known_ms = MAX(dataset->confirmed_ms, dataset->answered_ms);
    return dataset->table && lm_monotonic_ms() - known_ms >=
                                 MAX(dataset->lake->options.refresh_ms, LEAST_STAT_INTERVAL_MS);
}

bool lm_dataset_mtime_is_old(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    return is_due_a_load(dataset);
}

/* "ls -l" asks about one dataset after another, and should not wait for each in turn. */
static void load_others_ahead(struct lm_lake *lake)
{
    bool in_a_row = lm_monotonic_ms() - lake->last_stat_ms < STAT_PATIENCE_MS;
    lake->stats_in_a_row = in_a_row ? lake->stats_in_a_row + 1 : 1;
    lake->last_stat_ms = lm_monotonic_ms();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lake->datasets);
    for (void *value = NULL; lake->stats_in_a_row >= STATS_BEFORE_LOADING_AHEAD &&
                             lake->loads_running < LOADS_AHEAD &&
                             g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct lm_dataset *other = value;
        struct lm_error ignored;
        if (is_due_a_load(other) && other->loads_ended == other->loads_begun)
            begin_load(other, &ignored);
    }
}

void lm_dataset_update_mtime(struct lm_dataset *dataset)
{
    struct lm_lake *lake = dataset->lake;
    struct lm_error ignored;
    LM_LOCKED(&lake->lock);
    if (!is_due_a_load(dataset))
        return;
    if (dataset->loads_ended == dataset->loads_begun && begin_load(dataset, &ignored) == LM_OK)
        load_others_ahead(lake);
    uint64_t awaited = dataset->loads_begun;
    int64_t deadline_ms = dataset->load_began.ms + STAT_PATIENCE_MS;
    while (dataset->loads_ended < awaited && lm_monotonic_ms() < deadline_ms)
        lm_cond_wait_ms(&lake->changed, &lake->lock, deadline_ms - lm_monotonic_ms());
}

int64_t lm_dataset_recent_for_ms(struct lm_dataset *dataset)
{
    LM_LOCKED(&dataset->lake->lock);
    return MAX(0, dataset->confirmed_ms + dataset->lake->options.refresh_ms - lm_monotonic_ms());
}

void lm_dataset_adopt(struct lm_dataset *dataset, struct lm_table *table)
{
    LM_LOCKED(&dataset->lake->lock);
    dataset->adopted_during_load = true;
    dataset->used_ms = lm_monotonic_ms();
    /* Writers' clocks differ, so a state that looks older may not be: let the catalog say. */
    if (is_as_new(table, dataset->table))
        accept_state(dataset, table, lm_lake_now(dataset->lake));
    else
        dataset->needs_reload = true;
}

struct lm_table *lm_dataset_peek(struct lm_dataset *dataset, struct lm_error *failure)
{
    LM_LOCKED(&dataset->lake->lock);
    failure->code = LM_OK;
    failure->text[0] = '\0';
    if (dataset->failure)
        *failure = *dataset->failure;
    return lm_ref(dataset->table);
}
