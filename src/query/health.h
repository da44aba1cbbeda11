/* A dataset's state, as "lakemount status", .lakemount/status and the gauges report it. */
#pragma once

#include "lakemount/lake/lake.h"

struct lm_health {
    struct lm_dataset *dataset;
    struct lm_table *table; /* a reference, or NULL */
    struct lm_error failure;

    /* Set by lm_health_assess. */
    const struct lm_snapshot *head;
    char *freshness;      /* as the contract spells it, or NULL */
    int64_t freshness_ms; /* -1 if none */
    int64_t age_ms;       /* -1 if unknown */
    bool stale;
    const char *state;
};

void lm_health_clear(void *health);
/* These make no request. */
void lm_health_assess(struct lm_health *health);
/* A new JSON array of warnings about the current version. */
cJSON *lm_health_notes(const struct lm_health *health);
