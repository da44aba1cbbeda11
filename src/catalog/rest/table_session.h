/* What a REST catalog has said about reaching each table: a token for it, a service that signs its
 * S3 requests, or that it has no keys to vend. A table goes by its path, from lm_rest_table_path.
 */
#pragma once

#include "catalog/rest/client.h"

struct lm_rest_sessions *lm_rest_sessions_new(void);
void lm_rest_sessions_free(struct lm_rest_sessions *sessions);

/* As lm_rest_send, for a load or a create. It asks for storage credentials unless the server has
 * refused that, and notes what the reply says about the table. */
enum lm_code lm_rest_send_load(const struct lm_rest_client *client, const char *table,
                               struct lm_rest_request request, lm_rest_reply *reply,
                               struct lm_error *err);
/* Loads the table only to have its settings and credentials anew. */
enum lm_code lm_rest_renew_table(const struct lm_rest_client *client, const char *table,
                                 lm_rest_reply *reply, struct lm_error *err);
/* As lm_rest_send, but with the table's own token if it has one, which is renewed if refused. */
enum lm_code lm_rest_send_for_table(const struct lm_rest_client *client, const char *table,
                                    struct lm_rest_request request, lm_rest_reply *reply,
                                    struct lm_error *err);
/* The URL of the table's signer, to g_free; NULL if it has none. */
char *lm_rest_signer_url(const struct lm_rest_client *client, const char *table);
/* A setting from a load's reply, or else from the server's configuration. */
const char *lm_rest_table_setting(const struct lm_rest_client *client, const cJSON *loaded,
                                  const char *key);
