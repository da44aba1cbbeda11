#include "http/scheduler.h"

#include <inttypes.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/log.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"

enum {
    SWEEP_MS = 50,
    PREPARE_AGAIN_MS = 4,
    FIRST_BACKOFF_MS = 25,
    LONGEST_BACKOFF_MS = 2000,
    FIRST_CONTACT_ATTEMPTS = 3,
    LARGE_BODY_BYTES = 1 << 20,
    /* AWS tolerates 5 minutes, and S3 15. */
    TOLERATED_SKEW_MS = 4 * 60 * 1000,
    MAX_CLOCK_CORRECTIONS = 2,
    /* Date has whole seconds, and is as old as the answer took to arrive. */
    LEAST_REPORTED_SKEW_MS = 60 * 1000,
};

LM_COUNTER(requests, "lakemount_http_requests_total", "HTTP requests sent, retries included.")
LM_COUNTER(retries, "lakemount_http_retries_total", "HTTP requests that were sent again.")
LM_COUNTER(abandoned, "lakemount_http_timeouts_total", "HTTP requests given up at their deadline.")
LM_GAUGE(in_flight, "lakemount_http_active_requests", "HTTP requests under way.")

enum lm_code lm_scheduler_open(struct lm_scheduler *scheduler, int64_t timeout_ms,
                               struct lm_error *err)
{
    /* A little early, so that the error has reached its reader when the time is up. */
    scheduler->timeout_ms = timeout_ms - MIN(timeout_ms / 10, 4 * SWEEP_MS);
    scheduler->calls = g_hash_table_new(g_int64_hash, g_int64_equal);
    scheduler->spare_handles = g_ptr_array_new_with_free_func(curl_easy_cleanup);
    return lm_poller_open(&scheduler->poller, (long)scheduler->most_transfers, err);
}

void lm_scheduler_close(struct lm_scheduler *scheduler)
{
    g_ptr_array_unref(scheduler->spare_handles);
    g_hash_table_unref(scheduler->calls);
    lm_poller_close(&scheduler->poller);
}

static void move_to(struct lm_call *call, GQueue *queue)
{
    if (call->queue)
        g_queue_unlink(call->queue, &call->link);
    call->queue = queue;
    call->link.data = call;
    if (queue)
        g_queue_push_tail_link(queue, &call->link);
}

static void enqueue(struct lm_scheduler *scheduler, struct lm_call *call)
{
    move_to(call, call->urgent ? &scheduler->urgent : &scheduler->background);
}

static void rest(struct lm_scheduler *scheduler, struct lm_call *call, int64_t wait_ms)
{
    call->resume_ms = lm_monotonic_ms() + wait_ms;
    scheduler->sweep_ms = MIN(scheduler->sweep_ms, call->resume_ms);
    move_to(call, &scheduler->resting);
}

static void finish(struct lm_scheduler *scheduler, struct lm_call *call)
{
    move_to(call, NULL);
    g_hash_table_remove(scheduler->calls, &call->ticket);
    call->outcome.response = call->transfer.response;
    call->transfer.steps->done(call->transfer.context, &call->outcome);
    lm_http_response_clear(&call->outcome.response);
    g_free(call);
    scheduler->finished++;
}

static void give_up(struct lm_scheduler *scheduler, struct lm_call *call)
{
    struct lm_error *err = &call->outcome.error;
    lm_metric_add(&abandoned, 1);
    if (err->code != LM_OK)
        lm_error_wrap(err, "gave up after %.0f s", (double)call->timeout_ms / 1000);
    else if (!call->transfer.response.status)
        lm_fail(err, LM_IO, "timed out behind requests that get no answer; check the server");
    finish(scheduler, call);
}

/* Time in which bytes moved does not count against a call. */
static void credit_progress(struct lm_scheduler *scheduler, struct lm_call *call)
{
    struct lm_transfer *transfer = &call->transfer;
    if (transfer->moving_ms || transfer->advanced)
        scheduler->progress_ms = MAX(scheduler->progress_ms, transfer->active_ms);
    call->deadline_ms += transfer->moving_ms;
    if (transfer->advanced) {
        call->deadline_ms = transfer->active_ms + call->timeout_ms;
        call->failures = 0;
    }
    transfer->moving_ms = 0;
    transfer->advanced = false;
}

static void return_handle(struct lm_scheduler *scheduler, struct lm_call *call)
{
    if (call->queue == &scheduler->active) {
        curl_multi_remove_handle(scheduler->poller.multi, call->transfer.easy);
        lm_metric_add(&in_flight, -1);
        move_to(call, NULL);
    }
    lm_transfer_release(&call->transfer);
    g_ptr_array_add(scheduler->spare_handles, g_steal_pointer(&call->transfer.easy));
}

static enum lm_code launch(struct lm_scheduler *scheduler, struct lm_call *call)
{
    struct lm_transfer *transfer = &call->transfer;
    struct lm_error *err = &call->outcome.error;
    GPtrArray *spares = scheduler->spare_handles;
    transfer->easy =
        spares->len ? g_ptr_array_steal_index(spares, spares->len - 1) : curl_easy_init();
    if (!transfer->easy)
        return lm_fail(err, LM_IO, "cannot make a curl handle");
    transfer->poller = &scheduler->poller;
    call->origin = lm_origin_of(scheduler->origins, transfer->request.url);
    transfer->signed_at_ms = lm_time_now_ms() + call->origin->clock_ahead_ms;
    transfer->active_ms = lm_monotonic_ms();
    curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, call);
    curl_easy_setopt(transfer->easy, CURLOPT_SHARE, scheduler->poller.tls_sessions);
    enum lm_code code = lm_transfer_configure(transfer, scheduler->settings, err);
    if (code == LM_OK && curl_multi_add_handle(scheduler->poller.multi, transfer->easy) != CURLM_OK)
        code = lm_fail(err, LM_IO, "cannot start a transfer");
    if (code != LM_OK) {
        return_handle(scheduler, call);
        return code;
    }
    move_to(call, &scheduler->active);
    lm_metric_add(&requests, 1);
    lm_metric_add(&in_flight, 1);
    return LM_OK;
}

static void begin_attempt(struct lm_scheduler *scheduler, struct lm_call *call)
{
    struct lm_transfer *transfer = &call->transfer;
    lm_http_response_clear(&transfer->response);
    transfer->request = (struct lm_http_request){0};
    enum lm_code code =
        transfer->steps->prepare(transfer->context, &transfer->request, &call->outcome.error);
    if (code == LM_BUSY) {
        call->outcome.error.code = LM_IO;
        rest(scheduler, call, PREPARE_AGAIN_MS);
        return;
    }
    int64_t own_timeout_ms = transfer->request.timeout_ms;
    if (own_timeout_ms && own_timeout_ms < call->timeout_ms) {
        call->timeout_ms = own_timeout_ms;
        call->deadline_ms = MIN(call->deadline_ms, lm_monotonic_ms() + own_timeout_ms);
    }
    if (code != LM_OK || launch(scheduler, call) != LM_OK)
        finish(scheduler, call);
}

static int64_t requested_wait_ms(const struct lm_call *call)
{
    const char *header = lm_http_header(&call->transfer.response, "retry-after");
    int64_t seconds = 0;
    return header && lm_parse_int64(header, &seconds) ? CLAMP(seconds, 0, 3600) * 1000 : 0;
}

static void follow_verdict(struct lm_scheduler *scheduler, struct lm_call *call,
                           enum lm_verdict verdict)
{
    if (verdict == LM_VERDICT_FINISH) {
        finish(scheduler, call);
        return;
    }
    int64_t wait_ms = 0;
    if (verdict == LM_VERDICT_RETRY) {
        wait_ms = lm_backoff_ms(call->failures++, FIRST_BACKOFF_MS,
                                CLAMP(call->timeout_ms / 8, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS));
        int64_t requested_ms = MIN(requested_wait_ms(call), call->timeout_ms / 2);
        wait_ms = MAX(wait_ms, requested_ms);
    }
    if (lm_monotonic_ms() + wait_ms + SWEEP_MS >= call->deadline_ms) {
        give_up(scheduler, call);
        return;
    }
    lm_log(LM_DEBUG, "retrying in %" PRId64 " ms: %s", wait_ms,
           call->outcome.error.code ? call->outcome.error.text : "the server asked for it");
    lm_metric_add(&retries, 1);
    rest(scheduler, call, wait_ms);
}

static void note_clock(struct lm_scheduler *scheduler, const struct lm_transfer *transfer)
{
    if (transfer->request.signer && transfer->server_ms > 0) {
        int64_t ahead_ms = transfer->server_ms - transfer->answered_ms;
        scheduler->origins->clock_ahead_ms =
            llabs(ahead_ms) < LEAST_REPORTED_SKEW_MS ? 0 : ahead_ms;
    }
}

/* The Date header tells of a wrong clock, also where the refusal has no body. */
static bool correct_clock(struct lm_call *call)
{
    const struct lm_transfer *transfer = &call->transfer;
    long status = transfer->response.status;
    if (!transfer->request.signer || (status != 400 && status != 401 && status != 403) ||
        call->clock_corrections == MAX_CLOCK_CORRECTIONS)
        return false;
    int64_t server_ms = transfer->server_ms;
    if (server_ms <= 0 || llabs(server_ms - transfer->signed_at_ms) < TOLERATED_SKEW_MS)
        return false;
    call->clock_corrections++;
    int64_t ahead_ms = server_ms - lm_time_now_ms();
    if (llabs(ahead_ms - call->origin->clock_ahead_ms) >= TOLERATED_SKEW_MS)
        lm_log(LM_WARNING,
               "the server's clock differs from this machine's by %" PRId64
               " s; signing with the server's time",
               ahead_ms / 1000);
    call->origin->clock_ahead_ms = ahead_ms;
    return true;
}

static enum lm_verdict judge_answer(struct lm_scheduler *scheduler, struct lm_call *call)
{
    struct lm_transfer *transfer = &call->transfer;
    call->outcome.error.code = LM_OK;
    if (lm_http_succeeded(&transfer->response))
        scheduler->progress_ms = lm_monotonic_ms();
    note_clock(scheduler, transfer);
    if (!correct_clock(call))
        return transfer->steps->judge(transfer->context, &transfer->response, &call->outcome.error);
    lm_fail(&call->outcome.error, LM_DENIED,
            "the server refuses this machine's time; set the clock");
    return LM_VERDICT_RETRY_NOW;
}

static enum lm_verdict judge_failure(struct lm_call *call, CURLcode result)
{
    struct lm_transfer *transfer = &call->transfer;
    bool sent = lm_transfer_was_sent(transfer);
    call->outcome.reply_lost |= sent;
    struct lm_error err;
    enum lm_failure_kind kind = lm_transfer_explain(transfer, result, &err);
    /* An attempt that the deadline cut short says less than the failures before it. */
    bool cut_short = result == CURLE_OPERATION_TIMEDOUT && call->failures &&
                     lm_monotonic_ms() - transfer->active_ms < call->timeout_ms / 8;
    if (!cut_short || call->outcome.error.code == LM_OK)
        call->outcome.error = err;
    lm_http_response_clear(&transfer->response);
    bool wrong_address = kind == LM_FAILURE_UNREACHABLE && !call->origin->has_answered &&
                         call->failures + 1 >= FIRST_CONTACT_ATTEMPTS;
    if (kind == LM_FAILURE_PERMANENT || wrong_address || (sent && !transfer->request.idempotent))
        return LM_VERDICT_FINISH;
    return LM_VERDICT_RETRY;
}

static void end_attempt(struct lm_scheduler *scheduler, struct lm_call *call, CURLcode result)
{
    struct lm_transfer *transfer = &call->transfer;
    credit_progress(scheduler, call);
    if (transfer->response.status)
        call->origin->has_answered = true;
    /* A server may refuse an upload, and hang up, before all of it has been sent. */
    bool answered = result == CURLE_OK || transfer->stopped ||
                    (result == CURLE_SEND_ERROR && transfer->response.status >= 300);
    enum lm_verdict verdict =
        answered ? judge_answer(scheduler, call) : judge_failure(call, result);
    return_handle(scheduler, call);
    follow_verdict(scheduler, call, verdict);
}

/* One silent connection should not use up the whole deadline. Patience doubles each time, so that a
 * server that is only slow still gets to answer. */
static bool has_stalled(const struct lm_call *call, int64_t now)
{
    const struct lm_http_request *request = &call->transfer.request;
    if (!request->idempotent || request->slow)
        return false;
    int64_t patience = MAX(call->timeout_ms / 6, MIN(call->timeout_ms / 3, 1000));
    if (request->body_length > LARGE_BODY_BYTES)
        patience = call->timeout_ms / 2; /* the socket's buffer hides its last progress */
    return now - call->transfer.active_ms >= patience << MIN(call->stalls, 8);
}

static void inspect(struct lm_scheduler *scheduler, struct lm_call *call, int64_t now)
{
    if (call->queue == &scheduler->active) {
        credit_progress(scheduler, call);
        if (now >= call->deadline_ms || has_stalled(call, now)) {
            call->stalls++;
            end_attempt(scheduler, call, CURLE_OPERATION_TIMEDOUT);
        }
        return;
    }
    /* Waiting for a turn is no fault while those ahead are getting somewhere. */
    if (call->queue != &scheduler->resting)
        call->deadline_ms = MAX(call->deadline_ms, scheduler->progress_ms + call->timeout_ms);
    if (now >= call->deadline_ms)
        give_up(scheduler, call);
    else if (call->queue == &scheduler->resting && now >= call->resume_ms)
        enqueue(scheduler, call);
    else if (call->queue == &scheduler->resting)
        scheduler->sweep_ms = MIN(scheduler->sweep_ms, call->resume_ms);
}

static void sweep(struct lm_scheduler *scheduler, int64_t now)
{
    GQueue *queues[] = {&scheduler->active, &scheduler->urgent, &scheduler->background,
                        &scheduler->resting};
    scheduler->sweep_ms = now + SWEEP_MS;
    for (size_t i = 0; i < G_N_ELEMENTS(queues); i++) {
        for (GList *link = queues[i]->head, *next; link; link = next) {
            next = link->next;
            inspect(scheduler, link->data, now);
        }
    }
}

int64_t lm_scheduler_advance(struct lm_scheduler *scheduler)
{
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(scheduler->poller.multi, &left));) {
        char *call = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        end_attempt(scheduler, (struct lm_call *)call, message->data.result);
    }
    int64_t now = lm_monotonic_ms();
    if (now >= scheduler->sweep_ms)
        sweep(scheduler, now);
    while (scheduler->urgent.head && scheduler->active.length < scheduler->most_transfers)
        begin_attempt(scheduler, scheduler->urgent.head->data);
    /* Read-ahead leaves a quarter of the transfers to those that someone waits for. */
    while (scheduler->background.head &&
           scheduler->active.length < scheduler->most_transfers * 3 / 4)
        begin_attempt(scheduler, scheduler->background.head->data);
    return g_hash_table_size(scheduler->calls) ? scheduler->sweep_ms : INT64_MAX;
}

void lm_scheduler_add(struct lm_scheduler *scheduler, struct lm_call *call)
{
    call->timeout_ms = scheduler->timeout_ms;
    call->deadline_ms = lm_monotonic_ms() + call->timeout_ms;
    g_hash_table_insert(scheduler->calls, &call->ticket, call);
    enqueue(scheduler, call);
}

void lm_scheduler_hurry(struct lm_scheduler *scheduler, uint64_t ticket)
{
    struct lm_call *call = g_hash_table_lookup(scheduler->calls, &ticket);
    if (!call)
        return;
    call->urgent = true;
    if (call->queue == &scheduler->background)
        enqueue(scheduler, call);
}

static void cancel(struct lm_scheduler *scheduler, struct lm_call *call, const char *reason)
{
    if (call->queue == &scheduler->active) {
        call->outcome.reply_lost |= lm_transfer_was_sent(&call->transfer);
        return_handle(scheduler, call);
    }
    lm_http_response_clear(&call->transfer.response);
    lm_fail(&call->outcome.error, LM_CANCELLED, "%s", reason);
    finish(scheduler, call);
}

void lm_scheduler_cancel(struct lm_scheduler *scheduler, uint64_t ticket)
{
    struct lm_call *call = g_hash_table_lookup(scheduler->calls, &ticket);
    if (call)
        cancel(scheduler, call, "interrupted");
}

void lm_scheduler_cancel_all(struct lm_scheduler *scheduler)
{
    g_autoptr(GList) calls = g_hash_table_get_values(scheduler->calls);
    for (GList *link = calls; link; link = link->next)
        cancel(scheduler, link->data, "interrupted, because the mount is ending");
}
