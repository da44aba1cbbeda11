/* Reading and writing table metadata files, and what a table read from one may reach. */
#pragma once

#include "catalog/backend.h"
#include "lakemount/catalog/metadata_name.h"

enum {
    LM_VERSION_DIGITS = 18 /* the most in a version's number; leaves room to add one */
};

/* The number for the metadata file that follows table's: first, if that has none. */
int64_t lm_metadata_file_next_number(const struct lm_table *table, int64_t first);
/* The length of name without ".metadata.json" or a gzip form of it; 0 for any other name. */
size_t lm_metadata_file_stem(const char *name);
/* The directory of the table that has this metadata file. It comes from where the file is, as the
 * location recorded in the file is untrusted. */
char *lm_metadata_file_home(const char *location);

/* The store for a table whose directory is home. A local table reaches home, a file set's objects
 * beside it, and the directories that the user allowed. Any other reaches no local file. */
struct lm_store *lm_catalog_confine(const struct lm_catalog *catalog, const char *home);
/* The same for a local table whose directory is not to be trusted. */
struct lm_store *lm_catalog_confine_to_allowed(const struct lm_catalog *catalog);

/* The table that has metadata in the file at location, which knows if it has moved. found_at is the
 * directory where a warehouse found the table, or NULL. */
enum lm_code lm_metadata_file_table(struct lm_metadata *metadata, struct lm_store *store,
                                    const char *location, const char *found_at,
                                    struct lm_table **table, struct lm_error *err);
/* info may be NULL. A missing file is LM_CONFLICT: later commits may have deleted it. */
enum lm_code lm_metadata_file_parse(struct lm_store *store, const char *location,
                                    struct lm_metadata **metadata, struct lm_object_info *info,
                                    struct lm_error *err);
/* Both of those, confined. The table's version is that of the file. */
enum lm_code lm_metadata_file_read(const struct lm_catalog *catalog, const char *location,
                                   const char *found_at, struct lm_table **table,
                                   struct lm_error *err);
/* Creates directory/stem.metadata.json, or its gzip form if the table's properties ask for that.
 * Always sets location. conditional chooses lm_store_create over lm_store_put. */
enum lm_code lm_metadata_file_write(struct lm_store *store, const struct lm_metadata *metadata,
                                    const char *directory, const char *stem, bool conditional,
                                    char **location, struct lm_error *err);
/* Honours write.metadata.delete-after-commit.enabled, once the commit that made next from base is
 * certain. A failure is only logged. */
void lm_metadata_file_delete_old(const struct lm_table *base, const struct lm_table *next);

/* A draft at home, which it records as it is spelled. */
enum lm_code lm_catalog_draft(const struct lm_catalog *catalog, const char *home,
                              const struct lm_table_definition *definition, struct lm_table **draft,
                              struct lm_error *err);
