#include "lakemount/aws/config.h"

#include <string.h>

#include "lakemount/base/text.h"

const char *lm_aws_variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

bool lm_aws_is_true(const char *value)
{
    return value && g_ascii_strcasecmp(value, "true") == 0;
}

static void set_default(GHashTable *properties, const char *key, const char *value)
{
    if (value && !lm_properties_get(properties, key))
        lm_properties_set(properties, key, value);
}

GHashTable *lm_aws_properties_normalize(GHashTable *properties)
{
    static const char *const spellings[][2] = {
        {"s3.region", "client.region"},
        {"s3.region", "client.assume-role.region"},
        {"s3.access-key-id", "client.access-key-id"},
        {"s3.secret-access-key", "client.secret-access-key"},
        {"s3.session-token", "client.session-token"},
        {"s3.profile-name", "client.profile-name"},
        {"s3.role-arn", "client.role-arn"},
        {"s3.role-arn", "client.assume-role.arn"},
        {"s3.role-session-name", "client.role-session-name"},
        {"s3.role-session-name", "client.assume-role.session-name"},
    };
    GHashTable *copy = lm_properties_new();
    lm_properties_merge(copy, properties);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        set_default(copy, spellings[i][0], lm_properties_get(properties, spellings[i][1]));
    if (lm_properties_flag(properties, "s3.force-virtual-addressing", false))
        set_default(copy, "s3.path-style-access", "false");
    return copy;
}

enum lm_code lm_aws_properties_check(GHashTable *properties, struct lm_error *err)
{
    static const char *const flags[] = {
        "s3.anonymous", "s3.path-style-access", "s3.force-virtual-addressing", "s3.requester-pays",
        LM_AWS_FIPS,    LM_AWS_S3_DUALSTACK};
    bool ignored;
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        LM_TRY(lm_properties_read_flag(properties, flags[i], &ignored, err));
    return LM_OK;
}

void lm_aws_config_init(struct lm_aws_config *config, GHashTable *properties)
{
    config->properties = lm_aws_properties_normalize(properties);
    config->directory = g_get_current_dir();
    const char *name = lm_properties_get(config->properties, "s3.profile-name");
    name = name ?: lm_aws_variable("AWS_PROFILE") ?: lm_aws_variable("AWS_DEFAULT_PROFILE");
    config->profile_name = g_strdup(name ?: "default");
    config->profile_named = strcmp(config->profile_name, "default") != 0;
}

void lm_aws_config_clear(struct lm_aws_config *config)
{
    g_hash_table_unref(config->properties);
    g_free(config->directory);
    g_free(config->profile_name);
}

char *lm_aws_config_path(const struct lm_aws_config *config, const char *path)
{
    if (g_str_has_prefix(path, "~/"))
        return g_build_filename(lm_aws_variable("HOME") ?: g_get_home_dir(), path + 2, NULL);
    return path[0] == '/' ? g_strdup(path) : g_build_filename(config->directory, path, NULL);
}

static const char *configured_endpoint(GHashTable *sections, GHashTable *profile,
                                       const char *variable, const char *key)
{
    if (lm_aws_is_true(lm_aws_variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
                           ?: lm_properties_get(profile, "ignore_configured_endpoint_urls")))
        return NULL;
    GHashTable *services =
        lm_aws_section(sections, "services", lm_properties_get(profile, "services"));
    const char *url = lm_aws_variable(variable) ?: lm_aws_variable("AWS_ENDPOINT_URL");
    return url ?: lm_properties_get(services, key) ?: lm_properties_get(profile, "endpoint_url");
}

static enum lm_code choose_endpoint_variant(GHashTable *settings, GHashTable *profile,
                                            struct lm_error *err)
{
    const char *dualstack = lm_aws_variable("AWS_USE_DUALSTACK_ENDPOINT")
                                ?: lm_properties_get(profile, "use_dualstack_endpoint");
    set_default(settings, LM_AWS_S3_DUALSTACK,
                lm_properties_get(profile, "s3.use_dualstack_endpoint") ?: dualstack);
    set_default(settings, LM_AWS_STS_DUALSTACK, dualstack);
    set_default(settings, LM_AWS_FIPS,
                lm_aws_variable("AWS_USE_FIPS_ENDPOINT")
                    ?: lm_properties_get(profile, "use_fips_endpoint"));
    if (lm_properties_get(settings, "s3.endpoint"))
        return LM_OK;
    /* A typing mistake must not quietly leave FIPS off. */
    bool fips = false;
    if (lm_properties_read_flag(settings, LM_AWS_FIPS, &fips, err) != LM_OK)
        return lm_error_wrap(err, "AWS_USE_FIPS_ENDPOINT or use_fips_endpoint");
    if (fips && g_str_has_prefix(lm_properties_get(settings, "s3.region"), "cn-"))
        return lm_fail(err, LM_INVALID,
                       "S3 has no FIPS endpoints in China; turn off " LM_AWS_FIPS
                       ", AWS_USE_FIPS_ENDPOINT and use_fips_endpoint");
    return LM_OK;
}

enum lm_code lm_aws_config_resolve(const struct lm_aws_config *config, GHashTable **settings,
                                   struct lm_error *err)
{
    g_autoptr(GHashTable) sections = NULL;
    GHashTable *profile = NULL;
    LM_TRY(lm_aws_sections_read(config, &sections, err));
    LM_TRY(lm_aws_profile(config, sections, &profile, err));

    g_autoptr(GHashTable) found = lm_properties_new();
    lm_properties_merge(found, config->properties);
    set_default(found, "s3.region", lm_aws_variable("AWS_REGION"));
    set_default(found, "s3.region", lm_aws_variable("AWS_DEFAULT_REGION"));
    set_default(found, "s3.region", lm_properties_get(profile, "region"));
    set_default(found, "s3.region", "us-east-1");
    const char *region = lm_properties_get(found, "s3.region");
    if (!lm_aws_region_is_valid(region))
        return lm_fail(err, LM_INVALID, "'%s' is not a region; give one like region=eu-west-1",
                       region);
    set_default(found, "s3.endpoint",
                configured_endpoint(sections, profile, "AWS_ENDPOINT_URL_S3", "s3.endpoint_url"));
    set_default(found, LM_AWS_STS_ENDPOINT,
                configured_endpoint(sections, profile, "AWS_ENDPOINT_URL_STS", "sts.endpoint_url"));
    LM_TRY(choose_endpoint_variant(found, profile, err));

    const char *style = lm_properties_get(profile, "s3.addressing_style");
    if (lm_text_equal(style, "path") || lm_text_equal(style, "virtual"))
        set_default(found, "s3.path-style-access", lm_text_equal(style, "path") ? "true" : "false");
    const char *bundle = lm_properties_get(profile, "ca_bundle");
    if (bundle && !lm_aws_variable("AWS_CA_BUNDLE") && !lm_properties_get(found, "ssl.cabundle")) {
        g_autofree char *path = lm_aws_config_path(config, bundle);
        set_default(found, LM_AWS_CA_BUNDLE, path);
    }
    *settings = g_steal_pointer(&found);
    return LM_OK;
}
