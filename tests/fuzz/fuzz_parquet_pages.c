/* The input is the pages of a chunk of doubles, and is tried with each codec. */
#include <string.h>

#include "lakemount/format/parquet/nan.h"

static enum lm_code read_memory(void *context, uint64_t offset, char *into, size_t size,
                                size_t *got, struct lm_error *err G_GNUC_UNUSED)
{
    memcpy(into, *(const uint8_t **)context + offset, size);
    *got = size;
    return LM_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int codec = 0; size > 0 && codec <= LM_PARQUET_ZSTD; codec++) {
        struct lm_parquet_node nodes[] = {
            {.physical = LM_PARQUET_GROUP, .child_count = 1},
            {.physical = size % 2 ? LM_PARQUET_FLOAT : LM_PARQUET_DOUBLE,
             .repetition = LM_PARQUET_OPTIONAL}};
        struct lm_parquet_chunk chunk = {
            .values = 1000, .nans = -1, .size = (int64_t)size, .codec = codec};
        struct lm_parquet_row_group group = {1000, &chunk, 1};
        struct lm_parquet_footer footer = {
            .nodes = nodes, .row_groups = &group, .row_group_count = 1};
        struct lm_error err;
        lm_parquet_find_nans(&footer, (struct lm_byte_source){read_memory, &data}, size, &err);
    }
    return 0;
}
