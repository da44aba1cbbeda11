#include "catalog/rest/table_session.h"

#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

/* Maps from a table's path, which have an entry only for a table that needs one. */
struct lm_rest_sessions {
    pthread_mutex_t lock;
    GHashTable *tokens;   /* lock */
    GHashTable *signers;  /* lock */
    GHashTable *refusals; /* lock; of vending */
};

struct lm_rest_sessions *lm_rest_sessions_new(void)
{
    struct lm_rest_sessions *sessions = g_new(struct lm_rest_sessions, 1);
    *sessions = (struct lm_rest_sessions){PTHREAD_MUTEX_INITIALIZER, lm_properties_new(),
                                          lm_properties_new(), lm_properties_new()};
    return sessions;
}

void lm_rest_sessions_free(struct lm_rest_sessions *sessions)
{
    g_hash_table_unref(sessions->tokens);
    g_hash_table_unref(sessions->signers);
    g_hash_table_unref(sessions->refusals);
    g_free(sessions);
}

static char *recall(const struct lm_rest_client *client, GHashTable *map, const char *table)
{
    LM_LOCKED(&client->sessions->lock);
    return g_strdup(lm_properties_get(map, table));
}

static void remember(const struct lm_rest_client *client, GHashTable *map, const char *table,
                     const char *value)
{
    LM_LOCKED(&client->sessions->lock);
    if (value)
        lm_properties_set(map, table, value);
    else
        g_hash_table_remove(map, table);
}

const char *lm_rest_table_setting(const struct lm_rest_client *client, const cJSON *loaded,
                                  const char *key)
{
    return lm_json_string(lm_json_get(loaded, "config"), key)
               ?: lm_properties_get(client->served, key);
}

static bool offers_signing(const struct lm_rest_client *client, const cJSON *loaded)
{
    /* Lakekeeper offers it even when it is not asked, but an empty header means our own keys. */
    const char *delegation =
        g_hash_table_lookup(client->properties, "header." LM_DELEGATION_HEADER);
    if (!client->allows_signer || lm_text_equal(delegation, ""))
        return false;
    const char *enabled = lm_rest_table_setting(client, loaded, LM_REMOTE_SIGNING);
    if (enabled)
        return g_ascii_strcasecmp(enabled, "true") == 0;
    return lm_text_equal(lm_rest_table_setting(client, loaded, "s3.signer"), "S3V4RestSigner");
}

/* The specification has renamed both settings, and moved the default below the table. */
static char *find_signer(const struct lm_rest_client *client, const char *table,
                         const cJSON *loaded)
{
    const char *base = lm_rest_table_setting(client, loaded, "signer.uri")
                           ?: lm_rest_table_setting(client, loaded, "s3.signer.uri");
    const char *endpoint = lm_rest_table_setting(client, loaded, "signer.endpoint")
                               ?: lm_rest_table_setting(client, loaded, "s3.signer.endpoint");
    if (endpoint && g_uri_peek_scheme(endpoint))
        return g_strdup(endpoint);
    g_autofree char *own = g_strconcat(table, "/sign", NULL);
    if (!base && !endpoint &&
        lm_rest_advertises(client, "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}/sign"))
        return lm_rest_url(client, own);
    return lm_location_join(base ?: client->url, endpoint ?: "v1/aws/s3/sign");
}

/* In the words of Polaris without STS, or of Gravitino without a provider. A server that has only
 * failed to get keys this time must go on being asked. */
static bool refuses_vending(const lm_rest_reply *reply)
{
    static const char *const words[] = {"vending", "vended", "delegation", "credential provider"};
    for (size_t i = 0; reply->response.status == 400 && i < G_N_ELEMENTS(words); i++)
        if (strcasestr(reply->reason, words[i]))
            return true;
    return false;
}

enum lm_code lm_rest_send_load(const struct lm_rest_client *client, const char *table,
                               struct lm_rest_request request, lm_rest_reply *reply,
                               struct lm_error *err)
{
    const struct lm_rest_sessions *sessions = client->sessions;
    g_autofree char *refusal = recall(client, sessions->refusals, table);
    request.wants_keys = !refusal;
    LM_TRY(lm_rest_send(client, &request, reply, err));
    if (request.wants_keys && refuses_vending(reply)) {
        lm_log(LM_INFO, "using the mount's own S3 keys, since the catalog says: %s", reply->reason);
        remember(client, sessions->refusals, table, reply->reason);
        request.wants_keys = false;
        LM_TRY(lm_rest_send(client, &request, reply, err));
    }
    if (reply->response.status / 100 != 2)
        return LM_OK;
    g_autofree char *signer =
        offers_signing(client, reply->json) ? find_signer(client, table, reply->json) : NULL;
    remember(client, sessions->signers, table, signer);
    remember(client, sessions->tokens, table,
             lm_json_string(lm_json_get(reply->json, "config"), "token"));
    return LM_OK;
}

enum lm_code lm_rest_renew_table(const struct lm_rest_client *client, const char *table,
                                 lm_rest_reply *reply, struct lm_error *err)
{
    /* Unlike the endpoint for credentials, this works on every server. */
    g_autofree char *path = g_strconcat(table, "?snapshots=refs", NULL);
    struct lm_rest_request request = {.method = "GET", .path = path};
    LM_TRY(lm_rest_send_load(client, table, request, reply, err));
    return lm_rest_check(client, reply, "renew the table's storage credentials", err);
}

enum lm_code lm_rest_send_for_table(const struct lm_rest_client *client, const char *table,
                                    struct lm_rest_request request, lm_rest_reply *reply,
                                    struct lm_error *err)
{
    g_autofree char *token = recall(client, client->sessions->tokens, table);
    request.token = token;
    LM_TRY(lm_rest_send(client, &request, reply, err));
    if (!token || (reply->response.status != 401 && reply->response.status != 419))
        return LM_OK;
    /* A staged table can't be loaded, and then the catalog's own token has to do. */
    remember(client, client->sessions->tokens, table, NULL);
    lm_rest_renew_table(client, table, reply, err);
    g_autofree char *renewed = recall(client, client->sessions->tokens, table);
    request.token = renewed;
    return lm_rest_send(client, &request, reply, err);
}

char *lm_rest_signer_url(const struct lm_rest_client *client, const char *table)
{
    return recall(client, client->sessions->signers, table);
}
