/* What a table's metadata directory holds, and which file is current when no catalog says so. */
#pragma once

#include "catalog/metadata_file.h"

struct lm_listed_metadata {
    char *name;
    enum lm_naming naming;
    int64_t number; /* -1 if it has no number */
    struct lm_object_info info;
};

struct lm_metadata_listing {
    char *directory;   /* the table's metadata/ */
    char *hint;        /* the stem or number in the version hint; or NULL */
    GHashTable *files; /* by name; of a long vN history, only the end is sure to be here */
};

void lm_metadata_listing_free(struct lm_metadata_listing *listing);
typedef struct lm_metadata_listing lm_metadata_listing; /* for g_autoptr */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_metadata_listing, lm_metadata_listing_free)

/* One round trip, unless the directory has more objects than a page of a listing. */
enum lm_code lm_metadata_listing_take(struct lm_store *store, const char *table_directory,
                                      struct lm_metadata_listing **listing, struct lm_error *err);
/* Every metadata file, however many there are, and not the hint. */
enum lm_code lm_metadata_listing_take_all(struct lm_store *store, const char *table_directory,
                                          struct lm_metadata_listing **listing,
                                          struct lm_error *err);
/* Looks only for vN files from number on, however long the history is. */
enum lm_code lm_metadata_listing_take_from(struct lm_store *store, const char *table_directory,
                                           int64_t number, struct lm_metadata_listing **listing,
                                           struct lm_error *err);
/* What a table keeps as its version: that of its file, and whatever else in the listing may show
 * that the file is no longer the right one. in_doubt: it was chosen with a caveat. */
char *lm_metadata_listing_version(const struct lm_metadata_listing *listing,
                                  const struct lm_listed_metadata *file, bool in_doubt);
/* Whether the vN file at location, with that version, is still the current one. One round trip. */
enum lm_code lm_metadata_listing_is_current(struct lm_store *store, const char *location,
                                            const char *version, bool *current,
                                            struct lm_error *err);
bool lm_metadata_listing_found_table(const struct lm_metadata_listing *listing);
/* What a hint of "7" or "v7" says, else -1. */
int64_t lm_metadata_listing_hinted_number(const struct lm_metadata_listing *listing);

/* The file of that naming with the highest number, or NULL. */
const struct lm_listed_metadata *
lm_metadata_listing_highest(const struct lm_metadata_listing *listing, enum lm_naming naming);
/* The last vN that steps of one reach from the hinted one; NULL if the hint names none. */
const struct lm_listed_metadata *
lm_metadata_listing_end_of_hinted_run(const struct lm_metadata_listing *listing);
/* The files by number, lowest first. Free the list with g_list_free. */
GList *lm_metadata_listing_sorted(const struct lm_metadata_listing *listing);
/* Borrows the current file. caveat gets a string to g_free if that is in doubt, else NULL. */
enum lm_code lm_metadata_listing_choose(const struct lm_metadata_listing *listing,
                                        const struct lm_listed_metadata **file, char **caveat,
                                        struct lm_error *err);
