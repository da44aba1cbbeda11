/* AWS credentials, found in the AWS CLI's order and refreshed before they expire. */
#pragma once

#include "lakemount/aws/sigv4.h"
#include "lakemount/http/http.h"

struct lm_credentials; /* an lm_shared */

/* Keys in properties come first. Makes no request. */
enum lm_code lm_credentials_new(struct lm_http *http, GHashTable *properties,
                                struct lm_credentials **credentials, struct lm_error *err);
/* Gives a reference to keys that are valid now, or NULL if anonymous. May block. */
enum lm_code lm_credentials_keys(struct lm_credentials *credentials, struct lm_aws_keys **keys,
                                 struct lm_error *err);
/* Reports that a server called these keys expired, so that the next call fetches others. */
void lm_credentials_expire(struct lm_credentials *credentials, const struct lm_aws_keys *keys);
const char *lm_credentials_region(const struct lm_credentials *credentials);

/* lm_credentials_keys for a transfer thread: LM_BUSY while keys are being fetched. */
enum lm_code lm_credentials_poll(struct lm_credentials *credentials, struct lm_aws_keys **keys,
                                 struct lm_error *err);

/* Fetches keys, on a thread that may block; one call at a time. */
struct lm_key_source {
    enum lm_code (*fetch)(void *context, struct lm_aws_keys **keys, struct lm_error *err);
    void *context;
    void (*release)(void *context);
};

/* Takes source's context. first, which may be NULL, is used until it nears its expiry. Without a
 * fetch function the credentials are anonymous. */
struct lm_credentials *lm_credentials_from(struct lm_http *http, struct lm_key_source source,
                                           const struct lm_aws_keys *first, const char *region);

/* Leaves keys NULL if properties has none. */
enum lm_code lm_keys_from_properties(GHashTable *properties, const char *origin,
                                     struct lm_aws_keys **keys, struct lm_error *err);
/* A server's message with each occurrence of secret hidden; frees message. Either may be NULL. */
char *lm_hide_secret(char *message, const char *secret);
