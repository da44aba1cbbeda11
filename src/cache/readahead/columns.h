/* Read-ahead for programs that read a Parquet footer and then some columns. The footer says where
 * each column chunk ends, so a chunk comes in one round trip and little else comes with it.
 * These functions need the lock of the object's hints. */
#pragma once

#include "cache/readahead/file_access.h"
#include "cache/readahead/hints.h"
#include "cache/readahead/runs.h"

/* Fetches and parses the footer, then fetches up to limit bytes of the columns, if not NULL.
 * False if read-ahead has no room now. */
bool lm_columns_prepare(struct lm_cache_ref ref, const struct lm_columns *columns, uint64_t limit);
/* Fetches ahead of a read that run has just observed, and adds the columns that it shows to be
 * wanted to seen. False if the footer does not explain the run, which is then a plain stream. */
bool lm_columns_follow(struct lm_cache_ref ref, const struct lm_sequential_run *run,
                       struct lm_span read, struct lm_columns *seen);
