#include "catalog/hive/session.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    DEFAULT_PORT = 9083,
    QUOTE_LIMIT = 500,
};

struct exchange {
    lm_hive_session *session;
    int64_t deadline_ms;
    bool sent; /* the whole request has left */
};

void lm_hive_disconnect(lm_hive_session *session)
{
    if (session->connected)
        close(session->fd);
    session->connected = false;
    session->start = session->end = 0;
}

static enum lm_code wait_for(const struct exchange *exchange, short events, struct lm_error *err)
{
    struct pollfd socket = {.fd = exchange->session->fd, .events = events};
    for (;;) {
        int64_t left_ms = exchange->deadline_ms - lm_monotonic_ms();
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        if (left_ms <= 0)
            return lm_fail(err, LM_IO,
                           "no answer in %g seconds; check the server, or raise timeout=",
                           (double)exchange->session->hive->timeout_ms / 1000);
        if (poll(&socket, 1, (int)MIN(left_ms, LM_CANCEL_POLL_MS)) > 0)
            return LM_OK;
    }
}

static enum lm_code fail_closed(struct lm_error *err)
{
    return lm_fail(
        err, LM_IO,
        "the connection was closed; if that always happens, the server may want Kerberos "
        "(SASL), TLS or a framed transport, which are not supported");
}

static enum lm_code send_all(struct exchange *exchange, const GString *bytes, struct lm_error *err)
{
    for (size_t done = 0; done < bytes->len;) {
        LM_TRY(wait_for(exchange, POLLOUT, err));
        ssize_t count =
            send(exchange->session->fd, bytes->str + done, bytes->len - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return fail_closed(err);
        done += (size_t)MAX(count, 0);
    }
    exchange->sent = true;
    return LM_OK;
}

static enum lm_code receive(void *context, void *bytes, size_t length, struct lm_error *err)
{
    const struct exchange *exchange = context;
    lm_hive_session *session = exchange->session;
    for (char *out = bytes; length > 0;) {
        if (session->start == session->end) {
            LM_TRY(wait_for(exchange, POLLIN, err));
            ssize_t count = recv(session->fd, session->buffer, sizeof session->buffer, 0);
            if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
                return fail_closed(err);
            session->start = 0;
            session->end = (size_t)MAX(count, 0);
        }
        size_t count = MIN(length, session->end - session->start);
        out = mempcpy(out, session->buffer + session->start, count);
        session->start += count;
        length -= count;
    }
    return LM_OK;
}

static enum lm_code connect_address(const struct exchange *exchange, const struct addrinfo *address,
                                    struct lm_error *err)
{
    lm_hive_session *session = exchange->session;
    session->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    session->connected = session->fd >= 0;
    int problem = 0;
    if (!session->connected || connect(session->fd, address->ai_addr, address->ai_addrlen) != 0)
        problem = errno;
    if (problem == EINPROGRESS) {
        LM_TRY(wait_for(exchange, POLLOUT, err));
        getsockopt(session->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
    }
    if (problem)
        return lm_fail(err, LM_IO, "%s; check the address, and that the metastore is running",
                       strerrordesc_np(problem));
    return LM_OK;
}

static int port_of(GUri *server)
{
    return g_uri_get_port(server) < 0 ? DEFAULT_PORT : g_uri_get_port(server);
}

static enum lm_code connect_server(const struct exchange *exchange, GUri *server,
                                   struct lm_error *err)
{
    g_autofree char *port = g_strdup_printf("%d", port_of(server));
    struct addrinfo *addresses;
    int problem = getaddrinfo(g_uri_get_host(server), port,
                              &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (problem)
        return lm_fail(err, LM_IO, "%s; check the host's name", gai_strerror(problem));
    enum lm_code code = LM_IO;
    for (const struct addrinfo *at = addresses; at && code == LM_IO; at = at->ai_next) {
        code = connect_address(exchange, at, err);
        if (code != LM_OK)
            lm_hive_disconnect(exchange->session);
    }
    freeaddrinfo(addresses);
    return code;
}

static enum lm_code connect_any(const struct exchange *exchange, struct lm_error *err)
{
    lm_hive_session *session = exchange->session;
    const GPtrArray *servers = session->hive->servers;
    guint first = atomic_load(&session->hive->preferred);
    enum lm_code code = LM_IO;
    for (guint i = 0; i < servers->len && code == LM_IO; i++) {
        /* A server that does not answer must leave time for the others. */
        int64_t now_ms = lm_monotonic_ms();
        struct exchange share = {.session = session,
                                 .deadline_ms = now_ms + (exchange->deadline_ms - now_ms) /
                                                             (servers->len - i)};
        session->server = (first + i) % servers->len;
        code = connect_server(&share, servers->pdata[session->server], err);
    }
    if (code == LM_OK)
        atomic_store(&session->hive->preferred, session->server);
    return code;
}

static enum lm_code ask(struct exchange *exchange, const char *method,
                        const lm_wire_value *arguments, lm_wire_value **result, bool *rejected,
                        struct lm_error *err)
{
    g_autoptr(GString) request = g_string_new(NULL);
    lm_wire_write_call(request, method, arguments);
    LM_TRY(send_all(exchange, request, err));
    return lm_wire_read_reply(receive, exchange, method, result, rejected, err);
}

/* The server then makes and checks directories as that user. It is no proof of identity. */
static enum lm_code announce_user(struct exchange exchange, struct lm_error *err)
{
    const struct lm_hive_catalog *hive = exchange.session->hive;
    if (!hive->groups)
        return LM_OK;
    g_autoptr(lm_wire_value) arguments = lm_hive_argument(lm_wire_new_string(hive->user));
    lm_wire_value *groups = lm_wire_set(arguments, 2, lm_wire_new_list(LM_WIRE_STRING));
    for (char **group = hive->groups; *group; group++)
        lm_wire_append(groups, lm_wire_new_string(*group));
    g_autoptr(lm_wire_value) result = NULL;
    bool rejected;
    return ask(&exchange, "set_ugi", arguments, &result, &rejected, err);
}

static enum lm_code fail_refused(const struct lm_hive_method *method, enum lm_code code,
                                 const char *message, struct lm_error *err)
{
    /* Each way of authorising reports a denial as a plain MetaException. */
    static const char *const denials[] = {"AccessControlException", "Permission denied",
                                          "AccessDenied"};
    message = message ?: "no reason given";
    for (size_t i = 0; code == LM_OK && i < G_N_ELEMENTS(denials); i++)
        if (strstr(message, denials[i]))
            code = LM_DENIED;
    if (code == LM_OK)
        code = method->writes ? LM_UNKNOWN : LM_IO;
    g_autofree char *line =
        g_strndup(message, MIN(strcspn(message, "\n"), lm_utf8_prefix(message, QUOTE_LIMIT)));
    g_autofree char *quoted = lm_text_printable(line);
    return lm_fail(err, code, "%s failed: %s", method->name, quoted);
}

static enum lm_code check_result(const struct lm_hive_method *method, const lm_wire_value *result,
                                 bool rejected, struct lm_error *err)
{
    if (rejected)
        return fail_refused(method, LM_OK, lm_wire_string(result, 1), err);
    for (size_t i = 0; i < lm_wire_count(result); i++) {
        const lm_wire_value *field = result->items->pdata[i];
        bool listed = (size_t)field->id < G_N_ELEMENTS(method->exceptions);
        if (field->id != 0)
            return fail_refused(method, listed ? method->exceptions[field->id] : LM_OK,
                                lm_wire_string(field, 1), err);
    }
    return LM_OK;
}

static enum lm_code connect_and_ask(struct exchange *exchange, const char *method,
                                    const lm_wire_value *arguments, lm_wire_value **result,
                                    bool *rejected, struct lm_error *err)
{
    if (!exchange->session->connected) {
        LM_TRY(connect_any(exchange, err));
        LM_TRY(announce_user(*exchange, err));
    }
    return ask(exchange, method, arguments, result, rejected, err);
}

enum lm_code lm_hive_call(lm_hive_session *session, const struct lm_hive_method *method,
                          lm_wire_value *arguments, lm_wire_value **result, struct lm_error *err)
{
    struct lm_hive_catalog *hive = session->hive;
    struct exchange exchange = {.session = session,
                                .deadline_ms =
                                    session->deadline_ms ?: lm_monotonic_ms() + hive->timeout_ms};
    g_autoptr(lm_wire_value) reply = NULL;
    bool rejected = false;
    enum lm_code code = connect_and_ask(&exchange, method->name, arguments, &reply, &rejected, err);
    lm_wire_free(arguments);
    if (code == LM_OK) {
        code = check_result(method, reply, rejected, err);
    } else {
        lm_hive_disconnect(session);
        if (code != LM_CANCELLED)
            atomic_store(&hive->preferred, session->server + 1);
        if (method->writes && exchange.sent)
            code = err->code = LM_UNKNOWN;
    }
    if (code == LM_OK && result)
        *result = g_steal_pointer(&reply);
    GUri *server = hive->servers->pdata[session->server];
    return code == LM_OK ? LM_OK
                         : lm_error_wrap(err, "the Hive Metastore at %s:%d", g_uri_get_host(server),
                                         port_of(server));
}

lm_wire_value *lm_hive_argument(lm_wire_value *value)
{
    lm_wire_value *arguments = lm_wire_new_struct();
    lm_wire_set(arguments, 1, value);
    return arguments;
}
