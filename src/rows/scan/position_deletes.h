/* Position delete files and deletion vectors. Each is read once, and kept in the memo. */
#pragma once

#include <roaring/roaring.h>

#include "rows/scan/state.h"

/* Gives the deleted positions of a data file, for roaring_bitmap_free; or NULL if it has none. */
enum lm_code lm_position_deletes_load(const struct lm_scan *scan, const struct lm_entry *entry,
                                      roaring_bitmap_t **deleted, struct lm_error *err);
/* Adds the positions of a deletion-vector-v1 blob, and counts them. Stops adding past most. */
enum lm_code lm_deletion_vector_parse(const char *blob, size_t size, int64_t most,
                                      roaring_bitmap_t *deleted, int64_t *count,
                                      struct lm_error *err);
