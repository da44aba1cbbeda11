/* The checksum that goes with each request that writes to S3. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lakemount/base/error.h"

/* In base64, as Content-MD5 has it. */
struct lm_checksum {
    char text[25];
};

enum lm_code lm_checksum_bytes(const void *bytes, size_t length, struct lm_checksum *checksum,
                               struct lm_error *err);

/* A file of size bytes is uploaded in parts of this many, the last apart; a small one in one. */
uint64_t lm_part_size(uint64_t size);
/* At least 1. */
size_t lm_part_count(uint64_t size);
uint64_t lm_part_length(uint64_t size, size_t index);
enum lm_code lm_checksum_part(int fd, uint64_t size, size_t index, struct lm_checksum *checksum,
                              struct lm_error *err);
