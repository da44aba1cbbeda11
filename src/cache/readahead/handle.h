/* Read-ahead for one open file: it passes each read to the block cache, and asks for the ranges
 * that will probably be read next. */
#pragma once

#include "cache/readahead/file_scan.h"

struct lm_readahead;

/* Borrows ref until it is closed. The object is sequence's file at index, if sequence is not NULL.
 */
struct lm_readahead *lm_readahead_open(struct lm_file_scans *scans, struct lm_cache_ref ref,
                                       bool is_parquet, struct lm_sequence *sequence, size_t index);
void lm_readahead_close(struct lm_readahead *handle);
/* As lm_read_start. It sets the request's around. */
struct lm_read *lm_readahead_start_read(struct lm_readahead *handle,
                                        struct lm_read_request request);
