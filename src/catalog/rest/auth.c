#include "catalog/rest/auth.h"

#include <string.h>

#include "catalog/rest/headers.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/encoding.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/http/url.h"

enum {
    REPLY_LIMIT = 1 << 20,
    QUOTE_LIMIT = 500,
    MAX_MARGIN_MS = 5 * 60 * 1000,
    MAX_LIFETIME_S = 365 * 24 * 3600,
    SHORTEST_SECRET = 4, /* hiding a shorter one would garble every message */
};

struct lm_rest_auth {
    struct lm_http *http;
    char *token_url;
    char *form;         /* the token request; NULL without client credentials */
    GPtrArray *headers; /* of the token request */
    char *token_file;   /* absolute; may be NULL */
    GPtrArray *secrets; /* those that the user gave, as given and as sent */

    pthread_mutex_t lock;
    pthread_cond_t fetched;
    char *value;             /* lock */
    int64_t renew_ms;        /* lock; monotonic */
    int64_t expires_ms;      /* lock; monotonic */
    bool fetching;           /* lock */
    struct lm_error failure; /* lock; of the last fetch */
};

static void add_field(GString *form, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    g_string_append_printf(form, "&%s=", name);
    g_string_append_uri_escaped(form, value, NULL, FALSE);
}

static void add_secret(struct lm_rest_auth *auth, const char *secret)
{
    if (strlen(secret) < SHORTEST_SECRET)
        return;
    g_ptr_array_add(auth->secrets, g_strdup(secret));
    g_ptr_array_add(auth->secrets, g_uri_escape_string(secret, NULL, FALSE));
}

/* credential is "id:secret", or a secret alone. */
static char *build_form(struct lm_rest_auth *auth, const char *credential, GHashTable *properties)
{
    const char *colon = strchr(credential, ':');
    g_autofree char *id = colon ? g_strndup(credential, (size_t)(colon - credential)) : NULL;
    const char *secret = colon ? colon + 1 : credential;
    const char *scope = lm_properties_get(properties, "scope");
    add_secret(auth, secret);
    GString *form = g_string_new("grant_type=client_credentials");
    add_field(form, "client_id", id);
    add_field(form, "client_secret", secret);
    add_field(form, "scope", scope ? scope : "catalog");
    add_field(form, "audience", lm_properties_get(properties, "audience"));
    add_field(form, "resource", lm_properties_get(properties, "resource"));
    return g_string_free(form, FALSE);
}

static char *basic_value(struct lm_rest_auth *auth, const char *user_information)
{
    g_autofree char *plain = g_uri_unescape_string(user_information, NULL);
    const char *pair = plain ? plain : user_information;
    add_secret(auth, strchr(pair, ':') ? strchr(pair, ':') + 1 : pair);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    return g_strconcat("Basic ", encoded, NULL);
}

static char *token_url(const char *catalog_url, GHashTable *properties)
{
    const char *url = lm_properties_get(properties, "oauth2-server-uri");
    if (url && g_uri_peek_scheme(url))
        return g_strdup(url);
    return lm_location_join(catalog_url, url ? url : "v1/oauth/tokens");
}

static bool is_same_origin(const char *a, const char *b)
{
    g_autofree char *host_a = lm_url_authority(a), *host_b = lm_url_authority(b);
    return lm_text_equal(g_uri_peek_scheme(a), g_uri_peek_scheme(b)) &&
           g_ascii_strcasecmp(host_a, host_b) == 0;
}

/* Polaris needs its realm's header here. But a header may be a secret, and is for the catalog. */
static GPtrArray *token_headers(const char *url, const char *catalog_url, GHashTable *properties)
{
    GPtrArray *headers = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    lm_rest_headers_add(headers, "Content-Type", "application/x-www-form-urlencoded");
    lm_rest_headers_add(headers, "Accept", "application/json");
    if (is_same_origin(url, catalog_url))
        lm_rest_headers_add_configured(headers, properties);
    return headers;
}

struct lm_rest_auth *lm_rest_auth_new(struct lm_http *http, const char *catalog_url,
                                      const char *user_information, GHashTable *properties)
{
    struct lm_rest_auth *auth = g_new0(struct lm_rest_auth, 1);
    auth->http = http;
    auth->token_url = token_url(catalog_url, properties);
    auth->headers = token_headers(auth->token_url, catalog_url, properties);
    auth->secrets = g_ptr_array_new_with_free_func(g_free);
    auth->renew_ms = auth->expires_ms = INT64_MAX;
    pthread_mutex_init(&auth->lock, NULL);
    lm_cond_init(&auth->fetched);

    const char *credential = lm_properties_get(properties, "credential");
    const char *token_file = lm_properties_get(properties, "token-file");
    if (token_file)
        auth->token_file = g_canonicalize_filename(token_file, NULL);
    else if (credential)
        auth->form = build_form(auth, credential, properties);
    const char *token = lm_properties_get(properties, "token");
    if (token && !token_file) {
        add_secret(auth, token);
        auth->value = g_strconcat("Bearer ", token, NULL);
    } else if (user_information && !credential && !token_file) {
        auth->value = basic_value(auth, user_information);
    }
    GHashTableIter all;
    g_hash_table_iter_init(&all, properties);
    for (void *key, *value; g_hash_table_iter_next(&all, &key, &value);)
        if (g_str_has_prefix(key, "header."))
            add_secret(auth, strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value);
    return auth;
}

void lm_rest_auth_free(struct lm_rest_auth *auth)
{
    if (!auth)
        return;
    pthread_cond_destroy(&auth->fetched);
    pthread_mutex_destroy(&auth->lock);
    g_ptr_array_unref(auth->secrets);
    g_ptr_array_unref(auth->headers);
    g_free(auth->token_file);
    g_free(auth->token_url);
    g_free(auth->form);
    g_free(auth->value);
    g_free(auth);
}

char *lm_rest_auth_quote(struct lm_rest_auth *auth, const char *text)
{
    g_autoptr(GString) quoted = g_string_new(text);
    for (guint i = 0; i < auth->secrets->len; i++)
        g_string_replace(quoted, auth->secrets->pdata[i], "...", 0);
    g_string_truncate(quoted, lm_utf8_prefix(quoted->str, QUOTE_LIMIT));
    return lm_text_printable(g_strstrip(g_strdelimit(quoted->str, "\r\n\t", ' ')));
}

static enum lm_code fail_refused(struct lm_rest_auth *auth, long status, const cJSON *reply,
                                 struct lm_error *err)
{
    const char *reason = lm_json_string(reply, "error_description");
    if (!reason)
        reason = lm_json_string(reply, "error");
    if (!reason)
        reason = lm_json_string(lm_json_get(reply, "error"), "message");
    g_autofree char *quoted = lm_rest_auth_quote(auth, reason ? reason : "no token in the reply");
    g_autofree char *url = lm_location_redact(auth->token_url);
    return lm_fail(err, status >= 400 && status < 429 ? LM_DENIED : LM_IO,
                   "%s gave no OAuth2 token (HTTP %ld: %s); check credential, scope and "
                   "oauth2-server-uri in config=",
                   url, status, quoted);
}

/* Some servers send a string. 0 if the lifetime is not given. */
static int64_t lifetime_ms(const cJSON *reply)
{
    double seconds = 0;
    const char *text = lm_json_string(reply, "expires_in");
    if (text)
        seconds = g_ascii_strtod(text, NULL);
    else if (lm_json_get(reply, "expires_in"))
        lm_json_as_double(lm_json_get(reply, "expires_in"), &seconds);
    return seconds > 0 ? (int64_t)(MIN(seconds, MAX_LIFETIME_S) * 1000) : 0;
}

static enum lm_code fetch(struct lm_rest_auth *auth, struct lm_error *err)
{
    LM_TRY(lm_rest_headers_check(auth->headers, err));
    struct lm_http_request request = {.method = "POST",
                                      .url = auth->token_url,
                                      .headers = (const char *const *)auth->headers->pdata,
                                      .body = auth->form,
                                      .body_length = strlen(auth->form),
                                      .response_limit = REPLY_LIMIT,
                                      .remedy =
                                          "check oauth2-server-uri, or else the catalog's URL",
                                      .idempotent = true};
    int64_t asked_ms = lm_monotonic_ms();
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    if (lm_http_send(auth->http, &request, &response, err) != LM_OK)
        return lm_error_wrap(err, "asking for an OAuth2 token");
    g_autoptr(cJSON) reply = NULL;
    struct lm_error ignored;
    lm_json_parse(response.body->str, response.body->len, &reply, &ignored);
    const char *token = lm_json_string(reply, "access_token");
    if (response.status != 200 || !token || !*token)
        return fail_refused(auth, response.status, reply, err);

    int64_t lifetime = lifetime_ms(reply);
    LM_LOCKED(&auth->lock);
    g_free(auth->value);
    auth->value = g_strconcat("Bearer ", token, NULL);
    auth->expires_ms = lifetime ? asked_ms + lifetime : INT64_MAX;
    auth->renew_ms = auth->expires_ms - MIN(lifetime / 4, MAX_MARGIN_MS);
    return LM_OK;
}

static bool is_usable(const struct lm_rest_auth *auth)
{
    return auth->value && lm_monotonic_ms() < auth->expires_ms;
}

/* Drops the lock meanwhile. */
static void renew(struct lm_rest_auth *auth)
{
    auth->fetching = true;
    pthread_mutex_unlock(&auth->lock);
    struct lm_error failure;
    failure.code = fetch(auth, &failure);
    pthread_mutex_lock(&auth->lock);
    auth->fetching = false;
    auth->failure = failure;
    pthread_cond_broadcast(&auth->fetched);
}

static enum lm_code read_token_file(const char *path, char **value, struct lm_error *err)
{
    g_autoptr(GString) text = NULL;
    if (lm_file_read(path, REPLY_LIMIT, &text, err) != LM_OK || lm_text_decode(text, err) != LM_OK)
        return lm_fail(err, LM_DENIED, "token-file in config=: %s", err->text);
    const char *token = g_strstrip(text->str);
    if (!*token || strpbrk(token, " \t\r\n"))
        return lm_fail(err, LM_DENIED, "the token-file %s must hold one token and nothing else",
                       path);
    *value = g_strconcat("Bearer ", token, NULL);
    return LM_OK;
}

/* Reading it for each request costs less than the request. While whatever renews it has the file
 * missing or empty, the last token serves. */
static enum lm_code value_from_file(struct lm_rest_auth *auth, char **value, struct lm_error *err)
{
    char *fresh = NULL;
    enum lm_code code = read_token_file(auth->token_file, &fresh, err);
    LM_LOCKED(&auth->lock);
    if (fresh) {
        g_free(auth->value);
        auth->value = fresh;
    }
    *value = g_strdup(auth->value);
    return *value ? LM_OK : code;
}

enum lm_code lm_rest_auth_value(struct lm_rest_auth *auth, char **value, struct lm_error *err)
{
    if (auth->token_file)
        return value_from_file(auth, value, err);
    LM_LOCKED(&auth->lock);
    bool waited = false;
    for (; auth->fetching && !is_usable(auth); waited = true) {
        if (lm_cancelled())
            return lm_fail(err, LM_CANCELLED, "interrupted");
        lm_cond_wait_ms(&auth->fetched, &auth->lock, LM_CANCEL_POLL_MS);
    }
    /* Those who waited share the outcome, unless it was only that the fetcher went away. */
    bool shares_failure =
        waited && auth->failure.code != LM_OK && auth->failure.code != LM_CANCELLED;
    bool due = auth->form && (!auth->value || lm_monotonic_ms() >= auth->renew_ms);
    if (due && !auth->fetching && !shares_failure)
        renew(auth);
    if (due && auth->failure.code != LM_OK && !is_usable(auth)) {
        *err = auth->failure;
        return err->code;
    }
    *value = g_strdup(auth->value);
    return LM_OK;
}

bool lm_rest_auth_reject(struct lm_rest_auth *auth, const char *value)
{
    LM_LOCKED(&auth->lock);
    if (auth->form && lm_text_equal(auth->value, value))
        g_clear_pointer(&auth->value, g_free);
    return auth->form || auth->token_file;
}
