/* One attempt at a request, on a curl easy handle. */
#pragma once

#include "http/poller.h"
#include "lakemount/http/call.h"

/* How to reach servers. Any field may be NULL. */
struct lm_http_settings {
    char *proxy;
    char *plain_proxy; /* for http:// only */
    char *ca_bundle;
    char *client_certificate;
    char *client_key;
};

enum lm_code lm_http_settings_read(GHashTable *properties, struct lm_http_settings *settings,
                                   struct lm_error *err);
void lm_http_settings_clear(struct lm_http_settings *settings);

struct lm_transfer {
    /* Set by the loop. */
    CURL *easy;
    struct lm_poller *poller;
    const struct lm_http_steps *steps;
    void *context;
    struct lm_http_request request;
    int64_t signed_at_ms;
    int64_t active_ms; /* when bytes last moved */

    struct lm_http_response response;
    int64_t server_ms;   /* the answer's Date; not above 0 if it has none */
    int64_t answered_ms; /* this machine's time when that arrived */
    struct curl_slist *headers;
    size_t header_bytes;
    size_t body_sent;
    bool reads_ahead;    /* in TLS records; the next two are kept only then */
    int64_t body_length; /* -1 if it is unknown */
    int64_t body_received;
    int64_t moving_ms;       /* time spent moving bytes, which the loop has not yet credited */
    bool advanced;           /* a step kept bytes, which the loop has not yet credited */
    bool stopped;            /* by a step, or at the end of what is worth keeping of an error */
    struct lm_error refusal; /* why we ended it for good; LM_OK otherwise */
    char detail[CURL_ERROR_SIZE];
};

/* Makes the handle ready to be added to a multi handle. */
enum lm_code lm_transfer_configure(struct lm_transfer *transfer,
                                   const struct lm_http_settings *settings, struct lm_error *err);
/* Whether any of the request has left. */
bool lm_transfer_was_sent(const struct lm_transfer *transfer);
/* Frees what the handle used, once it has left the multi handle. The response stays. */
void lm_transfer_release(struct lm_transfer *transfer);

enum lm_failure_kind {
    LM_FAILURE_TRANSIENT,
    LM_FAILURE_UNREACHABLE, /* a wrong address, unless the server has answered before */
    LM_FAILURE_PERMANENT,
};

/* Puts the cause and remedy of a failed transfer into err. */
enum lm_failure_kind lm_transfer_explain(const struct lm_transfer *transfer, CURLcode result,
                                         struct lm_error *err);
