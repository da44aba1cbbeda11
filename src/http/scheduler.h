/* The calls that one transfer thread owns: their queues, attempts and deadlines. */
#pragma once

#include "http/origins.h"
#include "http/poller.h"
#include "http/transfer.h"

struct lm_call {
    uint64_t ticket;
    bool urgent;
    GList link;
    GQueue *queue;            /* the one that holds link */
    struct lm_origin *origin; /* of the latest attempt */
    int64_t timeout_ms;
    int64_t deadline_ms;
    int64_t resume_ms;
    unsigned failures; /* since the last lasting progress */
    unsigned stalls;
    unsigned clock_corrections;
    struct lm_transfer transfer;
    struct lm_http_outcome outcome;
};

struct lm_scheduler {
    /* Set before it is opened. */
    const struct lm_http_settings *settings;
    struct lm_origins *origins;
    size_t most_transfers;

    struct lm_poller poller;
    int64_t timeout_ms;
    GHashTable *calls; /* by ticket */
    GPtrArray *spare_handles;
    GQueue urgent;
    GQueue background;
    GQueue active;
    GQueue resting;
    int64_t sweep_ms;    /* when deadlines and rests are next looked at */
    int64_t progress_ms; /* when any transfer last got somewhere */
    size_t finished;     /* calls, since the loop last took the count */
};

/* lm_scheduler_close is due even after a failure. */
enum lm_code lm_scheduler_open(struct lm_scheduler *scheduler, int64_t timeout_ms,
                               struct lm_error *err);
void lm_scheduler_close(struct lm_scheduler *scheduler);
/* Takes call. */
void lm_scheduler_add(struct lm_scheduler *scheduler, struct lm_call *call);
void lm_scheduler_hurry(struct lm_scheduler *scheduler, uint64_t ticket);
void lm_scheduler_cancel(struct lm_scheduler *scheduler, uint64_t ticket);
void lm_scheduler_cancel_all(struct lm_scheduler *scheduler);
/* Settles the attempts that have ended or are overdue, and starts those that may start. Returns
 * when it should be called again at the latest. */
int64_t lm_scheduler_advance(struct lm_scheduler *scheduler);
