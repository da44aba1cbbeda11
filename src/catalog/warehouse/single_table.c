/* Sources that are one table: its directory, or one of its metadata files. */
#include <string.h>

#include "catalog/warehouse/directory_table.h"
#include "catalog/warehouse/warehouse.h"
#include "lakemount/base/location.h"

struct single {
    struct lm_catalog base;
    char *name;
    char *directory;
    struct lm_table *fixed; /* NULL if the directory is followed */
};

static enum lm_code single_list(struct lm_catalog *catalog, GPtrArray *names, struct lm_error *err)
{
    (void)err;
    g_ptr_array_add(names, g_strdup(((struct single *)catalog)->name));
    return LM_OK;
}

static enum lm_code single_find(struct lm_catalog *catalog, const char *name, struct lm_error *err)
{
    const struct single *single = (struct single *)catalog;
    return strcmp(name, single->name) == 0 ? LM_OK : lm_catalog_no_table(name, err);
}

static enum lm_code single_load(struct lm_catalog *catalog, const char *name,
                                struct lm_table *known, struct lm_table **table,
                                struct lm_error *err)
{
    const struct single *single = (struct single *)catalog;
    LM_TRY(single_find(catalog, name, err));
    if (!single->fixed)
        return lm_directory_table_load(catalog, single->directory, NULL, known, table, err);
    *table = lm_ref(single->fixed);
    return LM_OK;
}

static enum lm_code single_commit(struct lm_catalog *catalog, const char *name,
                                  struct lm_table *base, const struct lm_commit *commit,
                                  struct lm_table **table, struct lm_error *err)
{
    LM_TRY(single_find(catalog, name, err));
    return lm_directory_table_commit(catalog, base, commit, table, err);
}

static enum lm_code single_drop(struct lm_catalog *catalog, const char *name, struct lm_table *base,
                                struct lm_error *err)
{
    LM_TRY(single_find(catalog, name, err));
    return lm_directory_table_drop(catalog, name, base, err);
}

static void single_clear(struct lm_catalog *catalog)
{
    struct single *single = (struct single *)catalog;
    g_free(single->name);
    g_free(single->directory);
    lm_unref(single->fixed);
}

static const struct lm_catalog_ops single_ops = {
    .is_directory = true,
    .list = single_list,
    .find = single_find,
    .load = single_load,
    .commit = single_commit,
    .prepare = lm_directory_table_prepare,
    .finish = lm_directory_table_finish,
    .drop = single_drop,
    .clear = single_clear,
};

struct lm_catalog *lm_single_table_new(const struct lm_catalog_options *options, const char *root)
{
    struct single *single = lm_catalog_new(sizeof *single, &single_ops, options);
    single->directory = g_strdup(root);
    single->name = lm_identifier_of_directory(lm_location_base(root));
    return &single->base;
}

enum lm_code lm_single_file_open(const struct lm_catalog_options *options, const char *file,
                                 struct lm_catalog **catalog, struct lm_error *err)
{
    g_autofree char *home = lm_metadata_file_home(file);
    *catalog = lm_single_table_new(options, home);
    struct single *single = (struct single *)*catalog;
    LM_TRY(lm_metadata_file_read(*catalog, file, NULL, &single->fixed, err));
    g_free(single->fixed->read_only);
    single->fixed->read_only = g_strdup(
        "the source is one metadata file; mount the table's warehouse or catalog to publish");
    return LM_OK;
}
