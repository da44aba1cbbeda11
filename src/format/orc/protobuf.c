#include "format/orc/protobuf.h"

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    DELIMITED = 2,
    FIXED32 = 5
};

struct lm_protobuf lm_protobuf_of(struct lm_bytes message)
{
    const uint8_t *start = message.data ? message.data : "";
    return (struct lm_protobuf){.at = start, .end = start + message.length};
}

static bool take_bytes(struct lm_protobuf *message, uint64_t length)
{
    if (length > (uint64_t)(message->end - message->at))
        return false;
    message->bytes = (struct lm_bytes){message->at, (size_t)length};
    message->at += length;
    return true;
}

static bool read_field(struct lm_protobuf *message)
{
    uint64_t key = 0;
    uint64_t length = 0;
    if (!lm_protobuf_varint(&message->at, message->end, &key))
        return false;
    message->tag = key >> 3;
    message->number = 0;
    message->bytes = (struct lm_bytes){0};
    switch (key & 7) {
    case VARINT:
        return lm_protobuf_varint(&message->at, message->end, &message->number);
    case DELIMITED:
        return lm_protobuf_varint(&message->at, message->end, &length) &&
               take_bytes(message, length);
    case FIXED64:
        return take_bytes(message, sizeof(uint64_t));
    case FIXED32:
        return take_bytes(message, sizeof(uint32_t));
    default:
        return false;
    }
}

bool lm_protobuf_next(struct lm_protobuf *message)
{
    if (message->damaged || message->at == message->end)
        return false;
    message->damaged = !read_field(message) || message->tag == 0;
    return !message->damaged;
}

bool lm_protobuf_next_repeated(struct lm_protobuf *message, uint64_t *number)
{
    if (!message->bytes.data) {
        *number = message->number;
        message->bytes.data = message->at; /* an empty packed list, for the next call */
        return true;
    }
    if (message->bytes.length == 0)
        return false;
    const uint8_t *at = message->bytes.data;
    const uint8_t *end = at + message->bytes.length;
    message->damaged = !lm_protobuf_varint(&at, end, number);
    message->bytes = (struct lm_bytes){at, (size_t)(end - at)};
    return !message->damaged;
}
