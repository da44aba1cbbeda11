#include "catalog/warehouse/directory_table.h"

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

enum lm_code lm_directory_table_list(const struct lm_catalog *catalog, const char *directory,
                                     struct lm_metadata_listing **listing, struct lm_error *err)
{
    LM_SCOPED struct lm_store *store = lm_catalog_confine(catalog, directory);
    return lm_metadata_listing_take(store, directory, listing, err);
}

static bool is_state(const struct lm_table *table, const char *location, const char *version,
                     const char *caveat)
{
    return table && *version && lm_text_equal(table->metadata_location, location) &&
           lm_text_equal(table->version, version) && lm_text_equal(table->caveat, caveat);
}

static enum lm_code read_file(const struct lm_catalog *catalog, const char *directory,
                              const struct lm_metadata_listing *listing,
                              const struct lm_listed_metadata *file, const char *caveat,
                              struct lm_table **table, struct lm_error *err)
{
    g_autofree char *location = lm_location_join(listing->directory, file->name);
    LM_TRY(lm_metadata_file_read(catalog, location, directory, table, err));
    (*table)->caveat = g_strdup(caveat);
    if ((*table)->read_only)
        return LM_OK;
    if (file->naming != LM_NAMED_VERSION)
        (*table)->read_only = g_strdup_printf(
            "%s belongs to a catalog, which would not see a commit made here; mount that catalog "
            "to publish",
            location);
    else
        (*table)->read_only = g_strdup(caveat);
    return LM_OK;
}

/* A table made again in place may stand among the higher versions of the one before it. Then a gap
 * parts the two, and the hint leads to the new one. */
static enum lm_code prefer_hinted_table(const struct lm_catalog *catalog, const char *directory,
                                        const struct lm_metadata_listing *listing,
                                        const struct lm_listed_metadata *highest,
                                        struct lm_table **table, struct lm_error *err)
{
    const struct lm_listed_metadata *end = lm_metadata_listing_end_of_hinted_run(listing);
    if (highest->naming != LM_NAMED_VERSION || !end || end->number == highest->number)
        return LM_OK;
    g_autofree char *caveat =
        g_strdup_printf("%s is a guess: " LM_VERSION_HINT " leads to it, but %s is of another "
                        "table; remove the files of the one that was dropped",
                        end->name, highest->name);
    LM_SCOPED struct lm_table *hinted = NULL;
    enum lm_code code = read_file(catalog, directory, listing, end, caveat, &hinted, err);
    if (code != LM_OK)
        return code == LM_CORRUPT ? LM_OK : code;
    if (!lm_text_equal(hinted->metadata->uuid, (*table)->metadata->uuid)) {
        lm_unref(*table);
        *table = g_steal_pointer(&hinted);
    }
    return LM_OK;
}

static enum lm_code load_listed(const struct lm_catalog *catalog, const char *directory,
                                const struct lm_metadata_listing *listing, struct lm_table *known,
                                struct lm_table **table, struct lm_error *err)
{
    if (!lm_metadata_listing_found_table(listing))
        return lm_fail(err, LM_NOT_FOUND, "there is no table at %s", directory);
    const struct lm_listed_metadata *file;
    g_autofree char *caveat = NULL;
    LM_TRY(lm_metadata_listing_choose(listing, &file, &caveat, err));
    g_autofree char *location = lm_location_join(listing->directory, file->name);
    if (is_state(known, location, file->info.version, caveat)) {
        *table = lm_ref(known);
        return LM_OK;
    }
    LM_SCOPED struct lm_table *loaded = NULL;
    LM_TRY(read_file(catalog, directory, listing, file, caveat, &loaded, err));
    LM_TRY(prefer_hinted_table(catalog, directory, listing, file, &loaded, err));
    if (loaded->caveat && !(known && known->caveat))
        lm_log(LM_WARNING, "%s: %s", directory, loaded->caveat);
    *table = g_steal_pointer(&loaded);
    return LM_OK;
}

static bool lives_in(const struct lm_table *table, const char *directory)
{
    g_autofree char *home = lm_metadata_file_home(table->metadata_location);
    return lm_text_equal(home, directory);
}

enum lm_code lm_directory_table_load(const struct lm_catalog *catalog, const char *directory,
                                     const struct lm_metadata_listing *listing,
                                     struct lm_table *known, struct lm_table **table,
                                     struct lm_error *err)
{
    if (listing)
        return load_listed(catalog, directory, listing, known, table, err);
    if (known && !known->caveat && lives_in(known, directory)) {
        bool current;
        LM_TRY(lm_metadata_listing_is_current(known->store, known->metadata_location,
                                              known->version, &current, err));
        if (current) {
            *table = lm_ref(known);
            return LM_OK;
        }
    }
    g_autoptr(lm_metadata_listing) taken = NULL;
    LM_TRY(lm_directory_table_list(catalog, directory, &taken, err));
    return load_listed(catalog, directory, taken, known, table, err);
}
