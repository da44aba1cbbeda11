/* A command's way to a mount's daemon: .lakemount/query, and a dataset's control file. */
#pragma once

#include "lakemount/base/json.h"
#include "lakemount/format/source.h"

/* Gives a descriptor to close. LM_NOT_FOUND and LM_DENIED mean that the mount is out of reach, and
 * LM_CANCELLED that its daemon is gone. */
enum lm_code lm_client_open(const char *mountpoint, int *fd, struct lm_error *err);
cJSON *lm_client_request(const char *operation);
/* An answer that is an error becomes err. */
enum lm_code lm_client_ask(int fd, const cJSON *request, cJSON **answer, struct lm_error *err);
/* The same for an answer that may have a body, which goes to sink. */
enum lm_code lm_client_ask_body(int fd, const cJSON *request, struct lm_byte_sink sink,
                                cJSON **answer, struct lm_error *err);
/* Opens, asks and closes. */
enum lm_code lm_client_ask_once(const char *mountpoint, const cJSON *request, cJSON **answer,
                                struct lm_error *err);
/* Aims request at the page that follows answer; false if that was the last. */
bool lm_client_turn_page(cJSON *request, const cJSON *answer);
/* Gives the first page's answer, with the rows of every page in its array under key. */
enum lm_code lm_client_ask_all(const char *mountpoint, cJSON *request, const char *key,
                               cJSON **answer, struct lm_error *err);
/* Asks request of every dataset of a mount, several at a time, or of the one that is named. Gives
 * "source", and their answers by name under "datasets"; one that failed has "dataset" and "error".
 * key is as for lm_client_ask_all, or NULL. */
enum lm_code lm_client_ask_each(const char *mountpoint, const char *dataset, const cJSON *request,
                                const char *key, cJSON **answers, struct lm_error *err);
/* The first item of the array under key, or NULL. */
cJSON *lm_json_first(const cJSON *object, const char *key);
/* Moves every item of source, which may be NULL, to the end of target. */
void lm_json_move_items(cJSON *target, cJSON *source);

/* Runs one command, which has no final newline, and gives its outcome to g_free. LM_UNKNOWN if it
 * may or may not have taken effect. */
enum lm_code lm_client_control(const char *dataset_path, const char *command, char **outcome,
                               struct lm_error *err);
