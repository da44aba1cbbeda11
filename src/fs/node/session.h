/* The state of one mount, and what every kind of node needs from it. */
#pragma once

#include "fs/node/node.h"
#include "fs/node/readdirplus_policy.h"

enum {
    LM_SLOW_FAILURES = 64
};

struct lm_slow_failure {
    _Atomic uint64_t name_hash;
    _Atomic int64_t until_ms;
};

struct lm_fs {
    struct lm_fs_options options;
    const struct lm_lake_options *lake_options;
    struct fuse_session *session;
    dev_t device; /* of the mount */
    struct lm_node_table nodes;
    struct lm_node *root;
    struct lm_snapshot_lru *snapshot_lru;
    struct lm_housekeeping *housekeeping;
    struct lm_views *views;
    struct lm_known_stages *known_stages;
    struct lm_readdirplus_policy readdirplus;
    GAsyncQueue *passed_ranges; /* see fs/rows/drop_behind.h */

    /* Read-locked while a staged node's path is in use; write-locked to change names. */
    pthread_rwlock_t staged_names;

    pthread_mutex_t handles_lock;
    GQueue handles;

    struct lm_slow_failure slow_failures[LM_SLOW_FAILURES];

    atomic_bool stopping;
    atomic_size_t unanswered; /* requests that are running or parked */
};

extern const struct fuse_lowlevel_ops lm_fuse_operations;

/* Closes the handles that the kernel never released. */
void lm_handles_destroy(struct lm_fs *fs);

/* Whether the kernel has interrupted the request for a signal that should end its caller. */
bool lm_fs_request_abandoned(struct lm_fs_request *request);
/* Whether the caller is root, the mounting user or one of writers=. */
bool lm_fs_request_may_write(struct lm_fs_request *request);

/* Log a failure, and give its errno. A reader gets EIO for whatever the store or catalog did, since
 * ENOENT or EACCES would describe the mount wrongly. */
int lm_read_failure(const struct lm_error *err);
int lm_write_failure(const struct lm_error *err);
/* Logs where changes belong, and gives EROFS. */
int lm_refuse_change(void);

/* The node's own lookup. The kernel lets callers at one name in one by one, so a failure that took
 * long is repeated at once for a moment: else each would wait out a timeout of its own in turn. */
int lm_fs_request_lookup(struct lm_fs_request *request, struct lm_node *node, const char *name,
                         struct lm_child *child);

/* Gives 0 and a reference, which is NULL before a first publish, or an errno. */
int lm_fs_request_table(struct lm_dataset *dataset, enum lm_freshness freshness,
                        struct lm_table **table);

void lm_status_set_time(struct stat *status, int64_t time_ms);
/* The mode of a read-only directory or file under umask=. */
mode_t lm_read_only_mode(const struct lm_fs *fs, mode_t type);
/* Hands the node to the mounting user and writers=. */
void lm_status_set_writers(const struct lm_fs *fs, struct stat *status);
