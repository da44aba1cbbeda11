/* Each level entry points at a row of the present vector for as long as its definition level keeps
 * up. A null, or an empty list, leaves it behind. */
#include "format/parquet/write/shred.h"

static void resize(struct lm_level_arrays *levels, size_t count)
{
    levels->count = count;
    if (count <= levels->capacity)
        return;
    levels->capacity = count;
    levels->definitions = g_renew(uint32_t, levels->definitions, count);
    levels->repetitions = g_renew(uint32_t, levels->repetitions, count);
    levels->rows = g_renew(uint32_t, levels->rows, count);
}

/* Replaces each list or map by its elements. */
static void expand(const struct lm_parquet_column *list, struct lm_shredded *shredded)
{
    const struct lm_level_arrays from = shredded->levels;
    struct lm_level_arrays to = shredded->spare;
    const uint32_t *offsets = shredded->vector->offsets;
    resize(&to, from.count + offsets[shredded->vector->length]);
    to.count = 0;
    for (size_t i = 0; i < from.count; i++) {
        bool present = from.definitions[i] == list->value_level;
        uint32_t start = present ? offsets[from.rows[i]] : 0;
        uint32_t length = present ? offsets[from.rows[i] + 1] - start : 0;
        for (uint32_t at = 0; at < MAX(length, 1); at++, to.count++) {
            to.definitions[to.count] = from.definitions[i] + (length > 0);
            to.repetitions[to.count] = at == 0 ? from.repetitions[i] : list->repetition + 1;
            to.rows[to.count] = start + at;
        }
    }
    shredded->levels = to;
    shredded->spare = from;
}

static enum lm_code apply_nulls(const struct lm_parquet_column *column,
                                struct lm_shredded *shredded, struct lm_error *err)
{
    const struct lm_level_arrays levels = shredded->levels;
    const bool *nulls = shredded->vector->nulls;
    const bool optional = !column->required;
    const unsigned level = column->value_level - optional;
    bool has_null = false;
    for (size_t i = 0; (optional || nulls) && i < levels.count; i++) {
        if (levels.definitions[i] != level)
            continue;
        bool is_null = (nulls && nulls[levels.rows[i]]) || column->type.kind == LM_TYPE_OTHER;
        levels.definitions[i] += optional && !is_null;
        has_null |= is_null;
    }
    if (optional || !has_null)
        return LM_OK;
    lm_fail(err, LM_INVALID, "it is required, but a row has no value for it");
    return lm_parquet_blame(column, err);
}

static enum lm_code descend(const struct lm_parquet_column *column, struct lm_shredded *shredded,
                            struct lm_error *err)
{
    if (!column->parent)
        return LM_OK;
    LM_TRY(descend(column->parent, shredded, err));
    if (column->parent->type.kind != LM_TYPE_STRUCT)
        expand(column->parent, shredded);
    shredded->vector = shredded->vector->children[column->index];
    return apply_nulls(column, shredded, err);
}

enum lm_code lm_shred(const struct lm_parquet_column *leaf, const struct lm_vector *batch,
                      struct lm_shredded *shredded, struct lm_error *err)
{
    resize(&shredded->levels, batch->length);
    struct lm_level_arrays levels = shredded->levels;
    memset(levels.definitions, 0, levels.count * sizeof(uint32_t));
    memset(levels.repetitions, 0, levels.count * sizeof(uint32_t));
    for (size_t i = 0; i < levels.count; i++)
        levels.rows[i] = (uint32_t)i;
    shredded->vector = batch;
    LM_TRY(descend(leaf, shredded, err));
    levels = shredded->levels;
    const unsigned value_level = leaf->value_level;
    size_t present = 0;
    for (size_t i = 0; i < levels.count; i++) {
        levels.rows[present] = levels.rows[i];
        present += levels.definitions[i] == value_level;
    }
    shredded->present = present;
    return LM_OK;
}

static void free_arrays(struct lm_level_arrays *levels)
{
    g_free(levels->definitions);
    g_free(levels->repetitions);
    g_free(levels->rows);
}

void lm_shredded_clear(struct lm_shredded *shredded)
{
    free_arrays(&shredded->levels);
    free_arrays(&shredded->spare);
}
