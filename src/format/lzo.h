/* LZO1X decompression. It is written here because liblzo2 is under the GPL. */
#pragma once

#include "lakemount/base/bytes.h"

enum lm_lzo_outcome {
    LM_LZO_DONE,
    LM_LZO_NEEDS_ROOM,
    LM_LZO_DAMAGED
};

enum lm_lzo_outcome lm_lzo_decompress(struct lm_bytes in, char *into, size_t room, size_t *length);
