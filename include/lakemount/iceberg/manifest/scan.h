/* Loads a snapshot's manifests, each once. These block on a miss. */
#pragma once

#include "lakemount/base/memo.h"
#include "lakemount/cache/cache.h"
#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/iceberg/table.h"

/* Where fetched bytes and parsed values are kept; one per mount. */
struct lm_loader {
    struct lm_cache *cache;
    struct lm_memo *memo;
    struct lm_budget *budget;
};

/* Each gives a reference. A v1 inline list comes back as a list too. With no loader, the list is
 * read from the store and not kept. */
enum lm_code lm_load_manifest_list(const struct lm_loader *loader, const struct lm_table *table,
                                   const struct lm_snapshot *snapshot,
                                   struct lm_manifest_list **list, struct lm_error *err);
/* Fetches and decodes in parallel. manifests gets a reference for each of files, in order, in an
 * array that unrefs them. */
enum lm_code lm_load_manifests(const struct lm_loader *loader, const struct lm_table *table,
                               const struct lm_manifest_file *files, size_t count,
                               GPtrArray **manifests, struct lm_error *err);
/* A reference if the manifest is in memory, else NULL. Never blocks. */
struct lm_manifest *lm_peek_manifest(const struct lm_loader *loader, const struct lm_table *table,
                                     const struct lm_manifest_file *file);
/* Both steps: every manifest of snapshot, data and deletes. Refuses an encrypted snapshot. */
enum lm_code lm_load_snapshot(const struct lm_loader *loader, const struct lm_table *table,
                              const struct lm_snapshot *snapshot, GPtrArray **manifests,
                              struct lm_error *err);

/* Reads one manifest from the store, past every cache. Sets manifest to a reference or NULL, also
 * on failure. removed, unless NULL, gets the recorded paths of the deleted entries, to g_free. */
enum lm_code lm_read_manifest(const struct lm_table *table, const struct lm_manifest_file *file,
                              struct lm_manifest **manifest, GPtrArray *removed,
                              struct lm_error *err);
/* A manifest as stored, for rewriting it. */
enum lm_code lm_fetch_manifest(const struct lm_loader *loader, const struct lm_table *table,
                               const struct lm_manifest_file *file, GString **stored,
                               struct lm_error *err);
/* How many bytes of stored manifests one load may hold, and so how many of that length. */
int64_t lm_manifest_bytes_in_flight(const struct lm_loader *loader);
size_t lm_manifest_width(const struct lm_loader *loader, int64_t largest_length);
