/* What a stage remembers of its publishes: the objects that it has uploaded, and the commit that it
 * has sent. The stage is claimed throughout. */
#pragma once

#include "lakemount/commit/loop.h"
#include "lakemount/stage/state.h"

/* A commit about to be sent; once it has landed, the receipt. */
struct lm_attempt {
    int64_t snapshot_id;
    char *table_uuid; /* may be NULL */
    bool creates_table;
    char *branch;
    int64_t head;            /* that the commit requires of branch */
    int64_t sequence_number; /* that the snapshot takes; 0 in a v1 table */
    char *mode;
    int64_t files;
    int64_t bytes; /* of those files */
    char *outcome;
};

void lm_attempt_clear(struct lm_attempt *attempt);

/* It is on disk when this returns, and the stage is in doubt. */
enum lm_code lm_journal_write(struct lm_stage *stage, const struct lm_attempt *attempt,
                              struct lm_error *err);
/* The journal of a stage in doubt, or the receipt of a published one. */
enum lm_code lm_journal_read(struct lm_stage *stage, struct lm_attempt *attempt,
                             struct lm_error *err);
/* No commit of the stage can land, so it is open again. */
void lm_journal_drop(struct lm_stage *stage);
/* The commit has landed: the journal becomes the receipt, and the staged files go. */
void lm_journal_close(struct lm_stage *stage);

enum lm_finding {
    LM_FOUND_LANDED,
    LM_FOUND_BEATEN,    /* another commit took its place for good */
    LM_FOUND_OVERTAKEN, /* its branch has moved; only a rollback could still let it land */
    LM_FOUND_NOTHING,   /* it could still land */
    LM_FOUND_EXPIRED,   /* the snapshots that would tell are gone */
};

/* Whether metadata names the snapshot, if only as a parent or in its log. */
bool lm_metadata_mentions(const struct lm_metadata *metadata, int64_t id);
/* What table, which may be NULL, shows of attempt. */
enum lm_code lm_attempt_find(const struct lm_loader *loader, const struct lm_table *table,
                             const struct lm_attempt *attempt, enum lm_finding *finding,
                             struct lm_error *err);

/* Notes objects before they are uploaded. upload is their directory's name, as in a summary. */
enum lm_code lm_uploads_note(struct lm_stage *stage, const char *upload, GPtrArray *locations,
                             struct lm_error *err);
bool lm_uploads_exist(const struct lm_stage *stage);
/* Deletes the noted objects but those of spared, which may be NULL. No commit may use them. */
enum lm_code lm_uploads_delete(struct lm_stage *stage, struct lm_store *store, const char *spared,
                               struct lm_error *err);
/* The same for all of them, with the dataset's store. */
enum lm_code lm_uploads_abandon(struct lm_stage *stage, struct lm_dataset *dataset,
                                struct lm_error *err);
/* Leaves the noted objects where they are, for good. */
enum lm_code lm_uploads_forget(struct lm_stage *stage, struct lm_error *err);
/* locations are normalized. */
enum lm_code lm_objects_delete(struct lm_store *store, GPtrArray *locations, struct lm_error *err);
