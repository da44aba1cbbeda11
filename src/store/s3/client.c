/* Where a bucket is, and what has been learned of it. */
#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/http/url.h"
#include "store/s3/s3.h"

struct lm_s3_buckets {
    struct lm_shared shared;
    pthread_mutex_t lock;
    GHashTable *known; /* lm_s3_bucket by authority and name */
};

static void destroy_buckets(void *object)
{
    struct lm_s3_buckets *buckets = object;
    g_hash_table_unref(buckets->known);
    pthread_mutex_destroy(&buckets->lock);
    g_free(buckets);
}

static struct lm_s3_buckets *new_buckets(void)
{
    struct lm_s3_buckets *buckets = g_new(struct lm_s3_buckets, 1);
    lm_shared_init(&buckets->shared, destroy_buckets);
    pthread_mutex_init(&buckets->lock, NULL);
    buckets->known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return buckets;
}

static char *bucket_key(const struct lm_s3 *s3, const char *bucket)
{
    return g_strconcat(s3->authority ?: "", s3->base_path, "/", bucket, NULL);
}

struct lm_s3_bucket lm_s3_bucket_recall(const struct lm_s3 *s3, const char *bucket)
{
    g_autofree char *key = bucket_key(s3, bucket);
    LM_LOCKED(&s3->buckets->lock);
    const struct lm_s3_bucket *found = g_hash_table_lookup(s3->buckets->known, key);
    struct lm_s3_bucket known = found ? *found : (struct lm_s3_bucket){0};
    if (!known.region[0])
        g_strlcpy(known.region, lm_properties_get(s3->settings, "s3.region"), sizeof known.region);
    return known;
}

void lm_s3_bucket_learn(const struct lm_s3 *s3, const char *bucket, const struct lm_s3_bucket *news)
{
    g_autofree char *key = bucket_key(s3, bucket);
    LM_LOCKED(&s3->buckets->lock);
    struct lm_s3_bucket *known = g_hash_table_lookup(s3->buckets->known, key);
    if (!known) {
        known = g_new0(struct lm_s3_bucket, 1);
        g_hash_table_insert(s3->buckets->known, g_steal_pointer(&key), known);
    }
    if (news->region[0])
        g_strlcpy(known->region, news->region, sizeof known->region);
    known->exists |= news->exists;
    known->honours_conditions |= news->honours_conditions;
    known->lacks_batch_delete |= news->lacks_batch_delete;
}

static enum lm_code parse_endpoint(struct lm_s3 *s3, const char *endpoint, struct lm_error *err)
{
    g_autofree char *url =
        strstr(endpoint, "://") ? g_strdup(endpoint) : g_strconcat("https://", endpoint, NULL);
    g_autofree char *scheme = NULL;
    g_autofree char *host = NULL;
    if (strpbrk(url, "@?# \t\r\n") ||
        !g_uri_split_network(url, G_URI_FLAGS_NONE, &scheme, &host, NULL, NULL) || !*host ||
        (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0)) {
        g_autofree char *redacted = lm_location_redact(url);
        return lm_fail(err, LM_INVALID,
                       "the S3 endpoint '%s' is not valid; give endpoint=http://HOST:PORT or "
                       "endpoint=https://HOST, with no keys or query in it",
                       redacted);
    }
    s3->scheme = strcmp(scheme, "http") == 0 ? "http" : "https";
    s3->authority = lm_url_authority(url);
    s3->base_path = g_strdup(lm_url_target(url));
    while (g_str_has_suffix(s3->base_path, "/"))
        *strrchr(s3->base_path, '/') = '\0';
    return LM_OK;
}

static void add_write_header(struct lm_s3 *s3, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(s3->write_headers, g_strconcat(name, ": ", value, NULL));
}

static enum lm_code choose_write_headers(struct lm_s3 *s3, struct lm_error *err)
{
    static const char *const algorithms[][2] = {
        {"none", NULL}, {"s3", "AES256"}, {"kms", "aws:kms"}, {"dsse-kms", "aws:kms:dsse"}};
    add_write_header(s3, "x-amz-acl", lm_properties_get(s3->settings, "s3.acl"));
    add_write_header(s3, "x-amz-storage-class",
                     lm_properties_get(s3->settings, "s3.write.storage-class"));
    const char *type = lm_properties_get(s3->settings, "s3.sse.type") ?: "none";
    for (size_t i = 0; i < G_N_ELEMENTS(algorithms); i++) {
        if (g_ascii_strcasecmp(type, algorithms[i][0]) != 0)
            continue;
        add_write_header(s3, "x-amz-server-side-encryption", algorithms[i][1]);
        if (g_str_has_suffix(algorithms[i][0], "kms"))
            add_write_header(s3, "x-amz-server-side-encryption-aws-kms-key-id",
                             lm_properties_get(s3->settings, "s3.sse.key"));
        return LM_OK;
    }
    return lm_fail(err, LM_UNSUPPORTED,
                   "s3.sse.type=%s is not supported; use none, s3, kms or dsse-kms", type);
}

static void destroy(void *object)
{
    struct lm_s3 *s3 = object;
    lm_unref(s3->credentials);
    lm_unref(s3->grant);
    lm_unref(s3->buckets);
    g_hash_table_unref(s3->settings);
    g_ptr_array_unref(s3->write_headers);
    g_free(s3->authority);
    g_free(s3->base_path);
    g_free(s3);
}

static const struct lm_store_ops ops = {
    .get = lm_s3_get,
    .stat = lm_s3_stat,
    .list = lm_s3_list,
    .list_all = lm_s3_list_all,
    .put = lm_s3_put,
    .create = lm_s3_create,
    .upload = lm_s3_upload,
    .remove = lm_s3_remove,
    .remove_batch = lm_s3_remove_batch,
    .prove_create = lm_s3_prove_create,
    .list_uploads = lm_s3_list_uploads,
    .abort_upload = lm_s3_abort_upload,
};

enum lm_code lm_s3_new(struct lm_http *http, GHashTable *settings,
                       struct lm_credentials *credentials, const struct lm_s3 *relative,
                       struct lm_s3 **s3, struct lm_error *err)
{
    LM_SCOPED struct lm_s3 *made = g_new0(struct lm_s3, 1);
    lm_shared_init(&made->backend.shared, destroy);
    made->backend.ops = &ops;
    made->http = http;
    made->credentials = lm_ref(credentials);
    made->buckets = relative ? lm_ref(relative->buckets) : new_buckets();
    made->settings = lm_properties_new();
    lm_properties_merge(made->settings, settings);
    made->requester_pays = lm_properties_flag(settings, "s3.requester-pays", false);
    made->write_headers = g_ptr_array_new_with_free_func(g_free);
    const char *region = lm_properties_get(settings, "s3.region") ?: "";
    if (!lm_aws_region_is_valid(region))
        return lm_fail(err, LM_INVALID, "s3.region is '%s', which is not a region", region);
    const char *endpoint = lm_properties_get(settings, "s3.endpoint");
    if (endpoint) {
        LM_TRY(parse_endpoint(made, endpoint, err));
    } else {
        made->scheme = "https";
        made->base_path = g_strdup("");
    }
    LM_TRY(choose_write_headers(made, err));
    *s3 = g_steal_pointer(&made);
    return LM_OK;
}

static bool uses_virtual_host(const struct lm_s3 *s3, const char *bucket)
{
    if (lm_properties_flag(s3->settings, "s3.path-style-access", s3->authority != NULL))
        return false;
    if (s3->authority) {
        g_autofree char *host = g_strndup(s3->authority, strcspn(s3->authority, ":"));
        if (host[0] == '[' || g_hostname_is_ip_address(host))
            return false;
    }
    /* A wildcard certificate does not cover a name with dots. */
    bool secure = strcmp(s3->scheme, "https") == 0;
    size_t length =
        strspn(bucket, secure ? G_CSET_a_2_z G_CSET_DIGITS "-" : G_CSET_a_2_z G_CSET_DIGITS "-.");
    return !bucket[length] && length <= 63;
}

char *lm_s3_url(const struct lm_s3 *s3, const char *region, const char *bucket, const char *key,
                const char *query)
{
    g_autofree char *aws_host = s3->authority ? NULL : lm_aws_s3_host(s3->settings, region);
    const char *authority = s3->authority ?: aws_host;
    GString *url = g_string_sized_new(200);
    bool virtual_host = uses_virtual_host(s3, bucket);
    if (virtual_host)
        g_string_printf(url, "%s://%s.%s%s", s3->scheme, bucket, authority, s3->base_path);
    else
        g_string_printf(url, "%s://%s%s/%s", s3->scheme, authority, s3->base_path, bucket);
    if (virtual_host || *key)
        g_string_append_c(url, '/');
    lm_url_append_escaped(url, key, "/");
    if (query)
        g_string_append(g_string_append_c(url, '?'), query);
    return g_string_free(url, FALSE);
}
