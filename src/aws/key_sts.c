/* Roles, assumed through the Security Token Service. */
#include "aws/key_sources.h"
#include "lakemount/aws/xml.h"
#include "lakemount/base/clock.h"
#include "lakemount/http/url.h"
#include "lakemount/value/datetime.h"

enum {
    MAX_ANSWER_BYTES = 256 << 10
};

struct sts_call {
    const char *action;
    const struct lm_role *role;
    const struct lm_aws_keys *caller; /* one of these two is NULL */
    const char *token;
};

static GString *build_form(const struct sts_call *call)
{
    const struct lm_role *role = call->role;
    g_autofree char *default_name =
        g_strdup_printf("lakemount-%" G_GINT64_FORMAT, lm_time_now_ms());
    GString *form = g_string_new(NULL);
    lm_url_append_parameter(form, "Action", call->action);
    lm_url_append_parameter(form, "Version", "2011-06-15");
    lm_url_append_parameter(form, "RoleArn", role->arn);
    lm_url_append_parameter(form, "RoleSessionName", role->session_name ?: default_name);
    if (role->duration_seconds)
        lm_url_append_parameter(form, "DurationSeconds", role->duration_seconds);
    if (role->external_id && call->caller)
        lm_url_append_parameter(form, "ExternalId", role->external_id);
    if (call->token)
        lm_url_append_parameter(form, "WebIdentityToken", call->token);
    return form;
}

static const struct lm_xml *error_in(const struct lm_xml *root)
{
    return lm_xml_is(root, "Error") ? root : lm_xml_child(root, "Error");
}

/* STS sends these with status 400. */
static bool is_transient(const struct lm_http_response *response)
{
    static const char *const codes[] = {"IDPCommunicationError",
                                        "Throttling",
                                        "ThrottlingException",
                                        "ThrottledException",
                                        "RequestThrottled",
                                        "RequestThrottledException",
                                        "RequestLimitExceeded",
                                        "TooManyRequestsException",
                                        "SlowDown",
                                        "RequestTimeout",
                                        "RequestTimeoutException",
                                        "PriorRequestNotComplete",
                                        NULL};
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(response->body);
    return g_strv_contains(codes, lm_xml_text(error_in(root), "Code") ?: "");
}

static enum lm_code ask(const struct lm_key_context *context, const struct sts_call *call,
                        struct lm_http_response *response, struct lm_error *err)
{
    static const char *const headers[] = {
        "Content-Type: application/x-www-form-urlencoded; charset=utf-8", NULL};
    const char *region = lm_properties_get(context->settings, "s3.region");
    g_autofree char *host = lm_aws_sts_host(context->settings, region);
    g_autofree char *usual_url = g_strdup_printf("https://%s/", host);
    g_autoptr(GString) form = build_form(call);
    struct lm_signer signer = {call->caller, region, "sts"};
    struct lm_http_request request = {
        .method = "POST",
        .url = lm_properties_get(context->settings, LM_AWS_STS_ENDPOINT) ?: usual_url,
        .headers = headers,
        .body = form->str,
        .body_length = form->len,
        .response_limit = MAX_ANSWER_BYTES,
        .sign = lm_sigv4_sign,
        .signer = call->caller ? &signer : NULL,
        .idempotent = true,
        .is_transient = is_transient,
        .proxy = lm_properties_get(context->settings, "s3.proxy-uri"),
        .ca_bundle = lm_properties_get(context->settings, LM_AWS_CA_BUNDLE),
        .remedy = "check AWS_ENDPOINT_URL_STS and the region",
        .timeout_ms = lm_keys_timeout_ms(context),
    };
    return lm_http_send(context->http, &request, response, err);
}

static enum lm_code explain_refusal(const struct sts_call *call,
                                    const struct lm_http_response *response,
                                    const struct lm_xml *root, struct lm_error *err)
{
    const struct lm_xml *error = error_in(root);
    g_autofree char *message = lm_hide_secret(g_strdup(lm_xml_text(error, "Message")), call->token);
    if (call->caller)
        message = lm_hide_secret(message, call->caller->session_token);
    lm_fail(err, LM_IO, "STS answered %ld %s (%.300s)", response->status,
            lm_xml_text(error, "Code") ?: "without keys", message ?: "no message");
    if (response->status >= 500 || is_transient(response))
        return lm_fail(err, LM_IO, "%s; try again later", err->text);
    return lm_fail(err, LM_DENIED, "%s; check the role's trust policy and %s", err->text,
                   call->caller ? "the keys that assume it" : "the web identity token");
}

static enum lm_code assume(const struct lm_key_context *context, const struct sts_call *call,
                           struct lm_aws_keys **keys, struct lm_error *err)
{
    g_autofree char *origin = g_strconcat("role ", call->role->arn, NULL);
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    if (ask(context, call, &response, err) != LM_OK)
        return lm_error_wrap(err, "cannot assume %s", origin);
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(response.body);
    g_autofree char *result = g_strconcat(call->action, "Result", NULL);
    const struct lm_xml *given = lm_xml_child(lm_xml_child(root, result), "Credentials");
    const char *access_key = lm_xml_text(given, "AccessKeyId");
    const char *secret_key = lm_xml_text(given, "SecretAccessKey");
    int64_t expires_ms = 0;
    if (!access_key || !secret_key ||
        !lm_time_parse(lm_xml_text(given, "Expiration") ?: "", &expires_ms)) {
        explain_refusal(call, &response, root, err);
        return lm_error_wrap(err, "cannot assume %s", origin);
    }
    *keys = lm_aws_keys_new(access_key, secret_key, lm_xml_text(given, "SessionToken"), expires_ms,
                            origin);
    return LM_OK;
}

enum lm_code lm_keys_from_role(const struct lm_key_context *context, const struct lm_role *role,
                               const struct lm_aws_keys *caller, struct lm_aws_keys **keys,
                               struct lm_error *err)
{
    return assume(context, &(struct sts_call){"AssumeRole", role, caller, NULL}, keys, err);
}

enum lm_code lm_keys_from_web_identity(const struct lm_key_context *context,
                                       const struct lm_role *role, const char *token_file,
                                       struct lm_aws_keys **keys, struct lm_error *err)
{
    g_autofree char *token = NULL;
    LM_TRY(lm_keys_read_token(context, token_file, &token, err));
    return assume(context, &(struct sts_call){"AssumeRoleWithWebIdentity", role, NULL, token}, keys,
                  err);
}
