/* Chooses the backend for a source, and makes the checks that all of them share. */
#include "lakemount/catalog/catalog.h"

#include <limits.h>
#include <string.h>

#include "catalog/metadata_file.h"
#include "catalog/sql/database.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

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

static enum lm_code open_location(const struct lm_catalog_options *options, const char *source,
                                  struct lm_catalog **catalog, struct lm_error *err)
{
    g_autofree char *location =
        lm_location_is_local(source) ? g_canonicalize_filename(source, "/") : g_strdup(source);
    size_t length = strlen(location);
    while (length > strlen("s3://") && location[length - 1] == '/')
        location[--length] = '\0';
    if (lm_metadata_file_stem(lm_location_base(location)))
        return lm_static_catalog_open(options, location, catalog, err);
    return lm_warehouse_open(options, location, catalog, err);
}

static enum lm_code open_backend(const struct lm_catalog_options *options,
                                 struct lm_catalog **catalog, struct lm_error *err)
{
    g_autofree char *source = lm_location_normalize(options->source);
    if (lm_location_is_local(source) || lm_location_is_s3(source))
        return open_location(options, source, catalog, err);
    const char *scheme = g_uri_peek_scheme(source);
    if (lm_text_equal(scheme, "http") || lm_text_equal(scheme, "https"))
        return lm_rest_catalog_open(options, catalog, err);
    if (lm_database_knows(source))
        return lm_sql_catalog_open(options, catalog, err);
    g_autofree char *shown = lm_location_redact(options->source);
    return lm_fail(err, LM_INVALID,
                   "%s is not a source that lakemount knows; give a directory, s3://BUCKET/PREFIX, "
                   "a metadata file, http(s)://HOST, sqlite:///FILE or postgresql://HOST/DATABASE",
                   shown);
}

enum lm_code lm_catalog_open(const struct lm_catalog_options *options, struct lm_catalog **catalog,
                             struct lm_error *err)
{
    struct lm_catalog *opened = NULL;
    if (open_backend(options, &opened, err) != LM_OK) {
        lm_catalog_free(opened);
        return err->code;
    }
    *catalog = opened;
    return LM_OK;
}

enum lm_code lm_catalog_no_table(const char *name, struct lm_error *err)
{
    return lm_fail(err, LM_NOT_FOUND, "there is no table %s", name);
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
    return catalog->ops->load(catalog, name, known && !known->draft ? known : NULL, table, err);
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
