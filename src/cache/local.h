/* Local objects are read straight from their files, which the kernel caches and reads ahead. */
#pragma once

#include <time.h>

#include "cache/blocks/versions.h"
#include "lakemount/cache/cache.h"

struct lm_local {
    int fd;
    struct timespec modified;
};

enum lm_code lm_local_open(struct lm_versions *versions, struct lm_store *store,
                           const struct lm_object *object, struct lm_local *local,
                           struct lm_error *err);
/* span is within the object. Replies on this thread. */
void lm_local_read(const struct lm_local *local, const struct lm_object *object,
                   struct lm_span span, lm_read_reply reply, void *context);
