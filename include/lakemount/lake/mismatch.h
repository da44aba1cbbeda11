/* Where a program that reads a version's files as stored would get other columns or rows than an
 * engine. Decided from the table's metadata alone, so it tells what the files may hold. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"
#include "lakemount/iceberg/table.h"

struct lm_mismatches; /* remembers its answers; for one thread */

/* Borrows table. */
struct lm_mismatches *lm_mismatches_new(const struct lm_table *table);
void lm_mismatches_free(struct lm_mismatches *mismatches);
typedef struct lm_mismatches lm_mismatches;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_mismatches, lm_mismatches_free)

/* These say how the stored columns may differ from schema, one of the table's: "column a was
 * renamed to b, column c was added". NULL if they agree. The text lasts as long as mismatches. */
const char *lm_mismatch_of_snapshot(struct lm_mismatches *mismatches,
                                    const struct lm_snapshot *snapshot,
                                    const struct lm_schema *schema);
const char *lm_mismatch_of_file(struct lm_mismatches *mismatches, const struct lm_entry *entry,
                                const struct lm_schema *schema);

/* Whether the summaries show that the snapshot has row-level deletes. */
bool lm_mismatch_has_deletes(struct lm_mismatches *mismatches, const struct lm_snapshot *snapshot);

/* A figure in the snapshot's summary, or -1. */
int64_t lm_snapshot_count(const struct lm_snapshot *snapshot, const char *key);
