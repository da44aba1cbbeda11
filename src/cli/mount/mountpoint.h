/* Mount points: checking one before a mount, and detaching a mount from one. */
#pragma once

#include <stdbool.h>

#include "lakemount/base/error.h"

/* path with its symlinks resolved as far as it exists and answers. g_free it. */
char *lm_path_resolve(const char *path);
/* Whether a resolved path is a mount point of ours, alive or dead. */
bool lm_mountpoint_is_ours(const char *path);
/* Refuses what is not a directory or is in use by a live mount of ours, and clears a dead one. */
enum lm_code lm_mountpoint_prepare(const char *path, struct lm_error *err);
/* lazy detaches it even while it is in use. */
enum lm_code lm_mountpoint_detach(const char *path, bool lazy, struct lm_error *err);
