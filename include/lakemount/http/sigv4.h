/* AWS Signature Version 4. */
#pragma once

#include <stdint.h>

#include "lakemount/base/shared.h"

/* Immutable. */
struct lm_aws_keys {
    struct lm_shared shared;
    char *access_key;
    char *secret_key;
    char *session_token; /* may be NULL */
    int64_t expires_ms;  /* 0 for never */
};

struct lm_signer {
    const struct lm_aws_keys *keys;
    const char *region;
    const char *service; /* "s3", "glue", "s3tables", "execute-api" */
};
