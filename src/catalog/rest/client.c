#include "catalog/rest/client.h"

#include <string.h>

#include "catalog/backend.h"
#include "catalog/rest/headers.h"
#include "catalog/rest/table_session.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"

void lm_rest_reply_clear(lm_rest_reply *reply)
{
    lm_http_response_clear(&reply->response);
    cJSON_Delete(reply->json);
    g_free(reply->reason);
    *reply = (lm_rest_reply){0};
}

static enum lm_code build_headers(const struct lm_rest_client *client,
                                  const struct lm_rest_request *request, const char *authorization,
                                  GPtrArray *headers, struct lm_error *err)
{
    if (request->header)
        g_ptr_array_add(headers, g_strdup(request->header));
    /* A signature takes the Authorization header; Java and PyIceberg move the token likewise. */
    if (authorization)
        lm_rest_headers_add(headers, client->signing ? "Original-Authorization" : "Authorization",
                            authorization);
    lm_rest_headers_add_configured(headers, client->properties);
    lm_rest_headers_add(headers, "Accept", "application/json");
    if (request->body)
        lm_rest_headers_add(headers, "Content-Type", "application/json");
    if (request->wants_keys &&
        !g_hash_table_contains(client->properties, "header." LM_DELEGATION_HEADER))
        lm_rest_headers_add(headers, LM_DELEGATION_HEADER, "vended-credentials");

    LM_TRY(lm_rest_headers_check(headers, err));
    g_ptr_array_add(headers, NULL);
    return LM_OK;
}

static char *read_reason(const struct lm_rest_client *client, const lm_rest_reply *reply,
                         const char *authorization)
{
    const char *words = lm_json_string(lm_json_get(reply->json, "error"), "message");
    static const char *const other_keys[] = {"message", "Message", "error"};
    for (size_t i = 0; !words && i < G_N_ELEMENTS(other_keys); i++)
        words = lm_json_string(reply->json, other_keys[i]);
    /* Any other body may be a proxy's page that echoes the request. */
    g_autoptr(GString) text = g_string_new(words ? words : "no reason given");
    if (authorization)
        g_string_replace(text, strchr(authorization, ' ') + 1, "...", 0);
    /* AWS follows a signature error with the signed headers, session token included. */
    if (client->signing)
        g_string_truncate(text, strcspn(text->str, "\n"));
    return lm_rest_auth_quote(client->auth, text->str);
}

static struct lm_signer signer_for(const struct lm_rest_client *client,
                                   const struct lm_aws_keys *keys)
{
    const char *region = lm_properties_get(client->properties, "rest.signing-region");
    const char *service = lm_properties_get(client->properties, "rest.signing-name");
    return (struct lm_signer){.keys = keys,
                              .region = region ? region : lm_credentials_region(client->signing),
                              .service = service ? service : "execute-api"};
}

/* Drops the credentials that the reply calls expired; true if new ones may do better. */
static bool drop_expired(const struct lm_rest_client *client, const lm_rest_reply *reply,
                         const char *authorization, const struct lm_aws_keys *keys)
{
    long status = reply->response.status;
    if (keys && status >= 400 && status <= 403 &&
        strcasestr(reply->response.body->str, "expired")) {
        lm_credentials_expire(client->signing, keys);
        return true;
    }
    return (status == 401 || status == 419) && lm_rest_auth_reject(client->auth, authorization);
}

static enum lm_code send_once(const struct lm_rest_client *client, const char *url,
                              const struct lm_rest_request *request, lm_rest_reply *reply,
                              bool *expired, struct lm_error *err)
{
    g_autofree char *authorization = NULL;
    if (request->token)
        authorization = g_strconcat("Bearer ", request->token, NULL);
    else
        LM_TRY(lm_rest_auth_value(client->auth, &authorization, err));
    g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
    LM_TRY(build_headers(client, request, authorization, headers, err));
    LM_SCOPED struct lm_aws_keys *keys = NULL;
    if (client->signing)
        LM_TRY(lm_credentials_keys(client->signing, &keys, err));
    struct lm_signer signer = keys ? signer_for(client, keys) : (struct lm_signer){0};
    g_autofree char *body = request->body ? lm_json_print(request->body, false) : NULL;
    struct lm_http_request http_request = {
        .method = request->method,
        .url = url,
        .headers = (const char *const *)headers->pdata,
        .body = body,
        .body_length = body ? strlen(body) : 0,
        .response_limit = LM_METADATA_LIMIT,
        .sign = lm_sigv4_sign,
        .signer = keys ? &signer : NULL,
        .remedy = "check the catalog's URL, and that it is running",
        .idempotent = request->idempotent || !strcmp(request->method, "GET") ||
                      !strcmp(request->method, "HEAD")};
    lm_rest_reply_clear(reply);
    LM_TRY(lm_http_send(client->http, &http_request, &reply->response, err));

    struct lm_error ignored;
    lm_json_parse(reply->response.body->str, reply->response.body->len, &reply->json, &ignored);
    if (reply->response.status / 100 != 2)
        reply->reason = read_reason(client, reply, authorization);
    *expired = !request->token && drop_expired(client, reply, authorization, keys);
    return LM_OK;
}

char *lm_rest_url(const struct lm_rest_client *client, const char *path)
{
    /* Some prefixes hold slashes, and some come percent-encoded; both must stay as they are. */
    const char *prefix = lm_properties_get(client->properties, "prefix");
    g_autofree char *segment = g_uri_escape_string(prefix ? prefix : "", "/%:@!$&'()*+,;=", FALSE);
    g_autofree char *versioned = g_build_path("/", "v1", segment, path, NULL);
    return lm_location_join(client->url, versioned);
}

enum lm_code lm_rest_send(const struct lm_rest_client *client,
                          const struct lm_rest_request *request, lm_rest_reply *reply,
                          struct lm_error *err)
{
    g_autofree char *url =
        request->url ? g_strdup(request->url) : lm_rest_url(client, request->path);
    bool expired;
    LM_TRY(send_once(client, url, request, reply, &expired, err));
    return expired ? send_once(client, url, request, reply, &expired, err) : LM_OK;
}

enum lm_code lm_rest_check(const struct lm_rest_client *client, const lm_rest_reply *reply,
                           const char *action, struct lm_error *err)
{
    long status = reply->response.status;
    if (status / 100 == 2 && cJSON_IsObject(reply->json))
        return LM_OK;
    if (status / 100 == 2)
        return lm_fail(err, LM_IO, "could not %s: the reply of %s is not a JSON object", action,
                       client->url);
    bool denied = status == 401 || status == 403 || status == 419;
    return lm_fail(
        err, denied ? LM_DENIED : LM_IO, "could not %s: %s answered HTTP %ld: %s%s", action,
        client->url, status, reply->reason,
        denied
            ? "; check token, token-file, credential or rest.sigv4-enabled in config=, and their "
              "permissions"
            : "");
}

char *lm_rest_namespace(const struct lm_rest_client *client, char *const *levels, size_t count)
{
    const char *chosen = lm_properties_get(client->properties, "namespace-separator");
    g_autofree char *separator = g_uri_escape_string(chosen ? chosen : "%1F", "%", FALSE);
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_uri_escaped(g_string_append(out, i ? separator : ""), levels[i], NULL,
                                    FALSE);
    return g_string_free(out, FALSE);
}

enum lm_code lm_rest_table_path(const struct lm_rest_client *client, const char *name, char **path,
                                struct lm_error *err)
{
    g_auto(GStrv) identifier = lm_identifier_parse(name);
    size_t count = g_strv_length(identifier);
    for (char **level = identifier; *level; level++) {
        bool only_dots = strspn(*level, ".") == strlen(*level);
        if (count < 2 || only_dots || strchr(*level, '\x1f') || !g_utf8_validate(*level, -1, NULL))
            return lm_catalog_no_table(name, err);
    }
    g_autofree char *namespace = lm_rest_namespace(client, identifier, count - 1);
    g_autofree char *table = g_uri_escape_string(identifier[count - 1], NULL, FALSE);
    *path = g_strdup_printf("namespaces/%s/tables/%s", namespace, table);
    return LM_OK;
}

bool lm_rest_advertises(const struct lm_rest_client *client, const char *endpoint)
{
    const cJSON *endpoints = lm_json_get(client->config, "endpoints");
    const cJSON *item;
    cJSON_ArrayForEach(item, endpoints)
    {
        if (lm_text_equal(cJSON_GetStringValue(item), endpoint))
            return true;
    }
    return false;
}

bool lm_rest_lacks(const struct lm_rest_client *client, const char *endpoint)
{
    return lm_json_get(client->config, "endpoints") && !lm_rest_advertises(client, endpoint);
}

static enum lm_code prepare_signing(struct lm_rest_client *client, struct lm_error *err)
{
    bool enabled = false;
    LM_TRY(lm_properties_read_flag(client->properties, "rest.sigv4-enabled", &enabled, err));
    if (!enabled &&
        !lm_text_equal(lm_properties_get(client->properties, "rest.auth.type"), "sigv4"))
        return LM_OK;
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_merge(properties, client->properties);
    if (lm_properties_get(properties, "rest.access-key-id")) {
        static const char *const keys[] = {"access-key-id", "secret-access-key", "session-token"};
        for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
            g_autofree char *from = g_strconcat("rest.", keys[i], NULL);
            g_autofree char *to = g_strconcat("s3.", keys[i], NULL);
            const char *value = lm_properties_get(client->properties, from);
            lm_properties_set(properties, to, value ? value : "");
        }
    }
    return lm_credentials_new(client->http, properties, &client->signing, err);
}

static void set_url(struct lm_rest_client *client, char *url)
{
    for (size_t length = strlen(url); length > 0 && url[length - 1] == '/'; length--)
        url[length - 1] = '\0';
    g_free(client->url);
    client->url = url;
}

bool lm_rest_may_follow(const struct lm_rest_client *client, const char *url)
{
    bool in_clear = lm_text_equal(g_uri_peek_scheme(client->url), "http");
    return g_str_has_prefix(url, "https://") || (in_clear && g_str_has_prefix(url, "http://"));
}

static void apply_config(struct lm_rest_client *client)
{
    const cJSON *overrides = lm_json_get(client->config, "overrides");
    lm_properties_merge_json(client->served, lm_json_get(client->config, "defaults"));
    GHashTableIter all;
    g_hash_table_iter_init(&all, client->properties);
    for (void *key; g_hash_table_iter_next(&all, &key, NULL);)
        g_hash_table_remove(client->served, key);
    lm_properties_merge_json(client->served, overrides);
    lm_properties_merge(client->properties, client->served);

    const char *uri = lm_json_string(overrides, "uri");
    if (uri && lm_rest_may_follow(client, uri))
        set_url(client, lm_location_redact(uri));
}

static enum lm_code fetch_config(struct lm_rest_client *client, struct lm_error *err)
{
    g_autoptr(GString) url = g_string_new(client->url);
    g_string_append(url, "/v1/config");
    const char *warehouse = lm_properties_get(client->properties, "warehouse");
    if (warehouse)
        g_string_append_uri_escaped(g_string_append(url, "?warehouse="), warehouse, NULL, FALSE);
    g_auto(lm_rest_reply) reply = {0};
    struct lm_rest_request request = {.method = "GET", .url = url->str};
    if (lm_rest_send(client, &request, &reply, err) != LM_OK)
        return lm_error_wrap(err, "REST catalog %s", client->url);
    enum lm_code code = lm_rest_check(client, &reply, "read the catalog's configuration", err);
    if (code == LM_IO)
        return lm_fail(err, code,
                       "%s; check warehouse=, and that the source is an Iceberg REST catalog's URL "
                       "without /v1 (an S3 server goes in endpoint=)",
                       err->text);
    client->config = g_steal_pointer(&reply.json);
    return code;
}

static void destroy_client(void *object)
{
    struct lm_rest_client *client = object;
    g_free(client->url);
    g_hash_table_unref(client->properties);
    g_hash_table_unref(client->served);
    cJSON_Delete(client->config);
    lm_rest_auth_free(client->auth);
    lm_unref(client->signing);
    lm_rest_sessions_free(client->sessions);
    g_free(client);
}

/* Takes the URL apart from its user information, which is given back, or NULL. */
static enum lm_code split_source(struct lm_rest_client *client, const char *source,
                                 char **user_information, struct lm_error *err)
{
    const char *slashes = strstr(source, "://");
    const char *at = slashes ? strrchr(slashes, '@') : NULL;
    if (!slashes || strpbrk(source, "?#"))
        return lm_fail(err, LM_INVALID,
                       "a REST catalog's URL is http(s)://HOST[:PORT][/PATH], with no query; give "
                       "settings with warehouse= or config=");
    *user_information = at ? g_strndup(slashes + 3, (size_t)(at - slashes - 3)) : NULL;
    set_url(client, lm_location_redact(source));
    return LM_OK;
}

enum lm_code lm_rest_client_open(const struct lm_catalog_options *options,
                                 struct lm_rest_client **client, struct lm_error *err)
{
    LM_SCOPED struct lm_rest_client *opened = g_new0(struct lm_rest_client, 1);
    lm_shared_init(&opened->shared, destroy_client);
    opened->http = options->http;
    opened->sessions = lm_rest_sessions_new();
    opened->served = lm_properties_new();
    opened->properties = lm_properties_new();
    lm_properties_merge(opened->properties, options->properties);
    g_autofree char *user_information = NULL;
    LM_TRY(split_source(opened, options->source, &user_information, err));
    /* Credentials are settled before the server speaks, so it can't redirect them. */
    opened->auth =
        lm_rest_auth_new(opened->http, opened->url, user_information, opened->properties);
    LM_TRY(prepare_signing(opened, err));
    opened->allows_signer = true;
    LM_TRY(lm_properties_read_flag(opened->properties, LM_REMOTE_SIGNING, &opened->allows_signer,
                                   err));
    LM_TRY(fetch_config(opened, err));
    apply_config(opened);
    *client = g_steal_pointer(&opened);
    return LM_OK;
}
