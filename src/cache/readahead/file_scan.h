/* Notices readers that go through a snapshot's files in order, and fetches the next files. A file
 * scan belongs to no process, since a script may start one for each file. */
#pragma once

#include "cache/blocks/block_cache.h"
#include "cache/readahead/file_access.h"

struct lm_file_scans;

enum lm_code lm_file_scans_new(struct lm_block_cache *cache, struct lm_file_scans **scans,
                               struct lm_error *err);
void lm_file_scans_free(struct lm_file_scans *scans);
/* Reports a handle's first read, and takes the caller's reference to sequence. The work is done on
 * another thread. */
void lm_file_scans_observe(struct lm_file_scans *scans, struct lm_sequence *sequence,
                           struct lm_file_access *access);
