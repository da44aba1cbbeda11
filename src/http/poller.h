/* A curl multi handle driven by epoll, so that a wake-up costs only the sockets that are ready.
 * One thread uses it; any may call lm_poller_wake. */
#pragma once

#include <curl/curl.h>
#include <glib.h>
#include <stdint.h>

#include "lakemount/base/error.h"

struct lm_poller {
    CURLM *multi;
    CURLSH *tls_sessions; /* lets a new connection skip most of its handshake */
    int epoll_fd;
    int wake_fd;
    int64_t curl_due_ms;
    GHashTable *sockets; /* for each handle, the one that it last waited to read */
    GHashTable *unread;  /* a set of handles that have bytes which epoll can't see */
};

/* lm_poller_close is due even after a failure. */
enum lm_code lm_poller_open(struct lm_poller *poller, long connections, struct lm_error *err);
void lm_poller_close(struct lm_poller *poller);
void lm_poller_wake(struct lm_poller *poller);
/* For a callback: has curl read the handle's socket in the next round, even if that is empty. */
void lm_poller_read_again(struct lm_poller *poller, CURL *easy);
/* Waits for a socket, a wake-up or until_ms (INT64_MAX for ever), and lets curl act. */
void lm_poller_run(struct lm_poller *poller, int64_t until_ms);
