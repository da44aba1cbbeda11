/* Unpredictable values from the kernel. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct lm_uuid {
    char text[37];
};

void lm_random_bytes(void *bytes, size_t length);
int64_t lm_random_id(void);           /* positive */
struct lm_uuid lm_uuid_random(void);  /* version 4 */
struct lm_uuid lm_uuid_ordered(void); /* version 7 */
struct lm_uuid lm_uuid_format(const uint8_t bytes[16]);
/* The wait before a retry: doubles from first_ms up to limit_ms, and is jittered by half. */
int64_t lm_backoff_ms(unsigned attempt, int64_t first_ms, int64_t limit_ms);
