/* The filesystem: a lake and its publisher behind low-level FUSE. */
#pragma once

#include "lakemount/fs/node/options.h"

struct lm_fs;

/* Mounts at options->context.mountpoint. Requests wait until lm_fs_serve. Borrows what options
 * points to. */
enum lm_code lm_fs_mount(const struct lm_fs_options *options, struct lm_fs **mounted,
                         struct lm_error *err);
/* Serves until the filesystem is unmounted, or until SIGINT, SIGTERM or SIGHUP, which every thread
 * must have blocked. Then it calls stop_network, which must fail whatever still waits. */
enum lm_code lm_fs_serve(struct lm_fs *fs, void (*stop_network)(void *context), void *context,
                         struct lm_error *err);
/* Unmounts, if it is still mounted. */
void lm_fs_free(struct lm_fs *fs);
