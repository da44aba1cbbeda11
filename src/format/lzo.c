/* A stream alternates between literals and matches, which copy earlier output. What an instruction
 * below 16 means depends on how many literals came just before it. */
#include "format/lzo.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    MANY_LITERALS = 4,
    FAR_DISTANCE = 16384, /* a match at exactly this distance ends the stream */
};

struct decoder {
    const uint8_t *at;
    const uint8_t *end;
    char *out;
    size_t made;
    size_t room;
    enum lm_lzo_outcome outcome; /* keeps the first failure */
};

struct match {
    size_t length; /* 0 at the end of the stream */
    size_t distance;
    size_t literals; /* that follow it */
};

static bool require(struct decoder *decoder, bool condition, enum lm_lzo_outcome otherwise)
{
    if (!condition && decoder->outcome == LM_LZO_DONE)
        decoder->outcome = otherwise;
    return decoder->outcome == LM_LZO_DONE;
}

static size_t next_byte(struct decoder *decoder)
{
    return require(decoder, decoder->at < decoder->end, LM_LZO_DAMAGED) ? *decoder->at++ : 1;
}

/* A length of zero in the instruction's bits goes on in the bytes after it. */
static size_t read_length(struct decoder *decoder, size_t instruction, size_t mask)
{
    if (instruction & mask)
        return instruction & mask;
    size_t length = mask;
    size_t byte = 0;
    while ((byte = next_byte(decoder)) == 0)
        length += UINT8_MAX;
    return length + byte;
}

static void copy_literals(struct decoder *decoder, size_t count)
{
    if (!require(decoder, count <= (size_t)(decoder->end - decoder->at), LM_LZO_DAMAGED) ||
        !require(decoder, count <= decoder->room - decoder->made, LM_LZO_NEEDS_ROOM))
        return;
    memcpy(decoder->out + decoder->made, decoder->at, count);
    decoder->at += count;
    decoder->made += count;
}

static void copy_match(struct decoder *decoder, struct match match)
{
    if (!require(decoder, match.distance <= decoder->made, LM_LZO_DAMAGED) ||
        !require(decoder, match.length <= decoder->room - decoder->made, LM_LZO_NEEDS_ROOM))
        return;
    char *to = decoder->out + decoder->made;
    const char *from = to - match.distance;
    for (size_t i = 0; i < match.length; i++) /* the two may overlap, which repeats a pattern */
        to[i] = from[i];
    decoder->made += match.length;
}

static struct match read_match(struct decoder *decoder, size_t instruction, size_t literals_before)
{
    if (instruction >= 64)
        return (struct match){(instruction >> 5) + 1,
                              (next_byte(decoder) << 3) + (instruction >> 2 & 7) + 1,
                              instruction & 3};
    if (instruction < 16) {
        size_t distance = (next_byte(decoder) << 2) + (instruction >> 2) + 1;
        return literals_before < MANY_LITERALS
                   ? (struct match){2, distance, instruction & 3}
                   : (struct match){3, distance + 2048, instruction & 3};
    }
    size_t length = 2 + read_length(decoder, instruction, instruction >= 32 ? 31 : 7);
    size_t word = next_byte(decoder);
    word |= next_byte(decoder) << 8;
    if (instruction >= 32)
        return (struct match){length, (word >> 2) + 1, word & 3};
    size_t beyond = ((instruction & 8) << 11) + (word >> 2);
    return (struct match){beyond > 0 ? length : 0, FAR_DISTANCE + beyond, word & 3};
}

static void decode_stream(struct decoder *decoder)
{
    size_t literals = *decoder->at > 17 ? *decoder->at++ - 17U : 0;
    for (copy_literals(decoder, literals); decoder->outcome == LM_LZO_DONE;
         copy_literals(decoder, literals)) {
        size_t instruction = next_byte(decoder);
        if (instruction < 16 && literals == 0) {
            literals = 3 + read_length(decoder, instruction, 15);
            continue;
        }
        struct match match = read_match(decoder, instruction, literals);
        if (match.length == 0)
            return;
        copy_match(decoder, match);
        literals = match.literals;
    }
}

enum lm_lzo_outcome lm_lzo_decompress(struct lm_bytes in, char *into, size_t room, size_t *length)
{
    const uint8_t *start = in.data;
    struct decoder decoder = {start, start + in.length, into, 0, room, LM_LZO_DONE};
    while (decoder.at < decoder.end && decoder.outcome == LM_LZO_DONE)
        decode_stream(&decoder);
    *length = decoder.made;
    return decoder.outcome;
}
