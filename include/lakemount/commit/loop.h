/* The one commit loop: build on the table as it is, commit, and settle what went unanswered. */
#pragma once

#include "lakemount/control/request.h"

enum lm_commit_verdict {
    LM_LANDED,
    LM_FAILED,    /* it was not applied, and can't be any more */
    LM_UNDECIDED, /* it is not there, but a request may still be on its way */
};

struct lm_transaction;

struct lm_transaction_steps {
    /* Builds a commit on transaction->table, which it may replace with a draft. It gives none if
     * the table is already as it should be. While in doubt, the commit must be one that can't be
     * applied as well as the unanswered one. */
    enum lm_code (*build)(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err);
    /* Says what transaction->table shows of the unanswered commit. LM_CONFLICT: nothing ever will.
     */
    enum lm_code (*judge)(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err);
    /* Whether transaction->table holds the commit that was refused as a conflict. */
    bool (*holds)(const struct lm_transaction *transaction);
    /* The commit built last was certainly not applied. May be NULL. */
    void (*undo)(struct lm_transaction *transaction);
};

/* The first member of whatever the steps work on. */
struct lm_transaction {
    const struct lm_transaction_steps *steps;
    const struct lm_request *request;
    struct lm_table *table; /* a reference to the latest state; NULL if there is no table yet */
    bool in_doubt;          /* a commit has been sent and not answered */
    bool undecidable;       /* and no repeat will ever tell what became of it */
};

/* Starts from transaction->table. On LM_OK that holds the change, and the dataset shows it. A
 * failure while in doubt is LM_UNKNOWN. */
enum lm_code lm_transaction_run(struct lm_transaction *transaction, struct lm_error *err);
enum lm_code lm_transaction_reload(struct lm_transaction *transaction, struct lm_error *err);
/* Judges the unanswered commit, if there is one, by transaction->table. */
enum lm_code lm_transaction_settle(struct lm_transaction *transaction, bool *landed,
                                   struct lm_error *err);
/* The code that a failure has for the writer: LM_UNKNOWN while a repeat could settle a commit. */
enum lm_code lm_transaction_failure(const struct lm_transaction *transaction, struct lm_error *err);
/* Rewrites a failure that leaves a commit unanswered as LM_UNKNOWN. */
enum lm_code lm_fail_in_doubt(struct lm_error *err);

void lm_commit_set_properties(struct lm_commit *commit, GHashTable *properties);
