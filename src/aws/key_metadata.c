/* The role of a container (ECS, EKS Pod Identity) or of an EC2 instance. */
#include <arpa/inet.h>
#include <string.h>

#include "aws/key_sources.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/http/url.h"

enum {
    MAX_ANSWER_BYTES = 64 << 10,
    /* Away from EC2 nothing answers, and the user is waiting to hear that keys are missing. */
    PROBE_TIMEOUT_MS = 1000,
};

/* These services are on this machine's own link, so no proxy is used. */
static struct lm_http_request direct_request(const char *method, const char *url,
                                             const char *const *headers)
{
    return (struct lm_http_request){.method = method,
                                    .url = url,
                                    .headers = headers,
                                    .response_limit = MAX_ANSWER_BYTES,
                                    .idempotent = true,
                                    .proxy = ""};
}

static enum lm_code get(const struct lm_key_context *context, const char *url, const char *header,
                        struct lm_http_response *response, struct lm_error *err)
{
    const char *headers[] = {header, NULL};
    struct lm_http_request request = direct_request("GET", url, headers);
    request.timeout_ms = lm_keys_timeout_ms(context);
    return lm_http_send(context->http, &request, response, err);
}

static enum lm_code get_keys(const struct lm_key_context *context, const char *url,
                             const char *header, const char *origin, struct lm_aws_keys **keys,
                             struct lm_error *err)
{
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    if (get(context, url, header, &response, err) != LM_OK)
        return lm_error_wrap(err, "cannot get the keys of %s", origin);
    if (response.status != 200)
        return lm_fail(err, LM_DENIED,
                       "cannot get the keys of %s: HTTP %ld; check that a role is attached", origin,
                       response.status);
    return lm_keys_from_json(response.body, origin, keys, err);
}

/* The authorization token may travel unencrypted only to where the AWS SDKs send it. */
static bool may_send_token(const char *url)
{
    static const char *const known[] = {"localhost",      "::1",          "169.254.170.2",
                                        "169.254.170.23", "fd00:ec2::23", NULL};
    g_autofree char *host = NULL;
    if (!g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL))
        return false;
    struct in_addr address;
    return g_str_has_prefix(url, "https://") || g_strv_contains(known, host) ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

enum lm_code lm_keys_from_container(const struct lm_key_context *context, struct lm_aws_keys **keys,
                                    struct lm_error *err)
{
    const char *relative = lm_aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    g_autofree char *url = relative
                               ? lm_location_join("http://169.254.170.2", relative)
                               : g_strdup(lm_aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (!url)
        return LM_OK;
    if (!may_send_token(url))
        return lm_fail(err, LM_INVALID,
                       "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https://, or name a loopback "
                       "address or the container agent's");
    const char *token_file = lm_aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    g_autofree char *token = NULL;
    if (token_file)
        LM_TRY(lm_keys_read_token(context, token_file, &token, err));
    else
        token = g_strdup(lm_aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    g_autofree char *header = token ? g_strconcat("Authorization: ", token, NULL) : NULL;
    return get_keys(context, url, header, "the container's role", keys, err);
}

static const char *setting(GHashTable *profile, const char *variable, const char *key)
{
    return lm_aws_variable(variable) ?: lm_properties_get(profile, key);
}

static const char *instance_endpoint(GHashTable *profile)
{
    const char *mode = setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                               "ec2_metadata_service_endpoint_mode");
    const char *usual = mode && g_ascii_strcasecmp(mode, "IPv6") == 0 ? "http://[fd00:ec2::254]"
                                                                      : "http://169.254.169.254";
    return setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint")
               ?: usual;
}

/* For the requests that find out whether this is an instance at all. No answer leaves status 0. */
static void probe(const struct lm_key_context *context, GHashTable *profile,
                  struct lm_http_request request, struct lm_http_response *response)
{
    const char *timeout =
        setting(profile, "AWS_METADATA_SERVICE_TIMEOUT", "metadata_service_timeout");
    int64_t seconds = 0;
    bool given = timeout && lm_parse_int64(timeout, &seconds);
    request.timeout_ms = given ? CLAMP(seconds, 1, 3600) * 1000 : PROBE_TIMEOUT_MS;
    request.slow = true;
    struct lm_error ignored;
    lm_http_send(context->http, &request, response, &ignored);
}

/* Asks for an IMDSv2 session, and leaves header NULL if version 1 should be tried. That includes
 * getting no answer, as in a container that is one network hop too far for the token. Returns false
 * if neither version may be used. */
static bool open_session(const struct lm_key_context *context, GHashTable *profile, char **header)
{
    static const char *const headers[] = {"X-aws-ec2-metadata-token-ttl-seconds: 300", NULL};
    g_autofree char *url = lm_location_join(instance_endpoint(profile), "latest/api/token");
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    probe(context, profile, direct_request("PUT", url, headers), &response);
    if (response.status == 200)
        *header = g_strconcat("X-aws-ec2-metadata-token: ", g_strstrip(response.body->str), NULL);
    const char *only_v2 =
        setting(profile, "AWS_EC2_METADATA_V1_DISABLED", "ec2_metadata_v1_disabled");
    return *header || (response.status != 400 && !lm_aws_is_true(only_v2));
}

enum lm_code lm_keys_from_instance(const struct lm_key_context *context, GHashTable *profile,
                                   struct lm_aws_keys **keys, struct lm_error *err)
{
    g_autofree char *header = NULL;
    if (lm_aws_is_true(lm_aws_variable("AWS_EC2_METADATA_DISABLED")) ||
        !open_session(context, profile, &header))
        return LM_OK;
    g_autofree char *roles_url =
        lm_location_join(instance_endpoint(profile), "latest/meta-data/iam/security-credentials/");
    LM_SCOPED_RESPONSE struct lm_http_response roles = {0};
    if (!header)
        probe(context, profile, direct_request("GET", roles_url, NULL), &roles);
    else if (get(context, roles_url, header, &roles, err) != LM_OK)
        return lm_error_wrap(err, "cannot ask for the instance's role");
    if (roles.status != 200)
        return LM_OK;
    g_autofree char *role = g_strndup(roles.body->str, strcspn(roles.body->str, "\r\n"));
    g_autoptr(GString) url = g_string_new(roles_url);
    lm_url_append_escaped(url, role, "+=,@");
    return get_keys(context, url->str, header, "the instance's role", keys, err);
}
