/* Objects on S3. */
#pragma once

#include "lakemount/aws/credentials.h"
#include "store/ops.h"

/* The S3 backend: an endpoint, and the keys to use there. Immutable but for buckets. */
struct lm_s3 {
    struct lm_backend backend;
    struct lm_http *http;
    struct lm_credentials *credentials; /* the mount's own */
    struct lm_s3_grant *grant;          /* a catalog's, which comes first; may be NULL */
    struct lm_s3_buckets *buckets;
    GHashTable *settings;
    const char *scheme;
    char *authority;          /* NULL for AWS */
    char *base_path;          /* empty, or without a trailing slash */
    GPtrArray *write_headers; /* encryption, ACL and storage class of new objects */
    bool requester_pays;
};

/* settings comes from lm_aws_config_resolve. What is learned of buckets is shared with relative,
 * which may be NULL. */
enum lm_code lm_s3_new(struct lm_http *http, GHashTable *settings,
                       struct lm_credentials *credentials, const struct lm_s3 *relative,
                       struct lm_s3 **s3, struct lm_error *err);
/* base with a catalog's properties over its own. Takes vendor's context. */
enum lm_code lm_s3_vend(const struct lm_s3 *base, GHashTable *properties, struct lm_vendor vendor,
                        struct lm_s3 **s3, struct lm_error *err);
/* query may be NULL. The caller frees the result. */
char *lm_s3_url(const struct lm_s3 *s3, const char *region, const char *bucket, const char *key,
                const char *query);

/* What has been learned of a bucket. */
struct lm_s3_bucket {
    char region[64];
    bool exists;
    bool honours_conditions;
    bool lacks_batch_delete;
};

struct lm_s3_bucket lm_s3_bucket_recall(const struct lm_s3 *s3, const char *bucket);
/* Adds the fields of news that are set. */
void lm_s3_bucket_learn(const struct lm_s3 *s3, const char *bucket,
                        const struct lm_s3_bucket *news);

/* Gives the headers of a HEAD request. */
enum lm_code lm_s3_head(struct lm_s3 *s3, const char *location, struct lm_http_response *response,
                        struct lm_error *err);
/* The object alone, and its unfinished uploads alone. */
enum lm_code lm_s3_delete(struct lm_s3 *s3, const char *location, struct lm_error *err);
enum lm_code lm_s3_abort_uploads_to(struct lm_s3 *s3, const char *location, struct lm_error *err);

/* The operations of lm_store_ops. */
enum lm_code lm_s3_get(void *s3, const char *location, size_t limit, GString **content,
                       struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_s3_stat(void *s3, const char *location, struct lm_object_info *info,
                        struct lm_error *err);
enum lm_code lm_s3_list(void *s3, const char *directory, const char *name_prefix,
                        lm_list_visitor visit, void *context, struct lm_error *err);
enum lm_code lm_s3_list_all(void *s3, const char *directory, lm_list_visitor visit, void *context,
                            struct lm_error *err);
enum lm_code lm_s3_put(void *s3, const char *location, const void *bytes, size_t length,
                       struct lm_error *err);
enum lm_code lm_s3_create(void *s3, const char *location, const void *bytes, size_t length,
                          struct lm_error *err);
enum lm_code lm_s3_prove_create(void *s3, const char *directory, struct lm_error *err);
enum lm_code lm_s3_upload(void *s3, const char *location, const struct lm_upload_source *source,
                          struct lm_error *err);
enum lm_code lm_s3_remove(void *s3, const char *location, struct lm_error *err);
enum lm_code lm_s3_remove_batch(void *s3, struct lm_delete_batch *batch, struct lm_error *err);
enum lm_code lm_s3_list_uploads(void *s3, const char *directory, lm_upload_visitor visit,
                                void *context, struct lm_error *err);
enum lm_code lm_s3_abort_upload(void *s3, const struct lm_unfinished_upload *upload,
                                struct lm_error *err);

/* If s3 is NULL, the read fails with refusal. Its errors do name the location. */
void lm_s3_read_start(struct lm_http *http, struct lm_s3 *s3, const struct lm_error *refusal,
                      struct lm_range_read *read);
