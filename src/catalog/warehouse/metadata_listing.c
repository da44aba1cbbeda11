/* Lists a table's metadata files in few round trips. Unlike asking for one name after another, a
 * listing finds every gzip spelling and steps over gaps. */
#include "catalog/warehouse/metadata_listing.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    HINT_LIMIT = 4096,
    LISTING_PAGE = 1000, /* of an S3 listing */
    VERSION_BLOCK = 100, /* versions whose numbers differ only in the last two digits */
    BLOCKS_TO_TRY = 4,   /* beyond that the hint is so stale that listing everything is faster */
};

static void free_file(void *file)
{
    g_free(((struct lm_listed_metadata *)file)->name);
    g_free(file);
}

static struct lm_metadata_listing *listing_new(const char *table_directory)
{
    struct lm_metadata_listing *listing = g_new0(struct lm_metadata_listing, 1);
    listing->directory = lm_location_join(table_directory, "metadata");
    listing->files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file);
    return listing;
}

void lm_metadata_listing_free(struct lm_metadata_listing *listing)
{
    if (!listing)
        return;
    g_free(listing->directory);
    g_free(listing->hint);
    g_hash_table_unref(listing->files);
    g_free(listing);
}

/* People write a number, a stem, a file name or a whole location. */
static char *parse_hint(char *text)
{
    if (g_str_has_prefix(text, "\xef\xbb\xbf"))
        text += 3;
    const char *name = lm_location_base(g_strstrip(text));
    size_t stem = lm_metadata_file_stem(name);
    return *name ? g_strndup(name, stem ? stem : strlen(name)) : NULL;
}

static enum lm_code read_hint(struct lm_store *store, struct lm_metadata_listing *listing,
                              struct lm_error *err)
{
    g_autofree char *location = lm_location_join(listing->directory, LM_VERSION_HINT);
    g_autoptr(GString) text = NULL;
    enum lm_code code = lm_store_get(store, location, HINT_LIMIT, &text, NULL, err);
    if (code == LM_OK)
        listing->hint = parse_hint(text->str);
    return code == LM_NOT_FOUND || code == LM_CORRUPT ? LM_OK : code;
}

int64_t lm_metadata_listing_hinted_number(const struct lm_metadata_listing *listing)
{
    int64_t number;
    const char *hint = listing->hint;
    bool is_number = hint && strlen(hint) <= LM_VERSION_DIGITS &&
                     lm_parse_int64(hint + (hint[0] == 'v'), &number) && number >= 0;
    return is_number ? number : -1;
}

struct query {
    struct lm_store *store;
    struct lm_metadata_listing *listing;
    const char *prefix;
    size_t limit; /* of entries; 0 for none */
    size_t count;
};

static bool note_file(void *context, const struct lm_listed *listed)
{
    struct query *query = context;
    struct lm_listed_metadata file = {.info = listed->info};
    if (!listed->is_directory &&
        lm_metadata_file_classify(listed->name, &file.naming, &file.number)) {
        file.name = g_strdup(listed->name);
        g_hash_table_replace(query->listing->files, file.name, g_memdup2(&file, sizeof file));
    }
    return ++query->count != query->limit;
}

static enum lm_code run_query(struct query *query, struct lm_error *err)
{
    return lm_store_list(query->store, query->listing->directory, query->prefix, note_file, query,
                         err);
}

static enum lm_code list_all(struct lm_store *store, struct lm_metadata_listing *listing,
                             const char *prefix, struct lm_error *err)
{
    return run_query(&(struct query){.store = store, .listing = listing, .prefix = prefix}, err);
}

/* Threads pay only where requests have latency. */
static size_t width_for(const char *location, size_t requests)
{
    return lm_location_is_local(location) ? 1 : requests;
}

static enum lm_code list_or_read_hint(void *context, size_t index, struct lm_error *err)
{
    struct query *query = context;
    return index == 0 ? run_query(query, err) : read_hint(query->store, query->listing, err);
}

static int64_t highest_version(const struct lm_metadata_listing *listing)
{
    const struct lm_listed_metadata *file = lm_metadata_listing_highest(listing, LM_NAMED_VERSION);
    return file ? file->number : -1;
}

static char *block_prefix(int64_t number)
{
    return number < VERSION_BLOCK ? g_strdup("v")
                                  : g_strdup_printf("v%" PRId64, number / VERSION_BLOCK);
}

/* Probes upward from a version that should exist, a block of versions a request. */
static enum lm_code list_upward(struct lm_store *store, struct lm_metadata_listing *listing,
                                int64_t start, struct lm_error *err)
{
    int64_t next = start;
    for (int i = 0; i < BLOCKS_TO_TRY && next >= VERSION_BLOCK; i++) {
        g_autofree char *prefix = block_prefix(next);
        LM_TRY(list_all(store, listing, prefix, err));
        int64_t highest = highest_version(listing);
        if (highest < start)
            break;
        if ((highest + 1) / VERSION_BLOCK == next / VERSION_BLOCK)
            return LM_OK;
        next = highest + 1;
    }
    return list_all(store, listing, "v", err);
}

/* Completes a listing that has seen only the first page of the directory. */
static enum lm_code list_large_directory(struct lm_store *store,
                                         struct lm_metadata_listing *listing, struct lm_error *err)
{
    int64_t hinted = lm_metadata_listing_hinted_number(listing);
    if (!listing->hint || hinted >= 0) {
        LM_TRY(list_upward(store, listing, hinted, err));
        if (highest_version(listing) >= 0)
            return LM_OK;
    }
    return list_all(store, listing, "", err);
}

enum lm_code lm_metadata_listing_take(struct lm_store *store, const char *table_directory,
                                      struct lm_metadata_listing **listing, struct lm_error *err)
{
    g_autoptr(lm_metadata_listing) taken = listing_new(table_directory);
    struct query query = {.store = store,
                          .listing = taken,
                          .prefix = "",
                          .limit = lm_location_is_local(table_directory) ? 0 : LISTING_PAGE};
    LM_TRY(lm_parallel(2, width_for(table_directory, 2), list_or_read_hint, &query, err));
    if (query.limit && query.count >= query.limit)
        LM_TRY(list_large_directory(store, taken, err));
    else if (taken->hint && g_hash_table_size(taken->files) == 0)
        LM_TRY(list_all(store, taken, "", err)); /* a first commit fell between the two requests */
    *listing = g_steal_pointer(&taken);
    return LM_OK;
}

enum lm_code lm_metadata_listing_take_all(struct lm_store *store, const char *table_directory,
                                          struct lm_metadata_listing **listing,
                                          struct lm_error *err)
{
    g_autoptr(lm_metadata_listing) taken = listing_new(table_directory);
    LM_TRY(list_all(store, taken, "", err));
    *listing = g_steal_pointer(&taken);
    return LM_OK;
}

enum lm_code lm_metadata_listing_take_from(struct lm_store *store, const char *table_directory,
                                           int64_t number, struct lm_metadata_listing **listing,
                                           struct lm_error *err)
{
    g_autoptr(lm_metadata_listing) taken = listing_new(table_directory);
    bool in_blocks = number >= VERSION_BLOCK && !lm_location_is_local(table_directory);
    g_autofree char *prefix = block_prefix(in_blocks ? number : 0);
    struct query query = {.store = store, .listing = taken, .prefix = prefix};
    LM_TRY(lm_parallel(2, width_for(table_directory, 2), list_or_read_hint, &query, err));
    int64_t next = MAX(highest_version(taken) + 1, lm_metadata_listing_hinted_number(taken));
    if (in_blocks && next / VERSION_BLOCK != number / VERSION_BLOCK)
        LM_TRY(list_upward(store, taken,
                           MAX(highest_version(taken), lm_metadata_listing_hinted_number(taken)),
                           err));
    *listing = g_steal_pointer(&taken);
    return LM_OK;
}

char *lm_metadata_listing_version(const struct lm_metadata_listing *listing,
                                  const struct lm_listed_metadata *file, bool in_doubt)
{
    if (!*file->info.version)
        return NULL;
    GString *version = g_string_new(file->info.version);
    /* A table that is made again in place sets the hint back, and adds files below the highest. */
    if (listing->hint && lm_metadata_listing_hinted_number(listing) != file->number)
        g_string_append_printf(version, " hint=%s", listing->hint);
    if (in_doubt || file->naming != LM_NAMED_VERSION)
        g_string_append_printf(version, " files=%u", g_hash_table_size(listing->files));
    return g_string_free(version, FALSE);
}

struct probe {
    struct query successors;
    const char *location;
    struct lm_object_info info; /* stays empty if the file is gone */
};

static enum lm_code run_probe(void *context, size_t index, struct lm_error *err)
{
    struct probe *probe = context;
    if (index < 2)
        return list_or_read_hint(&probe->successors, index, err);
    enum lm_code code = lm_store_stat(probe->successors.store, probe->location, &probe->info, err);
    return code == LM_NOT_FOUND ? LM_OK : code;
}

enum lm_code lm_metadata_listing_is_current(struct lm_store *store, const char *location,
                                            const char *version, bool *current,
                                            struct lm_error *err)
{
    enum lm_naming naming;
    int64_t number;
    *current = false;
    if (!lm_metadata_file_classify(lm_location_base(location), &naming, &number) ||
        naming != LM_NAMED_VERSION || !version || !*version)
        return LM_OK;
    g_autofree char *home = lm_metadata_file_home(location);
    g_autoptr(lm_metadata_listing) listing = listing_new(home);
    g_autofree char *prefix = g_strdup_printf("v%" PRId64 ".", number + 1);
    struct probe probe = {.successors = {.store = store, .listing = listing, .prefix = prefix},
                          .location = location};
    LM_TRY(lm_parallel(3, width_for(location, 3), run_probe, &probe, err));

    /* The hint shows a writer that skips numbers; the version, a table made again in place. */
    int64_t hinted = lm_metadata_listing_hinted_number(listing);
    bool hint_agrees = !listing->hint || (hinted >= 0 && hinted <= number);
    struct lm_listed_metadata file = {.naming = naming, .number = number, .info = probe.info};
    g_autofree char *found = lm_metadata_listing_version(listing, &file, false);
    *current = hint_agrees && highest_version(listing) < 0 && lm_text_equal(found, version);
    return LM_OK;
}

bool lm_metadata_listing_found_table(const struct lm_metadata_listing *listing)
{
    return listing->hint || g_hash_table_size(listing->files) > 0;
}
