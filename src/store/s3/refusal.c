/* What to do about each way in which S3 says no, and what to tell the user. */
#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "store/s3/request.h"

enum {
    MAX_CORRECTIONS = 5
};

enum reaction {
    GIVE_UP,
    WAIT,       /* it passes, and nothing was applied */
    RESEND,     /* the body was damaged on its way */
    RENEW_KEYS, /* other keys may be waiting at their source */
};

static const struct refusal {
    const char *name;
    enum lm_code code;
    enum reaction reaction;
    const char *remedy;
} refusals[] = {
    {"NoSuchKey", LM_NOT_FOUND, GIVE_UP, NULL},
    {"NoSuchBucket", LM_IO, GIVE_UP, "check the bucket's name and endpoint=, or create the bucket"},
    {"InvalidBucketName", LM_IO, GIVE_UP, "check the bucket's name"},
    {"PreconditionFailed", LM_EXISTS, GIVE_UP, NULL},
    {"ConditionalRequestConflict", LM_IO, WAIT, NULL},
    {"OperationAborted", LM_IO, WAIT, NULL},
    {"RequestTimeout", LM_IO, WAIT, NULL},
    {"SlowDown", LM_IO, WAIT, "the store is overloaded; try again later"},
    {"BadDigest", LM_IO, RESEND, "something between here and the store damages uploads"},
    {"XAmzContentSHA256Mismatch", LM_IO, RESEND,
     "something between here and the store damages uploads"},
    {"IncompleteBody", LM_IO, RESEND, NULL},
    /* Some stores parse the list of parts before they check its hash. */
    {"MalformedXML", LM_IO, RESEND, NULL},
    {"ExpiredToken", LM_DENIED, RENEW_KEYS, "renew them"},
    {"TokenRefreshRequired", LM_DENIED, RENEW_KEYS, "renew them"},
    {"InvalidToken", LM_DENIED, RENEW_KEYS, "check the session token"},
    {"InvalidTokenId", LM_DENIED, RENEW_KEYS, "check the session token"},
    {"InvalidAccessKeyId", LM_DENIED, RENEW_KEYS,
     "check the access key, and that endpoint= is its store"},
    {"SignatureDoesNotMatch", LM_DENIED, RENEW_KEYS, "check the secret key"},
    {"RequestTimeTooSkewed", LM_DENIED, GIVE_UP, "set this machine's clock"},
    {"AuthorizationHeaderMalformed", LM_IO, GIVE_UP, "check region= and the access key"},
    {"InvalidObjectState", LM_IO, GIVE_UP, "the object is archived; restore it first"},
    {"NotImplemented", LM_UNSUPPORTED, GIVE_UP, NULL},
};

static struct refusal classify(const struct lm_s3_request *request, long status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        if (strcmp(refusals[i].name, request->error_code) == 0)
            return refusals[i];
    }
    struct refusal refusal = {.code = LM_IO};
    if (status == 401 || status == 403) {
        refusal.code = LM_DENIED;
        refusal.remedy = request->keys || request->granted
                             ? "check the keys, and their permissions on the bucket"
                             : "the bucket needs keys for this, so mount without 'anonymous'";
    } else if (status == 412) {
        refusal.code = LM_EXISTS;
    } else if (status == 404 && !request->error_code[0] && request->known.exists &&
               !request->to_bucket) {
        refusal.code = LM_NOT_FOUND;
    } else if (status == 407) {
        refusal.remedy = "the proxy wants a user and password in its URL";
    } else if (status >= 300 && status < 400) {
        refusal.remedy = "the bucket is served elsewhere; correct endpoint= or region=";
    } else if (status < 500 && !request->error_code[0]) {
        refusal.remedy = "that is not how S3 answers; check endpoint= and its port";
    }
    return refusal;
}

static void explain(const struct lm_s3_request *request, long status, const struct refusal *refusal,
                    const struct lm_xml *error, struct lm_error *err)
{
    if (refusal->code == LM_NOT_FOUND) {
        lm_fail(err, LM_NOT_FOUND, "no such object");
        return;
    }
    g_autofree char *message = g_strdup(lm_xml_text(error, "Message"));
    if (request->keys) {
        message = lm_hide_secret(message, request->keys->session_token);
        message = lm_hide_secret(message, request->keys->secret_key);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "the store answered %ld", status);
    if (request->error_code[0])
        g_string_append_printf(text, " %s", request->error_code);
    if (message)
        g_string_append_printf(text, " (%.*s)", (int)lm_utf8_prefix(message, 300), message);
    if (refusal->code == LM_DENIED && request->keys && request->keys->origin)
        g_string_append_printf(text, " to the keys from %s", request->keys->origin);
    if (refusal->code == LM_DENIED && request->s3->grant && !request->granted)
        g_string_append_printf(text, ", used because the catalog grants access only below %s",
                               request->s3->grant->scope);
    if (refusal->remedy)
        g_string_append_printf(text, "; %s", refusal->remedy);
    lm_fail(err, refusal->code, "%s", text->str);
}

/* Only a region is taken from a redirect, never an address: keys go where the user said. */
static bool follow_region(struct lm_s3_request *request, const struct lm_http_response *response,
                          const struct lm_xml *error)
{
    long status = response->status;
    const char *region =
        lm_http_header(response, "x-amz-bucket-region") ?: lm_xml_text(error, "Region");
    if ((status != 301 && status != 307 && status != 400) || !region ||
        !lm_aws_region_is_valid(region) || strcmp(region, request->known.region) == 0)
        return false;
    struct lm_s3_bucket news = {0};
    g_strlcpy(news.region, region, sizeof news.region);
    lm_s3_bucket_learn(request->s3, request->bucket, &news);
    lm_log(LM_INFO, "bucket %s is in region %s, not %s", request->bucket, region,
           request->known.region);
    return true;
}

enum lm_verdict lm_s3_judge_refusal(struct lm_s3_request *request,
                                    const struct lm_http_response *response,
                                    const struct lm_xml *error, struct lm_error *err)
{
    long status = response->status;
    g_strlcpy(request->error_code, lm_xml_text(error, "Code") ?: "", sizeof request->error_code);
    struct refusal refusal = classify(request, status);
    explain(request, status, &refusal, error, err);
    if (refusal.code == LM_NOT_FOUND && !request->known.exists)
        lm_s3_bucket_learn(request->s3, request->bucket, &(struct lm_s3_bucket){.exists = true});

    if (refusal.reaction == WAIT || status == 429)
        return LM_VERDICT_RETRY;
    if (!refusal.name && (lm_http_status_is_transient(status) || lm_http_succeeded(response))) {
        request->in_doubt = true;
        /* A web server that is not S3 at all would say the same for ever. */
        if (status >= 300 || error || request->corrections++ < MAX_CORRECTIONS)
            return LM_VERDICT_RETRY;
    }
    request->in_doubt |= status >= 500 && status != 501;
    if (request->corrections++ >= MAX_CORRECTIONS)
        return LM_VERDICT_FINISH;
    if (follow_region(request, response, error) || refusal.reaction == RESEND ||
        (status == 403 && !refusal.name && lm_s3_request_leave_grant(request)))
        return LM_VERDICT_RETRY_NOW;
    if (refusal.reaction != RENEW_KEYS || !request->keys)
        return LM_VERDICT_FINISH;
    lm_credentials_expire(request->credentials, request->keys);
    return request->corrections == 1 ? LM_VERDICT_RETRY_NOW : LM_VERDICT_RETRY;
}
