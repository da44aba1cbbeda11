/* The wire format of Protocol Buffers, in which ORC keeps its metadata, read within bounds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/bytes.h"

/* Walks the fields of one message. */
struct lm_protobuf {
    const uint8_t *at;
    const uint8_t *end;
    bool damaged;
    /* The field just read. Whichever of number and bytes it does not have is zero. */
    uint64_t tag;
    uint64_t number;
    struct lm_bytes bytes;
};

struct lm_protobuf lm_protobuf_of(struct lm_bytes message);
/* False at the end, and at damage. */
bool lm_protobuf_next(struct lm_protobuf *message);
/* Takes a number from a field of repeated numbers, packed or not. False when it has no more. */
bool lm_protobuf_next_repeated(struct lm_protobuf *message, uint64_t *number);

/* Moves *at past a base-128 number. False if it does not end before end, or within 64 bits. */
static inline bool lm_protobuf_varint(const uint8_t **at, const uint8_t *end, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}
