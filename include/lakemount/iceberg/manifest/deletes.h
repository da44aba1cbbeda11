/* Which row-level deletes apply to which data files. */
#pragma once

#include "lakemount/iceberg/manifest/manifest.h"

struct lm_delete_index;

/* Indexes the delete entries of one snapshot's manifests, which must outlive the index. */
enum lm_code lm_delete_index_new(GPtrArray *manifests, struct lm_delete_index **index,
                                 struct lm_error *err);
void lm_delete_index_free(struct lm_delete_index *index);

/* 0 if no delete applies to entry, a data file; else a hash of the set that does, the same in every
 * snapshot. Quick when the snapshot has no deletes. */
uint64_t lm_delete_index_match(const struct lm_delete_index *index, const struct lm_entry *entry);

/* These give arrays that borrow delete entries. */
/* The position delete files that apply to entry, or its one deletion vector. */
GPtrArray *lm_delete_index_positions(const struct lm_delete_index *index,
                                     const struct lm_entry *entry);
/* None, unless one of them applies to entry: then all the equality delete files of its partition,
 * or all the global ones, oldest first. So the files of one partition can share what is loaded. */
GPtrArray *lm_delete_index_equalities(const struct lm_delete_index *index,
                                      const struct lm_entry *entry, bool global);

/* The one data file, as recorded, that entry can apply to; NULL if it may apply to more. */
const char *lm_delete_target(const struct lm_entry *entry);
