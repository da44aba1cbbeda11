/* The objects that some snapshots use: manifest lists, manifests, data and delete files,
 * statistics, and a file set's objects. Each manifest is read once, from the store, and not kept.
 */
#pragma once

#include "lakemount/iceberg/manifest/scan.h"
#include "lakemount/stage/state.h"
#include "maintain/sweep/location_set.h"

struct lm_reachable {
    struct lm_location_set *objects;
    pthread_mutex_t lock; /* guards visited */
    GHashTable *visited;  /* the lists and manifests whose contents are in objects */
};

void lm_reachable_init(struct lm_reachable *reachable, bool is_local);
void lm_reachable_clear(struct lm_reachable *reachable);

/* What a manifest's deleted entries count for. */
enum lm_deleted_entries {
    LM_DELETED_IGNORED,
    LM_DELETED_BY_JAVA, /* reachable while a snapshot that a Java engine removed them in is */
    LM_DELETED_INCLUDED,
};

struct lm_walk {
    const struct lm_loader *loader;
    const struct lm_table *table;
    GHashTable *ids; /* a set of snapshot ids; may be NULL */
    bool only_ids;   /* walk those snapshots; otherwise all the others */
    enum lm_deleted_entries deleted_entries;
    bool skips_damage;           /* a missing or unreadable file is counted, and is no failure */
    struct lm_reachable *except; /* what it has visited is not read; may be NULL */
    struct lm_task_progress *progress; /* may be NULL */
    /* Called on any thread for each object that is new to the set. May be NULL. */
    void (*found)(void *context, const char *location);
    void *context;

    atomic_size_t damaged;
    atomic_size_t deleted_entries_added;
};

/* After a failure reachable holds part of the objects, and a repeat reads everything again. */
enum lm_code lm_reachable_add(struct lm_reachable *reachable, struct lm_walk *walk,
                              struct lm_error *err);

/* Whether Trino, Spark, Flink or another user of Iceberg's Java library committed it. */
bool lm_snapshot_is_by_java(const struct lm_snapshot *snapshot);
