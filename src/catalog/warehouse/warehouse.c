/* A directory of tables, on local disk or on S3. */
#include "catalog/warehouse/warehouse.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "catalog/warehouse/directory_table.h"
#include "catalog/warehouse/layout.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    TOP_LIMIT = 1000, /* one page of a listing */
    /* Resolving a path finds a table and then loads it at once. One listing serves both. */
    REUSE_MS = 20,
};

struct warehouse {
    struct lm_catalog base;
    char *root;
    struct lm_warehouse_layout layout;
    GPtrArray *top; /* some of the root's directories when mounted: where to look first */
    pthread_mutex_t lock;
    GHashTable *paths;                  /* lock; where each name was seen last */
    struct lm_metadata_listing *recent; /* lock */
    int64_t recent_ms;                  /* lock */
};

static char *recall(struct warehouse *warehouse, const char *name)
{
    LM_LOCKED(&warehouse->lock);
    return g_strdup(g_hash_table_lookup(warehouse->paths, name));
}

static void remember(struct warehouse *warehouse, const char *name, const char *path)
{
    LM_LOCKED(&warehouse->lock);
    if (path)
        lm_properties_set(warehouse->paths, name, path);
    else
        g_hash_table_remove(warehouse->paths, name);
}

static GHashTable *remembered_paths(struct warehouse *warehouse)
{
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    LM_LOCKED(&warehouse->lock);
    GHashTableIter paths;
    g_hash_table_iter_init(&paths, warehouse->paths);
    for (void *path; g_hash_table_iter_next(&paths, NULL, &path);)
        g_hash_table_add(set, g_strdup(path));
    return set;
}

static enum lm_code warehouse_list(struct lm_catalog *catalog, GPtrArray *names,
                                   struct lm_error *err)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    g_autoptr(GHashTable) trusted =
        lm_location_is_local(warehouse->root) ? NULL : remembered_paths(warehouse);
    g_autoptr(GPtrArray) tables = NULL;
    LM_TRY(lm_warehouse_discover(&warehouse->layout, "", trusted, &tables, err));

    GHashTable *paths = lm_properties_new();
    for (guint i = 0; i < tables->len; i++) {
        const char *path = tables->pdata[i];
        g_autofree char *usual = lm_warehouse_usual_name(path);
        const char *holder = g_hash_table_lookup(paths, usual);
        char *name = holder ? lm_warehouse_exact_name(path) : g_strdup(usual);
        if (holder)
            lm_log(LM_WARNING, "%s is the table in %s, so the one in %s is shown as %s", usual,
                   holder, path, name);
        lm_properties_set(paths, name, path);
        g_ptr_array_add(names, name);
    }
    LM_LOCKED(&warehouse->lock);
    g_hash_table_unref(warehouse->paths);
    warehouse->paths = paths;
    return LM_OK;
}

/* Sets listing only if path holds a table. */
static enum lm_code try_path(struct warehouse *warehouse, const char *name, const char *path,
                             struct lm_metadata_listing **listing, struct lm_error *err)
{
    g_autofree char *directory = lm_location_join(warehouse->root, path);
    g_autoptr(lm_metadata_listing) taken = NULL;
    LM_TRY(lm_directory_table_list(&warehouse->base, directory, &taken, err));
    if (lm_metadata_listing_found_table(taken))
        *listing = g_steal_pointer(&taken);
    remember(warehouse, name, *listing ? path : NULL);
    return LM_OK;
}

static enum lm_code try_candidates(struct warehouse *warehouse, const char *name,
                                   const GPtrArray *top, GHashTable *tried,
                                   struct lm_metadata_listing **listing, struct lm_error *err)
{
    g_autoptr(GPtrArray) paths = NULL;
    LM_TRY(lm_warehouse_candidates(&warehouse->layout, name, top, &paths, err));
    for (guint i = 0; i < paths->len && !*listing; i++)
        if (g_hash_table_add(tried, g_strdup(paths->pdata[i])))
            LM_TRY(try_path(warehouse, name, paths->pdata[i], listing, err));
    return LM_OK;
}

/* Gives the listing of name's directory, or LM_NOT_FOUND. */
static enum lm_code locate(struct warehouse *warehouse, const char *name,
                           struct lm_metadata_listing **listing, struct lm_error *err)
{
    g_autofree char *path = recall(warehouse, name);
    bool is_exact_name = strstr(name, "%2E") != NULL;
    if (!path && is_exact_name) {
        /* Only a listing tells which tables have lost their usual names. */
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        LM_TRY(warehouse_list(&warehouse->base, names, err));
        path = recall(warehouse, name);
    }
    if (path)
        LM_TRY(try_path(warehouse, name, path, listing, err));
    g_autoptr(GHashTable) tried = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!*listing && !is_exact_name)
        LM_TRY(try_candidates(warehouse, name, warehouse->top, tried, listing, err));
    if (!*listing && !is_exact_name)
        LM_TRY(try_candidates(warehouse, name, NULL, tried, listing, err));
    return *listing ? LM_OK : lm_catalog_no_table(name, err);
}

static enum lm_code warehouse_find(struct lm_catalog *catalog, const char *name,
                                   struct lm_error *err)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    g_autoptr(lm_metadata_listing) listing = NULL;
    LM_TRY(locate(warehouse, name, &listing, err));
    LM_LOCKED(&warehouse->lock);
    lm_metadata_listing_free(warehouse->recent);
    warehouse->recent = g_steal_pointer(&listing);
    warehouse->recent_ms = lm_monotonic_ms();
    return LM_OK;
}

static struct lm_metadata_listing *take_recent_listing(struct warehouse *warehouse,
                                                       const char *directory)
{
    g_autofree char *wanted = lm_location_join(directory, "metadata");
    LM_LOCKED(&warehouse->lock);
    bool fits = warehouse->recent && !lm_location_is_local(directory) &&
                strcmp(warehouse->recent->directory, wanted) == 0 &&
                lm_monotonic_ms() - warehouse->recent_ms <= REUSE_MS;
    return fits ? g_steal_pointer(&warehouse->recent) : NULL;
}

static enum lm_code warehouse_load(struct lm_catalog *catalog, const char *name,
                                   struct lm_table *known, struct lm_table **table,
                                   struct lm_error *err)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    g_autofree char *path = recall(warehouse, name);
    if (path) {
        g_autofree char *directory = lm_location_join(warehouse->root, path);
        g_autoptr(lm_metadata_listing) recent =
            known ? NULL : take_recent_listing(warehouse, directory);
        enum lm_code code = lm_directory_table_load(catalog, directory, recent, known, table, err);
        if (code != LM_NOT_FOUND)
            return code;
        remember(warehouse, name, NULL);
    }
    g_autoptr(lm_metadata_listing) listing = NULL;
    LM_TRY(locate(warehouse, name, &listing, err));
    g_autofree char *directory = lm_location_parent(listing->directory);
    return lm_directory_table_load(catalog, directory, listing, known, table, err);
}

static enum lm_code place(struct warehouse *warehouse, const char *name, char **path,
                          struct lm_error *err)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    LM_TRY(lm_catalog_check_levels(identifier, err));
    if (strchr(name, '='))
        return lm_fail(
            err, LM_INVALID,
            "%s would be taken for a partition directory; choose a name without =", name);
    if (g_strv_length(identifier) > LM_WAREHOUSE_DEPTH)
        return lm_fail(err, LM_INVALID, "%s has too many parts; a warehouse allows %d", name,
                       LM_WAREHOUSE_DEPTH);
    return lm_warehouse_place(&warehouse->layout, identifier, path, err);
}

static enum lm_code warehouse_check_name(struct lm_catalog *catalog, const char *name,
                                         struct lm_error *err)
{
    g_autofree char *path = NULL;
    return place((struct warehouse *)catalog, name, &path, err);
}

static enum lm_code warehouse_create(struct lm_catalog *catalog, const char *name,
                                     const struct lm_table_definition *definition,
                                     struct lm_table **draft, struct lm_error *err)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    g_autofree char *path = NULL;
    LM_TRY(place(warehouse, name, &path, err));
    g_autofree char *directory = lm_location_join(warehouse->root, path);
    return lm_catalog_draft(catalog, directory, definition, draft, err);
}

static enum lm_code warehouse_commit(struct lm_catalog *catalog, const char *name,
                                     struct lm_table *base, const struct lm_commit *commit,
                                     struct lm_table **table, struct lm_error *err)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    if (!base->draft)
        return lm_directory_table_commit(catalog, base, commit, table, err);
    /* The name may have been taken meanwhile by a table in another directory. */
    g_autoptr(lm_metadata_listing) listing = NULL;
    enum lm_code code = locate(warehouse, name, &listing, err);
    if (code == LM_OK)
        return lm_fail(err, LM_CONFLICT, "another writer created %s first", name);
    if (code != LM_NOT_FOUND)
        return code;
    LM_TRY(lm_directory_table_commit(catalog, base, commit, table, err));
    remember(warehouse, name, lm_location_below(base->root, warehouse->root));
    return LM_OK;
}

static void warehouse_clear(struct lm_catalog *catalog)
{
    struct warehouse *warehouse = (struct warehouse *)catalog;
    g_free(warehouse->root);
    g_clear_pointer(&warehouse->top, g_ptr_array_unref);
    pthread_mutex_destroy(&warehouse->lock);
    g_hash_table_unref(warehouse->paths);
    lm_metadata_listing_free(warehouse->recent);
}

static const struct lm_catalog_ops warehouse_ops = {
    .is_directory = true,
    .list = warehouse_list,
    .find = warehouse_find,
    .load = warehouse_load,
    .check_name = warehouse_check_name,
    .create = warehouse_create,
    .commit = warehouse_commit,
    .prepare = lm_directory_table_prepare,
    .finish = lm_directory_table_finish,
    .drop = lm_directory_table_drop,
    .clear = warehouse_clear,
};

static enum lm_code check_local_root(const char *root, struct lm_error *err)
{
    DIR *directory = opendir(root);
    if (directory) {
        closedir(directory);
        return LM_OK;
    }
    if (errno == ENOENT)
        return lm_fail(err, LM_NOT_FOUND,
                       "the warehouse %s does not exist; check the path, or make the directory",
                       root);
    if (errno == ENOTDIR)
        return lm_fail(err, LM_INVALID,
                       "%s is not a directory or a NAME.metadata.json file; for a SQLite catalog "
                       "write sqlite:///%s",
                       root, root);
    return lm_fail_errno(err, errno, "can't read the warehouse %s", root);
}

struct root_listings {
    struct warehouse *warehouse;
    struct lm_metadata_listing *listing; /* of the root, in case it is itself a table */
};

static enum lm_code list_root(void *context, size_t index, struct lm_error *err)
{
    struct root_listings *listings = context;
    struct warehouse *warehouse = listings->warehouse;
    if (index == 0)
        return lm_warehouse_children(&warehouse->layout, "", "", TOP_LIMIT, &warehouse->top, err);
    return lm_directory_table_list(&warehouse->base, warehouse->root, &listings->listing, err);
}

/* It would mount as an empty warehouse, and new datasets would land inside the table. */
static enum lm_code refuse_part_of_table(struct lm_store *store, const char *root,
                                         struct lm_error *err)
{
    const char *base = lm_location_base(root);
    g_autofree char *parent = lm_location_parent(root);
    bool has_parent = *parent && !g_str_has_suffix(parent, "/");
    if (!has_parent || (!g_str_equal(base, "metadata") && !g_str_equal(base, "data")))
        return LM_OK;
    g_autoptr(lm_metadata_listing) listing = NULL;
    struct lm_error ignored;
    if (lm_metadata_listing_take(store, parent, &listing, &ignored) != LM_OK ||
        !lm_metadata_listing_found_table(listing))
        return LM_OK;
    return lm_fail(err, LM_INVALID, "%s is a part of a table; mount the table, %s", root, parent);
}

static enum lm_code warn_of_guess(const char *root, const struct lm_metadata_listing *listing,
                                  struct lm_error *err)
{
    const struct lm_listed_metadata *file;
    g_autofree char *caveat = NULL;
    LM_TRY(lm_metadata_listing_choose(listing, &file, &caveat, err));
    if (caveat)
        lm_log(LM_WARNING, "%s: %s", root, caveat);
    return LM_OK;
}

enum lm_code lm_warehouse_open(const struct lm_catalog_options *options, const char *root,
                               struct lm_catalog **catalog, struct lm_error *err)
{
    struct warehouse *warehouse = lm_catalog_new(sizeof *warehouse, &warehouse_ops, options);
    *catalog = &warehouse->base;
    warehouse->root = g_strdup(root);
    warehouse->layout = (struct lm_warehouse_layout){warehouse->base.store, warehouse->root};
    warehouse->paths = lm_properties_new();
    pthread_mutex_init(&warehouse->lock, NULL);
    bool local = lm_location_is_local(root);
    if (local) {
        LM_TRY(check_local_root(root, err));
        g_ptr_array_add(warehouse->base.allowed, g_strdup(root));
    }

    struct root_listings listings = {.warehouse = warehouse};
    enum lm_code code = lm_parallel(2, local ? 1 : 2, list_root, &listings, err);
    g_autoptr(lm_metadata_listing) listing = listings.listing;
    if (code != LM_OK)
        return code;
    if (!lm_metadata_listing_found_table(listing))
        return refuse_part_of_table(options->store, root, err);
    lm_catalog_free(*catalog);
    *catalog = lm_single_table_new(options, root);
    return warn_of_guess(root, listing, err);
}
