/* String maps with Iceberg's property names: a GHashTable that owns its keys and values. */
#pragma once

#include <stdbool.h>

#include "lakemount/base/json.h"

GHashTable *lm_properties_new(void);
void lm_properties_set(GHashTable *properties, const char *key, const char *value);
/* NULL when the key is absent or empty, or properties is NULL. */
const char *lm_properties_get(GHashTable *properties, const char *key);
/* Takes true, yes, on, 1 and their opposites, and leaves value alone if the key is absent. Anything
 * else is LM_INVALID. Use it for the user's settings, and wherever a wrong guess would do harm. */
enum lm_code lm_properties_read_flag(GHashTable *properties, const char *key, bool *value,
                                     struct lm_error *err);
/* The same, but a mistyped value logs a warning and gives fallback. */
bool lm_properties_flag(GHashTable *properties, const char *key, bool fallback);
/* These copy in every string of the source, which may be NULL, replacing what is there. */
void lm_properties_merge(GHashTable *properties, GHashTable *source);
void lm_properties_merge_json(GHashTable *properties, const cJSON *source);
