/* Snapshots as writers name them, and where a writer requires a branch to be. */
#pragma once

#include "lakemount/iceberg/metadata.h"

struct lm_expectation {
    bool given;
    int64_t snapshot_id; /* LM_NO_SNAPSHOT for a branch that has none */
};

/* LM_CONFLICT unless head, that of branch, is as expected. */
enum lm_code lm_expectation_check(struct lm_expectation expectation, const char *branch,
                                  int64_t head, struct lm_error *err);

struct lm_id_text {
    char text[32];
};

/* "snapshot 123" or "no snapshot" */
struct lm_id_text lm_snapshot_phrase(int64_t snapshot_id);
/* An id, alone or as readlink gives it for current and the other links. */
bool lm_parse_snapshot_id(const char *word, int64_t *id);
