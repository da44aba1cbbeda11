#include "lakemount/format/parquet/nan.h"

#include <math.h>

#include "format/parquet/read/leaf_reader.h"

enum {
    MAX_BUFFERS = 192 << 20,
    FREE_WORK = 256 << 20,
    WORK_PER_BYTE = 100,
    VALUES_PER_WORK = 8
};

struct search {
    struct lm_parquet_footer *footer;
    struct lm_page_context context;
    uint64_t values;
    uint64_t work_limit; /* in bytes to expand; chunks may overlap, and pages be bombs */
};

static bool holds_nan(const struct lm_vector *vector)
{
    bool found = false;
    for (size_t i = 0; i < vector->length; i++)
        found |= isnan(vector->reals[i]) != 0;
    return found;
}

/* A dictionary is searched once, in place of the rows that refer to it. */
static enum lm_code search_chunk(struct search *search, const struct lm_parquet_column *column,
                                 struct lm_parquet_chunk *chunk, struct lm_error *err)
{
    search->context.memory = 0;
    g_autoptr(lm_leaf_reader) leaf =
        lm_leaf_reader_new(&search->context, column, column->type, chunk);
    bool searched_dictionary = false;
    for (int64_t left = chunk->values; left > 0 && !chunk->has_nan; left -= LM_BATCH_ROWS) {
        if (search->context.expanded + search->values / VALUES_PER_WORK > search->work_limit)
            return LM_OK;
        size_t bytes = 0;
        LM_TRY(lm_leaf_reader_gather(leaf, (size_t)MIN(left, LM_BATCH_ROWS), &bytes, err));
        LM_SCOPED struct lm_vector *vector = lm_leaf_reader_take(leaf);
        if (!vector->dictionary || !searched_dictionary)
            chunk->has_nan = holds_nan(vector->dictionary ? vector->dictionary : vector);
        searched_dictionary |= vector->dictionary != NULL;
        search->values += vector->length;
    }
    if (!chunk->has_nan)
        chunk->nans = 0;
    return LM_OK;
}

static enum lm_code search_below(struct search *search, const struct lm_parquet_column *column,
                                 struct lm_error *err)
{
    for (size_t i = 0; column->type.kind == LM_TYPE_STRUCT && i < column->children->len; i++)
        LM_TRY(search_below(search, lm_parquet_column_at(column, i), err));
    for (size_t i = 0; lm_type_is_real(column->type) && i < search->footer->row_group_count; i++) {
        struct lm_parquet_chunk *chunk = &search->footer->row_groups[i].chunks[column->node->leaf];
        chunk->has_nan = chunk->nans > 0;
        enum lm_code code = chunk->nans < 0 ? search_chunk(search, column, chunk, err) : LM_OK;
        if (code != LM_CORRUPT && code != LM_UNSUPPORTED)
            LM_TRY(code);
    }
    return LM_OK;
}

enum lm_code lm_parquet_find_nans(struct lm_parquet_footer *footer, struct lm_byte_source source,
                                  uint64_t file_size, struct lm_error *err)
{
    g_autoptr(lm_decompressor) decompressor = lm_decompressor_new();
    g_autoptr(lm_parquet_column) root = lm_parquet_layout(footer);
    struct search search = {
        .footer = footer,
        .context = {.source = source, .decompressor = decompressor, .memory_limit = MAX_BUFFERS},
        .work_limit = FREE_WORK + MIN(file_size, UINT64_C(1) << 50) * WORK_PER_BYTE};
    return search_below(&search, root, err);
}
