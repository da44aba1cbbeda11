/* AWS Signature Version 4. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lakemount/base/shared.h"

/* Immutable. */
struct lm_aws_keys {
    struct lm_shared shared;
    char *access_key;
    char *secret_key;
    char *session_token; /* may be NULL */
    int64_t expires_ms;  /* 0 for never */
    char *origin;        /* where they came from, for messages */
};

struct lm_signer {
    const struct lm_aws_keys *keys;
    const char *region;
    const char *service; /* "s3", "glue", "s3tables", "execute-api" */
};

struct lm_aws_keys *lm_aws_keys_new(const char *access_key, const char *secret_key,
                                    const char *session_token, int64_t expires_ms,
                                    const char *origin);

struct lm_http_request;

/* The sign function of a request whose signer is an lm_signer. Every header is signed. */
GPtrArray *lm_sigv4_sign(const struct lm_http_request *request, int64_t time_ms);
