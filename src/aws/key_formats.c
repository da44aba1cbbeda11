/* Keys as properties and JSON spell them. */
#include <string.h>

#include "aws/key_sources.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"
#include "lakemount/value/datetime.h"

enum {
    MAX_TOKEN_BYTES = 64 << 10,
    SHORTEST_SECRET = 4, /* hiding anything shorter would only garble a message */
};

char *lm_hide_secret(char *message, const char *secret)
{
    if (!message || !secret || strlen(secret) < SHORTEST_SECRET)
        return message;
    g_auto(GStrv) pieces = g_strsplit(message, secret, -1);
    g_free(message);
    return g_strjoinv("[hidden]", pieces);
}

enum lm_code lm_keys_from_properties(GHashTable *properties, const char *origin,
                                     struct lm_aws_keys **keys, struct lm_error *err)
{
    const char *access_key = lm_properties_get(properties, "s3.access-key-id");
    const char *secret_key = lm_properties_get(properties, "s3.secret-access-key");
    if (!access_key && !secret_key)
        return LM_OK;
    if (!access_key || !secret_key)
        return lm_fail(err, LM_INVALID,
                       "only one of s3.access-key-id and s3.secret-access-key is set; set both");
    const char *expiry = lm_properties_get(properties, "s3.session-token-expires-at-ms");
    int64_t expires_ms = 0;
    if (expiry && !lm_parse_int64(expiry, &expires_ms))
        return lm_fail(err, LM_INVALID, "s3.session-token-expires-at-ms is not a number");
    *keys = lm_aws_keys_new(access_key, secret_key,
                            lm_properties_get(properties, "s3.session-token"), expires_ms, origin);
    return LM_OK;
}

enum lm_code lm_keys_from_json(const GString *text, const char *origin, struct lm_aws_keys **keys,
                               struct lm_error *err)
{
    g_autoptr(cJSON) json = NULL;
    if (lm_json_parse(text->str, text->len, &json, err) != LM_OK)
        return lm_fail(err, LM_INVALID, "%s did not give JSON", origin);
    const char *access_key = lm_json_string(json, "AccessKeyId");
    const char *secret_key = lm_json_string(json, "SecretAccessKey");
    if (!access_key || !secret_key)
        return lm_fail(err, LM_INVALID, "%s gave no AccessKeyId and SecretAccessKey", origin);
    const char *expiry = lm_json_string(json, "Expiration");
    int64_t expires_ms = 0;
    if (expiry && !lm_time_parse(expiry, &expires_ms))
        return lm_fail(err, LM_INVALID, "%s gave an Expiration that is not an ISO 8601 time",
                       origin);
    const char *token = lm_json_string(json, "SessionToken") ?: lm_json_string(json, "Token");
    *keys = lm_aws_keys_new(access_key, secret_key, token, expires_ms, origin);
    return LM_OK;
}

enum lm_code lm_keys_read_token(const struct lm_key_context *context, const char *path,
                                char **token, struct lm_error *err)
{
    g_autofree char *absolute = lm_aws_config_path(&context->config, path);
    g_autoptr(GString) content = NULL;
    if (lm_file_read(absolute, MAX_TOKEN_BYTES, &content, err) != LM_OK)
        return lm_error_wrap(err, "the token file for AWS credentials");
    *token = g_strstrip(g_strdup(content->str));
    return LM_OK;
}
