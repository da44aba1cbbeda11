/* cJSON made lossless. A parsed number is a cJSON_Raw node that keeps its original token, so 64-bit
 * ids survive. Read numbers only through these functions; keys are matched with their case. */
#pragma once

#include <cjson/cJSON.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

enum {
    LM_JSON_MAX_DEPTH = 512
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

/* Skips a UTF-8 BOM. LM_CORRUPT names the line and column; trailing text and \u0000 are refused. */
enum lm_code lm_json_parse(const char *text, size_t length, cJSON **json, struct lm_error *err);
/* The caller g_frees the result. */
char *lm_json_print(const cJSON *json, bool indented);

/* Getters accept a NULL object, and treat a JSON null as absent. */
cJSON *lm_json_get(const cJSON *object, const char *key);
const char *lm_json_string(const cJSON *object, const char *key);
int64_t lm_json_int(const cJSON *object, const char *key, int64_t fallback);
bool lm_json_as_int(const cJSON *node, int64_t *value); /* false unless an exact int64 */
bool lm_json_as_double(const cJSON *node, double *value);

cJSON *lm_json_new_int(int64_t value);
/* Setters replace an existing key in place. lm_json_set takes value, and returns it. */
cJSON *lm_json_set(cJSON *object, const char *key, cJSON *value);
void lm_json_set_int(cJSON *object, const char *key, int64_t value);
void lm_json_set_string(cJSON *object, const char *key, const char *value); /* NULL gives null */
/* An integer as a string, for summaries and for readers whose numbers are doubles. */
void lm_json_set_int_text(cJSON *object, const char *key, int64_t value);
/* Appends a new object to array, and returns it. */
cJSON *lm_json_append_object(cJSON *array);
