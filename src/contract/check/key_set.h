/* The key values seen so far, as 96-bit hashes. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lakemount/base/error.h"

typedef struct lm_key_set lm_key_set;

/* What does not fit in memory_bytes goes to unnamed files in the directory scratch_fd. */
struct lm_key_set *lm_key_set_new(int scratch_fd, size_t memory_bytes);
void lm_key_set_free(struct lm_key_set *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_key_set, lm_key_set_free)
/* place is not 0. earlier gets the place given with an equal key, or 0. */
enum lm_code lm_key_set_add(struct lm_key_set *set, const GString *key, uint32_t place,
                            uint32_t *earlier, struct lm_error *err);
