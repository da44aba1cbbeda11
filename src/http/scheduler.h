/* The calls that the loop's thread owns: their queues, attempts and deadlines. Private to http/. */
#pragma once

#include "http/poller.h"
#include "http/transfer.h"

enum {
    LM_HTTP_MAX_TRANSFERS = 256
};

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
    struct lm_poller poller;
    struct lm_http_settings settings;
    int64_t timeout_ms;
    GHashTable *calls;   /* by ticket */
    GHashTable *origins; /* by authority */
    GPtrArray *spare_handles;
    GQueue urgent;
    GQueue relaxed;
    GQueue active;
    GQueue resting;
    int64_t sweep_ms;    /* when deadlines and rests are next looked at */
    int64_t progress_ms; /* when any transfer last got somewhere */
    _Atomic int64_t clock_ahead_ms;
    size_t finished; /* calls, since the loop last took the count */
};

/* lm_scheduler_close is due even after a failure. */
enum lm_code lm_scheduler_open(struct lm_scheduler *scheduler, GHashTable *properties,
                               int64_t timeout_ms, struct lm_error *err);
void lm_scheduler_close(struct lm_scheduler *scheduler);
/* Takes call. */
void lm_scheduler_add(struct lm_scheduler *scheduler, struct lm_call *call);
void lm_scheduler_hurry(struct lm_scheduler *scheduler, uint64_t ticket);
void lm_scheduler_cancel(struct lm_scheduler *scheduler, uint64_t ticket);
void lm_scheduler_cancel_all(struct lm_scheduler *scheduler);
/* Settles the attempts that have ended or are overdue, and starts those that may start. Returns
 * when it should be called again at the latest. */
int64_t lm_scheduler_advance(struct lm_scheduler *scheduler);
