/* config=: Iceberg properties, one "name=value" or "name: value" a line. */
#pragma once

#include "lakemount/base/properties.h"

/* Adds the properties that are not set yet. An error never quotes a value. */
enum lm_code lm_config_read(const char *path, GHashTable *properties, struct lm_error *err);
