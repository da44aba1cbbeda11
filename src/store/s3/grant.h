/* Access that a catalog grants: keys that it renews, or a signature for each request. */
#pragma once

#include "store/s3/s3.h"

struct lm_s3_grant {
    struct lm_shared shared;
    struct lm_s3_vendor *vendor;
    struct lm_credentials *credentials; /* NULL if the catalog signs */
    char *scope;                        /* may be NULL */
    atomic_bool scope_enforced;         /* a request outside it has been denied */
};

/* A signature that has been asked for. An lm_shared. */
struct lm_remote_signature;

/* Asks for a signature if *signature is NULL, and gives LM_BUSY until the catalog has answered.
 * Then headers are the lines to send, which last as long as *signature. Never blocks. */
enum lm_code lm_s3_sign_remotely(const struct lm_s3 *s3, const struct lm_unsigned_request *request,
                                 struct lm_remote_signature **signature,
                                 const char *const **headers, struct lm_error *err);
