/* Calls for threads that can wait. */
#include "lakemount/base/thread.h"
#include "lakemount/http/call.h"

struct waiter {
    const struct lm_http_steps *steps;
    void *context;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct lm_http_outcome *outcome;
    bool done;
};

static enum lm_code relay_prepare(void *context, struct lm_http_request *request,
                                  struct lm_error *err)
{
    struct waiter *waiter = context;
    return waiter->steps->prepare(waiter->context, request, err);
}

static enum lm_intake relay_receive(void *context, const struct lm_http_response *response,
                                    const void *bytes, size_t length)
{
    struct waiter *waiter = context;
    return waiter->steps->receive ? waiter->steps->receive(waiter->context, response, bytes, length)
                                  : LM_INTAKE_BUFFER;
}

static enum lm_verdict relay_judge(void *context, const struct lm_http_response *response,
                                   struct lm_error *err)
{
    struct waiter *waiter = context;
    return waiter->steps->judge(waiter->context, response, err);
}

static void wake_waiter(void *context, struct lm_http_outcome *outcome)
{
    struct waiter *waiter = context;
    LM_LOCKED(&waiter->lock);
    *waiter->outcome = *outcome;
    outcome->response = (struct lm_http_response){0};
    waiter->done = true;
    pthread_cond_signal(&waiter->changed);
}

static bool wait_briefly(struct waiter *waiter)
{
    LM_LOCKED(&waiter->lock);
    if (!waiter->done)
        lm_cond_wait_ms(&waiter->changed, &waiter->lock, LM_CANCEL_POLL_MS);
    return waiter->done;
}

void lm_http_run(struct lm_http *http, const struct lm_http_steps *steps, void *context,
                 struct lm_http_outcome *outcome)
{
    static const struct lm_http_steps relay = {relay_prepare, relay_receive, relay_judge,
                                               wake_waiter};
    *outcome = (struct lm_http_outcome){0};
    if (lm_cancelled()) {
        lm_fail(&outcome->error, LM_CANCELLED, "interrupted");
        return;
    }
    struct waiter waiter = {.steps = steps, .context = context, .outcome = outcome};
    pthread_mutex_init(&waiter.lock, NULL);
    lm_cond_init(&waiter.changed);
    uint64_t ticket;
    lm_http_start(http, &relay, &waiter, true, &ticket);
    while (!wait_briefly(&waiter)) {
        if (lm_cancelled())
            lm_http_cancel(http, ticket);
    }
    pthread_cond_destroy(&waiter.changed);
    pthread_mutex_destroy(&waiter.lock);
}

static enum lm_code prepare_plain(void *context, struct lm_http_request *request,
                                  struct lm_error *err G_GNUC_UNUSED)
{
    *request = *(const struct lm_http_request *)context;
    return LM_OK;
}

static enum lm_verdict judge_plain(void *context, const struct lm_http_response *response,
                                   struct lm_error *err G_GNUC_UNUSED)
{
    const struct lm_http_request *request = context;
    /* 429 alone promises that nothing was applied. */
    bool again = request->idempotent ? lm_http_status_is_transient(response->status)
                                     : response->status == 429;
    again = again || (request->is_transient && request->is_transient(response));
    return again ? LM_VERDICT_RETRY : LM_VERDICT_FINISH;
}

enum lm_code lm_http_send(struct lm_http *http, const struct lm_http_request *request,
                          struct lm_http_response *response, struct lm_error *err)
{
    static const struct lm_http_steps steps = {.prepare = prepare_plain, .judge = judge_plain};
    struct lm_http_outcome outcome;
    lm_http_run(http, &steps, (void *)request, &outcome);
    if (outcome.error.code == LM_OK) {
        *response = outcome.response;
        return LM_OK;
    }
    lm_http_response_clear(&outcome.response);
    *err = outcome.error;
    if (outcome.reply_lost && !request->idempotent)
        err->code = LM_UNKNOWN;
    else if (err->code == LM_CORRUPT)
        lm_error_wrap(err, "the server's answer");
    return err->code;
}
