/* The insides of the publisher and its stages, for those who carry out commands.
 * docs/internals/commits.md describes the state directory. */
#pragma once

#include "lakemount/base/thread.h"
#include "lakemount/stage/early_checksums.h"
#include "lakemount/stage/stage.h"

#define LM_STAGE_RECORD "stage.json"
#define LM_JOURNAL_RECORD "journal.json"
#define LM_RECEIPT_RECORD "receipt.json"
#define LM_CONVERTED_DIRECTORY "converted"

struct lm_publisher {
    struct lm_lake *lake;
    struct lm_pins *pins;
    char *stages_directory; /* all four NULL under ro */
    char *datasets_directory;
    char *work_directory; /* for a command's own files; made on demand, and emptied by mounting */
    struct lm_early_checksums *checksums;

    /* Held, on disk time, by whatever gives a name to a stage or a dataset or takes it away. */
    pthread_mutex_t naming;
    /* Taken after naming, and never held over I/O. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GHashTable *stages;     /* by "dataset/name"; a published one stays, as its receipt */
    GHashTable *activities; /* by dataset */
};

/* How far a dataset's latest expire, gc, compact or drop has come. */
struct lm_task_progress {
    const char *_Atomic phase; /* a literal; NULL when none runs */
    _Atomic uint64_t done;
    _Atomic uint64_t total; /* 0 if unknown */
};

/* What the mount remembers of the commands on one dataset. */
struct lm_activity {
    struct lm_task_progress progress;
    atomic_uint compactions; /* under way; no snapshot names their files yet */
    GQueue outcomes;
    GHashTable *unanswered; /* moves of refs that gave ETIMEDOUT, by user and command */
};

enum lm_stage_state {
    LM_STAGE_OPEN,
    LM_STAGE_IN_DOUBT, /* it has a journal */
    LM_STAGE_PUBLISHED,
    LM_STAGE_GONE,
};

struct lm_stage {
    struct lm_shared shared;
    struct lm_publisher *publisher;
    char *directory;
    char *files; /* its subdirectory that the mount shows */
    char *id;
    char *dataset;
    struct lm_caller owner;
    int64_t created_ms;
    cJSON *base;      /* the head of each branch when the stage was made */
    int fd;           /* of files: open from lm_contents_scan until the claim ends; else -1 */
    bool stays_local; /* as far as is known; a copy to a local table needs no checksum */
    _Atomic uint64_t bytes_sent;
    _Atomic uint64_t bytes_total;

    /* Guarded by the publisher's lock. */
    char *name;
    enum lm_stage_state state;
    int64_t published_ms;
    bool claimed;
    unsigned writers;
};

/* The caller holds the lock. */
struct lm_activity *lm_publisher_activity(struct lm_publisher *publisher,
                                          const struct lm_dataset *dataset);
/* Takes the lock itself. An activity lasts as long as the publisher. */
struct lm_activity *lm_request_activity(const struct lm_request *request);
/* Starts a phase of the work. progress may be NULL. */
void lm_task_progress_begin(struct lm_task_progress *progress, const char *phase, uint64_t total);
/* table may be NULL. */
enum lm_code lm_publisher_check_writable(const struct lm_publisher *publisher,
                                         const struct lm_table *table, struct lm_error *err);
/* The catalog has the dataset, so its mkdir need not be remembered. */
void lm_publisher_note_registered(struct lm_publisher *publisher, struct lm_dataset *dataset);

/* Finds the stages of an earlier mount. */
enum lm_code lm_stages_recover(struct lm_publisher *publisher, struct lm_error *err);
/* Forgets the oldest receipts once there are too many. */
void lm_stages_prune(struct lm_publisher *publisher);

/* Gives a reference to a stage of caller's, published or not, that holds still until released. */
enum lm_code lm_stage_claim(struct lm_publisher *publisher, const struct lm_dataset *dataset,
                            const char *name, const struct lm_caller *caller,
                            struct lm_stage **stage, struct lm_error *err);
/* Also drops the reference. */
void lm_stage_release(struct lm_stage *stage);
enum lm_stage_state lm_stage_state(struct lm_stage *stage);
void lm_stage_set_state(struct lm_stage *stage, enum lm_stage_state state);
/* Removes a claimed stage from the mount and the disk. */
enum lm_code lm_stage_discard(struct lm_stage *stage, struct lm_error *err);

/* The stage's own directory. */

/* Gives a reference to a stage that is on disk but not in the publisher's table. Takes base. */
enum lm_code lm_stage_make(struct lm_publisher *publisher, const char *dataset, const char *name,
                           const struct lm_caller *owner, cJSON *base, struct lm_stage **stage,
                           struct lm_error *err);
/* LM_NOT_FOUND if the directory is what is left of making or erasing one. */
enum lm_code lm_stage_load(struct lm_publisher *publisher, const char *id, struct lm_stage **stage,
                           struct lm_error *err);
enum lm_code lm_stage_save(const struct lm_stage *stage, const char *name, struct lm_error *err);
/* Deletes the staged files of a published stage. */
void lm_stage_erase_files(const struct lm_stage *stage);
enum lm_code lm_stage_erase(const struct lm_stage *stage, struct lm_error *err);
