/* drop and rename: changes to what the catalog lists. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/notes.h"
#include "lakemount/base/outcome.h"
#include "lakemount/commit/loop.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/maintain/maintenance.h"
#include "maintain/removal.h"

static struct lm_catalog *catalog_of(const struct lm_request *request)
{
    return lm_dataset_options(request->dataset)->catalog;
}

static enum lm_code check_unused(const struct lm_request *request, struct lm_error *err)
{
    g_autoptr(GPtrArray) stages = lm_stage_list(request->publisher, request->dataset);
    if (stages->len > 0)
        return lm_fail(err, LM_BUSY, "the dataset has stages; publish or abort them first");
    g_autoptr(GArray) pinned = g_array_new(FALSE, FALSE, sizeof(int64_t));
    lm_pins_snapshots(request->publisher->pins, request->dataset, pinned);
    if (pinned->len > 0)
        return lm_fail(err, LM_BUSY, "a run is using the dataset; wait for it to end");
    return LM_OK;
}

/* Asks the catalog, so that the mount stops showing a dataset that has gone. */
static bool has_gone(const struct lm_request *request)
{
    LM_SCOPED struct lm_table *table = NULL;
    struct lm_error ignored;
    return lm_dataset_table(request->dataset, LM_FRESH, &table, &ignored) == LM_NOT_FOUND;
}

static enum lm_code unregister(const struct lm_request *request, struct lm_table *table,
                               struct lm_error *err)
{
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    enum lm_code code =
        lm_catalog_drop(catalog_of(request), lm_dataset_name(request->dataset), table, err);
    bool gone = has_gone(request);
    lm_cancel_swap(cancel);
    if (code == LM_OK || (gone && (code == LM_UNKNOWN || code == LM_NOT_FOUND)))
        return LM_OK;
    if (code == LM_CONFLICT)
        return lm_fail(err, code, "%s; look at the dataset, and repeat the command", err->text);
    return code == LM_UNKNOWN ? lm_fail_in_doubt(err) : code;
}

static enum lm_code keep_none(void *context, G_GNUC_UNUSED const struct lm_table *table,
                              G_GNUC_UNUSED bool *kept, struct lm_error *err)
{
    return check_unused(((const struct lm_sweep *)context)->request, err);
}

/* The file that the catalog pointed to. It lists no snapshot by now. */
static void delete_remains(struct lm_sweep *sweep)
{
    struct lm_store *store = sweep->table->store;
    const char *location = sweep->table->metadata_location;
    g_autofree char *canonical = lm_location_canonical(location);
    struct lm_error err;
    if (!g_str_has_suffix(location, "/") && lm_sweep_root_of(sweep, canonical) &&
        !lm_location_set_has(sweep->others.objects, location) &&
        lm_store_delete(store, location, &err) != LM_OK)
        lm_note(sweep->notes, "the last metadata file remains: %s", err.text);
    for (guint i = 0; i < sweep->roots->len && g_hash_table_size(sweep->other_tables) == 0; i++) {
        const struct lm_own_location *root = sweep->roots->pdata[i];
        if (root->exclusive &&
            lm_store_remove_empty_directories(store, root->directory, INT64_MAX, &err) != LM_OK)
            lm_note(sweep->notes, "empty directories remain: %s", err.text);
    }
}

/* The table is emptied first and unregistered last. So a purge that is cut short leaves a dataset
 * to repeat it on, and the keys that a catalog grants last to the end. */
static enum lm_code purge(struct lm_sweep *sweep, struct lm_error *err)
{
    LM_TRY(lm_sweep_begin(sweep, err));
    LM_TRY(lm_removal_plan(sweep, keep_none, sweep, err));
    LM_TRY(lm_sweep_survey(sweep, err));
    if (!sweep->dry_run)
        LM_TRY(lm_removal_commit(sweep, keep_none, sweep, err));
    lm_outcome_add_int(sweep->request->outcome, "snapshots", g_hash_table_size(sweep->expiring));
    enum lm_code code = lm_sweep_finish(sweep, err);
    if (sweep->dry_run)
        return code;
    if (code == LM_OK && sweep->table->metadata->snapshot_count > 0)
        return lm_fail(err, LM_CONFLICT,
                       "another writer has committed meanwhile, and what it added is still there; "
                       "stop it, and repeat the command");
    if (code != LM_OK || unregister(sweep->request, sweep->table, err) != LM_OK)
        return lm_error_wrap(err, "the dataset is empty, but not yet dropped; repeat the command");
    delete_remains(sweep);
    return LM_OK;
}

static enum lm_code drop_with_data(const struct lm_request *request, bool dry_run,
                                   struct lm_error *err)
{
    struct lm_sweep sweep = {request, LM_SWEEP_ALL, .dry_run = dry_run};
    enum lm_code code = purge(&sweep, err);
    if (code == LM_OK)
        lm_sweep_report(&sweep);
    lm_sweep_clear(&sweep);
    return code;
}

enum lm_code lm_drop(const struct lm_request *request, const struct lm_maintenance_options *options,
                     struct lm_error *err)
{
    LM_TRY(check_unused(request, err));
    LM_SCOPED struct lm_table *table = NULL;
    enum lm_code code = lm_dataset_table(request->dataset, LM_FRESH, &table, err);
    bool is_directory = lm_catalog_is_directory(catalog_of(request));
    /* A table whose metadata is lost can still be unregistered. */
    bool is_lost = code == LM_CORRUPT || (code == LM_IO && err->cause == LM_NOT_FOUND);
    if (code != LM_OK && (!is_lost || options->purge || is_directory))
        return code == LM_NOT_FOUND ? code : lm_as_io_error(code, err);
    if (code == LM_OK && !table)
        return options->dry_run
                   ? LM_OK
                   : lm_publisher_remove_dataset(request->publisher, request->dataset, err);
    if (options->purge)
        return drop_with_data(request, options->dry_run, err);
    if (is_directory)
        return lm_fail(err, LM_INVALID,
                       "in a warehouse the files are the dataset's only record, so dropping it "
                       "deletes them; add purge=yes");
    if (!options->dry_run)
        LM_TRY(unregister(request, table, err));
    if (table) {
        lm_outcome_add(request->outcome, "metadata", table->metadata_location);
        lm_outcome_note(request->outcome, "the files stay in %s%s", table->root,
                        lm_table_is_fileset(table) ? " and its .files directory" : "");
    }
    return LM_OK;
}

static enum lm_code check_new_name(const struct lm_request *request, const char *name,
                                   struct lm_error *err)
{
    if (lm_catalog_is_directory(catalog_of(request)))
        return lm_fail(err, LM_UNSUPPORTED,
                       "in a warehouse a dataset's name is its location, which can't change; "
                       "publish its files to a new dataset, and drop this one");
    if (strchr(name, '/') || strlen(name) > NAME_MAX)
        return lm_fail(err, LM_INVALID,
                       "give the new name alone, such as sales.orders, and no path");
    enum lm_code code = lm_catalog_find(catalog_of(request), name, err);
    if (code == LM_OK)
        return lm_fail(err, LM_EXISTS, "there is already a dataset %s", name);
    if (code != LM_NOT_FOUND)
        return lm_as_io_error(code, err);
    return lm_publisher_check_dataset(request->publisher, name, err);
}

enum lm_code lm_rename(const struct lm_request *request,
                       const struct lm_maintenance_options *options, struct lm_error *err)
{
    const char *name = options->operands[0];
    LM_TRY(check_unused(request, err));
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_load_for_commit(request->dataset, &table, err));
    if (!table)
        return lm_fail(err, LM_NOT_FOUND,
                       "the dataset has never been published; rmdir it, and mkdir the new name");
    LM_TRY(check_new_name(request, name, err));
    lm_outcome_add(request->outcome, "name", name);
    if (options->dry_run)
        return LM_OK;
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    struct lm_catalog *catalog = catalog_of(request);
    enum lm_code code = lm_catalog_rename(catalog, lm_dataset_name(request->dataset), name, err);
    struct lm_error ignored;
    LM_SCOPED struct lm_table *renamed = NULL;
    bool done = has_gone(request) &&
                lm_catalog_load(catalog, name, NULL, &renamed, &ignored) == LM_OK &&
                g_strcmp0(renamed->metadata->uuid, table->metadata->uuid) == 0;
    lm_cancel_swap(cancel);
    if (done)
        lm_lake_note_table(request->publisher->lake, name);
    if (done || code == LM_OK)
        return LM_OK;
    return code == LM_UNKNOWN ? lm_fail_in_doubt(err) : code;
}
