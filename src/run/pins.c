#include "lakemount/run/pins.h"

#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/thread.h"
#include "run/run.h"

enum {
    MAX_RUNS_PER_USER = 4096,
    MAX_REFUSALS = 16,
    SWEEP_INTERVAL_MS = 1000,
};

LM_COUNTER(ancestry_walks, "lakemount_run_lookups_total",
           "Times that a caller was looked up in /proc because a run was active.")

struct lm_pins {
    atomic_uint active; /* the length of runs, to read without the lock */
    pthread_mutex_t lock;
    GPtrArray *runs;
    int64_t swept_ms;
};

struct lm_pins *lm_pins_new(void)
{
    struct lm_pins *pins = g_new0(struct lm_pins, 1);
    pthread_mutex_init(&pins->lock, NULL);
    pins->runs = g_ptr_array_new_with_free_func(lm_run_free);
    return pins;
}

void lm_pins_free(struct lm_pins *pins)
{
    if (!pins)
        return;
    g_ptr_array_unref(pins->runs);
    pthread_mutex_destroy(&pins->lock);
    g_free(pins);
}

/* Finding a caller's runs */

static struct lm_run *find_run(const struct lm_pins *pins, struct lm_process root)
{
    for (guint i = 0; i < pins->runs->len; i++) {
        struct lm_run *run = pins->runs->pdata[i];
        if (lm_process_equal(run->root, root))
            return run;
    }
    return NULL;
}

static void remove_run(struct lm_pins *pins, struct lm_run *run)
{
    g_ptr_array_remove_fast(pins->runs, run);
    pins->active = pins->runs->len;
}

/* A run whose root was killed has no members left, so this only saves memory and look-ups. */
static void sweep(struct lm_pins *pins)
{
    pins->swept_ms = lm_monotonic_ms();
    for (guint i = pins->runs->len; i-- > 0;) {
        struct lm_run *run = pins->runs->pdata[i];
        if (!lm_process_is_alive(run->root))
            remove_run(pins, run);
    }
}

/* False if there is no run. */
static bool earliest_start(struct lm_pins *pins, uint64_t *started)
{
    LM_LOCKED(&pins->lock);
    if (lm_monotonic_ms() - pins->swept_ms >= SWEEP_INTERVAL_MS)
        sweep(pins);
    *started = UINT64_MAX;
    for (guint i = 0; i < pins->runs->len; i++) {
        const struct lm_run *run = pins->runs->pdata[i];
        *started = MIN(*started, run->root.started);
    }
    return pins->runs->len > 0;
}

static bool may_pin(const struct lm_run *run, const struct lm_caller *caller)
{
    return run->uid == 0 || run->uid == caller->uid;
}

static bool any_run_may_pin(struct lm_pins *pins, const struct lm_caller *caller)
{
    LM_LOCKED(&pins->lock);
    for (guint i = 0; i < pins->runs->len; i++) {
        if (may_pin(pins->runs->pdata[i], caller))
            return true;
    }
    return false;
}

/* Leaves ancestors NULL if caller can't be in a run. One outside our pid namespace can't: every
 * root is inside it, and so are a root's descendants. */
static enum lm_code find_ancestors(struct lm_pins *pins, const struct lm_caller *caller,
                                   GArray **ancestors, struct lm_error *err)
{
    uint64_t since = 0;
    if (pins->active == 0 || caller->process == 0 || !earliest_start(pins, &since))
        return LM_OK;
    lm_metric_add(&ancestry_walks, 1);
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct lm_process));
    if (lm_process_ancestors(caller->process, since, found, err) != LM_OK)
        return any_run_may_pin(pins, caller) ? err->code : LM_OK;
    if (found->len > 0)
        *ancestors = g_steal_pointer(&found);
    return LM_OK;
}

/* For calls that can't fail: NULL unless caller may be in a run. */
static GArray *ancestors_of(struct lm_pins *pins, const struct lm_caller *caller)
{
    GArray *ancestors = NULL;
    struct lm_error ignored;
    find_ancestors(pins, caller, &ancestors, &ignored);
    return ancestors;
}

/* Innermost first; valid while the lock is held. */
static GPtrArray *runs_of(const struct lm_pins *pins, const GArray *ancestors)
{
    GPtrArray *runs = g_ptr_array_new();
    for (guint i = 0; i < ancestors->len; i++) {
        struct lm_run *run = find_run(pins, g_array_index(ancestors, struct lm_process, i));
        if (run)
            g_ptr_array_add(runs, run);
    }
    return runs;
}

static struct lm_run *innermost_run(const struct lm_pins *pins, const GArray *ancestors,
                                    const struct lm_caller *caller)
{
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    return runs->len > 0 && may_pin(runs->pdata[0], caller) ? runs->pdata[0] : NULL;
}

/* Answers */

struct question {
    const struct lm_caller *caller;
    struct lm_dataset *dataset;
    const struct lm_table *table;
    const char *ref;
};

/* A nested run sees what the run around it sees, unless it replays. */
static enum lm_code answer(struct lm_pins *pins, const GArray *ancestors,
                           const struct question *question, struct lm_version_name *version,
                           struct lm_error *err)
{
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    const char *name = lm_dataset_name(question->dataset);
    guint asked = 0;
    while (asked < runs->len) {
        const struct lm_run *run = runs->pdata[asked++];
        if (!may_pin(run, question->caller))
            return lm_fail(err, LM_DENIED,
                           "%s: a run of user %u can't pin a process of user %u; start the run as "
                           "that user",
                           name, run->uid, question->caller->uid);
        const struct lm_pinned_ref *pinned = lm_run_pinned(run, question->dataset, question->ref);
        if (pinned) {
            *version = pinned->version;
            break;
        }
        if (run->replaying)
            return lm_fail(err, LM_DENIED,
                           "%s (%s) is not in the record being replayed; record the run again",
                           name, question->ref);
    }
    for (guint i = 0; i < runs->len; i++) {
        struct lm_run *run = runs->pdata[i];
        if (i < asked)
            lm_run_note_read(run, question->dataset, question->table, question->ref, *version);
        if (version->snapshot_id != LM_NO_SNAPSHOT && may_pin(run, question->caller))
            g_hash_table_add(run->inputs,
                             g_strdup_printf("%s@%" PRId64, name, version->snapshot_id));
    }
    return LM_OK;
}

static bool has_snapshot(const struct lm_table *table, int64_t id)
{
    return table && lm_metadata_snapshot(table->metadata, id);
}

static enum lm_code check_retained(const struct question *question, int64_t id,
                                   struct lm_error *err)
{
    if (id == LM_NO_SNAPSHOT || has_snapshot(question->table, id))
        return LM_OK;
    /* Another thread of the run may have pinned a later state than this caller was shown. */
    LM_SCOPED struct lm_table *latest = NULL;
    LM_TRY(lm_dataset_table(question->dataset, LM_KNOWN, &latest, err));
    if (has_snapshot(latest, id))
        return LM_OK;
    return lm_fail(err, LM_CONFLICT,
                   "%s@%" PRId64 ", which a run had pinned, has expired; tag a version to keep it",
                   lm_dataset_name(question->dataset), id);
}

static void note_refusal(struct lm_pins *pins, const GArray *ancestors, const struct lm_error *err)
{
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    if (runs->len == 0)
        return;
    GPtrArray *refusals = ((struct lm_run *)runs->pdata[0])->report->refusals;
    if (refusals->len < MAX_REFUSALS &&
        !g_ptr_array_find_with_equal_func(refusals, err->text, g_str_equal, NULL))
        g_ptr_array_add(refusals, g_strdup(err->text));
}

enum lm_code lm_pins_resolve(struct lm_pins *pins, const struct lm_caller *caller,
                             struct lm_dataset *dataset, const struct lm_table *table,
                             const char *ref, struct lm_version_name *version, struct lm_error *err)
{
    g_autoptr(GArray) ancestors = NULL;
    LM_TRY(find_ancestors(pins, caller, &ancestors, err));
    if (!ancestors)
        return LM_OK;
    struct question question = {caller, dataset, table, ref};
    if (answer(pins, ancestors, &question, version, err) == LM_OK &&
        check_retained(&question, version->snapshot_id, err) == LM_OK)
        return LM_OK;
    note_refusal(pins, ancestors, err);
    return err->code;
}

bool lm_pins_seen(struct lm_pins *pins, const struct lm_caller *caller,
                  const struct lm_dataset *dataset, const char *ref, int64_t *snapshot_id)
{
    g_autoptr(GArray) ancestors = ancestors_of(pins, caller);
    if (!ancestors)
        return false;
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    for (guint i = 0; i < runs->len && may_pin(runs->pdata[i], caller); i++) {
        const struct lm_pinned_ref *pinned = lm_run_pinned(runs->pdata[i], dataset, ref);
        if (pinned && pinned->seen) {
            *snapshot_id = pinned->version.snapshot_id;
            return true;
        }
    }
    return false;
}

void lm_pins_inputs(struct lm_pins *pins, const struct lm_caller *caller, GPtrArray *inputs)
{
    g_autoptr(GArray) ancestors = ancestors_of(pins, caller);
    if (!ancestors)
        return;
    LM_LOCKED(&pins->lock);
    const struct lm_run *run = innermost_run(pins, ancestors, caller);
    if (!run)
        return;
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(run->inputs), (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next)
        g_ptr_array_add(inputs, g_strdup(name->data));
}

void lm_pins_snapshots(struct lm_pins *pins, const struct lm_dataset *dataset, GArray *ids)
{
    LM_LOCKED(&pins->lock);
    sweep(pins);
    for (guint i = 0; i < pins->runs->len; i++) {
        const struct lm_run *run = pins->runs->pdata[i];
        g_autoptr(GList) refs = g_hash_table_get_keys(run->refs);
        for (const GList *link = refs; link; link = link->next) {
            const struct lm_pinned_ref *pinned = link->data;
            if (pinned->dataset == dataset)
                g_array_append_val(ids, pinned->version.snapshot_id);
        }
        /* A run's own commit moves its pin, but it may still be reading what it saw first. */
        for (guint j = 0; j < run->report->pins->len; j++) {
            const struct lm_pin *first = &g_array_index(run->report->pins, struct lm_pin, j);
            if (first->dataset == dataset)
                g_array_append_val(ids, first->version.snapshot_id);
        }
    }
}

static int schema_after_commit(struct lm_dataset *dataset, const char *ref_name)
{
    struct lm_error ignored;
    LM_SCOPED struct lm_table *table = lm_dataset_peek(dataset, &ignored);
    const struct lm_snapshot_ref *ref = table ? lm_metadata_ref(table->metadata, ref_name) : NULL;
    return ref && ref->is_branch ? table->metadata->schema->id : LM_OWN_SCHEMA;
}

void lm_pins_move(struct lm_pins *pins, const struct lm_caller *caller, struct lm_dataset *dataset,
                  const char *ref, int64_t snapshot_id)
{
    g_autoptr(GArray) ancestors = ancestors_of(pins, caller);
    if (!ancestors)
        return;
    struct lm_version_name version = {snapshot_id, schema_after_commit(dataset, ref)};
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    for (guint i = 0; i < runs->len && may_pin(runs->pdata[i], caller); i++)
        lm_run_pin(runs->pdata[i], dataset, ref, version)->seen = true;
}

bool lm_pins_base(struct lm_pins *pins, const struct lm_caller *caller,
                  const struct lm_dataset *dataset, const char *ref, struct lm_run_base *base)
{
    g_autoptr(GArray) ancestors = ancestors_of(pins, caller);
    if (!ancestors)
        return false;
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    for (guint i = 0; i < runs->len && may_pin(runs->pdata[i], caller); i++) {
        const struct lm_pinned_ref *pinned = lm_run_pinned(runs->pdata[i], dataset, ref);
        if (pinned && pinned->has_base) {
            *base = pinned->base;
            return true;
        }
    }
    return false;
}

void lm_pins_set_base(struct lm_pins *pins, const struct lm_caller *caller,
                      struct lm_dataset *dataset, const char *ref, struct lm_run_base base)
{
    g_autoptr(GArray) ancestors = ancestors_of(pins, caller);
    if (!ancestors)
        return;
    LM_LOCKED(&pins->lock);
    g_autoptr(GPtrArray) runs = runs_of(pins, ancestors);
    for (guint i = 0; i < runs->len && may_pin(runs->pdata[i], caller); i++) {
        struct lm_pinned_ref *pinned = lm_run_pinned(runs->pdata[i], dataset, ref);
        if (pinned) {
            pinned->has_base = true;
            pinned->base = base;
        }
    }
}

/* A run's life */

enum lm_code lm_pins_begin(struct lm_pins *pins, const struct lm_caller *caller,
                           const GArray *replay, struct lm_error *err)
{
    struct lm_process root;
    LM_TRY(lm_process_identify(caller->process, &root, err));
    LM_LOCKED(&pins->lock);
    sweep(pins);
    if (find_run(pins, root))
        return lm_fail(err, LM_EXISTS, "process %d has begun a run already", root.id);
    guint owned = 0;
    for (guint i = 0; i < pins->runs->len; i++)
        owned += ((const struct lm_run *)pins->runs->pdata[i])->uid == caller->uid;
    if (owned >= MAX_RUNS_PER_USER)
        return lm_fail(err, LM_BUSY, "you have %u runs already; wait for one to end", owned);

    struct lm_run *run = lm_run_new(root, caller->uid, replay != NULL);
    for (guint i = 0; replay && i < replay->len; i++) {
        const struct lm_pin *pin = &g_array_index(replay, struct lm_pin, i);
        if (!lm_run_pinned(run, pin->dataset, pin->ref))
            lm_run_pin(run, pin->dataset, pin->ref, pin->version);
    }
    g_ptr_array_add(pins->runs, run);
    pins->active = pins->runs->len;
    return LM_OK;
}

enum lm_code lm_pins_end(struct lm_pins *pins, const struct lm_caller *caller,
                         struct lm_run_report **report, struct lm_error *err)
{
    struct lm_process root;
    LM_TRY(lm_process_identify(caller->process, &root, err));
    LM_LOCKED(&pins->lock);
    struct lm_run *run = find_run(pins, root);
    if (!run)
        return lm_fail(err, LM_NOT_FOUND, "process %d has begun no run here", root.id);
    *report = g_steal_pointer(&run->report);
    remove_run(pins, run);
    return LM_OK;
}

unsigned lm_pins_run_count(struct lm_pins *pins)
{
    LM_LOCKED(&pins->lock);
    sweep(pins);
    return pins->runs->len;
}
