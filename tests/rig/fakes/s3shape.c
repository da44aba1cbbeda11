/* s3shape: loopback HTTP/1.1 proxy that makes a local object store feel like S3.
 *
 *   s3shape LISTEN_PORT UPSTREAM_PORT [DELAY_MS=20] [MB_PER_S=90] [REQUEST_LOG]
 *
 * Both ends are always 127.0.0.1. It prints the port it listens on; 0 picks a free one.
 * Each final response is held DELAY_MS after the
 * upstream produced its head ("100 Continue" is not held). Bodies are paced per
 * connection, both ways (MB = 1e6; 0 = no cap). GET /__stats returns cumulative
 * counters as JSON. "down"/"up" are body bytes handed to the peer's socket, so they
 * include what a client leaves unread when it abandons a response.
 * No TLS, handshake cost, jitter or pipelining. One thread per connection.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    HEAD_MAX = 32768,
    SLICE = 256 * 1024,
    CATCH_UP_NS = 5000000
};
enum {
    GET,
    LIST,
    HEAD,
    PUT,
    POST,
    DELETE,
    OTHER,
    DOWN,
    UP,
    CONNS,
    NCOUNT
};
static const char *names[] = {"GET",    "LIST",  "HEAD", "PUT", "POST",
                              "DELETE", "OTHER", "down", "up",  "conns"};
static atomic_llong count[NCOUNT];
static int upstream_port, log_fd = -1;
static long long delay_ns;
static double ns_per_byte;

struct side {
    int fd;
    size_t len;
    char buf[HEAD_MAX];
};

struct conn {
    struct side client, server;
    int pipe[2];
    long long due;
};

static long long integer(const char *text)
{
    return strtoll(text, NULL, 10);
}

static long long now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void sleep_until(long long ns)
{
    struct timespec t = {ns / 1000000000, ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL) == EINTR) {
    }
}

static int write_all(int fd, const char *p, size_t n)
{
    for (ssize_t w; n; p += w, n -= w)
        if ((w = write(fd, p, n)) <= 0)
            return -1;
    return 0;
}

static void consume(struct side *s, size_t n)
{
    memmove(s->buf, s->buf + n, s->len -= n);
}

/* Moves everything up to and including delim into out as a string; returns its length. */
static ssize_t take_until(struct side *s, const char *delim, char *out)
{
    char *end;
    while (!(end = memmem(s->buf, s->len, delim, strlen(delim)))) {
        ssize_t r = read(s->fd, s->buf + s->len, HEAD_MAX - s->len);
        if (r <= 0)
            return -1;
        s->len += r;
    }
    size_t n = end - s->buf + strlen(delim);
    memcpy(out, s->buf, n);
    out[n] = 0;
    consume(s, n);
    return n;
}

/* Waits for n bytes' worth of wire time; a late thread may catch up by CATCH_UP_NS. */
static void pace(struct conn *c, size_t n)
{
    long long t = now();
    if (c->due < t - CATCH_UP_NS)
        c->due = t - CATCH_UP_NS;
    c->due += n * ns_per_byte;
    if (c->due > t + 100000)
        sleep_until(c->due);
}

static int relay(struct conn *c, struct side *from, int to, long long n, int counter)
{
    while (n > 0) {
        ssize_t got;
        if (from->len) {
            got = (long long)from->len < n ? (long long)from->len : n;
            pace(c, got);
            if (write_all(to, from->buf, got))
                return -1;
            consume(from, got);
        } else {
            if ((got = splice(from->fd, NULL, c->pipe[1], NULL, n < SLICE ? n : SLICE, 0)) <= 0)
                return -1;
            pace(c, got);
            for (ssize_t left = got, w; left; left -= w)
                if ((w = splice(c->pipe[0], NULL, to, NULL, left, 0)) <= 0)
                    return -1;
        }
        count[counter] += got;
        n -= got;
    }
    return 0;
}

static int relay_body(struct conn *c, struct side *from, int to, const char *head, int counter)
{
    c->due = now();
    if (!strcasestr(head, "\r\ntransfer-encoding: chunked")) {
        const char *h = strcasestr(head, "\r\ncontent-length:");
        return h ? relay(c, from, to, integer(h + 17), counter) : 0;
    }
    char line[HEAD_MAX + 1];
    ssize_t n;
    for (;;) {
        if ((n = take_until(from, "\r\n", line)) < 0 || write_all(to, line, n))
            return -1;
        long long size = strtoll(line, NULL, 16);
        if (size <= 0)
            break;
        if (relay(c, from, to, size + 2, counter))
            return -1;
    }
    do /* trailers */
        if ((n = take_until(from, "\r\n", line)) < 0 || write_all(to, line, n))
            return -1;
    while (n > 2);
    return 0;
}

static int classify(const char *req)
{
    if (!strncmp(req, "GET ", 4)) { /* path-style: a GET with no key is a listing */
        const char *p = req + 5 + strcspn(req + 5, "/? ");
        return *p != '/' || p[1] == '?' || p[1] == ' ' ? LIST : GET;
    }
    for (int i = HEAD; i < OTHER; i++)
        if (!strncmp(req, names[i], strlen(names[i])))
            return i;
    return OTHER;
}

static int send_stats(int fd)
{
    char body[512];
    int n = 0;
    for (int i = 0; i < NCOUNT; i++)
        n += sprintf(body + n, "%c\"%s\":%lld", i ? ',' : '{', names[i], count[i]);
    return dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s}\n", n + 2, body) < 0;
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* One request and its response. Non-zero ends the connection. */
static int exchange(struct conn *c)
{
    char req[HEAD_MAX + 1], resp[HEAD_MAX + 1];
    struct pollfd idle[] = {{c->client.fd, POLLIN, 0}, {c->server.fd, POLLIN, 0}};
    if (!c->client.len && (poll(idle, 2, -1) < 0 || idle[1].revents))
        return -1; /* upstream hung up */
    ssize_t n = take_until(&c->client, "\r\n\r\n", req);
    if (n < 0)
        return -1;
    if (!strncmp(req, "GET /__stats ", 13))
        return send_stats(c->client.fd);
    int verb = classify(req);
    count[verb]++;
    if (log_fd >= 0) {
        const char *r = strcasestr(req, "\r\nrange:");
        r = r ? r + 2 : "";
        dprintf(log_fd, "%.3f %.*s %.*s\n", now() / 1e9, (int)strcspn(req, "\r"), req,
                (int)strcspn(r, "\r"), r);
    }
    if (c->server.fd < 0) {
        struct sockaddr_in a = loopback(upstream_port);
        count[CONNS]++;
        c->server.fd = socket(AF_INET, SOCK_STREAM, 0);
        set_option(c->server.fd, IPPROTO_TCP, TCP_NODELAY, 1);
        set_option(c->server.fd, SOL_SOCKET, SO_RCVBUF, SLICE);
        if (connect(c->server.fd, (struct sockaddr *)&a, sizeof a))
            return -1;
    }
    if (write_all(c->server.fd, req, n))
        return -1;
    int refused = 0; /* the upstream answered "Expect" with a final status */
    if (strcasestr(req, "\r\nexpect: 100-continue")) {
        if ((n = take_until(&c->server, "\r\n\r\n", resp)) < 12)
            return -1;
        refused = (int)integer(resp + 9) != 100;
        if (!refused && write_all(c->client.fd, resp, n))
            return -1;
    }
    if (!refused && (relay_body(c, &c->client, c->server.fd, req, UP) ||
                     (n = take_until(&c->server, "\r\n\r\n", resp)) < 12))
        return -1;
    sleep_until(now() + delay_ns);
    if (write_all(c->client.fd, resp, n))
        return -1;
    int status = (int)integer(resp + 9);
    if (verb != HEAD && status != 204 && status != 304 &&
        relay_body(c, &c->server, c->client.fd, resp, DOWN))
        return -1;
    return (refused && !strcasestr(req, "\r\ncontent-length: 0\r")) ||
           strcasestr(resp, "\r\nconnection: close");
}

static void *serve(void *arg)
{
    struct conn c = {.client.fd = (int)(long)arg, .server.fd = -1};
    set_option(c.client.fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(c.client.fd, SOL_SOCKET, SO_SNDBUF, SLICE);
    if (!pipe(c.pipe)) {
        fcntl(c.pipe[0], F_SETPIPE_SZ, SLICE);
        while (!exchange(&c)) {
        }
        close(c.pipe[0]);
        close(c.pipe[1]);
    }
    if (c.server.fd >= 0)
        close(c.server.fd);
    close(c.client.fd);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: s3shape LISTEN_PORT UPSTREAM_PORT [DELAY_MS] [MB_PER_S] [LOG]\n", stderr);
        return 2;
    }
    upstream_port = (int)integer(argv[2]);
    delay_ns = (argc > 3 ? strtod(argv[3], NULL) : 20) * 1e6;
    double rate = argc > 4 ? strtod(argv[4], NULL) : 90;
    ns_per_byte = rate > 0 ? 1e3 / rate : 0;
    if (argc > 5 && (log_fd = open(argv[5], O_WRONLY | O_CREAT | O_APPEND, 0644)) < 0) {
        perror(argv[5]);
        return 1;
    }
    signal(SIGPIPE, SIG_IGN);
    struct sockaddr_in a = loopback((int)integer(argv[1]));
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    socklen_t length = sizeof a;
    if (bind(listener, (struct sockaddr *)&a, length) || listen(listener, 1024) ||
        getsockname(listener, (struct sockaddr *)&a, &length)) {
        perror("listen");
        return 1;
    }
    dprintf(STDOUT_FILENO, "%d\n", ntohs(a.sin_port));
    for (;;) {
        pthread_t t;
        int fd = accept(listener, NULL, NULL);
        if (fd < 0)
            usleep(10000);
        else if (pthread_create(&t, NULL, serve, (void *)(long)fd))
            close(fd);
        else
            pthread_detach(t);
    }
}
