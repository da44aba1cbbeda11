#include "catalog/pointer.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"

static bool points_at(const char *pointer, const struct lm_table *table)
{
    g_autofree char *location = pointer ? lm_location_normalize(pointer) : NULL;
    return lm_text_equal(location, table->metadata_location);
}

enum lm_code lm_pointer_load(const struct lm_catalog *catalog, const char *name,
                             const char *pointer, struct lm_table *known, struct lm_table **table,
                             struct lm_error *err)
{
    if (!pointer)
        return lm_catalog_no_table(name, err);
    if (!*pointer)
        return lm_fail(err, LM_CORRUPT,
                       "the catalog has no metadata_location for %s; register the table again",
                       name);
    if (known && points_at(pointer, known)) {
        *table = lm_ref(known);
        return LM_OK;
    }
    g_autofree char *location = lm_location_normalize(pointer);
    return lm_metadata_file_read(catalog, location, NULL, table, err);
}

enum lm_code lm_pointer_check(const char *name, const char *pointer, const struct lm_table *base,
                              struct lm_error *err)
{
    if (!pointer && !(base && base->draft))
        return lm_catalog_no_table(name, err);
    return !base || points_at(pointer, base) ? LM_OK : lm_catalog_lost_race(name, err);
}

/* Gives the file's location both normalized and as the table spells its locations. */
static enum lm_code write_next(const struct lm_table *base, const struct lm_metadata *next,
                               char **location, char **pointer, struct lm_error *err)
{
    g_autofree char *recorded = lm_table_metadata_directory(base);
    g_autofree char *directory = lm_table_resolve(base, recorded);
    g_autofree char *stem = g_strdup_printf(
        "%05" PRId64 "-%s", lm_metadata_file_next_number(base, 0), lm_uuid_random().text);
    enum lm_code code =
        lm_metadata_file_write(base->store, next, directory, stem, false, location, err);
    *pointer = lm_location_join(recorded, lm_location_base(*location));
    /* A file that nothing points at is no commit. */
    return code == LM_UNKNOWN ? (err->code = LM_IO) : code;
}

enum lm_code lm_pointer_commit(struct lm_catalog *catalog, const char *name, const char *pointer,
                               struct lm_table *base, const struct lm_commit *commit,
                               lm_pointer_swapper swap, struct lm_table **table,
                               struct lm_error *err)
{
    LM_TRY(lm_pointer_check(name, pointer, base, err));
    LM_SCOPED struct lm_metadata *next = NULL;
    LM_TRY(lm_commit_apply(commit, base, &next, err));
    g_autofree char *location = NULL;
    g_autofree char *next_pointer = NULL;
    LM_TRY(write_next(base, next, &location, &next_pointer, err));
    enum lm_code code =
        swap(&(struct lm_pointer_swap){catalog, name, base, pointer, next_pointer, next}, err);
    if (code == LM_OK) {
        *table = lm_table_new(next, base->store, location, NULL);
        lm_metadata_file_delete_old(base, *table);
    } else if (code != LM_UNKNOWN) {
        /* Someone who has only the directory might take the file for the current one. */
        struct lm_error ignored;
        lm_store_delete(base->store, location, &ignored);
    }
    return code;
}

static bool is_occupied(const char *home, const GPtrArray *taken)
{
    g_autofree char *directory = lm_location_normalize(home);
    for (guint i = 0; i < taken->len; i++) {
        g_autofree char *location = lm_location_normalize(taken->pdata[i]);
        if (lm_location_below(location, directory) || lm_text_equal(location, directory))
            return true;
    }
    return false;
}

enum lm_code lm_pointer_draft(const struct lm_catalog *catalog, const char *usual_home,
                              const GPtrArray *taken, const struct lm_table_definition *definition,
                              struct lm_table **draft, struct lm_error *err)
{
    g_autofree char *home = g_strdup(usual_home);
    for (size_t suffix = 2; is_occupied(home, taken); suffix++) {
        g_free(home);
        home = g_strdup_printf("%s-%zu", usual_home, suffix);
    }
    return lm_catalog_draft(catalog, home, definition, draft, err);
}

static bool stop_listing(void *context, const struct lm_listed *listed)
{
    (void)context;
    (void)listed;
    return false;
}

enum lm_code lm_pointer_check_warehouse(const struct lm_catalog *catalog, const char *warehouse,
                                        struct lm_error *err)
{
    g_autofree char *location = warehouse ? lm_location_normalize(warehouse) : NULL;
    if (!location || lm_location_is_local(location))
        return LM_OK;
    if (lm_location_is_s3(location))
        return lm_store_list(catalog->store, location, "", stop_listing, NULL, err);
    return lm_fail(err, LM_INVALID,
                   "warehouse=%s is neither an absolute directory nor s3://BUCKET/PREFIX",
                   warehouse);
}

enum lm_code lm_pointer_check_keys(const struct lm_catalog *catalog, const GPtrArray *locations,
                                   struct lm_error *err)
{
    g_autofree char *sample = NULL;
    for (guint i = 0; i < locations->len; i++) {
        g_autofree char *location = lm_location_normalize(locations->pdata[i]);
        if (lm_location_is_local(location))
            return LM_OK;
        if (!sample && lm_location_is_s3(location))
            sample = g_steal_pointer(&location);
    }
    if (!sample || lm_store_list(catalog->store, sample, "", stop_listing, NULL, err) == LM_OK)
        return LM_OK;
    /* Good keys may be meant for other tables than this one. */
    bool of_this_table = strstr(err->text, "AccessDenied") || strstr(err->text, "NoSuchBucket");
    return of_this_table ? LM_OK : err->code;
}
