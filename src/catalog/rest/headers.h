/* The headers of a request to a REST catalog: an array that owns its "Name: value" lines. */
#pragma once

#include "lakemount/base/properties.h"

/* The first header of a name wins. */
void lm_rest_headers_add(GPtrArray *headers, const char *name, const char *value);
/* Adds each header.NAME property that is not empty. */
void lm_rest_headers_add_configured(GPtrArray *headers, GHashTable *properties);
/* Refuses a line break, which would let a value pass for further headers. */
enum lm_code lm_rest_headers_check(const GPtrArray *headers, struct lm_error *err);
