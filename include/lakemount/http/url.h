/* The parts of an HTTP URL. Returned strings are the caller's to g_free. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Escapes everything but RFC 3986's unreserved characters and those in keep, which may be NULL. */
void lm_url_append_escaped(GString *out, const char *text, const char *keep);
/* Appends name=value to a query or a form, after "&" if it is not the first. */
void lm_url_append_parameter(GString *query, const char *name, const char *value);
/* The value of the Host header: no user information, and no default port. */
char *lm_url_authority(const char *url);
/* The path and query. Borrowed. */
const char *lm_url_target(const char *url);
