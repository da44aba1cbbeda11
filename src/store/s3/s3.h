/* Objects on S3. The calls are those of store.h, but leave naming the location to the caller.
 * Private to store/. */
#pragma once

#include "lakemount/aws/credentials.h"
#include "lakemount/store/store.h"

/* An endpoint, and the keys to use there. An lm_shared; immutable but for buckets. */
struct lm_s3 {
    struct lm_shared shared;
    struct lm_http *http;
    struct lm_credentials *credentials;
    struct lm_s3_buckets *buckets;
    GHashTable *settings;
    const char *scheme;
    char *authority;          /* NULL for AWS */
    char *base_path;          /* empty, or without a trailing slash */
    GPtrArray *write_headers; /* encryption, ACL and storage class of new objects */
};

/* settings comes from lm_aws_config_resolve. What is learned of buckets is shared with relative,
 * which may be NULL. */
enum lm_code lm_s3_new(struct lm_http *http, GHashTable *settings,
                       struct lm_credentials *credentials, const struct lm_s3 *relative,
                       struct lm_s3 **s3, struct lm_error *err);
/* query may be NULL. The caller frees the result. */
char *lm_s3_url(const struct lm_s3 *s3, const char *region, const char *bucket, const char *key,
                const char *query);

/* What has been learned of a bucket. */
struct lm_s3_bucket {
    char region[64];
    bool exists;
    bool honours_conditions;
};

struct lm_s3_bucket lm_s3_bucket_recall(const struct lm_s3 *s3, const char *bucket);
/* Adds the fields of news that are set. */
void lm_s3_bucket_learn(const struct lm_s3 *s3, const char *bucket,
                        const struct lm_s3_bucket *news);

enum lm_code lm_s3_get(struct lm_s3 *s3, const char *location, size_t limit, GString **content,
                       struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_s3_stat(struct lm_s3 *s3, const char *location, struct lm_object_info *info,
                        struct lm_error *err);
/* Gives the headers of a HEAD request. */
enum lm_code lm_s3_head(struct lm_s3 *s3, const char *location, struct lm_http_response *response,
                        struct lm_error *err);
enum lm_code lm_s3_list(struct lm_s3 *s3, const char *directory, const char *name_prefix,
                        lm_list_visitor visit, void *context, struct lm_error *err);
enum lm_code lm_s3_put(struct lm_s3 *s3, const char *location, const void *bytes, size_t length,
                       struct lm_error *err);
enum lm_code lm_s3_create(struct lm_s3 *s3, const char *location, const void *bytes, size_t length,
                          struct lm_error *err);
enum lm_code lm_s3_prove_create(struct lm_s3 *s3, const char *directory, struct lm_error *err);
enum lm_code lm_s3_upload(struct lm_s3 *s3, const char *location,
                          const struct lm_upload_source *source, struct lm_error *err);
enum lm_code lm_s3_abort_uploads(struct lm_s3 *s3, const char *location, struct lm_error *err);
enum lm_code lm_s3_delete(struct lm_s3 *s3, const char *location, struct lm_error *err);
/* If s3 is NULL, the read fails with refusal. Its errors do name the location. */
void lm_s3_read_start(struct lm_http *http, struct lm_s3 *s3, const struct lm_error *refusal,
                      struct lm_range_read *read);
