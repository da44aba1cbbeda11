/* The input is a vector's bitmaps. The frame and checksum are added, so that it gets past them. */
#include <libdeflate.h>

#include "rows/scan/position_deletes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) blob = g_string_new(NULL);
    uint32_t length = GUINT32_TO_BE((uint32_t)size + 4);
    g_string_append_len(blob, (const char *)&length, sizeof length);
    g_string_append_len(g_string_append(blob, "\xd1\xd3\x39\x64"), (const char *)data,
                        (gssize)size);
    uint32_t checksum = GUINT32_TO_BE(libdeflate_crc32(0, blob->str + 4, size + 4));
    g_string_append_len(blob, (const char *)&checksum, sizeof checksum);

    roaring_bitmap_t *deleted = roaring_bitmap_create();
    int64_t count = 0;
    struct lm_error err;
    lm_deletion_vector_parse(blob->str, blob->len, 1 << 20, deleted, &count, &err);
    roaring_bitmap_run_optimize(deleted);
    roaring_bitmap_free(deleted);
    return 0;
}
