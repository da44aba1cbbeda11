#include "run/run.h"

static guint pinned_hash(const void *key)
{
    const struct lm_pinned_ref *pinned = key;
    return g_direct_hash(pinned->dataset) ^ g_str_hash(pinned->ref);
}

static gboolean pinned_equal(const void *a, const void *b)
{
    const struct lm_pinned_ref *left = a;
    const struct lm_pinned_ref *right = b;
    return left->dataset == right->dataset && g_str_equal(left->ref, right->ref);
}

static void pinned_free(void *data)
{
    struct lm_pinned_ref *pinned = data;
    g_free(pinned->ref);
    g_free(pinned);
}

struct lm_pinned_ref *lm_run_pinned(const struct lm_run *run, const struct lm_dataset *dataset,
                                    const char *ref)
{
    struct lm_pinned_ref key = {.dataset = (struct lm_dataset *)dataset, .ref = (char *)ref};
    return g_hash_table_lookup(run->refs, &key);
}

struct lm_pinned_ref *lm_run_pin(struct lm_run *run, struct lm_dataset *dataset, const char *ref,
                                 struct lm_version_name version)
{
    struct lm_pinned_ref *pinned = lm_run_pinned(run, dataset, ref);
    if (!pinned) {
        pinned = g_new(struct lm_pinned_ref, 1);
        *pinned = (struct lm_pinned_ref){.dataset = dataset, .ref = g_strdup(ref)};
        g_hash_table_add(run->refs, pinned);
    }
    pinned->version = version;
    return pinned;
}

static void pin_clear(void *data)
{
    struct lm_pin *pin = data;
    g_free(pin->ref);
    g_free(pin->table_uuid);
}

void lm_run_report_free(struct lm_run_report *report)
{
    if (!report)
        return;
    g_array_unref(report->pins);
    g_ptr_array_unref(report->refusals);
    g_free(report);
}

struct lm_run *lm_run_new(struct lm_process root, uid_t uid, bool replaying)
{
    struct lm_run *run = g_new(struct lm_run, 1);
    *run = (struct lm_run){
        .root = root,
        .uid = uid,
        .replaying = replaying,
        .refs = g_hash_table_new_full(pinned_hash, pinned_equal, pinned_free, NULL),
        .inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .report = g_new(struct lm_run_report, 1),
    };
    run->report->pins = g_array_new(FALSE, FALSE, sizeof(struct lm_pin));
    g_array_set_clear_func(run->report->pins, pin_clear);
    run->report->refusals = g_ptr_array_new_with_free_func(g_free);
    return run;
}

void lm_run_free(void *data)
{
    struct lm_run *run = data;
    g_hash_table_unref(run->refs);
    g_hash_table_unref(run->inputs);
    lm_run_report_free(run->report);
    g_free(run);
}

void lm_run_note_read(struct lm_run *run, struct lm_dataset *dataset, const struct lm_table *table,
                      const char *ref, struct lm_version_name version)
{
    struct lm_pinned_ref *pinned = lm_run_pinned(run, dataset, ref);
    if (!pinned)
        pinned = lm_run_pin(run, dataset, ref, version);
    pinned->has_base = true;
    pinned->base = (struct lm_run_base){.snapshot_id = version.snapshot_id};
    if (pinned->seen)
        return;
    pinned->seen = true;
    struct lm_pin pin = {
        .dataset = dataset,
        .ref = g_strdup(ref),
        .table_uuid = table ? g_strdup(table->metadata->uuid) : NULL,
        .version = version,
    };
    g_array_append_val(run->report->pins, pin);
}
