#include "format/parquet/read/leaf_reader.h"

#include "format/parquet/read/physical.h"
#include "format/parquet/read/values.h"

enum {
    LOOK_AHEAD = 4096, /* repetition levels, decoded early to find where rows end */
    SLOT_BYTES = 8
};

struct lm_leaf_reader {
    const struct lm_parquet_column *column;
    struct lm_type type;
    bool keeps_levels;
    /* For each repetition level, the definition level at which its list has an element. */
    unsigned element_levels[LM_PARQUET_MAX_DEPTH + 1];

    struct lm_page_reader pages;
    int64_t chunk_left; /* values, with nulls, in the pages to come */
    size_t page_left;
    struct lm_hybrid definitions;
    struct lm_hybrid repetitions;
    struct lm_page_values values;
    struct lm_vector *dictionary;
    size_t longest_entry;
    uint32_t *ahead;
    size_t ahead_at;
    size_t ahead_end;
    uint32_t last_definition;

    struct lm_vector *vector;
    struct lm_leaf_levels levels;
    size_t level_capacity;
    size_t usual_rows; /* the last vector's sizes, as a guess at the next one's */
    size_t usual_bytes;
};

struct lm_leaf_reader *lm_leaf_reader_new(struct lm_page_context *context,
                                          const struct lm_parquet_column *column,
                                          struct lm_type type, const struct lm_parquet_chunk *chunk)
{
    struct lm_leaf_reader *leaf = g_new(struct lm_leaf_reader, 1);
    *leaf = (struct lm_leaf_reader){.column = column,
                                    .type = type,
                                    .keeps_levels = column->parent->parent != NULL,
                                    .pages = lm_page_reader_of(context, chunk),
                                    .chunk_left = chunk->values,
                                    .values = {.context = context, .node = column->node}};
    for (const struct lm_parquet_column *above = column; above; above = above->parent)
        leaf->element_levels[above->repetition] = above->slot_level;
    return leaf;
}

void lm_leaf_reader_free(struct lm_leaf_reader *leaf)
{
    if (!leaf)
        return;
    lm_page_reader_clear(&leaf->pages);
    lm_page_values_clear(&leaf->values);
    lm_unref(leaf->dictionary);
    lm_unref(leaf->vector);
    g_free(leaf->ahead);
    g_free(leaf->levels.definitions);
    g_free(leaf->levels.repetitions);
    g_free(leaf);
}

static enum lm_code bad_levels(struct lm_error *err)
{
    return lm_page_damaged(err, "its levels can't be decoded, or do not fit the schema");
}

static enum lm_code read_dictionary(struct lm_leaf_reader *leaf, const struct lm_page *page,
                                    struct lm_error *err)
{
    if (leaf->dictionary)
        return lm_page_damaged(err, "it is a second dictionary");
    size_t count = leaf->type.kind == LM_TYPE_OTHER ? 0 : (size_t)page->count;
    size_t length = lm_page_left(page->body);
    if (count > length * 8)
        return lm_page_damaged(err, "its dictionary is shorter than it claims");
    bool has_bytes = lm_type_has_bytes(leaf->type);
    size_t memory = has_bytes ? length + count * sizeof(uint32_t) : count * sizeof(__int128);
    LM_TRY(lm_page_charge(leaf->pages.context, memory, err));
    struct lm_vector *dictionary = leaf->dictionary = lm_vector_new(leaf->type, 0, count);
    if (has_bytes)
        lm_vector_grow_bytes(dictionary, length);
    LM_TRY(lm_page_values_start(&leaf->values, page, err));
    LM_TRY(lm_page_values_read(&leaf->values, count, dictionary, err));
    for (size_t i = 0; has_bytes && i < count; i++)
        leaf->longest_entry = MAX(leaf->longest_entry, lm_vector_bytes(dictionary, i).length);
    return LM_OK;
}

static bool start_levels(struct lm_page *page, int encoding, struct lm_page_cursor v2_levels,
                         unsigned highest, struct lm_hybrid *runs)
{
    *runs = (struct lm_hybrid){.in = v2_levels, .width = lm_bit_width(highest)};
    if (highest == 0 || page->type == LM_DATA_PAGE_V2)
        return true;
    if (encoding == LM_PAGE_RLE)
        return lm_page_split_counted(&page->body, &runs->in);
    if (encoding != LM_PAGE_BIT_PACKED ||
        !lm_page_split(&page->body, ((uint64_t)page->count * runs->width + 7) / 8, &runs->in))
        return false;
    *runs = lm_hybrid_packed(runs->in, runs->width);
    runs->high_bit_first = true;
    return true;
}

static enum lm_code start_page(struct lm_leaf_reader *leaf, struct lm_page *page,
                               struct lm_error *err)
{
    if (page->count > leaf->chunk_left)
        return lm_page_damaged(err, "it has more values than its column chunk");
    if (!start_levels(page, page->repetition_encoding, page->repetitions, leaf->column->repetition,
                      &leaf->repetitions) ||
        !start_levels(page, page->definition_encoding, page->definitions, leaf->column->value_level,
                      &leaf->definitions))
        return bad_levels(err);
    LM_TRY(lm_page_values_start(&leaf->values, page, err));
    leaf->page_left = (size_t)page->count;
    leaf->chunk_left -= page->count;
    return LM_OK;
}

static enum lm_code check_page_end(const struct lm_leaf_reader *leaf, struct lm_error *err)
{
    return lm_page_values_have_excess(&leaf->values)
               ? lm_page_damaged(err, "it holds more than its values")
               : LM_OK;
}

/* Afterwards the page has a value left, and in a list its repetition level is decoded. */
static enum lm_code advance(struct lm_leaf_reader *leaf, struct lm_error *err)
{
    while (leaf->page_left == 0) {
        if (leaf->chunk_left == 0)
            return lm_fail(err, LM_CORRUPT, "it has fewer rows than its row group");
        struct lm_page page;
        LM_TRY(check_page_end(leaf, err));
        LM_TRY(lm_page_next(&leaf->pages, &page, err));
        LM_TRY(page.type == LM_DICTIONARY_PAGE ? read_dictionary(leaf, &page, err)
                                               : start_page(leaf, &page, err));
    }
    if (leaf->column->repetition == 0 || leaf->ahead_at < leaf->ahead_end)
        return LM_OK;
    if (!leaf->ahead)
        leaf->ahead = g_new(uint32_t, LOOK_AHEAD);
    leaf->ahead_at = 0;
    leaf->ahead_end = MIN(leaf->page_left, LOOK_AHEAD);
    return lm_hybrid_read(&leaf->repetitions, leaf->ahead, leaf->ahead_end) ? LM_OK
                                                                            : bad_levels(err);
}

static bool page_has_indexes(const struct lm_leaf_reader *leaf)
{
    return leaf->values.encoding == LM_PAGE_RLE_DICTIONARY;
}

static size_t slot_bytes(const struct lm_leaf_reader *leaf)
{
    return SLOT_BYTES * (1 + leaf->column->repetition);
}

/* How many of the page's next values take about that many bytes; at least one. */
static size_t values_within(const struct lm_leaf_reader *leaf, size_t bytes)
{
    size_t each = slot_bytes(leaf);
    if (lm_type_has_bytes(leaf->type))
        each += page_has_indexes(leaf) ? leaf->longest_entry : leaf->values.typical_bytes;
    size_t ready = leaf->column->repetition ? leaf->ahead_end - leaf->ahead_at : leaf->page_left;
    return CLAMP(bytes / each, 1, ready);
}

enum lm_code lm_leaf_reader_fit(struct lm_leaf_reader *leaf, size_t bytes, size_t *rows,
                                struct lm_error *err)
{
    LM_TRY(advance(leaf, err));
    size_t count = values_within(leaf, bytes);
    size_t starts = leaf->column->repetition ? 0 : count;
    for (size_t i = 0; leaf->column->repetition && i < count && starts < *rows; i++)
        starts += leaf->ahead[leaf->ahead_at + i] == 0;
    *rows = CLAMP(starts, 1, *rows);
    return LM_OK;
}

/* A writer gives up a dictionary that grows too large, so one batch may span both kinds of page. */
static void make_room(struct lm_leaf_reader *leaf, size_t slots)
{
    bool wants_indexes = page_has_indexes(leaf) && leaf->dictionary && leaf->dictionary->length > 0;
    if (!leaf->vector || (leaf->vector->dictionary && !wants_indexes)) {
        LM_SCOPED struct lm_vector *before = leaf->vector;
        size_t capacity = MAX(slots, leaf->usual_rows);
        leaf->vector = wants_indexes ? lm_vector_of_indexes(leaf->dictionary, capacity)
                                     : lm_vector_new(leaf->type, 0, capacity);
        if (leaf->vector->bytes)
            lm_vector_grow_bytes(leaf->vector, leaf->usual_bytes + leaf->usual_bytes / 8);
        if (before)
            lm_vector_append_all(leaf->vector, before);
    }
    struct lm_vector *vector = leaf->vector;
    size_t most = leaf->column->repetition ? SIZE_MAX : LM_BATCH_ROWS;
    if (vector->length + slots > vector->capacity)
        lm_vector_grow(vector, MAX(vector->length + slots, MIN(2 * vector->capacity, most)));
}

static size_t bytes_from(const struct lm_vector *vector, size_t first)
{
    if (!lm_type_has_bytes(vector->type))
        return 0;
    if (!vector->dictionary)
        return vector->offsets[vector->length] - vector->offsets[first];
    const uint32_t *offsets = vector->dictionary->offsets;
    size_t bytes = 0;
    for (size_t i = first; i < vector->length; i++)
        bytes += offsets[vector->indexes[i] + 1] - offsets[vector->indexes[i]];
    return bytes;
}

static enum lm_code read_values(struct lm_leaf_reader *leaf, size_t count, struct lm_error *err)
{
    if (count == 0)
        return LM_OK;
    if (leaf->type.kind == LM_TYPE_OTHER)
        return lm_page_damaged(err, "it has a value, though its type allows only nulls");
    if (!page_has_indexes(leaf) || leaf->vector->dictionary)
        return lm_page_values_read(&leaf->values, count, leaf->vector, err);
    if (!leaf->dictionary)
        return lm_page_damaged(err, "it refers to a dictionary that is missing");
    LM_SCOPED struct lm_vector *indexes = lm_vector_of_indexes(leaf->dictionary, count);
    LM_TRY(lm_page_values_read(&leaf->values, count, indexes, err));
    lm_vector_append_all(leaf->vector, indexes);
    return LM_OK;
}

static inline void spread_values(char *values, size_t width, const bool *nulls, size_t slots,
                                 size_t present)
{
    while (slots > present) {
        char *slot = values + --slots * width;
        if (nulls[slots])
            memset(slot, 0, width);
        else
            memcpy(slot, values + --present * width, width);
    }
}

/* Moves the values that were appended from first on to their slots, between the nulls. */
static void spread(struct lm_vector *vector, size_t first, size_t slots)
{
    const bool *nulls = vector->nulls + first;
    size_t present = vector->length - first;
    vector->length = first + slots;
    if (vector->dictionary) {
        spread_values((char *)(vector->indexes + first), sizeof(uint32_t), nulls, slots, present);
    } else if (lm_type_has_bytes(vector->type)) {
        uint32_t *offsets = vector->offsets + first;
        for (; slots > present; present -= !nulls[--slots])
            offsets[slots] = offsets[present];
    } else if (vector->type.kind == LM_TYPE_DECIMAL) {
        spread_values((char *)(vector->decimals + first), sizeof(__int128), nulls, slots, present);
    } else if (vector->type.kind != LM_TYPE_OTHER) {
        spread_values((char *)(vector->integers + first), sizeof(int64_t), nulls, slots, present);
    }
}

static void mark_nulls(struct lm_leaf_reader *leaf, const uint32_t *definitions, size_t count)
{
    bool *nulls = lm_vector_nulls(leaf->vector) + leaf->vector->length;
    const unsigned slot_level = leaf->column->slot_level;
    const unsigned value_level = leaf->column->value_level;
    for (size_t i = 0; i < count; i++) {
        if (definitions[i] >= slot_level)
            *nulls++ = definitions[i] < value_level;
    }
}

/* A list can go on only if it has an element already, and only with another one. */
static bool take_repetitions(struct lm_leaf_reader *leaf, size_t count)
{
    const uint32_t *definitions = leaf->levels.definitions + leaf->levels.count;
    uint32_t *repetitions = leaf->levels.repetitions + leaf->levels.count;
    for (size_t i = 0; i < count; i++) {
        repetitions[i] = leaf->ahead[leaf->ahead_at++];
        if (repetitions[i] > leaf->column->repetition ||
            MIN(definitions[i], leaf->last_definition) < leaf->element_levels[repetitions[i]])
            return false;
        leaf->last_definition = definitions[i];
    }
    return true;
}

/* Decodes the next count levels, and counts the slots and the values that they stand for. */
static bool read_levels(struct lm_leaf_reader *leaf, size_t count, size_t *slots, size_t *present)
{
    const unsigned slot_level = leaf->column->slot_level;
    const unsigned value_level = leaf->column->value_level;
    struct lm_leaf_levels *levels = &leaf->levels;
    *slots = *present = count;
    if (!leaf->keeps_levels &&
        (value_level == 0 || lm_hybrid_skip_run(&leaf->definitions, value_level, count)))
        return true;
    if (levels->count + count > leaf->level_capacity) {
        leaf->level_capacity = MAX(levels->count + count, 2 * leaf->level_capacity);
        levels->definitions = g_renew(uint32_t, levels->definitions, leaf->level_capacity);
        if (leaf->column->repetition)
            levels->repetitions = g_renew(uint32_t, levels->repetitions, leaf->level_capacity);
    }
    uint32_t *definitions = levels->definitions + levels->count;
    if (value_level == 0)
        memset(definitions, 0, count * sizeof *definitions);
    else if (!lm_hybrid_read(&leaf->definitions, definitions, count))
        return false;
    unsigned in_slots = 0, at_top = 0, above_top = 0;
    for (size_t i = 0; i < count; i++) {
        in_slots += definitions[i] >= slot_level;
        at_top += definitions[i] == value_level;
        above_top += definitions[i] > value_level;
    }
    *slots = in_slots;
    *present = at_top;
    return above_top == 0 && (!leaf->column->repetition || take_repetitions(leaf, count));
}

/* Gathers the page's next count values and nulls. */
static enum lm_code gather_values(struct lm_leaf_reader *leaf, size_t count, size_t *bytes,
                                  struct lm_error *err)
{
    size_t slots = 0;
    size_t present = 0;
    if (!read_levels(leaf, count, &slots, &present))
        return bad_levels(err);
    make_room(leaf, slots);
    size_t first = leaf->vector->length;
    if (present < slots)
        mark_nulls(leaf, leaf->levels.definitions + leaf->levels.count, count);
    LM_TRY(read_values(leaf, present, err));
    *bytes += count * slot_bytes(leaf) + bytes_from(leaf->vector, first);
    if (present < slots)
        spread(leaf->vector, first, slots);
    leaf->levels.count += leaf->keeps_levels ? count : 0;
    leaf->page_left -= count;
    if (*bytes > LM_ROW_MAX_BYTES + 2 * LM_BATCH_BYTES)
        return lm_fail(err, LM_CORRUPT, "a row is over the limit of %d MiB",
                       LM_ROW_MAX_BYTES >> 20);
    return LM_OK;
}

static bool has_more(const struct lm_leaf_reader *leaf)
{
    return leaf->page_left > 0 || leaf->chunk_left > 0;
}

/* A row ends where the next one starts, which may be on a later page. */
static enum lm_code gather_lists(struct lm_leaf_reader *leaf, size_t rows, size_t *bytes,
                                 struct lm_error *err)
{
    while (rows > 0 || has_more(leaf)) {
        LM_TRY(advance(leaf, err));
        const uint32_t *ahead = leaf->ahead + leaf->ahead_at;
        size_t ready = values_within(leaf, LM_BATCH_BYTES);
        size_t count = 0;
        for (; count < ready && (ahead[count] > 0 || rows > 0); count++)
            rows -= ahead[count] == 0;
        if (count == 0)
            break;
        LM_TRY(gather_values(leaf, count, bytes, err));
    }
    return LM_OK;
}

enum lm_code lm_leaf_reader_gather(struct lm_leaf_reader *leaf, size_t rows, size_t *bytes,
                                   struct lm_error *err)
{
    if (!leaf->vector)
        leaf->levels.count = 0;
    if (leaf->column->repetition)
        return gather_lists(leaf, rows, bytes, err);
    while (rows > 0) {
        LM_TRY(advance(leaf, err));
        size_t count = MIN(rows, values_within(leaf, LM_BATCH_BYTES));
        LM_TRY(gather_values(leaf, count, bytes, err));
        rows -= count;
    }
    return LM_OK;
}

struct lm_leaf_levels lm_leaf_reader_levels(const struct lm_leaf_reader *leaf)
{
    return leaf->levels;
}

struct lm_vector *lm_leaf_reader_take(struct lm_leaf_reader *leaf)
{
    const struct lm_vector *vector = leaf->vector;
    leaf->usual_rows = MIN(vector->length, LM_BATCH_BYTES / SLOT_BYTES);
    leaf->usual_bytes = vector->bytes ? MIN(vector->offsets[vector->length], LM_BATCH_BYTES) : 0;
    return g_steal_pointer(&leaf->vector);
}

enum lm_code lm_leaf_reader_end(struct lm_leaf_reader *leaf, struct lm_error *err)
{
    return has_more(leaf) ? lm_fail(err, LM_CORRUPT, "it has more rows than its row group")
                          : check_page_end(leaf, err);
}
