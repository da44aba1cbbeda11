/* The version in which each object was first seen. The kernel keeps a file's pages long after our
 * blocks and its handles are gone, and bytes of another version must never join them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cache/blocks/block.h"

struct lm_versions; /* safe on any thread */

/* Remembers one object in each 16 bytes; past that, the least recently seen are forgotten. */
struct lm_versions *lm_versions_new(size_t bytes);
void lm_versions_free(struct lm_versions *versions);
/* Records the version, or gives false if the object was seen in another. */
bool lm_versions_agree(struct lm_versions *versions, struct lm_cache_key key, const char *version);
