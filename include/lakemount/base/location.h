/* Locations name objects: "/absolute/path" or "s3://bucket/key". They are never URL-decoded.
 * Returned strings are the caller's to g_free. */
#pragma once

#include <stdbool.h>

/* Gives s3a:// and s3n:// as s3://, and file:/x, file:///x and file://localhost/x as /x. */
char *lm_location_normalize(const char *location);
bool lm_location_is_local(const char *normalized);
bool lm_location_is_s3(const char *normalized);
/* Joins with exactly one slash between the two. */
char *lm_location_join(const char *directory, const char *name);
/* What follows "directory/" in location, or NULL if location is not below it. Borrowed. */
const char *lm_location_below(const char *location, const char *directory);
/* What follows the last slash. Borrowed. */
const char *lm_location_base(const char *location);
/* What precedes the last slash; empty if there is none. */
char *lm_location_parent(const char *location);
/* A URI fit for logs and the mount table: no user information, query or fragment. */
char *lm_location_redact(const char *uri);
