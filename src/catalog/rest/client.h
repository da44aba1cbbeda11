/* Requests to one Iceberg REST catalog, with its configuration and credentials applied. */
#pragma once

#include "catalog/rest/auth.h"
#include "lakemount/aws/credentials.h"
#include "lakemount/catalog/catalog.h"

#define LM_DELEGATION_HEADER "X-Iceberg-Access-Delegation"
#define LM_REMOTE_SIGNING "s3.remote-signing-enabled"

/* Immutable once open. Shared, since a table's store asks it for new keys. */
struct lm_rest_client {
    struct lm_shared shared;
    struct lm_http *http;
    char *url;              /* with no user information or trailing slash */
    GHashTable *properties; /* the server's defaults, then ours, then its overrides */
    GHashTable *served;     /* those of them that came from the server */
    cJSON *config;          /* its reply */
    struct lm_rest_auth *auth;
    struct lm_credentials *signing; /* NULL without SigV4 */
    bool allows_signer;             /* the user has not turned remote signing off */
    struct lm_rest_sessions *sessions;
};

struct lm_rest_request {
    const char *method;
    const char *path; /* below the prefix, percent-encoded, perhaps with a query */
    const char *url;  /* in place of path */
    const cJSON *body;
    const char *token;  /* in place of the catalog's own; may be NULL */
    bool idempotent;    /* though it is neither GET nor HEAD */
    const char *header; /* one more; may be NULL */
    bool wants_keys;    /* asks the server to vend storage credentials */
};

typedef struct lm_rest_reply {
    struct lm_http_response response;
    cJSON *json;  /* NULL if the body is not JSON */
    char *reason; /* for a status that is no success, the server's words, fit for a message */
} lm_rest_reply;

void lm_rest_reply_clear(lm_rest_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_rest_reply, lm_rest_reply_clear)

/* Fetches the catalog's configuration. */
enum lm_code lm_rest_client_open(const struct lm_catalog_options *options,
                                 struct lm_rest_client **client, struct lm_error *err);
/* Whether the server says that it has an endpoint, such as "GET /v1/{prefix}/namespaces". */
bool lm_rest_advertises(const struct lm_rest_client *client, const char *endpoint);
/* Whether it lists its endpoints, and not that one. */
bool lm_rest_lacks(const struct lm_rest_client *client, const char *endpoint);

/* As lm_http_send. Tries once more if the credentials have
 * expired. */
enum lm_code lm_rest_send(const struct lm_rest_client *client,
                          const struct lm_rest_request *request, lm_rest_reply *reply,
                          struct lm_error *err);
/* LM_OK for a success with a JSON object, else LM_DENIED or LM_IO. action ends "could not ...". */
enum lm_code lm_rest_check(const struct lm_rest_client *client, const lm_rest_reply *reply,
                           const char *action, struct lm_error *err);

/* The URL of a path below the prefix. */
char *lm_rest_url(const struct lm_rest_client *client, const char *path);
/* Whether a URL that the server names may be sent our credentials. One behind a TLS proxy may not
 * know that it is, and must not draw them into the clear. */
bool lm_rest_may_follow(const struct lm_rest_client *client, const char *url);

/* The first count of levels as one path segment or query value. */
char *lm_rest_namespace(const struct lm_rest_client *client, char *const *levels, size_t count);
/* LM_NOT_FOUND for a name that the protocol can't express. */
enum lm_code lm_rest_table_path(const struct lm_rest_client *client, const char *name, char **path,
                                struct lm_error *err);
