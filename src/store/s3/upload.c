/* Files, streamed from their descriptors; large ones in parallel parts. */
#include <inttypes.h>
#include <string.h>

#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/http/url.h"
#include "store/s3/request.h"

enum {
    PARALLEL_PARTS = 8,
    ABORT_TIMEOUT_MS = 5000,
};

#define MAX_PART_BYTES (UINT64_C(5) << 30)
/* Tells our object from any other under its key, when the answer to its completion is lost. */
#define MARK_HEADER "x-amz-meta-lakemount-upload"

struct upload {
    struct lm_s3 *s3;
    const char *location;
    const struct lm_upload_source *source;
    size_t parts;
    struct lm_uuid mark;
    char *query; /* uploadId=... */
    char **etags;
};

static bool has_changed(const struct lm_upload_source *source, size_t index)
{
    struct lm_checksum now;
    struct lm_error ignored;
    return index < source->checksum_count &&
           lm_checksum_part(source->fd, source->size, index, &now, &ignored) == LM_OK &&
           strcmp(now.text, source->checksums[index].text) != 0;
}

/* Sends a part, or with no query the whole object. etag may be NULL. */
static enum lm_code send_span(const struct upload *upload, const char *query, size_t index,
                              char **etag, struct lm_error *err)
{
    const struct lm_upload_source *source = upload->source;
    uint64_t length = lm_part_length(source->size, index);
    struct lm_http_file file = {source->fd, index * lm_part_size(source->size)};
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = upload->s3,
        .location = upload->location,
        .query = query,
        .http = {.method = "PUT", .file = &file, .body_length = length}};
    struct lm_checksum checksum;
    if (index < source->checksum_count)
        checksum = source->checksums[index];
    else
        LM_TRY(lm_checksum_part(source->fd, source->size, index, &checksum, err));
    lm_s3_request_add_checksum(&request, &checksum);
    if (!query)
        lm_s3_request_add_write_headers(&request);
    enum lm_code code = lm_s3_request_run(&request, err);
    if (code != LM_OK && request.response.status == 400 && has_changed(source, index))
        return lm_fail(err, LM_CORRUPT,
                       "the file has changed on the local disk since it was written; check the "
                       "disk, and write the file again");
    LM_TRY(code);
    if (source->progress)
        atomic_fetch_add(source->progress, length);
    if (etag && !(*etag = g_strdup(lm_http_header(&request.response, "etag"))))
        return lm_fail(err, LM_IO, "the store gave no ETag for a part");
    return LM_OK;
}

static enum lm_code send_part(void *context, size_t index, struct lm_error *err)
{
    struct upload *upload = context;
    g_autofree char *query = g_strdup_printf("partNumber=%zu&%s", index + 1, upload->query);
    return send_span(upload, query, index, &upload->etags[index], err);
}

static char *upload_query(const char *id)
{
    GString *query = g_string_new(NULL);
    lm_url_append_parameter(query, "uploadId", id);
    return g_string_free(query, FALSE);
}

static enum lm_code begin(struct upload *upload, bool *left_others, struct lm_error *err)
{
    g_autofree char *mark = g_strconcat(MARK_HEADER ": ", upload->mark.text, NULL);
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = upload->s3,
        .location = upload->location,
        .query = "uploads=",
        .http = {.method = "POST", .track_delivery = true},
        .headers = {mark}};
    lm_s3_request_add_write_headers(&request);
    LM_TRY(lm_s3_request_run(&request, err));
    *left_others = request.in_doubt;
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(request.response.body);
    const char *id = lm_xml_text(root, "UploadId");
    if (!id)
        return lm_fail(err, LM_IO, "the store gave no id for a multipart upload");
    upload->query = upload_query(id);
    return LM_OK;
}

static bool is_complete(const struct upload *upload)
{
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    struct lm_error ignored;
    return lm_s3_head(upload->s3, upload->location, &response, &ignored) == LM_OK &&
           lm_text_equal(lm_http_header(&response, MARK_HEADER), upload->mark.text) &&
           lm_http_content_length(&response) == (int64_t)upload->source->size;
}

static enum lm_code complete(const struct upload *upload, struct lm_error *err)
{
    g_autoptr(GString) body =
        g_string_new("<CompleteMultipartUpload xmlns=\"" LM_S3_XML_NAMESPACE "\">");
    for (size_t i = 0; i < upload->parts; i++) {
        g_autofree char *etag = g_markup_escape_text(upload->etags[i], -1);
        g_string_append_printf(body, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                               i + 1, etag);
    }
    g_string_append(body, "</CompleteMultipartUpload>");
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = upload->s3,
        .location = upload->location,
        .query = upload->query,
        .http = {.method = "POST", .body = body->str, .body_length = body->len, .slow = true},
        .headers = {"Content-Type: application/xml"}};
    if (lm_s3_request_run(&request, err) == LM_OK) {
        LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(request.response.body);
        if (lm_xml_is(root, "CompleteMultipartUploadResult"))
            return LM_OK;
        lm_fail(err, LM_IO, "the store did not confirm the multipart upload");
    }
    /* A repeat of a completion that worked finds no upload. */
    return request.response.status && is_complete(upload) ? LM_OK : err->code;
}

static enum lm_code abort_upload(struct lm_s3 *s3, const char *location, const char *query,
                                 struct lm_error *err)
{
    LM_SCOPED_S3_REQUEST struct lm_s3_request request = {
        .s3 = s3,
        .location = location,
        .query = query,
        .http = {.method = "DELETE", .timeout_ms = ABORT_TIMEOUT_MS}};
    enum lm_code code = lm_s3_request_run(&request, err);
    return request.response.status == 404 ? LM_OK : code;
}

/* Parts are billed until they are dropped, so this is tried even for a caller who has left. */
static void abandon(const struct upload *upload)
{
    struct lm_cancel cancel = lm_cancel_swap((struct lm_cancel){0});
    struct lm_error err;
    if (abort_upload(upload->s3, upload->location, upload->query, &err) != LM_OK)
        lm_log(LM_WARNING, "%s: the parts of a failed upload stay in the bucket: %s",
               upload->location, err.text);
    lm_cancel_swap(cancel);
}

static enum lm_code upload_in_parts(struct upload *upload, struct lm_error *err)
{
    bool left_others = false;
    LM_TRY(begin(upload, &left_others, err));
    upload->etags = g_new0(char *, upload->parts);
    enum lm_code code = lm_parallel(upload->parts, PARALLEL_PARTS, send_part, upload, err);
    if (code == LM_OK)
        code = complete(upload, err);
    struct lm_error ignored;
    if (code != LM_OK)
        abandon(upload);
    else if (left_others)
        lm_s3_abort_uploads_to(upload->s3, upload->location, &ignored);
    for (size_t i = 0; i < upload->parts; i++)
        g_free(upload->etags[i]);
    g_free(upload->etags);
    g_free(upload->query);
    return code;
}

enum lm_code lm_s3_upload(void *s3, const char *location, const struct lm_upload_source *source,
                          struct lm_error *err)
{
    struct upload upload = {
        .s3 = s3, .location = location, .source = source, .parts = lm_part_count(source->size)};
    if (upload.parts == 1)
        return send_span(&upload, NULL, 0, NULL, err);
    if (lm_part_size(source->size) > MAX_PART_BYTES)
        return lm_fail(err, LM_INVALID,
                       "%" PRIu64 " bytes are too many for one object; split the file",
                       source->size);
    upload.mark = lm_uuid_random();
    return upload_in_parts(&upload, err);
}

enum lm_code lm_s3_abort_upload(void *s3, const struct lm_unfinished_upload *upload,
                                struct lm_error *err)
{
    g_autofree char *query = upload_query(upload->id);
    return abort_upload(s3, upload->location, query, err);
}
