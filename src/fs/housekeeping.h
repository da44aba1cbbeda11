/* The thread that gives back what a mount has stopped using: inodes, trees, stages and pages. */
#pragma once

#include "fs/node/session.h"

enum lm_code lm_housekeeping_start(struct lm_fs *fs, struct lm_housekeeping **started,
                                   struct lm_error *err);
/* Call it with fs->stopping set, while requests are still served: the thread may be waiting for
 * one. Accepts NULL. */
void lm_housekeeping_stop(struct lm_housekeeping *housekeeping);
