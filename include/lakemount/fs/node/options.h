/* What the nodes of a mount serve, and how. */
#pragma once

#include "lakemount/query/query.h"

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
    bool strict_schema;
    uint64_t rows_max;
};
