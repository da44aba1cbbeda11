#include <inttypes.h>

#include "lakemount/base/location.h"
#include "lakemount/base/notes.h"
#include "lakemount/base/outcome.h"
#include "lakemount/catalog/metadata_name.h"
#include "lakemount/commit/loop.h"
#include "lakemount/iceberg/published_key.h"
#include "lakemount/stage/journal.h"
#include "maintain/sweep/spool.h"

enum {
    MOST_RELOADS = 8
};

enum lm_code lm_sweep_check(const struct lm_sweep *sweep, const struct lm_table *table,
                            struct lm_error *err)
{
    if (!table)
        return lm_fail(err, LM_NOT_FOUND, "the dataset has never been published");
    if (sweep->table && lm_table_identity(sweep->table) != lm_table_identity(table))
        return lm_fail(err, LM_CONFLICT, "another table has taken the name; look at it first");
    LM_TRY(lm_publisher_check_writable(sweep->request->publisher, table, err));
    if (table->caveat)
        return lm_fail(err, LM_READ_ONLY, "%s", table->caveat);
    GHashTable *properties = table->metadata->properties;
    if (lm_properties_get(properties, "nessie.commit.id"))
        return lm_fail(err, LM_READ_ONLY,
                       "Nessie's other branches and commits may use any file; use nessie-gc");
    bool may_delete = true;
    LM_TRY(lm_properties_read_flag(properties, "gc.enabled", &may_delete, err));
    if (!may_delete)
        return lm_fail(err, LM_READ_ONLY,
                       "the table has gc.enabled=false, so other tables may use its files; if none "
                       "does, set gc.enabled=true");
    return LM_OK;
}

static enum lm_code reload(struct lm_sweep *sweep, struct lm_error *err)
{
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(sweep->request->dataset, &table, err));
    LM_TRY(lm_sweep_check(sweep, table, err));
    lm_unref(sweep->table);
    sweep->table = g_steal_pointer(&table);
    return LM_OK;
}

static void clear_candidate(void *candidate)
{
    g_free((char *)((struct lm_candidate *)candidate)->location);
}

enum lm_code lm_sweep_begin(struct lm_sweep *sweep, struct lm_error *err)
{
    LM_TRY(reload(sweep, err));
    sweep->began_ms = lm_store_now_ms(sweep->table->store);
    sweep->progress = &lm_request_activity(sweep->request)->progress;
    sweep->expiring = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    sweep->notes = g_ptr_array_new_with_free_func(g_free);
    sweep->examples = g_ptr_array_new_with_free_func(g_free);
    sweep->other_tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    sweep->in_flight.uploads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    sweep->candidates = lm_spool_new();
    sweep->metadata_files = g_array_new(FALSE, FALSE, sizeof(struct lm_candidate));
    g_array_set_clear_func(sweep->metadata_files, clear_candidate);
    bool is_local = lm_location_is_local(sweep->table->root);
    lm_reachable_init(&sweep->used, is_local);
    lm_reachable_init(&sweep->released, is_local);
    lm_reachable_init(&sweep->others, is_local);
    lm_sweep_find_roots(sweep);
    return LM_OK;
}

void lm_sweep_clear(struct lm_sweep *sweep)
{
    if (!sweep->table)
        return;
    sweep->progress->phase = NULL;
    lm_unref(sweep->table);
    g_hash_table_destroy(sweep->expiring);
    g_ptr_array_unref(sweep->notes);
    g_ptr_array_unref(sweep->examples);
    g_ptr_array_unref(sweep->roots);
    g_hash_table_destroy(sweep->other_tables);
    g_hash_table_destroy(sweep->in_flight.uploads);
    lm_spool_free(sweep->candidates);
    g_array_unref(sweep->metadata_files);
    lm_reachable_clear(&sweep->used);
    lm_reachable_clear(&sweep->released);
    lm_reachable_clear(&sweep->others);
}

/* Marking */

static struct lm_walk walk_of(const struct lm_sweep *sweep)
{
    return (struct lm_walk){.loader = &lm_dataset_options(sweep->request->dataset)->loader,
                            .table = sweep->table,
                            .ids = sweep->expiring,
                            .progress = sweep->progress};
}

static enum lm_code mark_once(struct lm_sweep *sweep, bool checks_history, struct lm_error *err)
{
    if (checks_history)
        LM_TRY(lm_sweep_check_history(sweep, err));
    struct lm_walk walk = walk_of(sweep);
    if (sweep->kind == LM_SWEEP_EXPIRED)
        walk.deleted_entries = LM_DELETED_BY_JAVA;
    LM_TRY(lm_reachable_add(&sweep->used, &walk, err));
    if (walk.deleted_entries_added > 0)
        lm_note(sweep->notes, "files that an engine removed in a retained snapshot are kept until "
                              "that expires too, as the engine would; gc deletes them sooner");
    return LM_OK;
}

/* A file may be missing because an expiry elsewhere has just deleted it. */
static enum lm_code mark_used(struct lm_sweep *sweep, bool checks_history, struct lm_error *err)
{
    for (int reloads = 0; mark_once(sweep, checks_history, err) != LM_OK; reloads++) {
        if ((err->code != LM_CORRUPT && err->code != LM_NOT_FOUND) || reloads == MOST_RELOADS)
            return err->code;
        LM_SCOPED struct lm_table *before = lm_ref(sweep->table);
        struct lm_error failure = *err;
        LM_TRY(reload(sweep, err));
        if (g_string_equal(before->metadata->text, sweep->table->metadata->text))
            return (*err = failure).code;
    }
    return LM_OK;
}

struct outsiders {
    struct lm_sweep *sweep;
    atomic_size_t count;
};

static void count_if_outside(void *context, const char *location)
{
    struct outsiders *outsiders = context;
    const struct lm_sweep *sweep = outsiders->sweep;
    if (lm_location_below(location, sweep->table->root) ||
        lm_location_set_has(sweep->used.objects, location))
        return;
    g_autofree char *canonical = lm_location_canonical(location);
    outsiders->count += !lm_sweep_root_of(sweep, canonical);
}

static enum lm_code mark_released(struct lm_sweep *sweep, struct lm_error *err)
{
    struct outsiders outsiders = {sweep, 0};
    struct lm_walk walk = walk_of(sweep);
    walk.only_ids = walk.skips_damage = true;
    walk.deleted_entries = LM_DELETED_INCLUDED;
    walk.except = &sweep->used;
    walk.found = count_if_outside;
    walk.context = &outsiders;
    LM_TRY(lm_reachable_add(&sweep->released, &walk, err));
    if (outsiders.count > 0)
        lm_note(sweep->notes, "%zu objects are outside the dataset's own locations, and are kept",
                (size_t)outsiders.count);
    if (walk.damaged > 0 && sweep->kind == LM_SWEEP_EXPIRED)
        lm_note(sweep->notes,
                "%zu manifests or lists of the expired snapshots are missing or "
                "damaged; gc deletes what they named",
                (size_t)walk.damaged);
    return LM_OK;
}

/* Listing */

struct listing {
    struct lm_sweep *sweep;
    const struct lm_own_location *root;
    struct lm_error failure;
};

/* A table's metadata/ other than our own shows a nested table. */
static void note_metadata_directory(struct lm_sweep *sweep, const char *location)
{
    g_autofree char *directory = lm_location_parent(location);
    g_autofree char *home = lm_location_parent(directory);
    if (!g_str_equal(lm_location_base(directory), "metadata") ||
        g_hash_table_contains(sweep->other_tables, home))
        return;
    g_autofree char *current = lm_location_parent(sweep->table->metadata_location);
    g_autofree char *ours = lm_location_canonical(current);
    g_autofree char *found = lm_location_canonical(directory);
    g_autofree char *found_home = lm_location_canonical(home);
    const struct lm_own_location *root = sweep->roots->pdata[0];
    if (!g_str_equal(found, ours) && !g_str_equal(found_home, root->canonical))
        lm_sweep_exclude_table(sweep, home);
}

static bool visit_object(void *context, const struct lm_listed *listed)
{
    struct listing *listing = context;
    struct lm_sweep *sweep = listing->sweep;
    struct lm_candidate candidate = {listed->location, listing->root, listed->info.size,
                                     listed->info.mtime_ms};
    sweep->progress->done++;
    if (listed->is_directory || lm_location_set_has(sweep->used.objects, listed->location))
        return true;
    if (lm_sweep_check_format(sweep, listing->root, listed, &listing->failure) != LM_OK)
        return false;
    const char *name = lm_location_base(listed->location);
    enum lm_naming naming;
    int64_t number;
    bool is_hint = g_str_equal(name, LM_VERSION_HINT);
    /* A file set may hold a copy of a table, and that is only data. */
    if ((is_hint || lm_metadata_file_classify(name, &naming, &number)) &&
        !lm_published_key_parse(listed->name, NULL, NULL)) {
        note_metadata_directory(sweep, listed->location);
        if (!is_hint) {
            candidate.location = g_strdup(listed->location);
            g_array_append_val(sweep->metadata_files, candidate);
        }
        return true;
    }
    if (sweep->kind == LM_SWEEP_EXPIRED &&
        !lm_location_set_has(sweep->released.objects, listed->location))
        return true;
    return lm_spool_add(sweep->candidates, &candidate, &listing->failure) == LM_OK;
}

static enum lm_code list_roots(struct lm_sweep *sweep, struct lm_error *err)
{
    lm_task_progress_begin(sweep->progress, "listing", 0);
    for (guint i = 0; i < sweep->roots->len; i++) {
        struct listing listing = {.sweep = sweep, .root = sweep->roots->pdata[i]};
        LM_TRY(lm_store_list_all(sweep->table->store, listing.root->directory, visit_object,
                                 &listing, err));
        if (listing.failure.code != LM_OK)
            return (*err = listing.failure).code;
    }
    return LM_OK;
}

static enum lm_code survey(struct lm_sweep *sweep, struct lm_error *err)
{
    LM_TRY(mark_used(sweep, true, err));
    LM_TRY(mark_released(sweep, err));
    LM_TRY(list_roots(sweep, err));
    return lm_sweep_find_neighbours(sweep, err);
}

enum lm_code lm_sweep_survey(struct lm_sweep *sweep, struct lm_error *err)
{
    if (survey(sweep, err) == LM_OK)
        return LM_OK;
    lm_error_wrap(err, "nothing was changed");
    return lm_as_io_error(err->code, err);
}

/* Finishing */

void lm_sweep_find_writers(struct lm_sweep *sweep)
{
    const struct lm_request *request = sweep->request;
    struct lm_in_flight *in_flight = &sweep->in_flight;
    in_flight->data |= lm_request_activity(request)->compactions > 0;
    in_flight->metadata |= lm_dataset_is_committing(request->dataset);
    g_autoptr(GPtrArray) stages = lm_stage_list(request->publisher, request->dataset);
    for (guint i = 0; i < stages->len; i++) {
        if (g_str_equal(lm_stage_status(stages->pdata[i]).state, "open"))
            continue;
        in_flight->metadata = true;
        in_flight->data |= !lm_uploads_names(stages->pdata[i], in_flight->uploads);
    }
}

static enum lm_code finish(struct lm_sweep *sweep, struct lm_error *err)
{
    if (!sweep->dry_run)
        g_hash_table_remove_all(sweep->expiring);
    /* A writer that has finished by now has committed, and the load that follows shows it. */
    lm_sweep_find_writers(sweep);
    LM_TRY(reload(sweep, err));
    LM_TRY(mark_used(sweep, false, err));
    LM_TRY(lm_sweep_choose_metadata_files(sweep, err));
    return lm_sweep_delete(sweep, err);
}

enum lm_code lm_sweep_finish(struct lm_sweep *sweep, struct lm_error *err)
{
    if (finish(sweep, err) == LM_OK)
        return LM_OK;
    if (err->code == LM_UNKNOWN)
        err->code = LM_IO;
    lm_error_wrap(err, "stopped after deleting %" PRId64 " objects",
                  sweep->dry_run ? 0 : sweep->objects);
    return lm_as_io_error(err->code, err);
}

void lm_sweep_report(const struct lm_sweep *sweep)
{
    GString *outcome = sweep->request->outcome;
    lm_outcome_add_int(outcome, "objects", sweep->objects);
    lm_outcome_add_int(outcome, "bytes", sweep->bytes);
    if (sweep->kind != LM_SWEEP_EXPIRED)
        lm_outcome_add_int(outcome, "uploads", sweep->uploads);
    if (sweep->kind == LM_SWEEP_ORPHANS)
        lm_outcome_add_int(outcome, "recent", sweep->too_recent);
    for (guint i = 0; i < sweep->examples->len; i++)
        lm_outcome_add(outcome, "object", sweep->examples->pdata[i]);
    for (guint i = 0; i < sweep->notes->len; i++)
        lm_outcome_add(outcome, "note", sweep->notes->pdata[i]);
}
