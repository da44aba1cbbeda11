/* HTTP requests with deadlines and retries, on a transfer thread for each core. */
#pragma once

#include "lakemount/base/properties.h"

struct lm_http;

/* Starts the threads, so call it after daemonising. properties may set a proxy and a CA
 * bundle. A request gives up after timeout_ms without progress, retries included. */
enum lm_code lm_http_new(GHashTable *properties, int64_t timeout_ms, struct lm_http **http,
                         struct lm_error *err);
/* Fails every request under way and every later one with LM_CANCELLED (LM_UNKNOWN for a write
 * that was sent), so that blocked threads return. Those under way have had their
 * callbacks when it returns. */
void lm_http_stop(struct lm_http *http);
void lm_http_free(struct lm_http *http);

int64_t lm_http_timeout_ms(const struct lm_http *http);
/* How far the clock of the server that last answered a signed request is ahead of this machine's.
 * 0 if they differ by less than a minute. */
int64_t lm_http_clock_ahead_ms(const struct lm_http *http);

/* A body that is read from a file as it is sent. SigV4 leaves it unsigned. */
struct lm_http_file {
    int fd;
    uint64_t offset;
};

struct lm_http_response;

struct lm_http_request {
    const char *method;
    const char *url;            /* already percent-encoded; sent exactly so */
    const char *const *headers; /* "Name: value", ending with NULL; may be NULL */
    const void *body;
    size_t body_length;
    size_t response_limit;
    bool idempotent; /* may be sent again after a lost reply or a 5xx */

    /* The rest may be left zero. */
    /* Gives the "Name: value" lines that sign an attempt, in an array that owns them. time_ms is
     * the server's time. Must not block. */
    GPtrArray *(*sign)(const struct lm_http_request *request, int64_t time_ms);
    const void *signer;              /* for sign; NULL leaves the request unsigned */
    const struct lm_http_file *file; /* in place of body */
    const char *proxy;               /* in place of the usual one; "" for none */
    const char *ca_bundle;           /* in place of the usual one */
    const char *remedy;              /* what to check if the server can't be reached */
    int64_t timeout_ms;              /* if shorter than the usual one */
    bool slow;                       /* a long silence is no reason to send it again */
    bool track_delivery;             /* though idempotent, notice each time it may have arrived */
    /* For lm_http_send: whether an answer asks for a retry, though its status does not. */
    bool (*is_transient)(const struct lm_http_response *response);
};

struct lm_http_response {
    long status;
    GHashTable *headers; /* properties, with lower-case names */
    GString *body;
};

void lm_http_response_clear(struct lm_http_response *response);
#define LM_SCOPED_RESPONSE __attribute__((cleanup(lm_http_response_clear)))

/* Blocks, and honours lm_cancelled. LM_OK means a final response of any status. Without one the
 * code is LM_UNKNOWN if the request is not idempotent and may have arrived, else LM_IO. */
enum lm_code lm_http_send(struct lm_http *http, const struct lm_http_request *request,
                          struct lm_http_response *response, struct lm_error *err);
