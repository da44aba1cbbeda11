/* Bytes that something else owns. */
#pragma once

#include <stddef.h>

struct lm_bytes {
    const void *data;
    size_t length;
};
