#include "store/s3/grant.h"

#include <string.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/location.h"
#include "lakemount/http/call.h"

/* Keeps a vendor's context alive for the threads that call it. */
struct lm_s3_vendor {
    struct lm_shared shared;
    struct lm_vendor calls;
    struct lm_aws_keys *first_keys; /* may be NULL */
};

struct lm_remote_signature {
    struct lm_shared shared;
    struct lm_s3_vendor *vendor;
    GStringChunk *texts;
    struct lm_unsigned_request request;
    GPtrArray *given;     /* the request's headers */
    atomic_bool answered; /* and then these two are set: */
    GPtrArray *headers;
    struct lm_error failure;
};

static void destroy_vendor(void *object)
{
    struct lm_s3_vendor *vendor = object;
    if (vendor->calls.release)
        vendor->calls.release(vendor->calls.context);
    lm_unref(vendor->first_keys);
    g_free(vendor);
}

static enum lm_code renew_keys(void *context, struct lm_aws_keys **keys, struct lm_error *err)
{
    const struct lm_s3_vendor *vendor = context;
    if (!vendor->calls.renew) {
        *keys = lm_ref(vendor->first_keys);
        return LM_OK;
    }
    g_autoptr(GHashTable) given = NULL;
    if (vendor->calls.renew(vendor->calls.context, &given, err) != LM_OK)
        return lm_error_wrap(err, "cannot renew the storage keys");
    g_autoptr(GHashTable) properties = lm_aws_properties_normalize(given);
    LM_TRY(lm_keys_from_properties(properties, vendor->first_keys->origin, keys, err));
    if (!*keys)
        return lm_fail(err, LM_DENIED,
                       "the catalog no longer gives storage keys for this table; check its grants");
    return LM_OK;
}

static void destroy_grant(void *object)
{
    struct lm_s3_grant *grant = object;
    lm_unref(grant->vendor);
    lm_unref(grant->credentials);
    g_free(grant->scope);
    g_free(grant);
}

static struct lm_s3_grant *new_grant(struct lm_http *http, struct lm_s3_vendor *vendor)
{
    struct lm_s3_grant *grant = g_new0(struct lm_s3_grant, 1);
    lm_shared_init(&grant->shared, destroy_grant);
    grant->vendor = lm_ref(vendor);
    grant->scope = vendor->calls.scope ? lm_location_normalize(vendor->calls.scope) : NULL;
    if (!vendor->calls.sign) {
        struct lm_key_source source = {renew_keys, lm_ref(vendor), lm_unref};
        grant->credentials = lm_credentials_from(http, source, vendor->first_keys, NULL);
    }
    return grant;
}

enum lm_code lm_s3_vend(const struct lm_s3 *base, GHashTable *properties, struct lm_vendor vendor,
                        struct lm_s3 **s3, struct lm_error *err)
{
    LM_SCOPED struct lm_s3_vendor *held = g_new0(struct lm_s3_vendor, 1);
    lm_shared_init(&held->shared, destroy_vendor);
    held->calls = vendor;
    g_autoptr(GHashTable) given = lm_aws_properties_normalize(properties);
    LM_TRY(lm_keys_from_properties(given, "the catalog", &held->first_keys, err));
    g_autoptr(GHashTable) settings = lm_properties_new();
    lm_properties_merge(settings, base->settings);
    /* Whom to trust, and what to pay for, are the user's choices, not the catalog's. */
    g_hash_table_remove(given, LM_AWS_CA_BUNDLE);
    g_hash_table_remove(given, "s3.requester-pays");
    lm_properties_merge(settings, given);
    LM_TRY(lm_s3_new(base->http, settings, base->credentials, base, s3, err));
    (*s3)->grant =
        held->first_keys || vendor.sign ? new_grant(base->http, held) : lm_ref(base->grant);
    return LM_OK;
}

static void destroy_signature(void *object)
{
    struct lm_remote_signature *signature = object;
    lm_unref(signature->vendor);
    g_string_chunk_free(signature->texts);
    g_ptr_array_unref(signature->given);
    g_ptr_array_unref(signature->headers);
    g_free(signature);
}

static gboolean same_header(const void *a, const void *b)
{
    return g_ascii_strncasecmp(a, b, strcspn(a, ":") + 1) == 0;
}

static void ask_vendor(void *context)
{
    LM_SCOPED struct lm_remote_signature *signature = context;
    const struct lm_vendor *vendor = &signature->vendor->calls;
    signature->failure.code =
        vendor->sign(vendor->context, &signature->request, signature->headers, &signature->failure);
    for (const char *const *line = signature->request.headers; *line; line++) {
        if (!g_ptr_array_find_with_equal_func(signature->headers, *line, same_header, NULL))
            g_ptr_array_add(signature->headers, g_strdup(*line));
    }
    g_ptr_array_add(signature->headers, NULL);
    signature->answered = true;
}

/* The request is copied, since it may be cancelled while the catalog is being asked. */
static struct lm_remote_signature *new_signature(struct lm_s3_vendor *vendor,
                                                 const struct lm_unsigned_request *request)
{
    struct lm_remote_signature *signature = g_new0(struct lm_remote_signature, 1);
    lm_shared_init(&signature->shared, destroy_signature);
    GStringChunk *texts = signature->texts = g_string_chunk_new(1024);
    signature->vendor = lm_ref(vendor);
    signature->headers = g_ptr_array_new_with_free_func(g_free);
    signature->given = g_ptr_array_new();
    for (const char *const *line = request->headers; *line; line++)
        g_ptr_array_add(signature->given, g_string_chunk_insert(texts, *line));
    g_ptr_array_add(signature->given, (void *)"x-amz-content-sha256: UNSIGNED-PAYLOAD");
    g_ptr_array_add(signature->given, NULL);
    signature->request = (struct lm_unsigned_request){
        .method = g_string_chunk_insert(texts, request->method),
        .url = g_string_chunk_insert(texts, request->url),
        .region = g_string_chunk_insert(texts, request->region),
        .headers = (const char *const *)signature->given->pdata,
        .body = request->body ? g_string_chunk_insert(texts, request->body) : NULL,
    };
    return signature;
}

enum lm_code lm_s3_sign_remotely(const struct lm_s3 *s3, const struct lm_unsigned_request *request,
                                 struct lm_remote_signature **signature,
                                 const char *const **headers, struct lm_error *err)
{
    if (!*signature) {
        *signature = new_signature(s3->grant->vendor, request);
        if (lm_http_spawn(s3->http, ask_vendor, lm_ref(*signature), err) != LM_OK) {
            lm_unref(*signature);
            return err->code;
        }
    }
    if (!(*signature)->answered)
        return lm_fail(err, LM_BUSY, "the catalog has not signed the request; check its signer");
    *err = (*signature)->failure;
    /* The signer's "not found" or "conflict" says nothing about the object. */
    if (err->code != LM_OK && err->code != LM_DENIED && err->code != LM_CANCELLED)
        err->code = LM_IO;
    *headers = (const char *const *)(*signature)->headers->pdata;
    return err->code;
}
