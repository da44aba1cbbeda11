/* ListObjectsV2 and ListMultipartUploads. */
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/http/pages.h"
#include "lakemount/http/url.h"
#include "lakemount/value/datetime.h"
#include "store/s3/request.h"

struct listing {
    const char *location; /* the directory's, with a final slash */
    const char *prefix;   /* the directory's key, then the prefix of names */
    bool recursive;
    lm_list_visitor visit;
    lm_upload_visitor visit_upload;
    void *context;
    bool escaped;
    bool ended;
};

/* Keys are asked for in URL encoding, since XML can't carry every byte. Some stores ignore that. */
static char *decode_key(const struct listing *listing, const char *text)
{
    if (!text || !listing->escaped)
        return g_strdup(text);
    g_autofree char *spaced = g_strdelimit(g_strdup(text), "+", ' ');
    return g_uri_unescape_string(spaced, NULL);
}

static char *location_of(const struct listing *listing, const char *key)
{
    int bucket_length = (int)(lm_s3_key_of(listing->location) - listing->location);
    return g_strdup_printf("%.*s%s", bucket_length, listing->location, key);
}

static enum lm_code visit_entry(struct listing *listing, const struct lm_xml *entry,
                                bool is_directory, struct lm_error *err)
{
    g_autofree char *key = decode_key(listing, lm_xml_text(entry, is_directory ? "Prefix" : "Key"));
    if (!key)
        return lm_fail(err, LM_IO, "the store's listing has an entry with no valid key");
    if (!g_str_has_prefix(key, listing->prefix))
        return lm_fail(err, LM_IO, "the store listed '%s', which was not asked for", key);
    char *name = key + strlen(lm_s3_key_of(listing->location));
    g_autofree char *location = listing->recursive ? location_of(listing, key) : NULL;
    bool is_marker = g_str_has_suffix(key, "/");
    if (*name && is_marker && (is_directory || listing->recursive))
        name[strlen(name) - 1] = '\0';
    if (!listing->recursive && (!*name || strchr(name, '/')))
        return LM_OK;
    struct lm_listed listed = {
        .name = name, .is_directory = is_directory || is_marker, .location = location};
    int64_t size = 0;
    if (!is_directory && (!lm_parse_int64(lm_xml_text(entry, "Size") ?: "0", &size) || size < 0))
        return lm_fail(err, LM_IO, "the store's listing gives no valid size for '%s'", key);
    listed.info.size = (uint64_t)size;
    /* Whoever deletes by age must not take an object of unknown age for an old one. */
    if (!lm_time_parse(lm_xml_text(entry, "LastModified") ?: "", &listed.info.mtime_ms) &&
        listing->recursive)
        listed.info.mtime_ms = INT64_MAX;
    lm_s3_set_version(&listed.info, lm_xml_text(entry, "ETag"));
    listing->ended = !listing->visit(listing->context, &listed);
    return LM_OK;
}

static enum lm_code visit_page(struct listing *listing, const GString *body, struct lm_pages *pages,
                               struct lm_error *err)
{
    LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(body);
    if (!lm_xml_is(root, "ListBucketResult"))
        return lm_fail(err, LM_IO,
                       "the answer is not an S3 listing; check endpoint= and its port, and that it "
                       "does not include the bucket");
    listing->escaped = lm_text_equal(lm_xml_text(root, "EncodingType"), "url");
    bool fruitful = false;
    for (const struct lm_xml *entry = root->child; entry && !listing->ended; entry = entry->next) {
        bool is_directory = lm_xml_is(entry, "CommonPrefixes");
        if (!is_directory && !lm_xml_is(entry, "Contents"))
            continue;
        LM_TRY(visit_entry(listing, entry, is_directory, err));
        fruitful = true;
    }
    listing->ended |= !lm_text_equal(lm_xml_text(root, "IsTruncated"), "true");
    if (listing->ended)
        return LM_OK;
    const char *next = lm_xml_text(root, "NextContinuationToken");
    if (!next || lm_text_equal(next, pages->token))
        return lm_fail(err, LM_IO,
                       "the store cut its listing short and gave no way to go on; it must support "
                       "ListObjectsV2");
    return lm_pages_turn(pages, next, fruitful, err);
}

static enum lm_code list_objects(struct lm_s3 *s3, const char *directory, const char *name_prefix,
                                 struct listing listing, struct lm_error *err)
{
    g_autofree char *location = lm_location_join(directory, "");
    g_autofree char *prefix = g_strconcat(lm_s3_key_of(location), name_prefix, NULL);
    listing.location = location;
    listing.prefix = prefix;
    g_auto(lm_pages) pages = {0};
    while (!listing.ended) {
        g_autoptr(GString) query = g_string_new("list-type=2");
        if (!listing.recursive)
            lm_url_append_parameter(query, "delimiter", "/");
        lm_url_append_parameter(query, "encoding-type", "url");
        lm_url_append_parameter(query, "prefix", prefix);
        if (pages.token)
            lm_url_append_parameter(query, "continuation-token", pages.token);
        LM_SCOPED_S3_REQUEST struct lm_s3_request request = {.s3 = s3,
                                                             .location = location,
                                                             .query = query->str,
                                                             .http.method = "GET",
                                                             .to_bucket = true};
        enum lm_code code = lm_s3_request_run(&request, err);
        if (code == LM_NOT_FOUND && !pages.token)
            return LM_OK; /* how stores with real directories say that one is missing */
        LM_TRY(code);
        LM_TRY(visit_page(&listing, request.response.body, &pages, err));
    }
    return LM_OK;
}

enum lm_code lm_s3_list(void *s3, const char *directory, const char *name_prefix,
                        lm_list_visitor visit, void *context, struct lm_error *err)
{
    return list_objects(s3, directory, name_prefix,
                        (struct listing){.visit = visit, .context = context}, err);
}

enum lm_code lm_s3_list_all(void *s3, const char *directory, lm_list_visitor visit, void *context,
                            struct lm_error *err)
{
    struct listing listing = {.recursive = true, .visit = visit, .context = context};
    return list_objects(s3, directory, "", listing, err);
}

/* The token of a page of uploads is the query that asks for it. */
static enum lm_code visit_uploads(struct listing *listing, const struct lm_xml *root,
                                  struct lm_pages *pages, struct lm_error *err)
{
    listing->escaped = lm_text_equal(lm_xml_text(root, "EncodingType"), "url");
    for (const struct lm_xml *entry = root ? root->child : NULL; entry && !listing->ended;
         entry = entry->next) {
        g_autofree char *key = decode_key(listing, lm_xml_text(entry, "Key"));
        const char *id = lm_xml_text(entry, "UploadId");
        if (!key || !id || !g_str_has_prefix(key, listing->prefix))
            continue;
        g_autofree char *location = location_of(listing, key);
        struct lm_unfinished_upload upload = {.location = location, .id = id};
        if (!lm_time_parse(lm_xml_text(entry, "Initiated") ?: "", &upload.started_ms) ||
            upload.started_ms <= 0)
            upload.started_ms = INT64_MAX;
        listing->ended = !listing->visit_upload(listing->context, &upload);
    }
    listing->ended |= !lm_text_equal(lm_xml_text(root, "IsTruncated"), "true");
    if (listing->ended)
        return LM_OK;
    g_autofree char *key = decode_key(listing, lm_xml_text(root, "NextKeyMarker"));
    g_autoptr(GString) next = g_string_new(NULL);
    lm_url_append_parameter(next, "key-marker", key ?: "");
    lm_url_append_parameter(next, "upload-id-marker",
                            lm_xml_text(root, "NextUploadIdMarker") ?: "");
    return lm_pages_turn(pages, next->str, lm_xml_child(root, "Upload"), err);
}

/* Visits the uploads whose locations start with location. */
static enum lm_code list_uploads(struct lm_s3 *s3, const char *location, lm_upload_visitor visit,
                                 void *context, struct lm_error *err)
{
    struct listing listing = {.location = location,
                              .prefix = lm_s3_key_of(location),
                              .visit_upload = visit,
                              .context = context};
    const char *asked = listing.prefix;
    g_auto(lm_pages) pages = {0};
    while (!listing.ended) {
        g_autoptr(GString) query = g_string_new("uploads=&encoding-type=url");
        lm_url_append_parameter(query, "prefix", asked);
        if (pages.token)
            g_string_append_printf(query, "&%s", pages.token);
        LM_SCOPED_S3_REQUEST struct lm_s3_request request = {.s3 = s3,
                                                             .location = location,
                                                             .query = query->str,
                                                             .http.method = "GET",
                                                             .to_bucket = true};
        if (lm_s3_request_run(&request, err) != LM_OK) {
            if (err->code != LM_DENIED && request.response.status / 100 == 4)
                err->code = LM_UNSUPPORTED;
            return err->code;
        }
        /* MinIO takes a prefix for a whole key, but lists the whole bucket when given none. */
        if (g_str_has_suffix(asked, "/") &&
            g_str_has_prefix(lm_http_header(&request.response, "server") ?: "", "MinIO")) {
            asked = "";
            continue;
        }
        LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(request.response.body);
        LM_TRY(visit_uploads(&listing, root, &pages, err));
    }
    return LM_OK;
}

enum lm_code lm_s3_list_uploads(void *s3, const char *directory, lm_upload_visitor visit,
                                void *context, struct lm_error *err)
{
    g_autofree char *location = lm_location_join(directory, "");
    return list_uploads(s3, location, visit, context, err);
}

struct upload_cleanup {
    struct lm_s3 *s3;
    const char *location;
    struct lm_error failure;
};

static bool abort_if_same_key(void *context, const struct lm_unfinished_upload *upload)
{
    struct upload_cleanup *cleanup = context;
    struct lm_error err;
    if (strcmp(upload->location, cleanup->location) == 0 &&
        lm_s3_abort_upload(cleanup->s3, upload, &err) != LM_OK)
        cleanup->failure = err;
    return cleanup->failure.code == LM_OK;
}

enum lm_code lm_s3_abort_uploads_to(struct lm_s3 *s3, const char *location, struct lm_error *err)
{
    struct upload_cleanup cleanup = {.s3 = s3, .location = location};
    enum lm_code code = list_uploads(s3, location, abort_if_same_key, &cleanup, err);
    /* Listing uploads takes a permission of its own, and some stores can't do it. */
    if (code != LM_OK)
        return code == LM_UNSUPPORTED || code == LM_DENIED ? LM_OK : code;
    *err = cleanup.failure;
    return err->code;
}
