/* Whole objects, one request each. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "store/s3/request.h"

/* A limit meant for a tiny object must still let an error document through. */
enum {
    SMALLEST_LIMIT = 64 << 10
};

enum lm_code lm_s3_get(void *s3, const char *location, size_t limit, GString **content,
                       struct lm_object_info *info, struct lm_error *err)
{
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3,
        .location = location,
        .http = {.method = "GET", .response_limit = MAX(limit, SMALLEST_LIMIT)},
        .gives_object = true};
    enum lm_code code = lm_s3_request_run(&request, err);
    if (code == LM_CORRUPT || (code == LM_OK && request.response.body->len > limit))
        return lm_fail(err, LM_CORRUPT, "it is longer than the limit of %zu bytes", limit);
    LM_TRY(code);
    if (info) {
        struct lm_error no_length;
        lm_s3_info_from_headers(&request.response, info, &no_length);
        info->size = request.response.body->len;
    }
    *content = g_steal_pointer(&request.response.body);
    return LM_OK;
}

static enum lm_code try_head(struct lm_s3 *s3, const char *location,
                             struct lm_http_response *response, struct lm_error *err)
{
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3, .location = location, .http.method = "HEAD", .gives_object = true};
    enum lm_code code = lm_s3_request_run(&request, err);
    lm_http_response_clear(response);
    *response = request.response;
    request.response = (struct lm_http_response){0};
    return code;
}

enum lm_code lm_s3_head(struct lm_s3 *s3, const char *location, struct lm_http_response *response,
                        struct lm_error *err)
{
    enum lm_code code = try_head(s3, location, response, err);
    if (code == LM_OK || code == LM_NOT_FOUND || response->status < 300 || response->status >= 500)
        return code;
    /* The refusal of a HEAD has no body. A GET learns the reason, and renews keys if that helps. */
    LM_SCOPED_S3_REQUEST struct lm_s3_request probe = {
        .s3 = s3,
        .location = location,
        .http = {.method = "GET", .response_limit = SMALLEST_LIMIT},
        .headers = {"Range: bytes=0-0"},
        .gives_object = true};
    code = lm_s3_request_run(&probe, err);
    bool exists = code == LM_OK || code == LM_CORRUPT || probe.response.status == 416;
    return exists ? try_head(s3, location, response, err) : code;
}

enum lm_code lm_s3_stat(void *s3, const char *location, struct lm_object_info *info,
                        struct lm_error *err)
{
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    LM_TRY(lm_s3_head(s3, location, &response, err));
    return info ? lm_s3_info_from_headers(&response, info, err) : LM_OK;
}

static enum lm_code put(struct lm_s3 *s3, const char *location, const void *bytes, size_t length,
                        bool only_if_absent, bool *in_doubt, struct lm_error *err)
{
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3,
        .location = location,
        .http = {.method = "PUT",
                 .body = bytes,
                 .body_length = length,
                 .track_delivery = only_if_absent}};
    struct lm_checksum checksum;
    LM_TRY(lm_checksum_bytes(bytes, length, &checksum, err));
    lm_s3_request_add_checksum(&request, &checksum);
    lm_s3_request_add_write_headers(&request);
    if (only_if_absent)
        lm_s3_request_add_header(&request, "If-None-Match: *");
    enum lm_code code = lm_s3_request_run(&request, err);
    *in_doubt = request.in_doubt;
    return code;
}

enum lm_code lm_s3_put(void *s3, const char *location, const void *bytes, size_t length,
                       struct lm_error *err)
{
    bool in_doubt;
    return put(s3, location, bytes, length, false, &in_doubt, err);
}

enum lm_code lm_s3_create(void *s3, const char *location, const void *bytes, size_t length,
                          struct lm_error *err)
{
    bool in_doubt = false;
    enum lm_code code = put(s3, location, bytes, length, true, &in_doubt, err);
    if (code == LM_OK || !in_doubt)
        return code;
    g_autoptr(GString) found = NULL;
    struct lm_error reading;
    code = lm_s3_get(s3, location, length, &found, NULL, &reading);
    if (code == LM_OK && found->len == length &&
        (!length || memcmp(found->str, bytes, length) == 0))
        return LM_OK;
    if (code == LM_OK || code == LM_CORRUPT)
        return lm_fail(err, LM_EXISTS, "another writer has created it");
    /* Absence settles nothing: the request may still be on its way. */
    return lm_fail(err, LM_UNKNOWN, "it is not known whether it was created: %s",
                   err->code == LM_EXISTS ? reading.text : err->text);
}

static enum lm_code create_twice(struct lm_s3 *s3, const char *scratch, struct lm_error *err)
{
    bool in_doubt;
    enum lm_code code = put(s3, scratch, "1", 1, true, &in_doubt, err);
    /* The name is new, so only a lost first attempt of ours can have taken it. */
    if (code == LM_OK || code == LM_EXISTS)
        code = put(s3, scratch, "2", 1, true, &in_doubt, err);
    if (code == LM_EXISTS)
        return LM_OK;
    if (code != LM_OK && code != LM_UNSUPPORTED)
        return code;
    return lm_fail(err, LM_UNSUPPORTED,
                   "this store does not honour If-None-Match, so two writers could overwrite each "
                   "other's commits; publish through a SQL or REST catalog, or upgrade the store");
}

enum lm_code lm_s3_prove_create(void *s3, const char *directory, struct lm_error *err)
{
    g_autofree char *name = g_strconcat(".lakemount-probe-", lm_uuid_random().text, NULL);
    g_autofree char *scratch = lm_location_join(directory, name);
    LM_SCOPED_S3_REQUEST struct lm_s3_request where = {.location = scratch};
    LM_TRY(lm_s3_request_locate(&where, err));
    if (lm_s3_bucket_recall(s3, where.bucket).honours_conditions)
        return LM_OK;
    enum lm_code code = create_twice(s3, scratch, err);
    if (code == LM_OK)
        lm_s3_bucket_learn(s3, where.bucket, &(struct lm_s3_bucket){.honours_conditions = true});
    struct lm_error removal;
    if ((code == LM_OK || code == LM_UNSUPPORTED) && lm_s3_delete(s3, scratch, &removal) != LM_OK)
        lm_log(LM_INFO, "cannot remove the scratch object %s: %s", scratch, removal.text);
    return code;
}
