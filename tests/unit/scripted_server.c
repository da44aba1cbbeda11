#include "scripted_server.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "lakemount/base/thread.h"

enum {
    MAX_SOCKETS = 600
};

struct scripted_server {
    char url[32];
    const char *const *answers;
    pthread_t thread;
    atomic_bool stopping;
    struct pollfd sockets[MAX_SOCKETS]; /* the first one listens */
    GString *arriving[MAX_SOCKETS];
    size_t socket_count;
    pthread_mutex_t lock; /* guards requests */
    GPtrArray *requests;
};

static size_t declared_length(const char *message)
{
    const char *header = strstr(message, "Content-Length: ");
    return header ? strtoul(header + strlen("Content-Length: "), NULL, 10) : 0;
}

/* Returns whether the connection stays open. */
static bool send_answer(int fd, const char *answer)
{
    if (!answer || strcmp(answer, SCRIPT_HANG_UP) == 0)
        return false;
    if (strcmp(answer, SCRIPT_SILENCE) == 0)
        return true;
    g_auto(GStrv) halves = g_strsplit(answer, "\n\n", 2);
    const char *body = halves[1] ?: "";
    g_autoptr(GString) text = g_string_new("HTTP/1.1 ");
    g_string_append(text, halves[0]);
    if (!strstr(halves[0], "Content-Length"))
        g_string_append_printf(text, "\nContent-Length: %zu", strlen(body));
    g_string_replace(g_string_append(text, "\n\n"), "\n", "\r\n", 0);
    g_string_append(text, body);
    return send(fd, text->str, text->len, MSG_NOSIGNAL) > 0 &&
           declared_length(halves[0]) <= strlen(body);
}

static bool serve(struct scripted_server *server, int fd, GString *arriving)
{
    char buffer[4096];
    ssize_t got = read(fd, buffer, sizeof buffer);
    if (got <= 0)
        return false;
    g_string_append_len(arriving, buffer, got);
    const char *gap = strstr(arriving->str, "\r\n\r\n");
    if (!gap || strlen(gap + 4) < declared_length(arriving->str))
        return true;
    LM_LOCKED(&server->lock);
    g_ptr_array_add(server->requests, g_strdup(arriving->str));
    g_string_truncate(arriving, 0);
    return send_answer(fd, *server->answers ? *server->answers++ : NULL);
}

static void *run(void *argument)
{
    struct scripted_server *server = argument;
    while (!atomic_load(&server->stopping)) {
        poll(server->sockets, server->socket_count, 5);
        for (size_t i = 1; i < server->socket_count; i++) {
            struct pollfd *client = &server->sockets[i];
            if (client->revents && !serve(server, client->fd, server->arriving[i])) {
                close(client->fd);
                client->fd = -1;
            }
        }
        if (server->sockets[0].revents && server->socket_count < MAX_SOCKETS) {
            server->arriving[server->socket_count] = g_string_new(NULL);
            server->sockets[server->socket_count++] =
                (struct pollfd){.fd = accept(server->sockets[0].fd, NULL, NULL), .events = POLLIN};
        }
    }
    return NULL;
}

struct scripted_server *scripted_server_start(const char *const *answers)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (struct sockaddr *)&address, length) != 0 || listen(fd, MAX_SOCKETS) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        g_error("cannot listen on loopback");
    struct scripted_server *server = g_new0(struct scripted_server, 1);
    g_snprintf(server->url, sizeof server->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    server->answers = answers;
    server->sockets[server->socket_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
    server->requests = g_ptr_array_new_with_free_func(g_free);
    pthread_mutex_init(&server->lock, NULL);
    pthread_create(&server->thread, NULL, run, server);
    return server;
}

void scripted_server_stop(struct scripted_server *server)
{
    atomic_store(&server->stopping, true);
    pthread_join(server->thread, NULL);
    for (size_t i = 0; i < server->socket_count; i++) {
        if (server->sockets[i].fd >= 0)
            close(server->sockets[i].fd);
        if (server->arriving[i])
            g_string_free(server->arriving[i], TRUE);
    }
    g_ptr_array_unref(server->requests);
    g_free(server);
}

const char *scripted_server_url(const struct scripted_server *server)
{
    return server->url;
}

size_t scripted_server_count(struct scripted_server *server)
{
    LM_LOCKED(&server->lock);
    return server->requests->len;
}

const char *scripted_server_request(struct scripted_server *server, size_t index)
{
    LM_LOCKED(&server->lock);
    return index < server->requests->len ? server->requests->pdata[index] : "";
}
