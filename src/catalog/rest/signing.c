/* Remote signing: the catalog holds the S3 keys, and signs each of a table's requests for us. */
#include <string.h>

#include "catalog/rest/headers.h"
#include "catalog/rest/rest.h"
#include "lakemount/base/text.h"

static cJSON *describe(const struct lm_unsigned_request *request)
{
    cJSON *body = cJSON_CreateObject();
    lm_json_set_string(body, "method", request->method);
    lm_json_set_string(body, "uri", request->url);
    lm_json_set_string(body, "region", request->region);
    if (request->body)
        lm_json_set_string(body, "body", request->body);
    cJSON *headers = cJSON_AddObjectToObject(body, "headers");
    for (const char *const *line = request->headers; line && *line; line++) {
        g_auto(GStrv) parts = g_strsplit(*line, ":", 2);
        const char *value = parts[1] ? g_strstrip(parts[1]) : "";
        if (*value) /* an empty one only tells curl to leave its own out */
            lm_json_set(headers, parts[0], cJSON_CreateStringArray(&value, 1));
    }
    return body;
}

static enum lm_code take_headers(const cJSON *signed_headers, GPtrArray *headers,
                                 struct lm_error *err)
{
    if (!cJSON_IsObject(signed_headers))
        return lm_fail(err, LM_IO, "the catalog's signer sent no headers");
    for (const cJSON *header = signed_headers->child; header; header = header->next) {
        g_autoptr(GString) values = g_string_new(NULL);
        for (const cJSON *value = header->child; value; value = value->next)
            g_string_append_printf(values, "%s%s", values->len ? "," : "",
                                   cJSON_GetStringValue(value) ?: "");
        /* That one tells us whether the signature may be kept, and is not meant for S3. */
        if (g_ascii_strcasecmp(header->string, "Cache-Control") != 0)
            lm_rest_headers_add(headers, header->string, values->str);
    }
    return lm_rest_headers_check(headers, err);
}

static enum lm_code ask(const struct lm_rest_client *client, const char *table, const char *url,
                        const cJSON *body, lm_rest_reply *reply, struct lm_error *err)
{
    if (!url || !lm_rest_may_follow(client, url))
        return lm_fail(err, LM_DENIED,
                       "%s names no signer that is as secure as itself; to use the mount's own "
                       "keys, set " LM_REMOTE_SIGNING "=false in config=",
                       client->url);
    struct lm_rest_request request = {
        .method = "POST", .url = url, .body = body, .idempotent = true};
    LM_TRY(lm_rest_send_for_table(client, table, request, reply, err));
    long status = reply->response.status;
    /* Servers refuse a location outside the table with any of these. */
    if (status == 400 || status == 403 || status == 404)
        return lm_fail(err, LM_DENIED, "the catalog would not sign the request (HTTP %ld: %s)",
                       status, reply->reason);
    return lm_rest_check(client, reply, "have the request signed", err);
}

enum lm_code lm_rest_sign(const struct lm_rest_client *client, const char *table,
                          const struct lm_unsigned_request *request, GPtrArray *headers,
                          struct lm_error *err)
{
    g_autoptr(cJSON) body = describe(request);
    g_autofree char *url = lm_rest_signer_url(client, table);
    g_auto(lm_rest_reply) reply = {0};
    enum lm_code code = ask(client, table, url, body, &reply, err);
    /* Nessie's URL is itself a grant that expires. */
    struct lm_error ignored;
    if (code == LM_DENIED && lm_rest_renew_table(client, table, &reply, &ignored) == LM_OK) {
        g_autofree char *renewed = lm_rest_signer_url(client, table);
        if (!lm_text_equal(renewed, url))
            code = ask(client, table, renewed, body, &reply, err);
    }
    LM_TRY(code);
    return take_headers(lm_json_get(reply.json, "headers"), headers, err);
}
