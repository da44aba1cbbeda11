/* How objects get their names in a snapshot directory. Returned strings are the caller's. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/iceberg/published_key.h"
#include "lakemount/iceberg/table.h"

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
