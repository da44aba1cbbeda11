/* Requests that block no thread. A transfer thread owns queueing, deadlines and backoff; the
 * caller's steps say what to send and what each answer means. All steps of one call run on one such
 * thread, and must not block.
 */
#pragma once

#include "lakemount/http/http.h"

enum lm_verdict {
    LM_VERDICT_FINISH,
    LM_VERDICT_RETRY,     /* after a backoff, while time remains */
    LM_VERDICT_RETRY_NOW, /* the next attempt will differ; the caller bounds these */
};

enum lm_intake {
    LM_INTAKE_KEPT,    /* lasting progress: the deadline starts afresh */
    LM_INTAKE_SKIPPED, /* not wanted */
    LM_INTAKE_BUFFER,  /* append them to the response's body */
    LM_INTAKE_STOP,    /* end this attempt, and judge it */
};

struct lm_http_outcome {
    struct lm_error error;            /* LM_OK on success */
    struct lm_http_response response; /* the last one, if the last attempt had one */
    bool reply_lost;                  /* an attempt may have arrived, but was not answered */
};

struct lm_http_steps {
    /* Describes the next attempt; what request points to must last until the attempt ends. LM_BUSY
     * means ask again shortly, and any other failure ends the call. */
    enum lm_code (*prepare)(void *context, struct lm_http_request *request, struct lm_error *err);
    /* Optional. Sees the body of a 2xx response as it arrives. */
    enum lm_intake (*receive)(void *context, const struct lm_http_response *response,
                              const void *bytes, size_t length);
    /* err starts as LM_OK, and is the call's outcome if no attempt follows. */
    enum lm_verdict (*judge)(void *context, const struct lm_http_response *response,
                             struct lm_error *err);
    /* Called exactly once; may take the response's fields. lm_http_run does not use it. */
    void (*done)(void *context, struct lm_http_outcome *outcome);
};

/* Sets ticket before any step runs. */
void lm_http_start(struct lm_http *http, const struct lm_http_steps *steps, void *context,
                   bool urgent, uint64_t *ticket);
/* These do nothing if the call has finished. */
void lm_http_hurry(struct lm_http *http, uint64_t ticket);
void lm_http_cancel(struct lm_http *http, uint64_t ticket);

/* Starts an urgent call and waits for it, honouring lm_cancelled. The caller clears the response.
 */
void lm_http_run(struct lm_http *http, const struct lm_http_steps *steps, void *context,
                 struct lm_http_outcome *outcome);

/* Runs blocking work for a step on a thread of its own, which lm_http_stop cancels and awaits. */
enum lm_code lm_http_spawn(struct lm_http *http, void (*work)(void *context), void *context,
                           struct lm_error *err);

const char *lm_http_header(const struct lm_http_response *response, const char *lower_case_name);
/* -1 if absent. */
int64_t lm_http_content_length(const struct lm_http_response *response);
bool lm_http_succeeded(const struct lm_http_response *response);
/* Whether the same request may succeed later. */
bool lm_http_status_is_transient(long status);
