/* Roles, assumed through the Security Token Service. */
#include "aws/key_sources.h"
#include "lakemount/aws/xml.h"
#include "lakemount/base/clock.h"
#include "lakemount/http/url.h"

enum {
    MAX_ANSWER_BYTES = 256 << 10
};

struct assumption {
    const char *action;
    const struct lm_role *role;
    const struct lm_aws_keys *caller; /* one of these two is NULL */
    const char *token;
};

static GString *build_form(const struct assumption *assumption)
{
    const struct lm_role *role = assumption->role;
    g_autofree char *default_name =
        g_strdup_printf("lakemount-%" G_GINT64_FORMAT, lm_time_now_ms());
    GString *form = g_string_new(NULL);
    lm_url_append_parameter(form, "Action", assumption->action);
    lm_url_append_parameter(form, "Version", "2011-06-15");
    lm_url_append_parameter(form, "RoleArn", role->arn);
    lm_url_append_parameter(form, "RoleSessionName", role->session_name ?: default_name);
    if (role->duration_seconds)
        lm_url_append_parameter(form, "DurationSeconds", role->duration_seconds);
    if (role->external_id && assumption->caller)
        lm_url_append_parameter(form, "ExternalId", role->external_id);
    if (assumption->token)
        lm_url_append_parameter(form, "WebIdentityToken", assumption->token);
    return form;
}

static enum lm_code ask(const struct lm_key_context *context, const struct assumption *assumption,
                        struct lm_http_response *response, struct lm_error *err)
{
    static const char *const headers[] = {
        "Content-Type: application/x-www-form-urlencoded; charset=utf-8", NULL};
    const char *region = lm_properties_get(context->settings, "s3.region");
    g_autofree char *host = lm_aws_host("sts", region);
    g_autofree char *usual_url = g_strdup_printf("https://%s/", host);
    g_autoptr(GString) form = build_form(assumption);
    struct lm_signer signer = {assumption->caller, region, "sts"};
    struct lm_http_request request = {
        .method = "POST",
        .url = lm_properties_get(context->settings, LM_AWS_STS_ENDPOINT) ?: usual_url,
        .headers = headers,
        .body = form->str,
        .body_length = form->len,
        .response_limit = MAX_ANSWER_BYTES,
        .sign = lm_sigv4_sign,
        .signer = assumption->caller ? &signer : NULL,
        .idempotent = true,
        .proxy = lm_properties_get(context->settings, "s3.proxy-uri"),
        .ca_bundle = lm_properties_get(context->settings, LM_AWS_CA_BUNDLE),
        .remedy = "check AWS_ENDPOINT_URL_STS and the region",
        .timeout_ms = lm_keys_timeout_ms(context),
    };
    return lm_http_send(context->http, &request, response, err);
}

static enum lm_code explain_refusal(const struct assumption *assumption, long status,
                                    const struct lm_xml *root, struct lm_error *err)
{
    const struct lm_xml *error = lm_xml_is(root, "Error") ? root : lm_xml_child(root, "Error");
    g_autofree char *message =
        lm_hide_secret(g_strdup(lm_xml_text(error, "Message")), assumption->token);
    if (assumption->caller)
        message = lm_hide_secret(message, assumption->caller->session_token);
    return lm_fail(err, status >= 500 ? LM_IO : LM_DENIED,
                   "STS answered %ld %s (%.300s); check the role's trust policy and %s", status,
                   lm_xml_text(error, "Code") ?: "without keys", message ?: "no message",
                   assumption->caller ? "the keys that assume it" : "the web identity token");
}

static enum lm_code assume(const struct lm_key_context *context,
                           const struct assumption *assumption, struct lm_aws_keys **keys,
                           struct lm_error *err)
{
    g_autofree char *origin = g_strconcat("role ", assumption->role->arn, NULL);
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    if (ask(context, assumption, &response, err) != LM_OK)
        return lm_error_wrap(err, "cannot assume %s", origin);
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(response.body);
    g_autofree char *result = g_strconcat(assumption->action, "Result", NULL);
    const struct lm_xml *given = lm_xml_child(lm_xml_child(root, result), "Credentials");
    const char *access_key = lm_xml_text(given, "AccessKeyId");
    const char *secret_key = lm_xml_text(given, "SecretAccessKey");
    int64_t expires_ms = 0;
    if (!access_key || !secret_key ||
        !lm_time_parse(lm_xml_text(given, "Expiration") ?: "", &expires_ms)) {
        explain_refusal(assumption, response.status, root, err);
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
    return assume(context, &(struct assumption){"AssumeRole", role, caller, NULL}, keys, err);
}

enum lm_code lm_keys_from_web_identity(const struct lm_key_context *context,
                                       const struct lm_role *role, const char *token_file,
                                       struct lm_aws_keys **keys, struct lm_error *err)
{
    g_autofree char *token = NULL;
    LM_TRY(lm_keys_read_token(context, token_file, &token, err));
    return assume(context, &(struct assumption){"AssumeRoleWithWebIdentity", role, NULL, token},
                  keys, err);
}
