/* The lakemount mounts that this process can see, and what a path inside one names. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/json.h"

struct lm_mount_entry {
    char *path;
    char *root; /* the part of the tree that is mounted there: "/" but for bind mounts */
    char *device;
    bool read_only;
};

/* From the mount table alone, so a dead mount is listed too. The array owns its entries. */
enum lm_code lm_mounts_list(GPtrArray **mounts, struct lm_error *err);
/* The mount points that a command spans, each daemon once, in an array that owns them: those of the
 * paths in chosen (which may be NULL), else those of $LAKEMOUNT_MOUNTS, else all. */
enum lm_code lm_mounts_choose(const GPtrArray *chosen, GPtrArray **mountpoints,
                              struct lm_error *err);

struct lm_place {
    char *mountpoint;
    char *dataset;      /* NULL at the top of the mount */
    char *snapshot;     /* NULL outside a snapshot, and in the empty one before the first */
    char *within;       /* the path below the snapshot, or NULL */
    const char *format; /* the view of a path in rows/, or NULL */
    bool is_version;
    bool has_schema; /* the name means schema_id, and not the snapshot's own */
    int schema_id;
};

void lm_place_clear(struct lm_place *place);
#define LM_SCOPED_PLACE __attribute__((cleanup(lm_place_clear)))

/* Each takes any path in a mount, and follows symlinks as a reader would. */
enum lm_code lm_place_find(const char *path, struct lm_place *place, struct lm_error *err);
enum lm_code lm_place_find_dataset(const char *path, struct lm_place *place, struct lm_error *err);
/* A dataset means its current version, and DATASET@ID that snapshot. within is a path of the
 * stored view, also for a place in rows/. */
enum lm_code lm_place_find_version(const char *path, struct lm_place *place, struct lm_error *err);
/* Sets "dataset", "snapshot" and "schema_id", as requests name a version. Returns object. */
cJSON *lm_place_name(const struct lm_place *place, cJSON *object);
