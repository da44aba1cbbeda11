/* Storage settings and credentials that a REST catalog hands out with a table. */
#include <string.h>

#include "catalog/rest/rest.h"
#include "lakemount/base/location.h"

#define ALL_OF_S3 "s3://"

struct lease {
    struct lm_rest_client *client;
    char *path;
    char *prefix;
};

/* A server may say where its objects are and give keys to them. It may not choose among the
 * user's own profiles, files or proxies. */
static gboolean is_not_for_servers(void *key, void *value, void *unused)
{
    static const char *const accepted[] = {"s3.endpoint",
                                           "s3.region",
                                           "client.region",
                                           "s3.path-style-access",
                                           "s3.access-key-id",
                                           "s3.force-virtual-addressing",
                                           "s3.secret-access-key",
                                           "s3.session-token",
                                           "s3.session-token-expires-at-ms",
                                           NULL};
    (void)value;
    (void)unused;
    return !g_strv_contains(accepted, key) && !g_str_has_prefix(key, "s3.sse.");
}

/* NULL if the credential is for another kind of store. */
static char *prefix_of(const cJSON *credential)
{
    static const char *const schemes[] = {"s3", "s3a", "s3n", "s3:", NULL};
    const char *prefix = lm_json_string(credential, "prefix");
    if (!prefix || g_strv_contains(schemes, prefix))
        return g_strdup(ALL_OF_S3);
    g_autofree char *normalized = lm_location_normalize(prefix);
    return lm_location_is_s3(normalized) ? g_steal_pointer(&normalized) : NULL;
}

static void overlay(GHashTable *properties, const cJSON *config)
{
    /* A key, its token and its expiry belong together. */
    if (lm_json_string(config, "s3.access-key-id")) {
        g_hash_table_remove(properties, "s3.session-token");
        g_hash_table_remove(properties, "s3.session-token-expires-at-ms");
    }
    lm_properties_merge_json(properties, config);
}

/* The catalog's settings, then the table's, then the credential with the longest fitting prefix. */
static GHashTable *properties_for(const struct lm_rest_client *client, const cJSON *loaded,
                                  const char *prefix)
{
    const cJSON *credentials = lm_json_get(loaded, "storage-credentials");
    const cJSON *credential, *best = NULL;
    size_t best_length = 0;
    cJSON_ArrayForEach(credential, credentials)
    {
        g_autofree char *covered = prefix_of(credential);
        if (covered && g_str_has_prefix(prefix, covered) && strlen(covered) > best_length) {
            best = credential;
            best_length = strlen(covered);
        }
    }
    GHashTable *properties = lm_properties_new();
    lm_properties_merge(properties, client->served);
    overlay(properties, lm_json_get(loaded, "config"));
    overlay(properties, lm_json_get(best, "config"));
    g_hash_table_foreach_remove(properties, is_not_for_servers, NULL);
    return properties;
}

static enum lm_code renew(void *context, GHashTable **properties, struct lm_error *err)
{
    const struct lease *lease = context;
    g_auto(lm_rest_reply) reply = {0};
    LM_TRY(lm_rest_renew_table(lease->client, lease->path, &reply, err));
    *properties = properties_for(lease->client, reply.json, lease->prefix);
    return LM_OK;
}

static enum lm_code sign(void *context, const struct lm_unsigned_request *request,
                         GPtrArray *headers, struct lm_error *err)
{
    const struct lease *lease = context;
    return lm_rest_sign(lease->client, lease->path, request, headers, err);
}

static void release(void *context)
{
    struct lease *lease = context;
    lm_unref(lease->client);
    g_free(lease->path);
    g_free(lease->prefix);
    g_free(lease);
}

static enum lm_code vend_prefix(struct lm_rest_client *client, const char *path,
                                const cJSON *loaded, const char *scope, const char *prefix,
                                struct lm_store **store, struct lm_error *err)
{
    g_autoptr(GHashTable) properties = properties_for(client, loaded, prefix);
    /* Keys are faster than a signer, which costs a round trip for each request. */
    g_autofree char *signer =
        lm_properties_get(properties, "s3.access-key-id") ? NULL : lm_rest_signer_url(client, path);
    if (g_hash_table_size(properties) == 0 && !signer)
        return LM_OK;
    struct lease *lease = g_new(struct lease, 1);
    *lease = (struct lease){lm_ref(client), g_strdup(path), g_strdup(prefix)};
    struct lm_store *view;
    struct lm_vendor vendor = {.renew = renew,
                               .context = lease,
                               .release = release,
                               .sign = signer ? sign : NULL,
                               .scope = scope};
    if (lm_store_vend(*store, prefix, properties, vendor, &view, err) != LM_OK)
        return lm_error_wrap(err, "the storage settings from %s", client->url);
    lm_unref(*store);
    *store = view;
    return LM_OK;
}

enum lm_code lm_rest_vend(struct lm_rest_client *client, const char *path, const cJSON *loaded,
                          const char *scope, struct lm_store **store, struct lm_error *err)
{
    enum {
        MAX_CREDENTIALS = 64
    };
    const cJSON *credentials = lm_json_get(loaded, "storage-credentials");
    if (cJSON_GetArraySize(credentials) > MAX_CREDENTIALS)
        return lm_fail(err, LM_CORRUPT, "%s sent over %d storage credentials for one table",
                       client->url, MAX_CREDENTIALS);
    LM_TRY(vend_prefix(client, path, loaded, scope, ALL_OF_S3, store, err));
    const cJSON *credential;
    cJSON_ArrayForEach(credential, credentials)
    {
        g_autofree char *prefix = prefix_of(credential);
        if (prefix && strcmp(prefix, ALL_OF_S3) != 0)
            LM_TRY(vend_prefix(client, path, loaded, scope, prefix, store, err));
    }
    return LM_OK;
}
