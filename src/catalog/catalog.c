/* The checks that every kind of catalog shares, before the call to its backend. */
#include "lakemount/catalog/catalog.h"

#include <limits.h>
#include <string.h>

#include "catalog/backend.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"

enum {
    LOAD_ATTEMPTS = 3
};

void *lm_catalog_new(size_t size, const struct lm_catalog_ops *ops,
                     const struct lm_catalog_options *options)
{
    struct lm_catalog *catalog = g_malloc0(size);
    catalog->ops = ops;
    catalog->store = lm_ref(options->store);
    catalog->allowed = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *path = options->allowed_paths; path && *path; path++)
        g_ptr_array_add(catalog->allowed, g_strdup(*path));
    const char *warehouse = lm_properties_get(options->properties, "warehouse");
    g_autofree char *directory = lm_location_normalize(warehouse ? warehouse : "");
    if (lm_location_is_local(directory))
        g_ptr_array_add(catalog->allowed, g_steal_pointer(&directory));
    return catalog;
}

void lm_catalog_free(struct lm_catalog *catalog)
{
    if (!catalog)
        return;
    catalog->ops->clear(catalog);
    lm_unref(catalog->store);
    g_ptr_array_unref(catalog->allowed);
    g_free(catalog);
}

enum lm_code lm_catalog_no_table(const char *name, struct lm_error *err)
{
    return lm_fail(err, LM_NOT_FOUND, "there is no table %s", name);
}

enum lm_code lm_catalog_lost_race(const char *table, struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT, "another writer committed to %s first", table);
}

enum lm_code lm_catalog_check_qualified(const char *name, struct lm_error *err)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    if (!identifier[1])
        return lm_fail(err, LM_INVALID, "%s has no namespace; use NAMESPACE.%s", name, name);
    return lm_catalog_check_levels(identifier, err);
}

enum lm_code lm_catalog_check_levels(char *const *identifier, struct lm_error *err)
{
    /* Engines cut a location at "?" or "#". */
    for (char *const *level = identifier; *level; level++) {
        g_autofree char *escaped = lm_identifier_escape(*level);
        if (strpbrk(escaped, "%?#"))
            return lm_fail(err, LM_INVALID,
                           "\"%s\" can't be part of a new table's location; choose a name without "
                           "%%, ? or #",
                           escaped);
    }
    return LM_OK;
}

static bool is_name(const char *name)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    return identifier && strlen(name) <= NAME_MAX;
}

enum lm_code lm_catalog_list(struct lm_catalog *catalog, GPtrArray **names, struct lm_error *err)
{
    g_autoptr(GPtrArray) listed = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(catalog->ops->list(catalog, listed, err));
    for (guint i = listed->len; i-- > 0;) {
        const char *name = listed->pdata[i];
        if (strlen(name) > NAME_MAX) {
            lm_log(LM_WARNING,
                   "the table %s is not shown, as its name is over %d bytes; rename it, or mount "
                   "its location",
                   name, NAME_MAX);
            g_ptr_array_remove_index(listed, i);
        }
    }
    *names = g_steal_pointer(&listed);
    return LM_OK;
}

enum lm_code lm_catalog_find(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    return is_name(name) ? catalog->ops->find(catalog, name, err) : lm_catalog_no_table(name, err);
}

enum lm_code lm_catalog_load(struct lm_catalog *catalog, const char *name, struct lm_table *known,
                             struct lm_table **table, struct lm_error *err)
{
    if (!is_name(name))
        return lm_catalog_no_table(name, err);
    /* Other writers may delete a metadata file between our learning its name and reading it. */
    for (int i = 0; i < LOAD_ATTEMPTS; i++) {
        enum lm_code code =
            catalog->ops->load(catalog, name, known && !known->draft ? known : NULL, table, err);
        if (code != LM_CONFLICT)
            return code;
    }
    return err->code = LM_IO;
}

static enum lm_code check_any_new_name(const struct lm_catalog *catalog, const char *name,
                                       struct lm_error *err)
{
    if (!catalog->ops->check_name)
        return lm_fail(err, LM_READ_ONLY,
                       "the source is a single table; mount its warehouse or catalog to create %s",
                       name);
    if (!is_name(name))
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not a dataset name; use NAMESPACE.TABLE, in at most %d bytes, "
                       "with no empty part, control character or %%",
                       name, NAME_MAX);
    return LM_OK;
}

enum lm_code lm_catalog_check_name(struct lm_catalog *catalog, const char *name,
                                   struct lm_error *err)
{
    LM_TRY(check_any_new_name(catalog, name, err));
    return catalog->ops->check_name(catalog, name, err);
}

enum lm_code lm_catalog_create(struct lm_catalog *catalog, const char *name,
                               const struct lm_table_definition *definition,
                               struct lm_table **draft, struct lm_error *err)
{
    LM_TRY(check_any_new_name(catalog, name, err));
    return catalog->ops->create(catalog, name, definition, draft, err);
}

enum lm_code lm_catalog_commit(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                               const struct lm_commit *commit, struct lm_table **table,
                               struct lm_error *err)
{
    if (base->read_only)
        return lm_fail(err, LM_READ_ONLY, "%s", base->read_only);
    if (!is_name(name))
        return lm_catalog_no_table(name, err);
    return catalog->ops->commit(catalog, name, base, commit, table, err);
}

enum lm_code lm_catalog_prepare(struct lm_catalog *catalog, const struct lm_table *base,
                                struct lm_error *err)
{
    return catalog->ops->prepare && !base->read_only ? catalog->ops->prepare(base, err) : LM_OK;
}

void lm_catalog_finish(struct lm_catalog *catalog, const struct lm_table *table)
{
    if (catalog->ops->finish && !table->read_only)
        catalog->ops->finish(table);
}

bool lm_catalog_is_directory(const struct lm_catalog *catalog)
{
    return catalog->ops->is_directory;
}

enum lm_code lm_catalog_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                             struct lm_error *err)
{
    if (!is_name(name) || (base && base->draft))
        return lm_catalog_no_table(name, err);
    return catalog->ops->drop(catalog, name, base, err);
}

enum lm_code lm_catalog_rename(struct lm_catalog *catalog, const char *name, const char *new_name,
                               struct lm_error *err)
{
    if (!catalog->ops->rename)
        return lm_fail(err, LM_UNSUPPORTED,
                       "without a catalog a table's name is its directory, so %s can't be renamed; "
                       "publish it under the new name, and drop it",
                       name);
    LM_TRY(check_any_new_name(catalog, new_name, err));
    LM_TRY(lm_catalog_check_qualified(new_name, err));
    LM_TRY(lm_catalog_find(catalog, name, err));
    enum lm_code code = lm_catalog_find(catalog, new_name, err);
    if (code == LM_NOT_FOUND)
        code = catalog->ops->rename(catalog, name, new_name, err);
    else if (code == LM_OK)
        code = LM_EXISTS;
    if (code == LM_EXISTS)
        return lm_fail(err, code, "the name %s is taken; choose another", new_name);
    return code;
}
