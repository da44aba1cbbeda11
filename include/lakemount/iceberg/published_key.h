/* The keys of the objects that we upload. Returned strings are the caller's. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The key, below a data directory, for a file staged at staged_path: "lm1-<mtime>-<upload>/<path>".
 * The key alone carries the name and mtime, so both outlast expiry and other writers' manifest
 * rewrites. upload is hexadecimal, and new for each set of objects. */
char *lm_published_key(int64_t mtime_s, const char *upload, const char *staged_path);
/* Whether location holds such a key. staged_path and mtime_s may be NULL. */
bool lm_published_key_parse(const char *location, char **staged_path, int64_t *mtime_s);
