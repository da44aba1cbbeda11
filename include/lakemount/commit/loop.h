/* The one commit loop. It builds a commit on the table as it is and sends it. The catalog commits
 * it, refuses it or leaves the outcome unknown; the loop then reloads, looks for it, and tries
 * again. */
#pragma once

#include "lakemount/iceberg/snapshot/attempt.h"
#include "lakemount/lake/lake.h"

/* What the table shows of a commit that was sent, and was refused as a conflict or not answered. */
enum lm_commit_verdict {
    LM_LANDED,
    LM_PENDING,    /* it is not there, but a request may still be on its way */
    LM_LOST,       /* it was certainly not applied, and can't be any more */
    LM_SUPERSEDED, /* a new commit may be built, but something may use the objects of this one */
};

struct lm_transaction;

struct lm_transaction_steps {
    /* May be NULL. Checks and slow work, such as uploads. It runs before waiting for the mount's
     * other writers, and again before each build, so it must skip what it has already done. It may
     * replace a NULL transaction->table with a draft. */
    enum lm_code (*prepare)(struct lm_transaction *transaction, struct lm_error *err);
    /* Builds a commit on transaction->table, or none if the table is already as it should be. Adds
     * the objects that only this commit uses to transaction->written. The commit must be one that
     * can't be applied as well as a pending one. */
    enum lm_code (*build)(struct lm_transaction *transaction, struct lm_commit **commit,
                          struct lm_error *err);
    /* Looks in transaction->table for the commit built last. LM_CONFLICT: nothing will ever tell.
     */
    enum lm_code (*judge)(struct lm_transaction *transaction, enum lm_commit_verdict *verdict,
                          struct lm_error *err);
};

/* The first member of whatever the steps work on. Set steps and dataset, and zero the rest. */
struct lm_transaction {
    const struct lm_transaction_steps *steps;
    struct lm_dataset *dataset;
    struct lm_table *table; /* a reference to the latest state; NULL if there is no table yet */
    bool in_doubt;    /* a commit was sent and not answered; set it to resume an earlier call */
    bool undecidable; /* and no repeat will ever tell what became of it */
    bool repeated;    /* the earlier call's commit had landed, so this one sent none */
    GPtrArray
        *written; /* normalized locations, which the loop deletes once no commit can use them */
};

/* Loads the table, unless lm_transaction_reload has. On LM_OK transaction->table holds the change,
 * and the dataset shows it. A failure while in doubt is LM_UNKNOWN. */
enum lm_code lm_transaction_run(struct lm_transaction *transaction, struct lm_error *err);
enum lm_code lm_transaction_reload(struct lm_transaction *transaction, struct lm_error *err);
void lm_transaction_clear(struct lm_transaction *transaction);

/* The verdict for a transaction that adds a snapshot. Give all of its attempts one snapshot id. */
enum lm_commit_verdict lm_transaction_verdict(const struct lm_transaction *transaction,
                                              enum lm_attempt_finding finding);
/* A judge for such a transaction. It fails if the history that would tell is gone. */
enum lm_code lm_transaction_judge_snapshot(const struct lm_transaction *transaction,
                                           const struct lm_attempt *attempt,
                                           enum lm_commit_verdict *verdict, struct lm_error *err);

/* Gives a reference to the dataset as it is now; NULL before its first publish. */
enum lm_code lm_load_for_commit(struct lm_dataset *dataset, struct lm_table **table,
                                struct lm_error *err);
/* Rewrites a failure that leaves a commit unanswered as LM_UNKNOWN. */
enum lm_code lm_fail_in_doubt(struct lm_error *err);
/* properties may be NULL. */
void lm_commit_set_properties(struct lm_commit *commit, GHashTable *properties);
