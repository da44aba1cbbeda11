/* Equality deletes. Those of one partition that name the same columns are merged into one set, so a
 * row is looked up once however many delete files there are. The memo keeps the sets. */
#pragma once

#include "rows/scan/state.h"

struct lm_equality_set; /* an lm_shared; safe on any thread */

/* Adds to sets a reference to each set that may remove rows of a data file. */
enum lm_code lm_equality_deletes_load(const struct lm_scan *scan, const struct lm_entry *entry,
                                      GPtrArray *sets, struct lm_error *err);
/* A struct of the key's columns, nested as they are in the table. */
const struct lm_field *lm_equality_set_columns(const struct lm_equality_set *set);
/* keys holds those columns, from a data file with that sequence number. Sets deleted[i] for each
 * row that is deleted, and leaves the others. */
enum lm_code lm_equality_set_mark(const struct lm_equality_set *set, int64_t sequence_number,
                                  const struct lm_vector *keys, bool *deleted,
                                  struct lm_error *err);
