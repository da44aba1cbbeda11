#include "store/s3/request.h"

#include <curl/curl.h>
#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/location.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"

enum {
    MAX_BUCKET_BYTES = 255
};

LM_COUNTER(get_requests, "lakemount_s3_get_requests_total", "GET requests for S3 objects.")
LM_COUNTER(head_requests, "lakemount_s3_head_requests_total", "HEAD requests for S3 objects.")
LM_COUNTER(list_requests, "lakemount_s3_list_requests_total", "Requests for pages of S3 listings.")
LM_COUNTER(put_requests, "lakemount_s3_put_requests_total", "PUT requests of S3 objects and parts.")
LM_COUNTER(post_requests, "lakemount_s3_post_requests_total",
           "Requests to start or complete a multipart upload.")
LM_COUNTER(delete_requests, "lakemount_s3_delete_requests_total",
           "Requests to delete S3 objects, singly or in batches.")

static struct lm_metric *counter_of(const struct lm_s3_request *request)
{
    const char *method = request->http.method;
    if (strcmp(method, "GET") == 0)
        return request->to_bucket ? &list_requests : &get_requests;
    if (strcmp(method, "HEAD") == 0)
        return &head_requests;
    if (strcmp(method, "PUT") == 0)
        return &put_requests;
    return strcmp(method, "POST") == 0 && !request->to_bucket ? &post_requests : &delete_requests;
}

void lm_s3_request_clear(struct lm_s3_request *request)
{
    lm_http_response_clear(&request->response);
    lm_unref(request->keys);
    lm_unref(request->signature);
    g_free(request->bucket);
    g_free(request->url);
}

const char *lm_s3_key_of(const char *location)
{
    const char *end = strchrnul(location + strlen("s3://"), '/');
    return *end ? end + 1 : end;
}

enum lm_code lm_s3_request_locate(struct lm_s3_request *request, struct lm_error *err)
{
    if (request->bucket)
        return LM_OK;
    const char *name = request->location + strlen("s3://");
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_");
    if (!g_ascii_isalnum(name[0]) || length > MAX_BUCKET_BYTES ||
        (name[length] && name[length] != '/'))
        return lm_fail(err, LM_INVALID,
                       "the bucket's name is not valid; write s3://BUCKET/PREFIX, and give the "
                       "server as endpoint=");
    request->key = lm_s3_key_of(request->location);
    if (!request->to_bucket && !*request->key)
        return lm_fail(err, LM_NOT_FOUND, "it names a bucket, not an object");
    request->bucket = g_strndup(name, length);
    return LM_OK;
}

void lm_s3_request_add_header(struct lm_s3_request *request, const char *line)
{
    size_t count = g_strv_length((char **)request->headers);
    g_assert(count < LM_S3_MAX_HEADERS);
    request->headers[count] = line;
}

void lm_s3_request_add_write_headers(struct lm_s3_request *request)
{
    for (guint i = 0; i < request->s3->write_headers->len; i++)
        lm_s3_request_add_header(request, request->s3->write_headers->pdata[i]);
}

static bool is_outside_scope(const struct lm_s3_request *request)
{
    const struct lm_s3_grant *grant = request->s3->grant;
    return grant && grant->scope && !lm_location_below(request->location, grant->scope);
}

bool lm_s3_request_leave_grant(struct lm_s3_request *request)
{
    if (!request->granted || !is_outside_scope(request))
        return false;
    request->s3->grant->scope_enforced = true;
    return true;
}

static enum lm_code sign_remotely(struct lm_s3_request *request, struct lm_http_request *http,
                                  struct lm_error *err)
{
    if (request->signature_used)
        g_clear_pointer(&request->signature, lm_unref);
    struct lm_unsigned_request plain = {http->method, http->url, request->known.region,
                                        http->headers, request->to_bucket ? http->body : NULL};
    enum lm_code code =
        lm_s3_sign_remotely(request->s3, &plain, &request->signature, &http->headers, err);
    request->signature_used = code != LM_BUSY;
    return code;
}

static enum lm_code authorize(struct lm_s3_request *request, struct lm_http_request *http,
                              struct lm_error *err)
{
    const struct lm_s3_grant *grant = request->s3->grant;
    g_clear_pointer(&request->keys, lm_unref);
    request->granted = grant && !(grant->scope_enforced && is_outside_scope(request));
    if (request->granted && !grant->credentials) {
        enum lm_code code = sign_remotely(request, http, err);
        if (code != LM_DENIED || !lm_s3_request_leave_grant(request))
            return code;
        request->granted = false;
        http->headers = request->sent_headers;
    }
    request->credentials = request->granted ? grant->credentials : request->s3->credentials;
    enum lm_code code = lm_credentials_poll(request->credentials, &request->keys, err);
    if (code == LM_DENIED && grant && !request->granted)
        return lm_error_wrap(err,
                             "the catalog grants access only below %s, and this is outside it; "
                             "give the mount S3 keys of its own that reach it",
                             grant->scope);
    request->signer = (struct lm_signer){request->keys, request->known.region, "s3"};
    http->sign = lm_sigv4_sign;
    http->signer = request->keys ? &request->signer : NULL;
    return code;
}

enum lm_code lm_s3_request_prepare(void *context, struct lm_http_request *http,
                                   struct lm_error *err)
{
    struct lm_s3_request *request = context;
    const struct lm_s3 *s3 = request->s3;
    LM_TRY(lm_s3_request_locate(request, err));
    request->known = lm_s3_bucket_recall(s3, request->bucket);
    request->error_code[0] = '\0';
    g_free(request->url);
    request->url = lm_s3_url(s3, request->known.region, request->bucket,
                             request->to_bucket ? "" : request->key, request->query);
    *http = request->http;
    http->url = request->url;
    request->sent_headers[0] = "x-amz-request-payer: requester";
    memcpy(request->sent_headers + (s3->requester_pays ? 1 : 0), request->headers,
           sizeof request->headers);
    http->headers = request->sent_headers;
    http->response_limit = http->response_limit ?: LM_S3_MAX_XML_BYTES;
    http->idempotent = true;
    http->proxy = lm_properties_get(s3->settings, "s3.proxy-uri");
    http->ca_bundle = lm_properties_get(s3->settings, LM_AWS_CA_BUNDLE);
    http->remedy = s3->authority ? "check endpoint= or AWS_ENDPOINT_URL, and that the store is up"
                                 : "check region= and the network, or give endpoint= if the "
                                   "store is not AWS";
    LM_TRY(authorize(request, http, err));
    lm_metric_add(counter_of(request), 1);
    return LM_OK;
}

bool lm_s3_describes_object(const struct lm_http_response *response)
{
    return lm_http_header(response, "etag") || lm_http_header(response, "last-modified");
}

enum lm_verdict lm_s3_request_judge(void *context, const struct lm_http_response *response,
                                    struct lm_error *err)
{
    struct lm_s3_request *request = context;
    bool succeeded = lm_http_succeeded(response);
    /* An object may itself be an error document; only its headers tell the two apart. */
    bool is_object = succeeded && request->gives_object && lm_s3_describes_object(response);
    LM_SCOPED_XML struct lm_xml *root = is_object ? NULL : lm_xml_parse(response->body);
    const struct lm_xml *error = lm_xml_is(root, "Error") ? root : NULL;
    if (!succeeded || error || (request->gives_object && !is_object))
        return lm_s3_judge_refusal(request, response, error, err);
    if (!request->known.exists)
        lm_s3_bucket_learn(request->s3, request->bucket, &(struct lm_s3_bucket){.exists = true});
    return LM_VERDICT_FINISH;
}

enum lm_code lm_s3_request_run(struct lm_s3_request *request, struct lm_error *err)
{
    static const struct lm_http_steps steps = {.prepare = lm_s3_request_prepare,
                                               .judge = lm_s3_request_judge};
    struct lm_http_outcome outcome;
    lm_http_run(request->s3->http, &steps, request, &outcome);
    request->response = outcome.response;
    request->in_doubt |= outcome.reply_lost;
    if (outcome.error.code != LM_OK)
        *err = outcome.error;
    return outcome.error.code;
}

/* Without quotes, so that a listing and a GET agree. */
void lm_s3_set_version(struct lm_object_info *info, const char *etag)
{
    g_autofree char *bare = g_strstrip(g_strdelimit(g_strdup(etag ?: ""), "\"", ' '));
    if (g_strlcpy(info->version, bare, sizeof info->version) < sizeof info->version)
        return;
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, bare, -1);
    g_strlcpy(info->version, hash, sizeof info->version);
}

enum lm_code lm_s3_info_from_headers(const struct lm_http_response *response,
                                     struct lm_object_info *info, struct lm_error *err)
{
    const char *modified = lm_http_header(response, "last-modified");
    info->mtime_ms = modified ? MAX((int64_t)curl_getdate(modified, NULL), 0) * 1000 : 0;
    lm_s3_set_version(info, lm_http_header(response, "etag") ?: modified);
    int64_t length = lm_http_content_length(response);
    info->size = (uint64_t)MAX(length, 0);
    return length < 0 ? lm_fail(err, LM_IO, "the store did not say how long the object is") : LM_OK;
}

void lm_s3_request_add_checksum(struct lm_s3_request *request, const struct lm_checksum *checksum)
{
    g_snprintf(request->checksum_line, sizeof request->checksum_line, "Content-MD5: %s",
               checksum->text);
    lm_s3_request_add_header(request, request->checksum_line);
}
