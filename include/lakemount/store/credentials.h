/* AWS credentials, found in the AWS CLI's order and refreshed before they expire. */
#pragma once

#include "lakemount/http/http.h"
#include "lakemount/http/sigv4.h"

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
