#include <string.h>

#include "http/transfer.h"
#include "lakemount/http/url.h"

static const char trust_remedy[] = "if a private authority signed it, name that authority's PEM "
                                   "file as the CA bundle, in AWS_CA_BUNDLE or ssl.cabundle";
static const char scheme_remedy[] = "check the port, and whether it serves http:// or https://";
static const char proxy_remedy[] = "check s3.proxy-uri, https_proxy, http_proxy and no_proxy";

static const struct explanation {
    CURLcode result;
    enum lm_failure_kind kind;
    const char *cause;
    const char *remedy;
    bool private_detail; /* curl's own words may quote a password */
} explanations[] = {
    {CURLE_COULDNT_RESOLVE_HOST, LM_FAILURE_UNREACHABLE, "cannot find the host", NULL, true},
    {CURLE_COULDNT_CONNECT, LM_FAILURE_UNREACHABLE, "cannot connect to", NULL, false},
    {CURLE_COULDNT_RESOLVE_PROXY, LM_FAILURE_UNREACHABLE, "cannot find the proxy for", proxy_remedy,
     true},
    {CURLE_SSL_CONNECT_ERROR, LM_FAILURE_UNREACHABLE, "cannot start TLS with", scheme_remedy,
     false},
    {CURLE_UNSUPPORTED_PROTOCOL, LM_FAILURE_UNREACHABLE, "got no HTTP from", scheme_remedy, true},
    {CURLE_WEIRD_SERVER_REPLY, LM_FAILURE_UNREACHABLE, "got no HTTP from", scheme_remedy, true},
    {CURLE_PEER_FAILED_VERIFICATION, LM_FAILURE_PERMANENT, "cannot verify the TLS certificate of",
     trust_remedy, false},
    {CURLE_SSL_CACERT_BADFILE, LM_FAILURE_PERMANENT, "cannot load the CA bundle for",
     "AWS_CA_BUNDLE or ssl.cabundle must name a readable PEM file", false},
    {CURLE_SSL_CERTPROBLEM, LM_FAILURE_PERMANENT, "cannot load the client certificate for",
     "check ssl.client.cert and ssl.client.key", false},
    {CURLE_URL_MALFORMAT, LM_FAILURE_PERMANENT, "cannot make a valid URL for", NULL, true},
    {CURLE_OPERATION_TIMEDOUT, LM_FAILURE_TRANSIENT, "timed out with no answer from",
     "check that the server is up, or raise timeout=", true},
};

static const struct explanation *explanation_of(CURLcode result)
{
    static const struct explanation other = {.kind = LM_FAILURE_TRANSIENT,
                                             .cause = "lost the connection to"};
    for (size_t i = 0; i < G_N_ELEMENTS(explanations); i++) {
        if (explanations[i].result == result)
            return &explanations[i];
    }
    return &other;
}

enum lm_failure_kind lm_transfer_explain(const struct lm_transfer *transfer, CURLcode result,
                                         struct lm_error *err)
{
    if (transfer->refusal.code != LM_OK) {
        *err = transfer->refusal;
        return LM_FAILURE_PERMANENT;
    }
    g_autofree char *server = lm_url_authority(transfer->request.url);
    long tunnel_status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (tunnel_status >= 300) {
        lm_fail(err, LM_IO, "the proxy refused a tunnel to %s with HTTP %ld; %s", server,
                tunnel_status, proxy_remedy);
        return tunnel_status >= 500 ? LM_FAILURE_UNREACHABLE : LM_FAILURE_PERMANENT;
    }

    const struct explanation *explanation = explanation_of(result);
    long os_error = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &os_error);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s %s", explanation->cause, server);
    if (!explanation->private_detail && transfer->detail[0])
        g_string_append_printf(text, " (%s)", transfer->detail);
    if (result == CURLE_COULDNT_CONNECT && os_error)
        g_string_append_printf(text, ": %s", g_strerror((int)os_error));
    const char *remedy = explanation->remedy ?: transfer->request.remedy;
    lm_fail(err, LM_IO, "%s; %s", text->str,
            remedy ?: "check the address, and that the server is up");
    return explanation->kind;
}
