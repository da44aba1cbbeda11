#include "format/orc/column.h"

#include "format/orc/values.h"

/* Puts the column's name before the error, if code is one. */
static enum lm_code in_column(const struct lm_orc_column *column, enum lm_code code,
                              struct lm_error *err)
{
    if (code == LM_OK || !column->parent)
        return code;
    g_autoptr(GString) path = g_string_new(column->name);
    for (column = column->parent; column->parent; column = column->parent)
        g_string_prepend(g_string_prepend_c(path, '.'), column->name);
    return lm_error_wrap(err, "column \"%s\"", path->str);
}

static enum lm_code init(struct lm_orc_column *column, const struct lm_orc_schema *schema,
                         const struct lm_field *wanted, struct lm_error *err)
{
    const struct lm_orc_type *stored = &schema->types[column->number];
    column->kind = stored->kind;
    column->type = wanted->type;
    column->name = wanted->name;
    if (stored->field->type.kind == LM_TYPE_OTHER)
        return in_column(column,
                         lm_fail(err, LM_UNSUPPORTED, "its ORC type can't be shown: %s",
                                 lm_json_string(stored->field->source, "type")),
                         err);
    column->children = g_new0(struct lm_orc_column, wanted->children->len);
    for (size_t number = column->number + 1;
         number < stored->after && column->child_count < wanted->children->len;
         number = schema->types[number].after) {
        const struct lm_field *field = lm_field_at(wanted, column->child_count);
        const struct lm_field *candidate = schema->types[number].field;
        if (field->id != candidate->id || strcmp(field->name, candidate->name) != 0)
            continue;
        struct lm_orc_column *child = &column->children[column->child_count++];
        *child = (struct lm_orc_column){.number = number, .parent = column};
        LM_TRY(init(child, schema, field, err));
    }
    g_assert(column->child_count == wanted->children->len);
    return LM_OK;
}

enum lm_code lm_orc_column_init(struct lm_orc_column *root, const struct lm_orc_schema *schema,
                                const struct lm_field *wanted, struct lm_error *err)
{
    *root = (struct lm_orc_column){0};
    return init(root, schema, wanted, err);
}

void lm_orc_column_clear(struct lm_orc_column *column)
{
    for (size_t i = 0; i < column->child_count; i++)
        lm_orc_column_clear(&column->children[i]);
    g_free(column->children);
    lm_orc_runs_clear(&column->present);
    lm_orc_runs_clear(&column->numbers);
    lm_orc_runs_clear(&column->secondary);
    lm_orc_stream_clear(&column->bytes);
    lm_orc_clock_clear(&column->clock);
    lm_unref(column->dictionary);
}

static void find_streams(struct lm_orc_column *column, struct lm_orc_input *input,
                         const struct lm_orc_encoding *encoding)
{
    const struct lm_orc_range *streams = encoding->streams;
    enum lm_orc_run_kind integers =
        encoding->is_v2 ? LM_ORC_INTEGER_RUNS_V2 : LM_ORC_INTEGER_RUNS_V1;
    bool is_integral = lm_type_is_integral(column->type);
    bool data_is_numbers = is_integral || encoding->has_dictionary;
    column->has_nulls = streams[LM_ORC_PRESENT].length > 0;
    column->present = (struct lm_orc_runs){
        .stream = lm_orc_stream_of(input, streams[LM_ORC_PRESENT]), .kind = LM_ORC_BIT_RUNS};
    column->numbers = (struct lm_orc_runs){
        .stream = lm_orc_stream_of(input, streams[data_is_numbers ? LM_ORC_DATA : LM_ORC_LENGTH]),
        .kind = column->kind == LM_ORC_BOOLEAN ? LM_ORC_BIT_RUNS
                : column->kind == LM_ORC_BYTE  ? LM_ORC_BYTE_RUNS
                                               : integers,
        .is_signed = is_integral};
    column->secondary =
        (struct lm_orc_runs){.stream = lm_orc_stream_of(input, streams[LM_ORC_SECONDARY]),
                             .kind = integers,
                             .is_signed = column->kind == LM_ORC_DECIMAL};
    column->bytes =
        lm_orc_stream_of(input, data_is_numbers ? (struct lm_orc_range){0} : streams[LM_ORC_DATA]);
}

static enum lm_code start_own(struct lm_orc_column *column, struct lm_orc_input *input,
                              const struct lm_orc_stripe_footer *stripe,
                              const struct lm_orc_footer *file, struct lm_error *err)
{
    const struct lm_orc_encoding *encoding = &stripe->columns[column->number];
    if (encoding->has_dictionary && !lm_type_has_bytes(column->type))
        return lm_orc_damaged(err, "its type can't have a dictionary");
    find_streams(column, input, encoding);
    if (encoding->has_dictionary)
        return lm_orc_read_dictionary(column, input, encoding, err);
    /* Writers divide milliseconds toward zero. Trino divides microseconds, but for instants. */
    bool is_local = column->kind == LM_ORC_TIMESTAMP;
    column->clock =
        (struct lm_orc_clock){.is_hybrid = file->is_hybrid,
                              .least_rounded = is_local && file->is_from_trino ? 1 : 1000000};
    return lm_orc_clock_set_zone(&column->clock, is_local ? stripe->time_zone : NULL, err);
}

enum lm_code lm_orc_column_start(struct lm_orc_column *column, struct lm_orc_input *input,
                                 const struct lm_orc_stripe_footer *stripe,
                                 const struct lm_orc_footer *file, struct lm_error *err)
{
    LM_TRY(in_column(column, start_own(column, input, stripe, file, err), err));
    for (size_t i = 0; i < column->child_count; i++)
        LM_TRY(lm_orc_column_start(&column->children[i], input, stripe, file, err));
    return LM_OK;
}

/* Rows of one vector. */
struct extent {
    size_t rows;
    size_t stored;            /* those in which the parent is not null */
    const bool *parent_nulls; /* NULL if that is all of them, and while measuring */
};

static enum lm_code count_values(struct lm_orc_column *column, size_t stored, size_t *count,
                                 struct lm_error *err)
{
    *count = stored;
    if (!column->has_nulls)
        return LM_OK;
    const int64_t *present = NULL;
    LM_TRY(lm_orc_runs_peek(&column->present, stored, &present, err));
    size_t ones = 0;
    for (size_t i = 0; i < stored; i++)
        ones += (size_t)present[i];
    *count = ones;
    return LM_OK;
}

static enum lm_code measure(struct lm_orc_column *column, struct extent extent, int64_t *room,
                            struct lm_error *err)
{
    size_t width = column->kind == LM_ORC_DECIMAL ? sizeof(__int128) : sizeof(int64_t);
    *room -= (int64_t)(MIN(extent.rows, UINT32_MAX) * width);
    if (*room < 0)
        return LM_OK;
    size_t count = 0;
    uint64_t length = 0;
    LM_TRY(in_column(column, count_values(column, extent.stored, &count, err), err));
    LM_TRY(in_column(column, lm_orc_peek_total_length(column, count, &length, err), err));
    if (lm_type_has_bytes(column->type))
        *room -= (int64_t)length;
    struct extent inner = column->kind == LM_ORC_STRUCT
                              ? (struct extent){.rows = extent.rows, .stored = count}
                              : (struct extent){.rows = length, .stored = length};
    for (size_t i = 0; i < column->child_count && *room >= 0; i++)
        LM_TRY(measure(&column->children[i], inner, room, err));
    return LM_OK;
}

/* Gives the column at which the next rows pass room, or NULL if they fit. */
static enum lm_code find_overflow(struct lm_orc_column *root, size_t rows, int64_t room,
                                  const struct lm_orc_column **overflow, struct lm_error *err)
{
    *overflow = NULL;
    for (size_t i = 0; i < root->child_count && !*overflow; i++) {
        LM_TRY(measure(&root->children[i], (struct extent){rows, rows, NULL}, &room, err));
        *overflow = room < 0 ? &root->children[i] : NULL;
    }
    return LM_OK;
}

/* Lowers *rows to what a batch has room for. */
static enum lm_code fit_batch(struct lm_orc_column *root, size_t *rows, struct lm_error *err)
{
    const struct lm_orc_column *overflow = NULL;
    for (; *rows > 1; *rows /= 2) {
        LM_TRY(find_overflow(root, *rows, LM_BATCH_BYTES, &overflow, err));
        if (!overflow)
            return LM_OK;
    }
    LM_TRY(find_overflow(root, 1, LM_ROW_MAX_BYTES, &overflow, err));
    if (!overflow)
        return LM_OK;
    lm_fail(err, LM_CORRUPT, "a row is past the limit of %d MiB", LM_ROW_MAX_BYTES >> 20);
    return in_column(overflow, LM_CORRUPT, err);
}

/* Marks the vector's nulls, and counts its other rows. */
static enum lm_code read_nulls(struct lm_orc_column *column, struct extent extent,
                               struct lm_vector *vector, size_t *count, struct lm_error *err)
{
    const int64_t *present = NULL;
    LM_TRY(count_values(column, extent.stored, count, err));
    if (column->has_nulls)
        LM_TRY(lm_orc_runs_take(&column->present, extent.stored, &present, err));
    if (*count == extent.rows)
        return LM_OK;
    bool *nulls = lm_vector_nulls(vector);
    for (size_t row = 0; row < extent.rows; row++)
        nulls[row] = (extent.parent_nulls && extent.parent_nulls[row]) || (present && !*present++);
    return LM_OK;
}

/* Sets *made whatever the outcome. */
static enum lm_code read_vector(struct lm_orc_column *column, struct extent extent,
                                struct lm_vector **made, struct lm_error *err)
{
    struct lm_vector *vector = *made =
        column->dictionary ? lm_vector_of_indexes(column->dictionary, extent.rows)
                           : lm_vector_new(column->type, column->child_count, extent.rows);
    vector->length = extent.rows;
    size_t count = 0;
    LM_TRY(in_column(column, read_nulls(column, extent, vector, &count, err), err));
    if (!column->parent && count < extent.rows)
        return lm_orc_damaged(err, "a whole row is null");
    LM_TRY(in_column(column, lm_orc_read_values(column, count, vector, err), err));
    struct extent inner = {extent.rows, count, vector->nulls};
    if (column->kind == LM_ORC_LIST || column->kind == LM_ORC_MAP)
        inner = (struct extent){vector->offsets[extent.rows], vector->offsets[extent.rows], NULL};
    for (size_t i = 0; i < column->child_count; i++)
        LM_TRY(read_vector(&column->children[i], inner, &vector->children[i], err));
    return LM_OK;
}

enum lm_code lm_orc_column_read(struct lm_orc_column *root, size_t rows, struct lm_vector **batch,
                                struct lm_error *err)
{
    LM_SCOPED struct lm_vector *vector = NULL;
    LM_TRY(fit_batch(root, &rows, err));
    LM_TRY(read_vector(root, (struct extent){rows, rows, NULL}, &vector, err));
    *batch = g_steal_pointer(&vector);
    return LM_OK;
}

static enum lm_code finish_own(struct lm_orc_column *column, struct lm_error *err)
{
    LM_TRY(lm_orc_runs_finish(&column->present, err));
    LM_TRY(lm_orc_runs_finish(&column->numbers, err));
    LM_TRY(lm_orc_runs_finish(&column->secondary, err));
    return lm_orc_stream_finish(&column->bytes, err);
}

enum lm_code lm_orc_column_finish(struct lm_orc_column *column, struct lm_error *err)
{
    LM_TRY(in_column(column, finish_own(column, err), err));
    /* ORC's C++ writer may store values for the fields of a null struct, which readers ignore. */
    if (column->kind == LM_ORC_STRUCT && column->has_nulls)
        return LM_OK;
    for (size_t i = 0; i < column->child_count; i++)
        LM_TRY(lm_orc_column_finish(&column->children[i], err));
    return LM_OK;
}
