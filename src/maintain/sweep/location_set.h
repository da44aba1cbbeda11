/* A set of objects, in which the spellings of one object are one member. It keeps a 64-bit hash of
 * each path without its scheme and bucket, so it may hold more than was added, but never less. */
#pragma once

#include <stdbool.h>

struct lm_location_set; /* safe on any thread */

/* follow_links also matches local files by where their symlinks lead. */
struct lm_location_set *lm_location_set_new(bool follow_links);
void lm_location_set_free(struct lm_location_set *set); /* accepts NULL */
/* Locations are normalized. False if it was already there. */
bool lm_location_set_add(struct lm_location_set *set, const char *location);
bool lm_location_set_has(struct lm_location_set *set, const char *location);

/* The location with no doubled slash, "." or "..", and no local symlink. g_free it. */
char *lm_location_canonical(const char *location);
/* Whether location is directory, or is below it. */
bool lm_location_within(const char *location, const char *directory);
