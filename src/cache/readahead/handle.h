/* Read-ahead for one open file: it passes each read to the block cache, and asks for the ranges
 * that will probably be read next. */
#pragma once

#include "cache/readahead/file_scan.h"
#include "lakemount/base/weak.h"

struct lm_readahead;

/* Borrows ref until it is closed. sequence and index are lm_reader_open's. */
struct lm_readahead *lm_readahead_open(struct lm_file_scans *scans, struct lm_cache_ref ref,
                                       bool is_parquet, struct lm_weak *sequence, size_t index);
void lm_readahead_close(struct lm_readahead *handle);
/* As lm_read_start. It sets the request's around. */
struct lm_read *lm_readahead_start_read(struct lm_readahead *handle,
                                        struct lm_read_request request);
