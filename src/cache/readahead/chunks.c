#include "cache/readahead/chunks.h"

#include <stdlib.h>

#include "lakemount/format/parquet/footer.h"

enum {
    MAX_CHUNKS = 1 << 15
};

static int by_offset(const void *a, const void *b)
{
    const struct lm_chunk *left = a, *right = b;
    return (left->span.start > right->span.start) - (left->span.start < right->span.start);
}

static void drop_overlaps(struct lm_chunks *chunks)
{
    qsort(chunks->items, chunks->count, sizeof *chunks->items, by_offset);
    size_t kept = 0;
    for (size_t i = 0; i < chunks->count; i++)
        if (kept == 0 || chunks->items[i].span.start >= chunks->items[kept - 1].span.end)
            chunks->items[kept++] = chunks->items[i];
    chunks->count = kept;
}

struct lm_chunks *lm_chunks_parse(const void *footer, size_t length, uint64_t file_size)
{
    uint64_t data_end = file_size - LM_PARQUET_TAIL_BYTES - length;
    struct lm_parquet_footer *parsed = NULL;
    struct lm_error ignored;
    if (lm_parquet_parse(footer, length, data_end, &parsed, &ignored) != LM_OK)
        return g_new0(struct lm_chunks, 1);

    size_t room = MIN(parsed->row_group_count * parsed->leaf_count, MAX_CHUNKS);
    struct lm_chunks *chunks = g_malloc0(sizeof *chunks + room * sizeof *chunks->items);
    for (size_t group = 0; group < parsed->row_group_count; group++) {
        const struct lm_parquet_row_group *row_group = &parsed->row_groups[group];
        for (size_t column = 0; column < row_group->chunk_count && chunks->count < room; column++) {
            uint64_t start = (uint64_t)row_group->chunks[column].offset;
            uint64_t size = (uint64_t)row_group->chunks[column].size;
            if (size > 0 && start < data_end && size <= data_end - start)
                chunks->items[chunks->count++] = (struct lm_chunk){{start, start + size}, column};
        }
    }
    lm_parquet_footer_free(parsed);
    drop_overlaps(chunks);
    return chunks;
}

size_t lm_chunks_find(const struct lm_chunks *chunks, uint64_t offset)
{
    size_t low = 0, high = chunks->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (chunks->items[middle].span.end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
