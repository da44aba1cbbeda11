#include "format/parquet/read/group_reader.h"

#include "format/parquet/read/leaf_reader.h"

enum {
    USUAL_PAGE = 1 << 20,
    USUAL_PAGE_VALUES = 1024, /* Arrow's writer looks at a page's size only this often */
    DECOMPRESSOR_BYTES = 256 << 10
};

/* A wanted column. */
struct branch {
    const struct lm_parquet_column *column;
    struct lm_leaf_reader *leaf; /* its own, or that of its first primitive */
    struct branch *children;
    size_t child_count;
};

struct group_reader {
    struct lm_batch_reader base;
    const struct lm_parquet_row_group *group;
    struct lm_page_context context;
    struct branch root;
    GPtrArray *leaves; /* the branches of primitives, in the file's order */
    int64_t rows_left;
};

static const struct lm_parquet_chunk *chunk_of(const struct group_reader *reader,
                                               const struct branch *branch)
{
    return &reader->group->chunks[branch->column->node->leaf];
}

/* Room for a page as stored and expanded, and for a dictionary. */
static size_t guess_memory(const struct lm_parquet_chunk *chunk)
{
    int64_t plain =
        CLAMP(chunk->plain_size, MIN(chunk->size, LM_PARQUET_MAX_PAGE), INT64_C(1) << 40);
    int64_t page = MAX(USUAL_PAGE, plain / MAX(chunk->values, 1) * USUAL_PAGE_VALUES);
    page = MIN(page, LM_PARQUET_MAX_PAGE);
    return (size_t)(MIN(chunk->size, page) + 2 * MIN(plain, page));
}

static enum lm_code plan_leaf(struct group_reader *reader, struct branch *branch,
                              struct lm_type type, struct lm_error *err)
{
    const struct lm_parquet_column *column = branch->column;
    if (column->type.kind == LM_TYPE_OTHER &&
        strcmp(lm_parquet_other_type(column), "unknown") != 0) {
        lm_fail(err, LM_UNSUPPORTED, "its type (%s) is not supported",
                lm_parquet_other_type(column));
        return lm_parquet_blame(column, err);
    }
    bool is_timestamp = type.kind >= LM_TYPE_TIMESTAMP && type.kind <= LM_TYPE_TIMESTAMPTZ_NS;
    bool has_nanoseconds =
        column->type.kind == LM_TYPE_TIMESTAMP_NS || column->type.kind == LM_TYPE_TIMESTAMPTZ_NS;
    branch->leaf = lm_leaf_reader_new(&reader->context, column,
                                      is_timestamp && has_nanoseconds ? type : column->type,
                                      chunk_of(reader, branch));
    g_ptr_array_add(reader->leaves, branch);
    reader->base.memory += guess_memory(chunk_of(reader, branch));
    return LM_OK;
}

static bool is_same(const struct lm_parquet_column *column, const struct lm_field *field)
{
    return column->id == field->id && strcmp(column->name, field->name) == 0;
}

static enum lm_code plan(struct group_reader *reader, struct branch *branch,
                         const struct lm_field *wanted, struct lm_error *err)
{
    const struct lm_parquet_column *column = branch->column;
    if (!lm_type_is_nested(column->type))
        return plan_leaf(reader, branch, wanted->type, err);
    branch->children = g_new0(struct branch, wanted->children->len);
    for (size_t i = 0; i < column->children->len && branch->child_count < wanted->children->len;
         i++) {
        const struct lm_field *field = lm_field_at(wanted, branch->child_count);
        if (column->type.kind == LM_TYPE_STRUCT && !is_same(lm_parquet_column_at(column, i), field))
            continue;
        struct branch *child = &branch->children[branch->child_count++];
        child->column = lm_parquet_column_at(column, i);
        LM_TRY(plan(reader, child, field, err));
        branch->leaf = branch->children[0].leaf;
    }
    if (branch->child_count < wanted->children->len || (column->parent && !branch->leaf))
        return lm_fail(err, LM_INVALID, "the columns asked for are not those of the file");
    return LM_OK;
}

static void clear_branch(struct branch *branch)
{
    if (branch->child_count == 0)
        lm_leaf_reader_free(branch->leaf);
    for (size_t i = 0; i < branch->child_count; i++)
        clear_branch(&branch->children[i]);
    g_free(branch->children);
}

static void free_reader(struct lm_batch_reader *base)
{
    struct group_reader *reader = (struct group_reader *)base;
    clear_branch(&reader->root);
    g_ptr_array_unref(reader->leaves);
    lm_decompressor_free(reader->context.decompressor);
    g_free(reader);
}

static void expect_chunks(const struct group_reader *reader)
{
    size_t count = reader->leaves->len;
    g_autofree struct lm_parquet_chunk *chunks = g_new(struct lm_parquet_chunk, count + 1);
    for (size_t i = 0; i < count; i++)
        chunks[i] = *chunk_of(reader, reader->leaves->pdata[i]);
    lm_parquet_expect_chunks(reader->context.source, chunks, count);
}

static unsigned repetition_at(struct lm_leaf_levels levels, size_t index)
{
    return levels.repetitions ? levels.repetitions[index] : 0;
}

/* Whether two primitives tell the same story, down to the given levels. */
static bool levels_agree(struct lm_leaf_levels a, struct lm_leaf_levels b, unsigned repetition,
                         unsigned definition)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.count && repetition_at(a, i) > repetition)
            i++;
        while (j < b.count && repetition_at(b, j) > repetition)
            j++;
        if (i == a.count || j == b.count)
            return i == a.count && j == b.count;
        if (repetition_at(a, i) != repetition_at(b, j) ||
            MIN(a.definitions[i], definition) != MIN(b.definitions[j], definition))
            return false;
    }
}

/* Each primitive records the nulls and lengths of all that is above it. */
static enum lm_code check_children(const struct branch *branch, struct lm_error *err)
{
    const struct lm_parquet_column *column = branch->column;
    unsigned is_map = column->type.kind == LM_TYPE_MAP;
    for (size_t i = 1; i < branch->child_count; i++) {
        if (levels_agree(lm_leaf_reader_levels(branch->leaf),
                         lm_leaf_reader_levels(branch->children[i].leaf),
                         column->repetition + is_map, column->value_level + is_map))
            continue;
        lm_fail(err, LM_CORRUPT, "its nulls or lengths contradict those of the column beside it");
        return lm_parquet_blame(branch->children[i].column, err);
    }
    return LM_OK;
}

/* Sets the length, nulls and offsets of a struct, list or map. */
static void shape(struct lm_vector *vector, const struct lm_parquet_column *column,
                  struct lm_leaf_levels levels)
{
    bool has_offsets = column->type.kind != LM_TYPE_STRUCT;
    uint32_t elements = 0;
    for (size_t i = 0; i < levels.count; i++) {
        unsigned repetition = repetition_at(levels, i);
        unsigned definition = levels.definitions[i];
        if (repetition > column->repetition + 1 || definition < column->slot_level)
            continue;
        if (repetition <= column->repetition) {
            size_t row = lm_vector_add_row(vector);
            if (definition < column->value_level)
                lm_vector_nulls(vector)[row] = true;
        }
        elements += definition > column->value_level;
        if (has_offsets)
            vector->offsets[vector->length] = elements;
    }
}

static enum lm_code assemble(const struct branch *branch, size_t rows, struct lm_vector **made,
                             struct lm_error *err)
{
    const struct lm_parquet_column *column = branch->column;
    if (!lm_type_is_nested(column->type)) {
        *made = lm_leaf_reader_take(branch->leaf);
        return LM_OK;
    }
    LM_SCOPED struct lm_vector *vector = lm_vector_new(column->type, branch->child_count, rows);
    if (column->parent) {
        LM_TRY(check_children(branch, err));
        shape(vector, column, lm_leaf_reader_levels(branch->leaf));
    } else {
        vector->length = rows;
    }
    for (size_t i = 0; i < branch->child_count; i++)
        LM_TRY(assemble(&branch->children[i], rows, &vector->children[i], err));
    if (column->type.kind == LM_TYPE_MAP && vector->children[0]->nulls) {
        lm_fail(err, LM_CORRUPT, "a map has a null key");
        return lm_parquet_blame(column, err);
    }
    *made = g_steal_pointer(&vector);
    return LM_OK;
}

/* Gathers as many of *rows as every column can within its share of a batch. */
static enum lm_code gather(struct group_reader *reader, size_t *rows, size_t *bytes,
                           struct lm_error *err)
{
    GPtrArray *leaves = reader->leaves;
    for (size_t i = 0; i < leaves->len; i++) {
        const struct branch *branch = leaves->pdata[i];
        if (lm_leaf_reader_fit(branch->leaf, LM_BATCH_BYTES / leaves->len, rows, err) != LM_OK)
            return lm_parquet_blame(branch->column, err);
    }
    reader->rows_left -= (int64_t)*rows;
    for (size_t i = 0; i < leaves->len; i++) {
        const struct branch *branch = leaves->pdata[i];
        if (lm_leaf_reader_gather(branch->leaf, *rows, bytes, err) != LM_OK ||
            (reader->rows_left == 0 && lm_leaf_reader_end(branch->leaf, err) != LM_OK))
            return lm_parquet_blame(branch->column, err);
    }
    return LM_OK;
}

static enum lm_code next_batch(struct lm_batch_reader *base, struct lm_vector **batch,
                               struct lm_error *err)
{
    struct group_reader *reader = (struct group_reader *)base;
    *batch = NULL;
    if (reader->rows_left == 0)
        return LM_OK;
    if (reader->rows_left == reader->group->rows)
        expect_chunks(reader);
    size_t rows = 0;
    for (size_t bytes = 0; rows < LM_BATCH_ROWS && bytes < LM_BATCH_BYTES && reader->rows_left;) {
        size_t more = (size_t)MIN((int64_t)(LM_BATCH_ROWS - rows), reader->rows_left);
        LM_TRY(gather(reader, &more, &bytes, err));
        rows += more;
    }
    return assemble(&reader->root, rows, batch, err);
}

enum lm_code lm_parquet_read_group(struct lm_byte_source source,
                                   const struct lm_parquet_column *root,
                                   const struct lm_parquet_row_group *group,
                                   const struct lm_field *wanted, struct lm_batch_reader **reader,
                                   struct lm_error *err)
{
    struct group_reader *made = g_new(struct group_reader, 1);
    *made = (struct group_reader){
        .base = {.next = next_batch, .free = free_reader, .memory = DECOMPRESSOR_BYTES},
        .group = group,
        .context = {.source = source,
                    .decompressor = lm_decompressor_new(),
                    .memory_limit = LM_PARQUET_MAX_BUFFERS},
        .root.column = root,
        .leaves = g_ptr_array_new(),
        .rows_left = group->rows};
    if (plan(made, &made->root, wanted, err) != LM_OK) {
        free_reader(&made->base);
        return err->code;
    }
    made->base.memory = MIN(made->base.memory, LM_PARQUET_MAX_BUFFERS);
    *reader = &made->base;
    return LM_OK;
}
