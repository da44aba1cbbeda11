/* Local objects are read straight from their files, which the kernel caches and reads ahead. */
#pragma once

#include "cache/blocks/versions.h"
#include "lakemount/cache/blocks/object.h"

struct lm_local;

enum lm_code lm_local_open(struct lm_versions *versions, struct lm_store *store,
                           const struct lm_object *object, struct lm_local **local,
                           struct lm_error *err);
void lm_local_close(struct lm_local *local);
/* Fills into, which must end within the object. LM_CORRUPT if the file has changed. */
enum lm_code lm_local_read(const struct lm_local *local, uint64_t offset, struct iovec into,
                           struct lm_error *err);
