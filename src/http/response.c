#include "lakemount/base/text.h"
#include "lakemount/http/call.h"

void lm_http_response_clear(struct lm_http_response *response)
{
    if (response->headers)
        g_hash_table_unref(response->headers);
    if (response->body)
        g_string_free(response->body, TRUE);
    *response = (struct lm_http_response){0};
}

const char *lm_http_header(const struct lm_http_response *response, const char *lower_case_name)
{
    return lm_properties_get(response->headers, lower_case_name);
}

int64_t lm_http_content_length(const struct lm_http_response *response)
{
    const char *header = lm_http_header(response, "content-length");
    int64_t length = -1;
    return header && lm_parse_int64(header, &length) && length >= 0 ? length : -1;
}

bool lm_http_succeeded(const struct lm_http_response *response)
{
    return response->status >= 200 && response->status < 300;
}

bool lm_http_status_is_transient(long status)
{
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}
