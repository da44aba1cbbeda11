/* ListObjectsV2. */
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/http/pages.h"
#include "lakemount/http/url.h"
#include "store/s3/request.h"

struct listing {
    const char *prefix; /* the directory's key, then the prefix of names */
    size_t directory_length;
    lm_list_visitor visit;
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

static enum lm_code visit_entry(struct listing *listing, const struct lm_xml *entry,
                                bool is_directory, struct lm_error *err)
{
    g_autofree char *key = decode_key(listing, lm_xml_text(entry, is_directory ? "Prefix" : "Key"));
    if (!key)
        return lm_fail(err, LM_IO, "the store's listing has an entry with no valid key");
    if (!g_str_has_prefix(key, listing->prefix))
        return lm_fail(err, LM_IO, "the store listed '%s', which was not asked for", key);
    char *name = key + listing->directory_length;
    if (is_directory && g_str_has_suffix(name, "/"))
        name[strlen(name) - 1] = '\0';
    if (!*name || strchr(name, '/'))
        return LM_OK; /* a directory's marker object */
    struct lm_listed listed = {.name = name, .is_directory = is_directory};
    int64_t size = 0;
    if (!is_directory && (!lm_parse_int64(lm_xml_text(entry, "Size") ?: "0", &size) || size < 0))
        return lm_fail(err, LM_IO, "the store's listing gives no valid size for '%s'", key);
    listed.info.size = (uint64_t)size;
    lm_time_parse(lm_xml_text(entry, "LastModified") ?: "", &listed.info.mtime_ms);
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

enum lm_code lm_s3_list(struct lm_s3 *s3, const char *directory, const char *name_prefix,
                        lm_list_visitor visit, void *context, struct lm_error *err)
{
    g_autofree char *location = lm_location_join(directory, "");
    LM_SCOPED_S3_REQUEST struct lm_s3_request where = {.location = directory, .to_bucket = true};
    LM_TRY(lm_s3_request_locate(&where, err));
    const char *directory_key = strchr(location + strlen("s3://"), '/') + 1;
    g_autofree char *prefix = g_strconcat(directory_key, name_prefix, NULL);
    struct listing listing = {.prefix = prefix,
                              .directory_length = strlen(directory_key),
                              .visit = visit,
                              .context = context};
    g_auto(lm_pages) pages = {0};
    while (!listing.ended) {
        g_autoptr(GString) query = g_string_new("list-type=2&delimiter=%2F&encoding-type=url");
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
