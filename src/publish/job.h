/* One publish or check of a claimed stage. A plan holds for one state of the table, and is made
 * again whenever another writer has got in first. */
#pragma once

#include "lakemount/base/outcome.h"
#include "lakemount/commit/loop.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/publish/publish.h"
#include "lakemount/stage/journal.h"
#include "publish/check/inspect.h"

struct lm_scope;

struct lm_plan {
    struct lm_table *table; /* a draft, or NULL, before a first publish */
    int64_t parent;         /* the branch's head; main's for a new branch */
    enum lm_mode mode;
    struct lm_scope *scope; /* under mode=partitions */
    GPtrArray *lists;       /* a file set's, at parent */
    /* Per staged file of a file set: the row whose object already has its bytes, or NULL. */
    const struct lm_fileset_row **kept;
    int64_t removed_files; /* -1 if unknown */
};

struct lm_upload {
    char *directory; /* as recorded */
    char *name;      /* "lm1-<mtime>-<id>/"; NULL until it is complete */
    int64_t mtime_s;
    GPtrArray *locations; /* per staged file, as recorded; NULL for one that was not sent */
};

struct lm_job {
    struct lm_transaction transaction;
    const struct lm_request *request;
    struct lm_publish_options options; /* with the branch filled in */
    const char *name;                  /* of the stage */
    struct lm_stage *stage;
    struct lm_contents contents;
    char **digests; /* per staged file of a file set */
    struct lm_inspection *inspection;
    char *inspected_state; /* all of the table that the inspection depends on */
    struct lm_plan plan;
    struct lm_upload upload;
    atomic_bool commit_prepared;
    bool resumed; /* an earlier command left the outcome unknown */
    struct lm_journal journal;
};

const char *lm_mode_name(enum lm_mode mode);
const char *lm_kind_name(enum lm_kind kind);

/* Makes every check against table. Without may_draft, a first publish leaves the catalog alone. */
enum lm_code lm_job_plan(struct lm_job *job, struct lm_table *table, bool may_draft,
                         struct lm_error *err);
void lm_plan_clear(struct lm_plan *plan);
bool lm_job_is_fileset(const struct lm_job *job);
/* The parent snapshot, or NULL. */
const struct lm_snapshot *lm_plan_parent(const struct lm_plan *plan);
/* The spec that the staged files are partitioned by; NULL for a file set. */
const struct lm_spec *lm_job_spec(const struct lm_job *job);

/* After the plan's commit: sets what the caller's run may replace from now on. */
void lm_job_advance_base(const struct lm_job *job);

/* Refuses a publish after which two files would have one name. */
enum lm_code lm_job_check_names(const struct lm_job *job, struct lm_error *err);

/* Uploads what the plan needs, unless that has been done. */
enum lm_code lm_job_upload(struct lm_job *job, struct lm_error *err);
void lm_upload_clear(struct lm_upload *upload);

/* Appends what the plan would do, as the keys of an outcome. */
void lm_job_describe(const struct lm_job *job, GString *outcome);
/* The snapshot's summary, less a file set's totals. */
GHashTable *lm_job_summary(const struct lm_job *job);

/* File sets. */

/* Loads the lists of snapshot, which may be NULL. */
enum lm_code lm_fileset_lists(const struct lm_loader *loader, const struct lm_table *table,
                              const struct lm_snapshot *snapshot, GPtrArray **lists,
                              struct lm_error *err);
/* Fills the plan's lists. */
enum lm_code lm_job_load_lists(struct lm_job *job, struct lm_error *err);
/* Hashes the staged files, and fills the plan's kept. */
enum lm_code lm_job_match_objects(struct lm_job *job, struct lm_error *err);
/* Writes the new lists, then completes and writes change. */
enum lm_code lm_job_write_fileset(struct lm_job *job, struct lm_change *change,
                                  struct lm_commit *commit, struct lm_error *err);

/* The partitions that a stage touches. */

struct lm_scope *lm_scope_new(const struct lm_job *job);
void lm_scope_free(struct lm_scope *scope);
/* entry is a data file, or a file set's row. */
bool lm_scope_has(void *scope, const struct lm_entry *entry);

struct lm_partition_fingerprint {
    int64_t files;
    uint64_t fingerprint; /* of the files and the deletes that apply to them */
};

/* What snapshot, which may be NULL, has in the plan's scope. Refuses a snapshot whose files can't
 * be told apart by partition. */
enum lm_code lm_scope_survey(const struct lm_job *job, const struct lm_snapshot *snapshot,
                             struct lm_partition_fingerprint *survey, struct lm_error *err);
