/* Finds the catalog's other tables that keep files among ours: one that was registered twice, one
 * made where a renamed table still lives, or one whose write.data.path leads here. */
#include <inttypes.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/location.h"
#include "lakemount/base/notes.h"
#include "lakemount/commit/loop.h"
#include "lakemount/lake/fileset.h"
#include "maintain/sweep/sweep.h"

#define PLACES_KEY "table places "

enum {
    LOAD_WIDTH = 8,
    /* Expiring every dataset of a mount would otherwise load each table once for each other. */
    PLACES_KEPT_MS = 5 * 60 * 1000,
};

/* Canonical directories; the table's location is first. */
struct places {
    struct lm_shared shared;
    char *directories[4];
};

struct search {
    struct lm_sweep *sweep;
    const struct lm_lake_options *lake;
    GPtrArray *names;
    GPtrArray *places; /* for each name; NULL if it is unknown */
    bool *failed;      /* for each name */
    bool is_retry;
};

struct lookup {
    struct lm_catalog *catalog;
    const char *name;
};

static void destroy_places(void *object)
{
    struct places *places = object;
    for (size_t i = 0; i < G_N_ELEMENTS(places->directories); i++)
        g_free(places->directories[i]);
    g_free(places);
}

static enum lm_code make_places(void *context, void **value, struct lm_error *err)
{
    const struct lookup *lookup = context;
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_catalog_load(lookup->catalog, lookup->name, NULL, &table, err));
    char *recorded[] = {g_strdup(table->root), lm_table_data_directory(table),
                        lm_table_metadata_directory(table), lm_fileset_directory(table)};
    struct places *places = g_new0(struct places, 1);
    lm_shared_init(&places->shared, destroy_places);
    places->shared.bytes = 1024;
    for (size_t i = 0; i < G_N_ELEMENTS(recorded); i++) {
        g_autofree char *directory = lm_table_resolve(table, recorded[i]);
        places->directories[i] = lm_location_canonical(directory);
        g_free(recorded[i]);
    }
    *value = places;
    return LM_OK;
}

/* datasets= is how a mount keeps clear of a large catalog, so only a purge looks past it. */
static bool is_passed_over(const struct lm_sweep *sweep, const char *name)
{
    return sweep->kind != LM_SWEEP_ALL && !lm_lake_selects(sweep->request->publisher->lake, name);
}

static enum lm_code look_up(void *context, size_t index, struct lm_error *err)
{
    struct search *search = context;
    struct lookup lookup = {search->lake->catalog, search->names->pdata[index]};
    search->sweep->progress->done++;
    if (g_str_equal(lookup.name, lm_dataset_name(search->sweep->request->dataset)) ||
        is_passed_over(search->sweep, lookup.name) || (search->is_retry && !search->failed[index]))
        return LM_OK;
    g_autofree char *key = g_strdup_printf(PLACES_KEY "%" PRId64 " %s",
                                           lm_monotonic_ms() / PLACES_KEPT_MS, lookup.name);
    void **places = &search->places->pdata[index];
    enum lm_code code =
        search->sweep->kind == LM_SWEEP_EXPIRED
            ? lm_memo_get(search->lake->loader.memo, key, make_places, &lookup, places, err)
            : make_places(&lookup, places, err);
    search->failed[index] = code != LM_OK && code != LM_NOT_FOUND;
    return code == LM_CANCELLED ? code : LM_OK;
}

/* One broken table must not stop the care of all the others, but an outage must not pass for one.
 * So those that fail are tried again, once our own table has shown that the catalog answers. */
static enum lm_code look_up_all(struct search *search, struct lm_error *err)
{
    guint count = search->names->len;
    lm_task_progress_begin(search->sweep->progress, "tables", count);
    LM_TRY(lm_parallel(count, LOAD_WIDTH, look_up, search, err));
    if (!memchr(search->failed, true, count))
        return LM_OK;
    LM_SCOPED struct lm_table *ours = NULL;
    LM_TRY(lm_load_for_commit(search->sweep->request->dataset, &ours, err));
    search->is_retry = true;
    lm_task_progress_begin(search->sweep->progress, "tables", count);
    return lm_parallel(count, LOAD_WIDTH, look_up, search, err);
}

static const char *shown_name(const struct lm_sweep *sweep, const char *name)
{
    return lm_lake_selects(sweep->request->publisher->lake, name) ? name : "a hidden table";
}

static void note_unknowns(const struct search *search)
{
    bool passed_over = false;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < search->names->len; i++) {
        passed_over |= is_passed_over(search->sweep, search->names->pdata[i]);
        if (search->failed[i])
            g_ptr_array_add(names, (char *)shown_name(search->sweep, search->names->pdata[i]));
    }
    g_autofree char *brief = lm_names_in_brief(names);
    if (names->len > 0)
        lm_note(search->sweep->notes,
                "these can't be loaded, and are taken to have no files here: %s", brief);
    if (passed_over && search->sweep->kind == LM_SWEEP_ORPHANS)
        lm_note(search->sweep->notes,
                "the tables that datasets= hides are taken to have no files here");
}

enum lm_code lm_sweep_spare_table(struct lm_sweep *sweep, const struct lm_table *table,
                                  bool skips_damage, struct lm_error *err)
{
    const struct lm_metadata *metadata = table->metadata;
    lm_location_set_add(sweep->others.objects, table->metadata_location);
    for (size_t i = 0; i < metadata->previous_count; i++) {
        g_autofree char *location = lm_table_resolve(table, metadata->previous[i].location);
        lm_location_set_add(sweep->others.objects, location);
    }
    bool may_delete = true;
    if (lm_properties_read_flag(metadata->properties, "gc.enabled", &may_delete, err) != LM_OK ||
        !may_delete)
        sweep->spares_orphans = true;
    sweep->is_shared = true;
    struct lm_walk walk = {.loader = &lm_dataset_options(sweep->request->dataset)->loader,
                           .table = table,
                           .skips_damage = skips_damage};
    return lm_reachable_add(&sweep->others, &walk, err);
}

static bool is_at_home(const struct places *places, const char *directory)
{
    g_autofree char *objects = g_strconcat(places->directories[0], ".files", NULL);
    return lm_location_within(directory, places->directories[0]) || g_str_equal(directory, objects);
}

/* A nested table's own location is left alone as a whole, so only its other places count. */
static bool overlaps(const struct lm_sweep *sweep, const struct places *places, bool is_nested)
{
    for (size_t i = 0; i < G_N_ELEMENTS(places->directories); i++) {
        const char *directory = places->directories[i];
        if (is_nested && is_at_home(places, directory))
            continue;
        for (guint j = 0; j < sweep->roots->len; j++) {
            const struct lm_own_location *root = sweep->roots->pdata[j];
            if (lm_location_within(directory, root->canonical) ||
                lm_location_within(root->canonical, directory))
                return true;
        }
    }
    return false;
}

static enum lm_code consider(struct search *search, const char *name, const struct places *places,
                             struct lm_error *err)
{
    struct lm_sweep *sweep = search->sweep;
    const struct lm_own_location *root = lm_sweep_root_of(sweep, places->directories[0]);
    const char *below = root ? lm_location_below(places->directories[0], root->canonical) : NULL;
    bool is_nested = below && *below;
    if (is_nested) {
        g_autofree char *directory = lm_location_join(root->directory, below);
        lm_sweep_exclude_table(sweep, directory);
    }
    if (!overlaps(sweep, places, is_nested))
        return LM_OK;
    LM_SCOPED struct lm_table *table = NULL;
    enum lm_code code = lm_catalog_load(search->lake->catalog, name, NULL, &table, err);
    if (code == LM_NOT_FOUND)
        return LM_OK;
    if (code != LM_OK || lm_sweep_spare_table(sweep, table, false, err) != LM_OK)
        return lm_error_wrap(err, "%s shares the location, and can't be read",
                             shown_name(sweep, name));
    lm_note(sweep->notes, "%s shares the location; what it uses is kept", shown_name(sweep, name));
    return LM_OK;
}

enum lm_code lm_sweep_find_neighbours(struct lm_sweep *sweep, struct lm_error *err)
{
    const struct lm_lake_options *lake = lm_dataset_options(sweep->request->dataset);
    /* A warehouse can't register a table twice, and expiry deletes only what the table named. */
    if (sweep->kind == LM_SWEEP_EXPIRED && lm_catalog_is_directory(lake->catalog))
        return LM_OK;
    g_autoptr(GPtrArray) names = NULL;
    LM_TRY(lm_catalog_list(lake->catalog, &names, err));
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(lm_unref);
    g_ptr_array_set_size(places, (gint)names->len);
    g_autofree bool *failed = g_new0(bool, names->len + 1);
    struct search search = {sweep, lake, names, places, .failed = failed};
    lm_memo_expire(lake->loader.memo, PLACES_KEY, PLACES_KEPT_MS);
    LM_TRY(look_up_all(&search, err));
    for (guint i = 0; i < names->len; i++) {
        if (places->pdata[i])
            LM_TRY(consider(&search, names->pdata[i], places->pdata[i], err));
    }
    note_unknowns(&search);
    return LM_OK;
}
