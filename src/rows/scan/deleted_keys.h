/* A set of deleted keys, each with the rank of the newest delete that names it. A key is kept as 96
 * bits of its hash. A set too large for memory lives in a scratch file, with one byte a slot in
 * memory to spare most look-ups the read. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lakemount/base/error.h"

enum {
    LM_DELETED_KEYS_MAX = 1000 * 1000 * 1000
};

struct lm_key_hash {
    uint64_t high;
    uint32_t low;
};

struct lm_deleted_keys;

struct lm_key_hash lm_key_hash(const GString *key);

/* count is the most keys that will be added. They go to disk if they need more than memory. */
enum lm_code lm_deleted_keys_new(size_t count, size_t memory, struct lm_deleted_keys **keys,
                                 struct lm_error *err);
void lm_deleted_keys_free(struct lm_deleted_keys *keys);
/* For one thread at a time. rank is above 0. */
enum lm_code lm_deleted_keys_add(struct lm_deleted_keys *keys, const struct lm_key_hash *hashes,
                                 size_t count, uint32_t rank, struct lm_error *err);
enum lm_code lm_deleted_keys_finish(struct lm_deleted_keys *keys, struct lm_error *err);
size_t lm_deleted_keys_memory(const struct lm_deleted_keys *keys);

/* Once it is finished, on any thread: gives each key's highest rank, or 0. */
enum lm_code lm_deleted_keys_find(const struct lm_deleted_keys *keys,
                                  const struct lm_key_hash *hashes, size_t count, uint32_t *ranks,
                                  struct lm_error *err);
