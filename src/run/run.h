/* What one run has seen. The lock of its lm_pins guards it. */
#pragma once

#include "lakemount/run/pins.h"
#include "run/process.h"

struct lm_pinned_ref {
    struct lm_dataset *dataset;
    char *ref;
    struct lm_version_name version;
    bool seen; /* false for a replayed answer that nothing has asked for yet */
    bool has_base;
    struct lm_run_base base;
};

/* A run is the descendants of its root, which is a subreaper and so keeps its orphans. */
struct lm_run {
    struct lm_process root;
    uid_t uid;
    bool replaying;
    GHashTable *refs;   /* a set of struct lm_pinned_ref */
    GHashTable *inputs; /* a set of "DATASET@ID" */
    struct lm_run_report *report;
};

struct lm_run *lm_run_new(struct lm_process root, uid_t uid, bool replaying);
void lm_run_free(void *data);
/* NULL if the run has no answer for that ref yet. */
struct lm_pinned_ref *lm_run_pinned(const struct lm_run *run, const struct lm_dataset *dataset,
                                    const char *ref);
struct lm_pinned_ref *lm_run_pin(struct lm_run *run, struct lm_dataset *dataset, const char *ref,
                                 struct lm_version_name version);
/* Pins and reports the answer, if it is the run's first for that ref. table may be NULL. */
void lm_run_note_read(struct lm_run *run, struct lm_dataset *dataset, const struct lm_table *table,
                      const char *ref, struct lm_version_name version);
