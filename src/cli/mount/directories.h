/* The local directories of a mount: where they are, and that they are private and ours alone. */
#pragma once

#include "cli/mount/options.h"

/* Resolves the mount point, chooses the default state directory, and refuses a layout in which the
 * daemon would have to go through its own mount. Changes nothing on disk. */
enum lm_code lm_mount_directories_plan(struct lm_mount_options *options, struct lm_error *err);
/* Makes them. lock_fd gets the descriptor that holds the state directory, or stays as it is under
 * ro. */
enum lm_code lm_mount_directories_claim(const struct lm_mount_options *options, int *lock_fd,
                                        struct lm_error *err);
