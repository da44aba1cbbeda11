/* How objects get their names in a snapshot directory. Returned strings are the caller's. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/iceberg/table.h"

/* The key, below a data directory, for a file staged at staged_path: "lm1-<mtime>-<upload>/<path>".
 * The key alone carries the name and mtime, so both outlast expiry and other writers' manifest
 * rewrites. upload is hexadecimal, and new for each set of objects. */
char *lm_published_key(int64_t mtime_s, const char *upload, const char *staged_path);
/* Whether location holds such a key. staged_path and mtime_s may be NULL. */
bool lm_published_key_parse(const char *location, char **staged_path, int64_t *mtime_s);

/* Names one table's entries; for one thread. */
struct lm_namer;

struct lm_namer *lm_namer_new(const struct lm_table *table);
void lm_namer_free(struct lm_namer *namer);
/* The path at which entry is shown, unless it collides with another's. Valid until the next call.
 */
const char *lm_namer_path(struct lm_namer *namer, const struct lm_entry *entry);

/* Where a file staged at staged_path will be shown; partition_path is empty if unpartitioned. */
char *lm_shown_path(const char *partition_path, const char *staged_path);

/* Appends one name, escaped or shortened if a directory could not hold it as it is. */
void lm_name_append(GString *out, const char *name, size_t length);
/* Appends each name of a slash-separated path in that way. */
void lm_name_append_path(GString *out, const char *path);
/* name with a short form of hash before its extension, within 255 bytes. */
char *lm_name_with_hash(const char *name, uint64_t hash);
