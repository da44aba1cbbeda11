/* The Authorization header for a REST catalog: fixed, read from a file, or OAuth2 tokens renewed in
 * good time. */
#pragma once

#include "lakemount/http/http.h"

struct lm_rest_auth; /* safe on any thread */

/* user_information is from the catalog's URL, and may be NULL. Makes no request. */
struct lm_rest_auth *lm_rest_auth_new(struct lm_http *http, const char *catalog_url,
                                      const char *user_information, GHashTable *properties);
void lm_rest_auth_free(struct lm_rest_auth *auth);

/* The header's value, to g_free, or NULL if there is none. May block. */
enum lm_code lm_rest_auth_value(struct lm_rest_auth *auth, char **value, struct lm_error *err);
/* Reports that the catalog refused value. True if another can be had. */
bool lm_rest_auth_reject(struct lm_rest_auth *auth, const char *value);
/* A server's words made fit for a message: short, on one line, and without our secrets. */
char *lm_rest_auth_quote(struct lm_rest_auth *auth, const char *text);
