#include "http/tls_reads.h"

#include <glib.h>
#include <openssl/ssl.h>

enum {
    BUFFER_BYTES = 64 << 10
};

static bool curl_has_our_openssl(void)
{
    const char *name = curl_version_info(CURLVERSION_NOW)->ssl_version;
    return name && g_str_has_prefix(name, "OpenSSL/" G_STRINGIFY(OPENSSL_VERSION_MAJOR) ".");
}

static CURLcode enlarge_buffer(CURL *easy G_GNUC_UNUSED, void *tls, void *context G_GNUC_UNUSED)
{
    SSL_CTX_set_default_read_buffer_len(tls, BUFFER_BYTES);
    return CURLE_OK;
}

bool lm_tls_reads_prepare(CURL *easy)
{
    return curl_has_our_openssl() &&
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, enlarge_buffer) == CURLE_OK;
}

bool lm_tls_read_ahead(CURL *easy, bool enabled)
{
    const struct curl_tlssessioninfo *session = NULL;
    curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &session);
    if (!session || !session->internals)
        return false;
    SSL_set_read_ahead(session->internals, enabled);
    return SSL_has_pending(session->internals);
}
