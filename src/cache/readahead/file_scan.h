/* Notices readers that go through a snapshot's files in order, and fetches the next files. A walk
 * belongs to no process, since a script may start one for each file. */
#pragma once

#include "cache/readahead/file_access.h"

struct lm_walks;

enum lm_code lm_walks_new(struct lm_cache *cache, struct lm_walks **walks, struct lm_error *err);
void lm_walks_free(struct lm_walks *walks);
/* Reports a handle's first read. The work is done on another thread. */
void lm_walks_visit(struct lm_walks *walks, struct lm_sequence *sequence, struct lm_visit *visit);
/* Lets go of walks that have stopped, and so of their snapshots. Returns whether any are left. */
bool lm_walks_expire(struct lm_walks *walks);
