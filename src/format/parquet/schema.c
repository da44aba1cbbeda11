/* The schema elements of a Parquet footer. */
#include "lakemount/format/parquet/footer.h"

/* By ConvertedType. */
static const struct lm_parquet_annotation converted_types[] = {
    {.kind = LM_LOGICAL_STRING},
    {.kind = LM_LOGICAL_MAP},
    {.kind = LM_LOGICAL_MAP},
    {.kind = LM_LOGICAL_LIST},
    {.kind = LM_LOGICAL_ENUM},
    {.kind = LM_LOGICAL_DECIMAL},
    {.kind = LM_LOGICAL_DATE},
    {.kind = LM_LOGICAL_TIME, .unit = LM_MILLIS},
    {.kind = LM_LOGICAL_TIME, .unit = LM_MICROS},
    {.kind = LM_LOGICAL_TIMESTAMP, .unit = LM_MILLIS, .is_utc = true},
    {.kind = LM_LOGICAL_TIMESTAMP, .unit = LM_MICROS, .is_utc = true},
    {.kind = LM_LOGICAL_INTEGER, .bits = 8, .is_unsigned = true},
    {.kind = LM_LOGICAL_INTEGER, .bits = 16, .is_unsigned = true},
    {.kind = LM_LOGICAL_INTEGER, .bits = 32, .is_unsigned = true},
    {.kind = LM_LOGICAL_INTEGER, .bits = 64, .is_unsigned = true},
    {.kind = LM_LOGICAL_INTEGER, .bits = 8},
    {.kind = LM_LOGICAL_INTEGER, .bits = 16},
    {.kind = LM_LOGICAL_INTEGER, .bits = 32},
    {.kind = LM_LOGICAL_INTEGER, .bits = 64},
    {.kind = LM_LOGICAL_JSON},
    {.kind = LM_LOGICAL_BSON},
    {.kind = LM_LOGICAL_INTERVAL},
};

static enum lm_parquet_unit read_unit(struct lm_thrift *in, struct lm_thrift_field outer)
{
    int unit = 0;
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        unit = field.id;
        lm_thrift_skip(in, field);
    }
    return unit >= LM_MILLIS && unit <= LM_NANOS ? (enum lm_parquet_unit)unit : 0;
}

static void read_parameters(struct lm_thrift *in, struct lm_thrift_field outer,
                            struct lm_parquet_annotation *logical)
{
    bool is_decimal = logical->kind == LM_LOGICAL_DECIMAL;
    bool is_integer = logical->kind == LM_LOGICAL_INTEGER;
    bool is_time = logical->kind == LM_LOGICAL_TIME || logical->kind == LM_LOGICAL_TIMESTAMP;
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (is_decimal && field.id == 1)
            logical->scale = lm_thrift_int32(in, field);
        else if (is_decimal && field.id == 2)
            logical->precision = lm_thrift_int32(in, field);
        else if (is_integer && field.id == 1)
            logical->bits = lm_thrift_int32(in, field);
        else if (is_integer && field.id == 2)
            logical->is_unsigned = !lm_thrift_bool(in, field);
        else if (is_time && field.id == 1)
            logical->is_utc = lm_thrift_bool(in, field);
        else if (is_time && field.id == 2)
            logical->unit = read_unit(in, field);
        else
            lm_thrift_skip(in, field);
    }
    if (is_time && !logical->unit)
        logical->kind = LM_LOGICAL_OTHER;
}

static struct lm_parquet_annotation read_logical(struct lm_thrift *in, struct lm_thrift_field outer)
{
    struct lm_parquet_annotation logical = {0};
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        bool known = field.id > LM_LOGICAL_NONE && field.id < LM_LOGICAL_OTHER;
        logical = (struct lm_parquet_annotation){.kind = known ? field.id : LM_LOGICAL_OTHER};
        read_parameters(in, field, &logical);
    }
    return logical;
}

static struct lm_parquet_annotation from_converted(int converted, int precision, int scale)
{
    if (converted < 0 || converted >= (int)G_N_ELEMENTS(converted_types))
        return (struct lm_parquet_annotation){.kind = LM_LOGICAL_OTHER};
    struct lm_parquet_annotation logical = converted_types[converted];
    logical.precision = precision;
    logical.scale = scale;
    return logical;
}

int lm_parquet_converted_type(const struct lm_parquet_annotation *logical)
{
    for (int i = 0; i < (int)G_N_ELEMENTS(converted_types); i++) {
        const struct lm_parquet_annotation *old = &converted_types[i];
        /* The old times of day are in UTC, which Iceberg's are not. */
        if (old->kind == logical->kind && old->kind != LM_LOGICAL_TIME &&
            old->unit == logical->unit && old->is_utc == logical->is_utc &&
            old->bits == logical->bits && old->is_unsigned == logical->is_unsigned)
            return i;
    }
    return -1;
}

static enum lm_code read_node(struct lm_thrift *in, struct lm_thrift_field outer,
                              struct lm_parquet_node *node, struct lm_error *err)
{
    enum {
        TYPE = 1,
        LENGTH,
        REPETITION,
        NAME,
        CHILDREN,
        CONVERTED,
        SCALE,
        PRECISION,
        ID,
        LOGICAL
    };
    int32_t numbers[LOGICAL] = {[TYPE] = LM_PARQUET_GROUP, [CONVERTED] = -1};
    struct lm_thrift_bytes name = {0};
    for (struct lm_thrift_field field = lm_thrift_struct(in, outer); lm_thrift_next(in, &field);) {
        if (field.id == NAME)
            name = lm_thrift_binary(in, field);
        else if (field.id == LOGICAL)
            node->logical = read_logical(in, field);
        else if (field.id >= TYPE && field.id <= ID)
            numbers[field.id] = lm_thrift_int32(in, field);
        else
            lm_thrift_skip(in, field);
        node->has_id |= field.id == ID && numbers[ID] >= 0; /* old pyarrow writes -1 for none */
    }
    if (in->failed || !name.start || numbers[TYPE] < LM_PARQUET_GROUP ||
        numbers[TYPE] > LM_PARQUET_FIXED || numbers[CHILDREN] < 0)
        return lm_parquet_damaged(err, "a column's description can't be decoded");
    if (name.length > LM_PARQUET_MAX_NAME ||
        !g_utf8_validate_len((const char *)name.start, name.length, NULL))
        return lm_fail(err, LM_INVALID,
                       "a column's name is not UTF-8, or is over %d bytes; rename it",
                       LM_PARQUET_MAX_NAME);
    node->name = g_strndup((const char *)name.start, name.length);
    node->child_count = numbers[CHILDREN];
    node->physical = node->child_count > 0 ? LM_PARQUET_GROUP : numbers[TYPE];
    node->fixed_length = numbers[LENGTH];
    node->repetition = numbers[REPETITION];
    node->id = numbers[ID];
    if (node->logical.kind == LM_LOGICAL_NONE && numbers[CONVERTED] != -1)
        node->logical = from_converted(numbers[CONVERTED], numbers[PRECISION], numbers[SCALE]);
    return LM_OK;
}

/* Links the subtree that starts at *position, and moves past it. */
static enum lm_code link_nodes(struct lm_parquet_footer *footer, size_t *position, int depth,
                               struct lm_error *err)
{
    if (depth > LM_PARQUET_MAX_DEPTH)
        return lm_fail(err, LM_INVALID, "its columns are nested over %d levels deep; flatten them",
                       LM_PARQUET_MAX_DEPTH);
    if (*position >= footer->node_count)
        return lm_parquet_damaged(err, "its schema ends early");
    struct lm_parquet_node *node = &footer->nodes[(*position)++];
    if (depth > 0 && (unsigned)node->repetition > LM_PARQUET_REPEATED)
        return lm_parquet_damaged(err, "a column has an unknown repetition");
    if (node->physical != LM_PARQUET_GROUP)
        node->leaf = footer->leaf_count++;
    for (int i = 0; i < node->child_count; i++) {
        struct lm_parquet_node *child = &footer->nodes[*position];
        LM_TRY(link_nodes(footer, position, depth + 1, err));
        if (i + 1 < node->child_count)
            child->next_sibling = &footer->nodes[*position];
    }
    return LM_OK;
}

enum lm_code lm_parquet_link_schema(struct lm_parquet_footer *footer, struct lm_error *err)
{
    size_t position = 0;
    LM_TRY(link_nodes(footer, &position, 0, err));
    return position == footer->node_count ? LM_OK
                                          : lm_parquet_damaged(err, "its schema has stray columns");
}

enum lm_code lm_parquet_read_schema(struct lm_thrift *in, struct lm_thrift_field field,
                                    struct lm_parquet_footer *footer, struct lm_error *err)
{
    struct lm_thrift_field element;
    size_t count = lm_thrift_list(in, field, &element);
    if (footer->nodes || count == 0)
        return lm_parquet_damaged(err, "its schema is empty or repeated");
    if (count > LM_PARQUET_MAX_NODES)
        return lm_fail(err, LM_INVALID, "it has %zu columns and the limit is %d; split the table",
                       count, LM_PARQUET_MAX_NODES);
    footer->nodes = g_new0(struct lm_parquet_node, count);
    footer->node_count = count;
    for (size_t i = 0; i < count; i++)
        LM_TRY(read_node(in, element, &footer->nodes[i], err));
    return lm_parquet_link_schema(footer, err);
}

size_t lm_parquet_width(const struct lm_parquet_node *node)
{
    static const size_t widths[LM_PARQUET_FIXED] = {
        [LM_PARQUET_INT32] = 4, [LM_PARQUET_INT64] = 8,  [LM_PARQUET_INT96] = 12,
        [LM_PARQUET_FLOAT] = 4, [LM_PARQUET_DOUBLE] = 8,
    };
    return node->physical == LM_PARQUET_FIXED ? (size_t)MAX(node->fixed_length, 0)
                                              : widths[node->physical];
}
