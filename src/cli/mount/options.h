/* The command line of mount, checked and with its defaults filled in. */
#pragma once

#include "lakemount/base/log.h"
#include "lakemount/base/properties.h"

struct lm_mount_options {
    char *source;
    char *mountpoint;
    bool foreground;
    bool help;

    GHashTable *properties; /* Iceberg's names: config=, with the options that override it */
    char *config;
    GPtrArray *dataset_globs; /* these two end with NULL */
    GPtrArray *allowed_paths;
    GString *kernel_options;
    int64_t max_read;

    bool read_only;
    bool raw_deletes;
    bool object_sizes;
    bool hide_snapshots;
    bool strict_schema;
    uint64_t rows_max;
    int64_t refresh_ms;
    int64_t timeout_ms;
    uint64_t memory;
    uint64_t cache_size;
    char *state_directory;
    char *cache_directory;
    char *log;
    enum lm_level log_level;
    int64_t uid;
    int64_t gid;
    int64_t umask;
    int64_t writers; /* a group, or -1 */
};

/* options needs lm_mount_options_clear whatever the outcome. Paths come back absolute. */
enum lm_code lm_mount_options_parse(int argc, char **argv, struct lm_mount_options *options,
                                    struct lm_error *err);
void lm_mount_options_clear(struct lm_mount_options *options);
