/* A loopback HTTP server that gives prepared answers in order, for those that no real store gives.
 */
#pragma once

#include <stddef.h>

/* In place of an answer: close the connection, or keep it silent until the client does. */
#define SCRIPT_HANG_UP "hang up"
#define SCRIPT_SILENCE "silence"

struct scripted_server;

/* answers ends with NULL, and is borrowed. Each is "STATUS\nHeader: value\n\nbody". A
 * Content-Length is added if there is none; one that exceeds the body makes the connection close
 * after it. */
struct scripted_server *scripted_server_start(const char *const *answers);
void scripted_server_stop(struct scripted_server *server);
const char *scripted_server_url(const struct scripted_server *server);
size_t scripted_server_count(struct scripted_server *server);
/* A request as it arrived, or "" if there were fewer. */
const char *scripted_server_request(struct scripted_server *server, size_t index);
