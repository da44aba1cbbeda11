/* The order in which the sources of keys are asked. It is the AWS CLI's. */
#include "aws/key_sources.h"

enum {
    MAX_ROLE_CHAIN = 8
};

struct search {
    const struct lm_key_context *context;
    GHashTable *sections;
    struct lm_aws_keys **keys; /* stays NULL while no source has had any */
    struct lm_error *err;
};

static enum lm_code from_variables(const struct search *search)
{
    const char *access_key = lm_aws_variable("AWS_ACCESS_KEY_ID");
    const char *secret_key = lm_aws_variable("AWS_SECRET_ACCESS_KEY");
    if (!access_key)
        return LM_OK;
    if (!secret_key)
        return lm_fail(search->err, LM_INVALID,
                       "AWS_ACCESS_KEY_ID is set but AWS_SECRET_ACCESS_KEY is not; set both");
    const char *token =
        lm_aws_variable("AWS_SESSION_TOKEN") ?: lm_aws_variable("AWS_SECURITY_TOKEN");
    *search->keys = lm_aws_keys_new(access_key, secret_key, token, 0,
                                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    return LM_OK;
}

static enum lm_code from_identity_variables(const struct search *search)
{
    const char *token_file = lm_aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    struct lm_role role = {.arn = lm_aws_variable("AWS_ROLE_ARN"),
                           .session_name = lm_aws_variable("AWS_ROLE_SESSION_NAME")};
    if (!token_file)
        return LM_OK;
    if (!role.arn)
        return lm_fail(search->err, LM_INVALID,
                       "AWS_WEB_IDENTITY_TOKEN_FILE is set but AWS_ROLE_ARN is not; set both");
    return lm_keys_from_web_identity(search->context, &role, token_file, search->keys, search->err);
}

/* A profile that is only half set up is an error, or the search would reach another identity. */
static enum lm_code from_sign_in(const struct search *search, const char *name, GHashTable *profile)
{
    if (lm_properties_get(profile, "sso_role_name") || lm_properties_get(profile, "sso_account_id"))
        return lm_keys_from_cli(search->context, name, "aws sso login", search->keys, search->err);
    if (lm_properties_get(profile, "login_session"))
        return lm_keys_from_cli(search->context, name, "aws login", search->keys, search->err);
    if (lm_properties_get(profile, "sso_session") || lm_properties_get(profile, "sso_start_url"))
        return lm_fail(search->err, LM_INVALID,
                       "profile '%s' uses SSO but has no sso_account_id and sso_role_name; run "
                       "'aws configure sso --profile %s'",
                       name, name);
    if (lm_properties_get(profile, "web_identity_token_file"))
        return lm_fail(search->err, LM_INVALID,
                       "profile '%s' has web_identity_token_file but no role_arn; add it", name);
    return LM_OK;
}

/* A profile's own keys, as opposed to those of a role that it names. */
static enum lm_code from_plain_profile(const struct search *search, const char *name,
                                       GHashTable *profile)
{
    const char *access_key = lm_properties_get(profile, "aws_access_key_id");
    const char *secret_key = lm_properties_get(profile, "aws_secret_access_key");
    const char *command = lm_properties_get(profile, "credential_process");
    if (access_key && !secret_key)
        return lm_fail(search->err, LM_INVALID,
                       "profile '%s' has aws_access_key_id but no aws_secret_access_key; add it",
                       name);
    if (access_key) {
        g_autofree char *origin = g_strdup_printf("profile '%s'", name);
        *search->keys = lm_aws_keys_new(access_key, secret_key,
                                        lm_properties_get(profile, "aws_session_token"), 0, origin);
        return LM_OK;
    }
    if (command)
        return lm_keys_from_process(search->context, command, search->keys, search->err);
    return from_sign_in(search, name, profile);
}

static enum lm_code from_named_source(const struct search *search, const char *source,
                                      GHashTable *profile)
{
    if (g_ascii_strcasecmp(source, "Environment") == 0)
        return from_variables(search);
    if (g_ascii_strcasecmp(source, "EcsContainer") == 0)
        return lm_keys_from_container(search->context, search->keys, search->err);
    if (g_ascii_strcasecmp(source, "Ec2InstanceMetadata") == 0)
        return lm_keys_from_instance(search->context, profile, search->keys, search->err);
    return lm_fail(
        search->err, LM_INVALID,
        "credential_source is '%s'; use Environment, EcsContainer or Ec2InstanceMetadata", source);
}

static enum lm_code from_profile_role(const struct search *search, const char *name,
                                      GHashTable *profile, unsigned depth);

static enum lm_code from_source_profile(const struct search *search, const char *name,
                                        unsigned depth)
{
    GHashTable *profile = lm_aws_section(search->sections, "profile", name);
    if (!profile)
        return lm_fail(search->err, LM_INVALID, "source_profile '%s' does not exist; add it", name);
    if (depth > MAX_ROLE_CHAIN)
        return lm_fail(
            search->err, LM_INVALID,
            "source_profile '%s' is part of a loop; end the chain at a profile with keys", name);
    /* Keys win over a role here, which lets a profile be its own source. */
    if (lm_properties_get(profile, "role_arn") && !lm_properties_get(profile, "aws_access_key_id"))
        return from_profile_role(search, name, profile, depth);
    return from_plain_profile(search, name, profile);
}

static enum lm_code from_profile_role(const struct search *search, const char *name,
                                      GHashTable *profile, unsigned depth)
{
    struct lm_role role = {
        lm_properties_get(profile, "role_arn"), lm_properties_get(profile, "role_session_name"),
        lm_properties_get(profile, "external_id"), lm_properties_get(profile, "duration_seconds")};
    const char *token_file = lm_properties_get(profile, "web_identity_token_file");
    if (token_file)
        return lm_keys_from_web_identity(search->context, &role, token_file, search->keys,
                                         search->err);
    if (lm_properties_get(profile, "mfa_serial"))
        return lm_fail(search->err, LM_UNSUPPORTED,
                       "profile '%s' needs an MFA code, which a mount can't ask for; supply its "
                       "keys through credential_process",
                       name);
    LM_SCOPED struct lm_aws_keys *caller = NULL;
    struct search inner = {search->context, search->sections, &caller, search->err};
    const char *source_profile = lm_properties_get(profile, "source_profile");
    const char *source = lm_properties_get(profile, "credential_source");
    if (source_profile)
        LM_TRY(from_source_profile(&inner, source_profile, depth + 1));
    else if (source)
        LM_TRY(from_named_source(&inner, source, profile));
    if (!caller)
        return lm_fail(search->err, LM_INVALID,
                       "profile '%s' has no keys to assume its role with; check its source_profile "
                       "or credential_source",
                       name);
    return lm_keys_from_role(search->context, &role, caller, search->keys, search->err);
}

static enum lm_code from_environment(struct search *search)
{
    const struct lm_aws_config *config = &search->context->config;
    /* Like the CLI's --profile, and unlike AWS_PROFILE, profile= overrides the variables. */
    bool use_variables = !lm_properties_get(config->properties, "s3.profile-name");
    if (use_variables)
        LM_TRY(from_variables(search));
    if (*search->keys)
        return LM_OK;

    g_autoptr(GHashTable) sections = NULL;
    GHashTable *profile = NULL;
    LM_TRY(lm_aws_sections_read(config, &sections, search->err));
    LM_TRY(lm_aws_profile(config, sections, &profile, search->err));
    search->sections = sections;
    if (lm_properties_get(profile, "role_arn"))
        return from_profile_role(search, config->profile_name, profile, 0);
    if (use_variables)
        LM_TRY(from_identity_variables(search));
    if (!*search->keys)
        LM_TRY(from_plain_profile(search, config->profile_name, profile));
    if (!*search->keys)
        LM_TRY(lm_keys_from_container(search->context, search->keys, search->err));
    if (!*search->keys)
        LM_TRY(lm_keys_from_instance(search->context, profile, search->keys, search->err));
    if (*search->keys)
        return LM_OK;
    return lm_fail(
        search->err, LM_DENIED,
        "found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, give "
        "profile= or config=, or use -o anonymous for a public bucket");
}

static enum lm_code fetch(void *argument, struct lm_aws_keys **keys, struct lm_error *err)
{
    const struct lm_key_context *context = argument;
    GHashTable *properties = context->config.properties;
    LM_SCOPED struct lm_aws_keys *found = NULL;
    LM_TRY(lm_keys_from_properties(properties, "s3.access-key-id and s3.secret-access-key", &found,
                                   err));
    if (!found)
        LM_TRY(from_environment(&(struct search){context, NULL, &found, err}));
    struct lm_role role = {lm_properties_get(properties, "s3.role-arn"),
                           lm_properties_get(properties, "s3.role-session-name"),
                           lm_properties_get(properties, "client.assume-role.external-id"),
                           lm_properties_get(properties, "client.assume-role.timeout-sec")};
    if (role.arn)
        return lm_keys_from_role(context, &role, found, keys, err);
    *keys = g_steal_pointer(&found);
    return LM_OK;
}

static void release(void *argument)
{
    struct lm_key_context *context = argument;
    lm_aws_config_clear(&context->config);
    g_clear_pointer(&context->settings, g_hash_table_unref);
    g_free(context);
}

enum lm_code lm_credentials_new(struct lm_http *http, GHashTable *properties,
                                struct lm_credentials **credentials, struct lm_error *err)
{
    struct lm_key_context *context = g_new0(struct lm_key_context, 1);
    context->http = http;
    lm_aws_config_init(&context->config, properties);
    if (lm_aws_config_resolve(&context->config, &context->settings, err) != LM_OK) {
        release(context);
        return err->code;
    }
    bool anonymous = lm_properties_flag(properties, "s3.anonymous", false);
    struct lm_key_source source = {anonymous ? NULL : fetch, context, release};
    *credentials =
        lm_credentials_from(http, source, NULL, lm_properties_get(context->settings, "s3.region"));
    return LM_OK;
}
