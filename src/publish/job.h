/* One publish, check or restore. A plan holds for one state of the table, and is made again
 * whenever another writer has got in first. */
#pragma once

#include "lakemount/base/outcome.h"
#include "lakemount/commit/loop.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/tree.h"
#include "lakemount/publish/publish.h"
#include "lakemount/stage/journal.h"
#include "publish/check/inspect.h"
#include "publish/convert/convert.h"

struct lm_plan {
    struct lm_table *table; /* a draft, or NULL, before a first publish */
    int64_t parent;         /* the branch's head; main's for a new branch */
    enum lm_mode mode;
    const struct lm_spec *spec; /* that the new files are partitioned by; NULL for a file set */
    GPtrArray *paths;           /* at which the job's files will be shown */
    /* These two are NULL where no file needs to be looked at: for an append, and most replaces. */
    struct lm_tree *tree;  /* the parent's */
    GHashTable *removed;   /* a set of the tree's lm_file */
    int64_t removed_count; /* -1 if unknown */
    bool placed;
    bool unchanged; /* so there is nothing to commit */

    GPtrArray *lists; /* a file set's, at parent */
    /* For each file of a file set: the row whose object already has its bytes, or NULL. */
    const struct lm_fileset_row **kept;

    struct lm_tree *source; /* of a restore */
    GPtrArray *restored;    /* its lm_files that come back */
};

struct lm_upload {
    char *directory; /* as recorded */
    char *name;      /* "lm1-<mtime>-<id>/"; NULL until it is complete */
    int64_t mtime_s;
    GPtrArray *locations; /* for each file, as recorded; NULL for one that was not sent */
};

struct lm_job {
    struct lm_transaction transaction;
    const struct lm_request *request;
    const struct lm_loader *loader;
    struct lm_publish_options options; /* with the branch filled in */
    const struct lm_kind_ops *kind;    /* NULL until the first plan */
    bool dry_run;                      /* leaves the catalog and the store alone */

    const char *stage_name; /* these two are NULL for a restore */
    struct lm_stage *stage;
    struct lm_contents contents;
    struct lm_inspection *inspection;
    char *inspected_state; /* all of the table that the inspection depends on */
    GPtrArray *sources;    /* the staged files that are converted */
    struct lm_conversion *conversion;
    /* What the version gains: the staged files, or what conversion has made of them. */
    struct lm_staged_file *files;
    const struct lm_new_file *entries; /* in a table: what its manifest will say of each */
    size_t file_count;
    /* With convert=yes, files and entries point to these shallow copies. */
    struct lm_staged_file *gathered_files;
    struct lm_new_file *gathered_entries;

    struct lm_plan plan;
    struct lm_upload upload;
    atomic_bool commit_prepared;
    bool resumed; /* an earlier command left the outcome unknown */
    struct lm_journal journal;
};

struct lm_claims;

/* What differs between tables and file sets, in the order of use. */
struct lm_kind_ops {
    const char *file_count_key; /* in a snapshot's summary */
    lm_inspector inspect;
    /* Sets the plan's table to a draft of the new dataset. */
    enum lm_code (*create)(struct lm_job *job, struct lm_error *err);
    /* Adds the paths of the job's files to the plan, and what else of it is this kind's own. */
    enum lm_code (*place)(struct lm_job *job, struct lm_error *err);
    /* Refuses a file that mode=partitions could not assign to a partition. May be NULL. */
    enum lm_code (*check_partitioned)(const struct lm_job *job, const struct lm_tree *tree,
                                      const struct lm_file *file, struct lm_error *err);
    /* Checks an append's names against the parent's, without building its tree. */
    enum lm_code (*check_append)(const struct lm_claims *claims, struct lm_error *err);
    /* Gives the reading's checker the keys of these lm_files of tree. */
    enum lm_code (*load_keys)(const struct lm_job *job, const struct lm_tree *tree,
                              GPtrArray *files, const struct lm_row_reading *reading,
                              struct lm_error *err);
    /* Whether the job's files have the bytes of as many files that they replace. */
    enum lm_code (*compare)(struct lm_job *job, bool *same, struct lm_error *err);
    char *(*upload_directory)(const struct lm_table *table);
    /* Completes change, and writes it. */
    enum lm_code (*write)(struct lm_job *job, struct lm_change *change, struct lm_commit *commit,
                          struct lm_error *err);
    /* Whether an engine's expiry of snapshots deletes the objects of this kind's files. */
    bool engines_delete_files;
};

extern const struct lm_kind_ops lm_table_ops;
extern const struct lm_kind_ops lm_fileset_ops;

/* job.c */

void lm_job_init(struct lm_job *job, const struct lm_transaction_steps *steps,
                 const struct lm_request *request, const struct lm_publish_options *options);
void lm_job_clear(struct lm_job *job);
/* Starts the plan again on table, which may be NULL, and finds its parent. */
enum lm_code lm_plan_begin(struct lm_job *job, struct lm_table *table, struct lm_error *err);
const struct lm_snapshot *lm_plan_parent(const struct lm_plan *plan); /* or NULL */
bool lm_plan_only_adds(const struct lm_plan *plan);
enum lm_code lm_job_tree(const struct lm_job *job, const struct lm_snapshot *snapshot,
                         struct lm_tree **tree, struct lm_error *err);
/* Writes the plan's manifests, and gives its commit. summary has what only the caller knows. */
enum lm_code lm_job_build(struct lm_job *job, GHashTable *summary, struct lm_commit **commit,
                          struct lm_error *err);
enum lm_kind lm_kind_of(const struct lm_table *table);
const struct lm_kind_ops *lm_kind_ops_of(enum lm_kind kind);
const char *lm_mode_name(enum lm_mode mode);
const char *lm_kind_name(enum lm_kind kind);

/* plan.c */

/* Checks the stage against transaction.table, and settles the schema. Drafts a new dataset. */
enum lm_code lm_job_check(struct lm_job *job, struct lm_error *err);
/* Decides where the job's files go and what they replace, once they are final. */
enum lm_code lm_job_place(struct lm_job *job, struct lm_error *err);
/* Whether if-changed=yes applies, and only the files could make a difference. */
bool lm_job_may_skip_commit(const struct lm_job *job);
/* A table's schema after the commit. */
const struct lm_schema *lm_job_schema(const struct lm_job *job);
/* Passes on the result of reading staged files, whose damage is the writer's to mend. */
enum lm_code lm_as_refusal(enum lm_code code, struct lm_error *err);

/* sources.c */

/* Text that is converted is never uploaded, so it needs no checksums for S3. */
void lm_job_stop_checksums(const struct lm_job *job);
/* Converts the files that the check has chosen, unless that has been done. */
enum lm_code lm_job_convert(struct lm_job *job, struct lm_error *err);
void lm_job_record_sources(const struct lm_job *job, GHashTable *summary);

/* repeats.c */

/* Refuses sources that the dataset has taken before, or finds that the plan changes nothing. */
enum lm_code lm_job_check_fresh(struct lm_job *job, struct lm_error *err);
/* Refuses a mode=update that could leave a file's old rows under another name. */
enum lm_code lm_job_check_update(const struct lm_job *job, struct lm_error *err);
/* Such as "ledger (1).csv" beside ledger.csv. */
void lm_job_note_twins(const struct lm_job *job);

/* deep.c */

enum lm_code lm_job_check_deeply(struct lm_job *job, struct lm_error *err);
enum lm_code lm_table_load_keys(const struct lm_job *job, const struct lm_tree *tree,
                                GPtrArray *files, const struct lm_row_reading *reading,
                                struct lm_error *err);
enum lm_code lm_fileset_load_keys(const struct lm_job *job, const struct lm_tree *tree,
                                  GPtrArray *files, const struct lm_row_reading *reading,
                                  struct lm_error *err);

/* base.c: the version that the writer's work began from. */

int64_t lm_job_base(const struct lm_job *job);
/* LM_CONFLICT. detail, which may be empty, goes after "since this work began". */
enum lm_code lm_job_stale(const struct lm_job *job, const char *detail, struct lm_error *err);
/* After the commit: moves the view of the caller's run, and what it may replace from now on. */
void lm_job_move_run(const struct lm_job *job);

/* scope.c */

/* Sets the plan's tree and removed. Refuses to remove files that have changed since the base. */
enum lm_code lm_job_select_removed(struct lm_job *job, struct lm_error *err);
/* Paths within a version, as people type them, in a set of their plain forms. */
enum lm_code lm_path_set_new(GPtrArray *paths, GHashTable **set, struct lm_error *err);
/* The directory before the last slash of path, and the file at path; or NULL. */
const struct lm_directory *lm_tree_parent_of(const struct lm_tree *tree, const char *path);
const struct lm_file *lm_tree_file_at(const struct lm_tree *tree, const char *path);
/* Adds to files the data files at or below path, a member of such a set. */
void lm_tree_select(const struct lm_tree *tree, const char *path, GHashTable *files);

/* collisions.c */

/* Refuses a change after which two files would have one name. */
enum lm_code lm_job_check_names(const struct lm_job *job, struct lm_error *err);
enum lm_code lm_claims_check_manifests(const struct lm_claims *claims, struct lm_error *err);
enum lm_code lm_claims_check_lists(const struct lm_claims *claims, struct lm_error *err);

/* upload.c */

/* Uploads what the plan needs, unless that has been done. */
enum lm_code lm_job_upload(struct lm_job *job, struct lm_error *err);
void lm_upload_clear(struct lm_upload *upload);

/* summary.c */

/* Appends what the plan would do, as the keys of an outcome. */
void lm_job_describe(const struct lm_job *job, GString *outcome);
/* The bounds of the new files and the changes of schema, for a check. */
enum lm_code lm_job_describe_changes(const struct lm_job *job, GString *outcome,
                                     struct lm_error *err);
/* Who made the snapshot, and from what. */
GHashTable *lm_job_provenance(const struct lm_job *job);
