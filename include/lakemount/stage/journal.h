/* What a stage remembers of its publishes: the objects that it has uploaded, and the commit that it
 * has sent. The stage is claimed throughout. */
#pragma once

#include "lakemount/iceberg/snapshot/attempt.h"
#include "lakemount/stage/state.h"

/* A commit about to be sent; once it has landed, the receipt. */
struct lm_journal {
    struct lm_attempt attempt;
    char *mode;
    int64_t files;
    int64_t bytes; /* of those files */
    char *outcome;
};

void lm_journal_clear(struct lm_journal *journal);

/* It is on disk when this returns, and the stage is in doubt. */
enum lm_code lm_journal_write(struct lm_stage *stage, const struct lm_journal *journal,
                              struct lm_error *err);
/* The journal of a stage in doubt, or the receipt of a published one. */
enum lm_code lm_journal_read(struct lm_stage *stage, struct lm_journal *journal,
                             struct lm_error *err);
/* No commit of the stage can land, so it is open again. */
void lm_journal_drop(struct lm_stage *stage);
/* The commit has landed: the journal becomes the receipt, and the staged files go. */
void lm_journal_close(struct lm_stage *stage);

/* Notes objects before they are uploaded. upload is their directory's name, as in a summary. A
 * large one is noted in several parts, each with a number of its own. */
enum lm_code lm_uploads_note(struct lm_stage *stage, const char *upload, size_t part,
                             GPtrArray *locations, struct lm_error *err);
bool lm_uploads_exist(const struct lm_stage *stage);
/* Adds the noted directories' names, with no slash, to a set that owns them. The stage need not be
 * claimed. False if it has none, or they can't be read. */
bool lm_uploads_names(const struct lm_stage *stage, GHashTable *names);
/* Deletes the noted objects but those of spared, which may be NULL. No commit may use them. */
enum lm_code lm_uploads_delete(struct lm_stage *stage, struct lm_store *store, const char *spared,
                               struct lm_error *err);
/* The same for all of them, with the dataset's store. */
enum lm_code lm_uploads_abandon(struct lm_stage *stage, struct lm_dataset *dataset,
                                struct lm_error *err);
/* Leaves the noted objects where they are, for good. */
enum lm_code lm_uploads_forget(struct lm_stage *stage, struct lm_error *err);
