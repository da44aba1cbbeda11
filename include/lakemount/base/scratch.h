/* Files for work that does not fit in memory. They are in $TMPDIR, else /var/tmp, and have no name:
 * they go when they are closed, or when the process dies. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lakemount/base/error.h"

enum lm_code lm_scratch_open(int *fd, struct lm_error *err);
/* Any thread may call these two. Each moves all the bytes, or fails. */
enum lm_code lm_scratch_write(int fd, uint64_t offset, const void *bytes, size_t size,
                              struct lm_error *err);
enum lm_code lm_scratch_read(int fd, uint64_t offset, void *into, size_t size,
                             struct lm_error *err);
