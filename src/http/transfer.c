#include "http/transfer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "http/tls_reads.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"

enum {
    MAX_HEADER_BYTES = 256 << 10,
    MAX_ERROR_BYTES = 1 << 20,
    MAX_PREALLOCATION = 16 << 20,
    SOCKET_BUFFER_BYTES = 128 << 10,
    /* S3 closes a connection that has been idle for about 20 seconds. */
    MAX_IDLE_SECONDS = 15,
};

LM_COUNTER(bytes_received, "lakemount_http_received_bytes_total", "Bytes of response bodies.")
LM_COUNTER(bytes_sent, "lakemount_http_sent_bytes_total", "Bytes of request bodies.")
LM_COUNTER(connections, "lakemount_http_connections_total", "Connections opened.")

static void note_activity(struct lm_transfer *transfer)
{
    int64_t now = lm_monotonic_ms();
    transfer->moving_ms += now - transfer->active_ms;
    transfer->active_ms = now;
}

static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct lm_transfer *transfer = context;
    size_t length = size * count;
    transfer->header_bytes += length;
    if (transfer->header_bytes > MAX_HEADER_BYTES) {
        lm_fail(&transfer->refusal, LM_IO, "the answer has more than %d bytes of headers",
                MAX_HEADER_BYTES);
        return 0;
    }
    const char *colon = memchr(line, ':', length);
    if (length > 5 && memcmp(line, "HTTP/", 5) == 0) {
        g_hash_table_remove_all(transfer->response.headers); /* those of an interim answer */
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &transfer->response.status);
    } else if (colon) {
        char *value = g_strndup(colon + 1, (size_t)(line + length - colon - 1));
        char *name = g_ascii_strdown(line, colon - line);
        if (strcmp(name, "date") == 0) {
            transfer->server_ms = (int64_t)curl_getdate(value, NULL) * 1000;
            transfer->answered_ms = lm_time_now_ms();
        }
        g_hash_table_insert(transfer->response.headers, name, g_strstrip(value));
    }
    return length;
}

static bool buffer_body(struct lm_transfer *transfer, const char *bytes, size_t length)
{
    GString *body = transfer->response.body;
    size_t limit = transfer->request.response_limit;
    size_t declared = body->len ? 0 : (size_t)MAX(lm_http_content_length(&transfer->response), 0);
    if (declared > limit || length > limit - body->len) {
        lm_fail(&transfer->refusal, LM_CORRUPT, "it is longer than the limit of %zu bytes", limit);
        return false;
    }
    if (declared)
        g_string_truncate(g_string_set_size(body, MIN(declared, MAX_PREALLOCATION)), 0);
    g_string_append_len(body, bytes, (gssize)length);
    return true;
}

static bool take_body(struct lm_transfer *transfer, const char *bytes, size_t length)
{
    struct lm_http_response *response = &transfer->response;
    if (!lm_http_succeeded(response)) {
        g_string_append_len(response->body, bytes, (gssize)length);
        transfer->stopped = response->body->len > MAX_ERROR_BYTES;
        return !transfer->stopped;
    }
    note_activity(transfer);
    enum lm_intake intake =
        transfer->steps->receive
            ? transfer->steps->receive(transfer->context, response, bytes, length)
            : LM_INTAKE_BUFFER;
    transfer->advanced |= intake == LM_INTAKE_KEPT;
    transfer->stopped = intake == LM_INTAKE_STOP;
    return intake == LM_INTAKE_BUFFER ? buffer_body(transfer, bytes, length) : !transfer->stopped;
}

/* Only within a body of known length does every record reach us, so that none can be left behind.
 */
static void read_records_ahead(struct lm_transfer *transfer, size_t length)
{
    if (transfer->body_received == 0)
        transfer->body_length = lm_http_header(&transfer->response, "transfer-encoding")
                                    ? -1
                                    : lm_http_content_length(&transfer->response);
    transfer->body_received += (int64_t)length;
    bool has_more = transfer->body_received < transfer->body_length;
    if (lm_tls_read_ahead(transfer->easy, has_more) && has_more)
        lm_poller_read_again(transfer->poller, transfer->easy);
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct lm_transfer *transfer = context;
    size_t length = size * count;
    lm_metric_add(&bytes_received, (int64_t)length);
    if (transfer->reads_ahead)
        read_records_ahead(transfer, length);
    return length && take_body(transfer, bytes, length) ? length : 0;
}

static size_t on_upload(char *into, size_t size, size_t count, void *context)
{
    struct lm_transfer *transfer = context;
    const struct lm_http_request *request = &transfer->request;
    size_t length = MIN(size * count, request->body_length - transfer->body_sent);
    if (length == 0)
        return 0;
    if (request->file) {
        ssize_t got = pread(request->file->fd, into, length,
                            (off_t)(request->file->offset + transfer->body_sent));
        if (got <= 0) {
            lm_fail(&transfer->refusal, LM_IO, "cannot read the file being sent: %s",
                    got ? g_strerror(errno) : "it has become shorter");
            return CURL_READFUNC_ABORT;
        }
        length = (size_t)got;
    } else {
        memcpy(into, (const char *)request->body + transfer->body_sent, length);
    }
    transfer->body_sent += length;
    lm_metric_add(&bytes_sent, (int64_t)length);
    note_activity(transfer);
    return length;
}

static int on_rewind(void *context, curl_off_t offset, int origin)
{
    struct lm_transfer *transfer = context;
    if (origin != SEEK_SET || (size_t)offset > transfer->request.body_length)
        return CURL_SEEKFUNC_CANTSEEK;
    transfer->body_sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static enum lm_code add_header(struct lm_transfer *transfer, const char *line, struct lm_error *err)
{
    if (strpbrk(line, "\r\n"))
        return lm_fail(err, LM_INVALID, "the value for the %.*s header has a line break; remove it",
                       (int)strcspn(line, ":\r\n"), line);
    transfer->headers = curl_slist_append(transfer->headers, line);
    return LM_OK;
}

static enum lm_code set_headers(struct lm_transfer *transfer, struct lm_error *err)
{
    const struct lm_http_request *request = &transfer->request;
    /* Waiting for "100 Continue" would cost each upload a round trip. */
    LM_TRY(add_header(transfer, "Expect:", err));
    for (const char *const *line = request->headers; line && *line; line++)
        LM_TRY(add_header(transfer, *line, err));
    if (request->signer) {
        g_autoptr(GPtrArray) lines = request->sign(request, transfer->signed_at_ms);
        for (guint i = 0; i < lines->len; i++)
            LM_TRY(add_header(transfer, lines->pdata[i], err));
    }
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
    return LM_OK;
}

static void set_method(struct lm_transfer *transfer)
{
    CURL *easy = transfer->easy;
    const struct lm_http_request *request = &transfer->request;
    if (strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
        return;
    }
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (!request->body_length && !lm_text_equal(request->method, "PUT") &&
        !lm_text_equal(request->method, "POST"))
        return;
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_length);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)SOCKET_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_upload);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
}

static void set_tls(struct lm_transfer *transfer, const struct lm_http_settings *settings)
{
    CURL *easy = transfer->easy;
    const char *bundle = transfer->request.ca_bundle ?: settings->ca_bundle;
    if (bundle) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, bundle);
    }
    /* While a directory is set too, curl parses the whole bundle again for each connection. */
    if (bundle || curl_version_info(CURLVERSION_NOW)->cainfo)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    transfer->reads_ahead = lm_tls_reads_prepare(easy);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, settings->client_certificate);
    curl_easy_setopt(easy, CURLOPT_SSLKEY, settings->client_key);
}

static void set_connection(struct lm_transfer *transfer, const struct lm_http_settings *settings)
{
    CURL *easy = transfer->easy;
    const struct lm_http_request *request = &transfer->request;
    bool secure = g_ascii_strncasecmp(request->url, "https:", 6) == 0;
    const char *proxy = request->proxy ?: settings->proxy;
    curl_easy_setopt(easy, CURLOPT_PROXY, proxy || secure ? proxy : settings->plain_proxy);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (secure)
        set_tls(transfer, settings);
    /* Stores limit the speed of each connection, so sharing one through HTTP/2 would be slower. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)SOCKET_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Otherwise abandoning a transfer holds the whole loop until its name look-up returns. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    /* When a reused connection breaks, curl sends the request again and tells nobody. */
    if (!request->idempotent || request->track_delivery) {
        curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    }
}

enum lm_code lm_transfer_configure(struct lm_transfer *transfer,
                                   const struct lm_http_settings *settings, struct lm_error *err)
{
    CURL *easy = transfer->easy;
    const char *url = transfer->request.url;
    if (g_ascii_strncasecmp(url, "http://", 7) != 0 && g_ascii_strncasecmp(url, "https://", 8) != 0)
        return lm_fail(err, LM_INVALID, "a server's address must start with http:// or https://");
    transfer->response = (struct lm_http_response){0, lm_properties_new(), g_string_new(NULL)};
    transfer->header_bytes = transfer->body_sent = 0;
    transfer->server_ms = transfer->body_received = 0;
    transfer->stopped = transfer->reads_ahead = false;
    transfer->refusal.code = LM_OK;
    transfer->detail[0] = '\0';

    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "lakemount/" LM_VERSION);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    set_method(transfer);
    set_connection(transfer, settings);
    return set_headers(transfer, err);
}

bool lm_transfer_was_sent(const struct lm_transfer *transfer)
{
    long bytes = 0;
    long tunnel_status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &bytes);
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    return bytes > 0 && tunnel_status < 300;
}

void lm_transfer_release(struct lm_transfer *transfer)
{
    long opened = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_NUM_CONNECTS, &opened);
    lm_metric_add(&connections, opened);
    curl_easy_reset(transfer->easy);
    g_clear_pointer(&transfer->headers, curl_slist_free_all);
}
