/* Where a decoder gets its bytes, and where an encoder puts them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lakemount/base/bytes.h"
#include "lakemount/base/error.h"

/* Several threads may use one source at once. */
struct lm_byte_source {
    /* Gives fewer bytes than size only at the end. */
    enum lm_code (*read)(void *context, uint64_t offset, char *into, size_t size, size_t *got,
                         struct lm_error *err);
    void *context;
    /* May be NULL. A hint that this range is about to be read, in order. */
    void (*expect)(void *context, uint64_t offset, uint64_t size);
};

/* Reads from *fd, and can be cancelled. */
struct lm_byte_source lm_descriptor_source(int *fd);
/* Borrows bytes. */
struct lm_byte_source lm_memory_source(struct lm_bytes *bytes);
/* LM_CORRUPT if the source ends first. */
enum lm_code lm_source_read_exactly(struct lm_byte_source source, uint64_t offset, void *into,
                                    size_t size, struct lm_error *err);
void lm_source_expect(struct lm_byte_source source, uint64_t offset, uint64_t size);

struct lm_byte_sink {
    enum lm_code (*write)(void *context, const void *bytes, size_t size, struct lm_error *err);
    void *context;
};
