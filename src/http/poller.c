#include "http/poller.h"

#include <errno.h>
#include <glib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"

/* Few enough that a busy round does not hold back new urgent requests for long. */
enum {
    EVENTS_PER_ROUND = 32
};

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *context,
                     void *socket_context G_GNUC_UNUSED)
{
    struct lm_poller *poller = context;
    struct epoll_event event = {.events = (what & CURL_POLL_IN ? EPOLLIN : 0) |
                                          (what & CURL_POLL_OUT ? EPOLLOUT : 0),
                                .data.fd = fd};
    if (what & CURL_POLL_IN)
        g_hash_table_insert(poller->sockets, easy, GINT_TO_POINTER(fd));
    /* If the kernel refuses a socket, its transfer stalls and is retried. */
    if (what == CURL_POLL_REMOVE)
        epoll_ctl(poller->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    else if (epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
        epoll_ctl(poller->epoll_fd, EPOLL_CTL_MOD, fd, &event);
    return 0;
}

static int on_timer(CURLM *multi G_GNUC_UNUSED, long wait_ms, void *context)
{
    struct lm_poller *poller = context;
    poller->curl_due_ms = wait_ms < 0 ? INT64_MAX : lm_monotonic_ms() + wait_ms;
    return 0;
}

enum lm_code lm_poller_open(struct lm_poller *poller, long connections, struct lm_error *err)
{
    poller->curl_due_ms = INT64_MAX;
    poller->sockets = g_hash_table_new(NULL, NULL);
    poller->unread = g_hash_table_new(NULL, NULL);
    poller->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    poller->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = poller->wake_fd};
    if (poller->epoll_fd < 0 || poller->wake_fd < 0 ||
        epoll_ctl(poller->epoll_fd, EPOLL_CTL_ADD, poller->wake_fd, &event) != 0)
        return lm_fail_errno(err, errno, "cannot make the HTTP event loop");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(poller->multi = curl_multi_init()) ||
        !(poller->tls_sessions = curl_share_init()))
        return lm_fail(err, LM_IO, "cannot initialise libcurl");
    curl_share_setopt(poller->tls_sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    curl_multi_setopt(poller->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(poller->multi, CURLMOPT_SOCKETDATA, poller);
    curl_multi_setopt(poller->multi, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(poller->multi, CURLMOPT_TIMERDATA, poller);
    curl_multi_setopt(poller->multi, CURLMOPT_MAXCONNECTS, connections);
    return LM_OK;
}

void lm_poller_close(struct lm_poller *poller)
{
    curl_multi_cleanup(poller->multi);
    curl_share_cleanup(poller->tls_sessions);
    g_hash_table_unref(poller->sockets);
    g_hash_table_unref(poller->unread);
    lm_close_variable(&poller->epoll_fd);
    lm_close_variable(&poller->wake_fd);
}

void lm_poller_wake(struct lm_poller *poller)
{
    eventfd_write(poller->wake_fd, 1);
}

static void handle(struct lm_poller *poller, const struct epoll_event *event)
{
    if (event->data.fd == poller->wake_fd) {
        eventfd_t count;
        eventfd_read(poller->wake_fd, &count);
        return;
    }
    /* Errors are left for curl to meet in a read or a write, where it reports their cause. */
    int ready = (event->events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
                (event->events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
    int running;
    curl_multi_socket_action(poller->multi, event->data.fd, ready, &running);
}

void lm_poller_read_again(struct lm_poller *poller, CURL *easy)
{
    g_hash_table_add(poller->unread, easy);
}

/* A handle may have finished since. curl ignores a socket that it no longer knows. */
static void read_again(struct lm_poller *poller)
{
    guint count = 0;
    g_autofree void **handles = g_hash_table_get_keys_as_array(poller->unread, &count);
    g_hash_table_remove_all(poller->unread);
    for (guint i = 0; i < count; i++) {
        void *fd = NULL;
        int running;
        if (g_hash_table_lookup_extended(poller->sockets, handles[i], NULL, &fd))
            curl_multi_socket_action(poller->multi, GPOINTER_TO_INT(fd), CURL_CSELECT_IN, &running);
    }
}

void lm_poller_run(struct lm_poller *poller, int64_t until_ms)
{
    bool has_unread = g_hash_table_size(poller->unread) > 0;
    if (has_unread)
        read_again(poller);
    until_ms = has_unread ? 0 : MIN(until_ms, poller->curl_due_ms);
    int64_t wait_ms = until_ms == INT64_MAX ? -1 : MAX(until_ms - lm_monotonic_ms(), 0);
    struct epoll_event events[EVENTS_PER_ROUND];
    int count = epoll_wait(poller->epoll_fd, events, EVENTS_PER_ROUND, (int)MIN(wait_ms, INT_MAX));
    for (int i = 0; i < count; i++)
        handle(poller, &events[i]);
    if (lm_monotonic_ms() < poller->curl_due_ms)
        return;
    int running;
    curl_multi_socket_action(poller->multi, CURL_SOCKET_TIMEOUT, 0, &running);
    /* curl does not repeat a timer that we served a fraction of a millisecond early. */
    long next_ms = -1;
    curl_multi_timeout(poller->multi, &next_ms);
    on_timer(poller->multi, next_ms, poller);
}
