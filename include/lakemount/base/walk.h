/* Directory trees, over fts(3). */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <fts.h>

#include "lakemount/base/error.h"

/* path is relative to the root, and empty for the root itself. An entry that could not be read has
 * fts_errno set. A failure ends the walk. */
typedef enum lm_code (*lm_walk_visitor)(void *context, const FTSENT *entry, const char *path,
                                        struct lm_error *err);

/* Visits root and all below it, each directory before what it holds. options are fts_open's. */
enum lm_code lm_walk(const char *root, int options, lm_walk_visitor visit, void *context,
                     struct lm_error *err);
