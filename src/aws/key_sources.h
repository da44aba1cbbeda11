/* The places that AWS keys come from. These block. */
#pragma once

#include "lakemount/aws/config.h"
#include "lakemount/aws/credentials.h"

struct lm_key_context {
    struct lm_http *http;
    struct lm_aws_config config;
    GHashTable *settings; /* from lm_aws_config_resolve */
};

struct lm_role {
    const char *arn;
    const char *session_name; /* this and the rest may be NULL */
    const char *external_id;
    const char *duration_seconds;
};

/* Less than timeout=, so that a source's own error reaches the request that waits for it. */
static inline int64_t lm_keys_timeout_ms(const struct lm_key_context *context)
{
    return lm_http_timeout_ms(context->http) * 4 / 5;
}

/* The JSON of a credential process, a container or an instance. Errors never quote it. */
enum lm_code lm_keys_from_json(const GString *text, const char *origin, struct lm_aws_keys **keys,
                               struct lm_error *err);
/* The content of a token file, trimmed; the caller frees it. */
enum lm_code lm_keys_read_token(const struct lm_key_context *context, const char *path,
                                char **token, struct lm_error *err);

enum lm_code lm_keys_from_process(const struct lm_key_context *context, const char *command,
                                  struct lm_aws_keys **keys, struct lm_error *err);
/* For a profile that a person signs in to, with the command sign_in. */
enum lm_code lm_keys_from_cli(const struct lm_key_context *context, const char *profile,
                              const char *sign_in, struct lm_aws_keys **keys, struct lm_error *err);
enum lm_code lm_keys_from_role(const struct lm_key_context *context, const struct lm_role *role,
                               const struct lm_aws_keys *caller, struct lm_aws_keys **keys,
                               struct lm_error *err);
enum lm_code lm_keys_from_web_identity(const struct lm_key_context *context,
                                       const struct lm_role *role, const char *token_file,
                                       struct lm_aws_keys **keys, struct lm_error *err);
/* These two leave keys NULL where there is no such service. */
enum lm_code lm_keys_from_container(const struct lm_key_context *context, struct lm_aws_keys **keys,
                                    struct lm_error *err);
enum lm_code lm_keys_from_instance(const struct lm_key_context *context, GHashTable *profile,
                                   struct lm_aws_keys **keys, struct lm_error *err);
