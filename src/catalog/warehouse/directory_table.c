#include "catalog/warehouse/directory_table.h"

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

enum {
    MAX_SUSPECTS = 4
};

enum lm_code lm_directory_table_list(const struct lm_catalog *catalog, const char *directory,
                                     struct lm_metadata_listing **listing, struct lm_error *err)
{
    LM_SCOPED struct lm_store *store = lm_catalog_confine(catalog, directory);
    return lm_metadata_listing_take(store, directory, listing, err);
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

/* The few files that would belong to a second table, if the directory holds one: the last to be
 * written, one that a lagging hint names, and the lowest that table's own log does not list. The
 * last works where copying has lost the files' times. */
static GPtrArray *find_suspects(const struct lm_metadata_listing *listing,
                                const struct lm_listed_metadata *chosen,
                                const struct lm_table *table)
{
    GPtrArray *suspects = g_ptr_array_new();
    const struct lm_listed_metadata *newest = chosen;
    int64_t hinted = lm_metadata_listing_hinted_number(listing), lowest = INT64_MAX;
    g_autoptr(GList) files = lm_metadata_listing_sorted(listing);
    for (const GList *link = files; link; link = link->next) {
        struct lm_listed_metadata *file = link->data;
        if (file->info.mtime_ms > newest->info.mtime_ms)
            newest = file;
        if (file == chosen || suspects->len == MAX_SUSPECTS)
            continue;
        if (file->naming == LM_NAMED_CATALOG && file->number <= lowest &&
            !lm_metadata_previous_file(table->metadata, file->name)) {
            lowest = file->number;
            g_ptr_array_add(suspects, file);
        } else if (file->naming == LM_NAMED_VERSION && file->number == hinted &&
                   file->info.mtime_ms >= chosen->info.mtime_ms) {
            g_ptr_array_add(suspects, file);
        }
    }
    if (newest != chosen && !g_ptr_array_find(suspects, newest, NULL))
        g_ptr_array_add(suspects, (void *)newest);
    return suspects;
}

/* Numbers order only the files of one table. A second table that was changed later is an error,
 * since the numbers would choose the dropped one; an earlier one is a caveat. */
static enum lm_code check_for_second_table(const struct lm_metadata_listing *listing,
                                           const struct lm_listed_metadata *chosen,
                                           struct lm_table *table, struct lm_error *err)
{
    const char *uuid = table->metadata->uuid;
    g_autoptr(GPtrArray) suspects = find_suspects(listing, chosen, table);
    for (guint i = 0; uuid && i < suspects->len; i++) {
        const struct lm_listed_metadata *file = suspects->pdata[i];
        g_autofree char *location = lm_location_join(listing->directory, file->name);
        LM_SCOPED struct lm_metadata *other = NULL;
        enum lm_code code = lm_metadata_file_parse(table->store, location, &other, NULL, err);
        if (code == LM_IO || code == LM_CANCELLED)
            return code;
        if (code != LM_OK || !other->uuid || g_ascii_strcasecmp(other->uuid, uuid) == 0)
            continue;
        g_autofree char *both =
            g_strdup_printf("the files of two tables are in one directory: %s has the uuid %.40s, "
                            "and %s has %.40s",
                            chosen->name, uuid, file->name, other->uuid);
        if (other->last_updated_ms >= table->metadata->last_updated_ms)
            return lm_fail(
                err, LM_CORRUPT,
                "%s: %s; mount the table's catalog or the right metadata file, or remove "
                "the files of the one that was dropped",
                listing->directory, both);
        g_free(table->caveat);
        table->caveat = g_strdup_printf("%s; showing the first, which is newer, as a guess", both);
        table->read_only = table->read_only ?: g_strdup(table->caveat);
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
    g_autofree char *version = lm_metadata_listing_version(listing, file, caveat != NULL);
    if (known && version && lm_text_equal(known->metadata_location, location) &&
        lm_text_equal(known->version, version)) {
        *table = lm_ref(known);
        return LM_OK;
    }
    LM_SCOPED struct lm_table *loaded = NULL;
    LM_TRY(read_file(catalog, directory, listing, file, caveat, &loaded, err));
    LM_TRY(prefer_hinted_table(catalog, directory, listing, file, &loaded, err));
    if (lm_text_equal(loaded->metadata_location, location))
        LM_TRY(check_for_second_table(listing, file, loaded, err));
    g_free(loaded->version);
    loaded->version = g_steal_pointer(&version);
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
