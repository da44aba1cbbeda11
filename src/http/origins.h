/* What has been learned of each server. The loops share it; safe on any thread. */
#pragma once

#include <stdatomic.h>

#include "lakemount/base/thread.h"

struct lm_origin {
    atomic_bool has_answered;
    _Atomic int64_t clock_ahead_ms; /* added to the time in signatures */
};

struct lm_origins {
    pthread_mutex_t lock;
    GHashTable *by_authority;
    _Atomic int64_t clock_ahead_ms; /* as lm_http_clock_ahead_ms */
};

void lm_origins_init(struct lm_origins *origins);
void lm_origins_clear(struct lm_origins *origins);
/* Lasts as long as origins. */
struct lm_origin *lm_origin_of(struct lm_origins *origins, const char *url);
