/* An object as a byte source for decoders. Its reads block, and honour lm_cancelled. */
#pragma once

#include "lakemount/cache/cache.h"
#include "lakemount/format/source.h"

/* Makes no request. Takes its own reference to store, and a copy of object. */
enum lm_code lm_cache_source_open(struct lm_cache *cache, struct lm_store *store,
                                  const struct lm_object *object, struct lm_byte_source *source,
                                  struct lm_error *err);
/* For a reader that will stop early: neighbouring expected ranges, up to 64 MiB, are fetched with
 * one request, not several in parallel. Call it before the source is used. */
void lm_cache_source_prefer_few_requests(struct lm_byte_source source);
/* No read of it is under way. Accepts a source that is all zeros. */
void lm_cache_source_close(struct lm_byte_source source);
