/* Decides what a change does with each of its parent's manifests. */
#pragma once

#include "iceberg/snapshot/manifest_write.h"
#include "iceberg/snapshot/summary.h"

/* Starts the names of the manifests that we write, the only ones that we merge. It stands in for
 * the first group of a UUID, since SeaweedFS's table buckets accept only names like Java's. */
#define LM_MANIFEST_PREFIX "6c6d0001-"

/* One manifest to write: of new files, or of what sources keep. */
struct lm_manifest_job {
    const struct lm_new_file *added;
    size_t added_count;
    int64_t expected_length; /* of a manifest of those */
    struct lm_manifest_source *sources;
    size_t source_count;
    struct lm_new_manifest manifest;
};

typedef struct lm_change_plan {
    const struct lm_snapshot *parent; /* may be NULL */
    struct lm_manifest_list *list;    /* the parent's */
    struct lm_list_row *rows;         /* one for each of the list's */
    bool **removed;                   /* for each row: NULL, or a flag for each live entry */
    GArray *jobs;
    GPtrArray *allocations; /* what the sources of restored entries point to */
    struct lm_summary summary;
} lm_change_plan;

/* plan starts as all zeros, and needs clearing also after a failure. */
enum lm_code lm_change_plan_make(struct lm_change_plan *plan, const struct lm_loader *loader,
                                 const struct lm_table *base, const struct lm_change *change,
                                 struct lm_error *err);
void lm_change_plan_clear(struct lm_change_plan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_change_plan, lm_change_plan_clear)
