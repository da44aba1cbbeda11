/* What the paths inside a mount mean, for mounts.c. */
#pragma once

#include "cli/client/mounts.h"

/* Fills place from a path below the mount point that has no symlink in it. */
void lm_tree_path_read(const char *tree_path, struct lm_place *place);
/* place is the stored snapshot that path leads to. If it got there through current or a branch,
 * this sets the schema that the link means. False if the link has moved meanwhile. */
bool lm_tree_path_find_schema(const char *path, struct lm_place *place);
/* Replaces a path within a view of rows by the stored path that has the same rows. */
enum lm_code lm_tree_path_to_stored(struct lm_place *place, struct lm_error *err);
