#include <errno.h>
#include <unistd.h>

#include "http/transfer.h"

static enum lm_code read_path(GHashTable *properties, const char *key, char **path,
                              struct lm_error *err)
{
    const char *value = lm_properties_get(properties, key);
    if (!value)
        return LM_OK;
    if (access(value, R_OK) != 0)
        return lm_fail(err, LM_INVALID, "%s: cannot read %s: %s; name a PEM file", key, value,
                       g_strerror(errno));
    *path = g_canonicalize_filename(value, NULL);
    return LM_OK;
}

static char *bundle_from_environment(void)
{
    static const char *const names[] = {"AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                        "SSL_CERT_FILE"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *value = g_getenv(names[i]);
        if (value && *value)
            return g_canonicalize_filename(value, NULL);
    }
    return NULL;
}

enum lm_code lm_http_settings_read(GHashTable *properties, struct lm_http_settings *settings,
                                   struct lm_error *err)
{
    settings->proxy = g_strdup(lm_properties_get(properties, "http-client.proxy-endpoint"));
    /* curl reads the other proxy variables itself, but not this spelling, which the AWS CLI does.
     */
    if (!g_getenv("http_proxy"))
        settings->plain_proxy = g_strdup(g_getenv("HTTP_PROXY"));
    LM_TRY(read_path(properties, "ssl.cabundle", &settings->ca_bundle, err));
    if (!settings->ca_bundle)
        settings->ca_bundle = bundle_from_environment();
    LM_TRY(read_path(properties, "ssl.client.cert", &settings->client_certificate, err));
    return read_path(properties, "ssl.client.key", &settings->client_key, err);
}

void lm_http_settings_clear(struct lm_http_settings *settings)
{
    g_free(settings->proxy);
    g_free(settings->plain_proxy);
    g_free(settings->ca_bundle);
    g_free(settings->client_certificate);
    g_free(settings->client_key);
}
