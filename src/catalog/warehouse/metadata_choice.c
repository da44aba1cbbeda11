/* Decides from a listing which metadata file is current. */
#include <inttypes.h>
#include <string.h>

#include "catalog/warehouse/metadata_listing.h"

#define REMEDY "mount the table's catalog, or the right metadata file"

/* Any file of that naming and number but except. */
static const struct lm_listed_metadata *find_numbered(const struct lm_metadata_listing *listing,
                                                      enum lm_naming naming, int64_t number,
                                                      const struct lm_listed_metadata *except)
{
    GHashTableIter files;
    g_hash_table_iter_init(&files, listing->files);
    for (void *value; g_hash_table_iter_next(&files, NULL, &value);) {
        const struct lm_listed_metadata *file = value;
        if (file->naming == naming && file->number == number && file != except)
            return file;
    }
    return NULL;
}

static const struct lm_listed_metadata *find_hinted_stem(const struct lm_metadata_listing *listing)
{
    GHashTableIter files;
    g_hash_table_iter_init(&files, listing->files);
    for (void *value; listing->hint && g_hash_table_iter_next(&files, NULL, &value);) {
        const struct lm_listed_metadata *file = value;
        g_autofree char *stem = g_strndup(file->name, lm_metadata_file_stem(file->name));
        if (strcmp(stem, listing->hint) == 0 || (*stem == 'v' && !strcmp(stem + 1, listing->hint)))
            return file;
    }
    return NULL;
}

const struct lm_listed_metadata *
lm_metadata_listing_highest(const struct lm_metadata_listing *listing, enum lm_naming naming)
{
    const struct lm_listed_metadata *highest = NULL;
    GHashTableIter files;
    g_hash_table_iter_init(&files, listing->files);
    for (void *value; g_hash_table_iter_next(&files, NULL, &value);) {
        const struct lm_listed_metadata *file = value;
        if (file->naming == naming && (!highest || file->number > highest->number))
            highest = file;
    }
    return highest;
}

const struct lm_listed_metadata *
lm_metadata_listing_end_of_hinted_run(const struct lm_metadata_listing *listing)
{
    g_autoptr(GHashTable) by_number = g_hash_table_new(g_int64_hash, g_int64_equal);
    GHashTableIter files;
    g_hash_table_iter_init(&files, listing->files);
    for (void *value; g_hash_table_iter_next(&files, NULL, &value);) {
        struct lm_listed_metadata *file = value;
        if (file->naming == LM_NAMED_VERSION)
            g_hash_table_insert(by_number, &file->number, file);
    }
    const struct lm_listed_metadata *end = NULL;
    for (int64_t n = lm_metadata_listing_hinted_number(listing);
         g_hash_table_contains(by_number, &n); n++)
        end = g_hash_table_lookup(by_number, &n);
    return end;
}

static int lowest_first(const void *a, const void *b)
{
    const struct lm_listed_metadata *first = a, *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

GList *lm_metadata_listing_sorted(const struct lm_metadata_listing *listing)
{
    return g_list_sort(g_hash_table_get_values(listing->files), lowest_first);
}

static enum lm_code refuse_tie(const struct lm_metadata_listing *listing,
                               const struct lm_listed_metadata *file, struct lm_error *err)
{
    const struct lm_listed_metadata *twin =
        find_numbered(listing, file->naming, file->number, file);
    if (!twin)
        return LM_OK;
    bool in_order = strcmp(file->name, twin->name) < 0;
    return lm_fail(err, LM_CORRUPT, "%s holds both %s and %s, and either may be current; " REMEDY,
                   listing->directory, (in_order ? file : twin)->name,
                   (in_order ? twin : file)->name);
}

static char *stale_hint_caveat(const struct lm_listed_metadata *hinted,
                               const struct lm_listed_metadata *highest)
{
    if (!highest || highest->number <= hinted->number)
        return NULL;
    return g_strdup_printf("showing %s, which " LM_VERSION_HINT " names, but %s may be newer; "
                           "mount the table's catalog to be sure",
                           hinted->name, highest->name);
}

static enum lm_code choose_without_versions(const struct lm_metadata_listing *listing,
                                            const struct lm_listed_metadata **file, char **caveat,
                                            struct lm_error *err)
{
    const struct lm_listed_metadata *highest =
        lm_metadata_listing_highest(listing, LM_NAMED_CATALOG);
    *file =
        find_numbered(listing, LM_NAMED_CATALOG, lm_metadata_listing_hinted_number(listing), NULL);
    if (*file) {
        LM_TRY(refuse_tie(listing, *file, err));
        *caveat = stale_hint_caveat(*file, highest);
        return LM_OK;
    }
    *file = highest ? highest : lm_metadata_listing_highest(listing, LM_NAMED_OTHERWISE);
    if (!*file)
        return lm_fail(err, LM_CORRUPT,
                       "%s has a " LM_VERSION_HINT " but no metadata file; restore the file, or "
                       "remove the hint",
                       listing->directory);
    LM_TRY(refuse_tie(listing, *file, err));
    *caveat = g_strdup_printf("%s is a guess: it is the %s metadata file, but may be a commit that "
                              "lost; mount the table's catalog to be sure",
                              (*file)->name, highest ? "highest" : "only");
    return LM_OK;
}

enum lm_code lm_metadata_listing_choose(const struct lm_metadata_listing *listing,
                                        const struct lm_listed_metadata **file, char **caveat,
                                        struct lm_error *err)
{
    *caveat = NULL;
    const struct lm_listed_metadata *foreign =
        lm_metadata_listing_highest(listing, LM_NAMED_CATALOG);
    *file = find_hinted_stem(listing);
    if (*file && (*file)->naming != LM_NAMED_VERSION) {
        *caveat = stale_hint_caveat(*file, foreign);
        return LM_OK;
    }
    *file = lm_metadata_listing_highest(listing, LM_NAMED_VERSION);
    if (!*file)
        return choose_without_versions(listing, file, caveat, err);
    LM_TRY(refuse_tie(listing, *file, err));
    if (foreign)
        *caveat = g_strdup_printf("%s is a guess: a catalog has written %s beside it, so the "
                                  "history has forked; mount that catalog to see its side",
                                  (*file)->name, foreign->name);
    return LM_OK;
}
