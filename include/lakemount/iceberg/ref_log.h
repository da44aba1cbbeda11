/* Who moved a table's refs, when and why. Iceberg records none of that, so each move is a table
 * property of its own: two writers that move different refs then lose neither record. */
#pragma once

#include "lakemount/iceberg/commit.h"

enum {
    LM_REF_LOG_KEPT = 100,
    LM_REF_LOG_MESSAGE_MAX = 1024, /* bytes; a Hive Metastore bounds the length of a property */
};

struct lm_ref_move {
    const char *operation; /* rollback, promote, tag or drop-ref */
    const char *ref;
    int64_t from; /* either may be LM_NO_SNAPSHOT */
    int64_t to;
    int64_t time_ms;
    const char *author; /* these three may be NULL */
    const char *host;
    const char *message;
};

/* Adds the move to commit, and removes the oldest beyond LM_REF_LOG_KEPT. */
void lm_ref_log_add(struct lm_commit *commit, const struct lm_table *base,
                    const struct lm_ref_move *move);
/* A new JSON array, newest first, of objects with the members of lm_ref_move. Ids are strings, and
 * "time" is text. It includes the rollbacks by engines that the snapshot-log shows. */
cJSON *lm_ref_log_read(const struct lm_metadata *metadata);
