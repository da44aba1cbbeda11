/* Finds out from a table whether a snapshot that was sent to its catalog was committed. A catalog
 * may keep no history, so a snapshot's absence proves nothing by itself. */
#pragma once

#include "lakemount/iceberg/manifest/scan.h"

struct lm_attempt {
    int64_t snapshot_id;
    char *table_uuid; /* may be NULL */
    bool creates_table;
    char *branch;
    int64_t head;            /* that the commit requires of branch */
    int64_t sequence_number; /* that the snapshot takes; 0 in a v1 table */
};

/* Keeps snapshot_id, and sets the rest for a commit built on base. */
void lm_attempt_begin(struct lm_attempt *attempt, const struct lm_table *base, const char *branch);
void lm_attempt_clear(struct lm_attempt *attempt);

enum lm_attempt_finding {
    LM_FOUND_LANDED,
    LM_FOUND_BEATEN,      /* another commit took its place for good */
    LM_FOUND_OVERTAKEN,   /* its branch has moved; only a rollback could still let it land */
    LM_FOUND_NOTHING,     /* it could still land */
    LM_FOUND_EXPIRED,     /* the snapshots that would tell are gone */
    LM_FOUND_OTHER_TABLE, /* the table that it was sent to has been dropped or renamed */
};

/* What table, which may be NULL or a draft, shows of attempt. */
enum lm_code lm_attempt_find(const struct lm_loader *loader, const struct lm_table *table,
                             const struct lm_attempt *attempt, enum lm_attempt_finding *finding,
                             struct lm_error *err);
