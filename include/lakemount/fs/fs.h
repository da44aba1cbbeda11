/* The filesystem: a lake and its publisher behind low-level FUSE. */
#pragma once

#include "lakemount/query/query.h"

struct lm_fs;

struct lm_fs_options {
    struct lm_query_context context;
    const char *state_directory; /* NULL under ro */
    const char *kernel_options;  /* for libfuse, comma-separated; may be empty */
    unsigned max_read;           /* as in kernel_options, or 0 */
    uid_t uid;
    gid_t gid;
    mode_t umask;
    bool has_writers;
    gid_t writers;
    bool hide_snapshots;
};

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
