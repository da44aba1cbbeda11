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

/* Bytes that are added once and read back later. They move to a scratch file as they grow. It is an
 * lm_shared, and any thread may use it. */
struct lm_scratch_buffer;

struct lm_scratch_buffer *lm_scratch_buffer_new(void);
enum lm_code lm_scratch_buffer_append(struct lm_scratch_buffer *buffer, const void *bytes,
                                      size_t size, uint64_t *offset, struct lm_error *err);
/* Reads what one append added. */
enum lm_code lm_scratch_buffer_read(struct lm_scratch_buffer *buffer, uint64_t offset, void *into,
                                    size_t size, struct lm_error *err);
