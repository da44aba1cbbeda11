#include "format/parquet/write/schema_writer.h"

#include <math.h>
#include <string.h>

enum {
    INT32_DIGITS = 9,
    INT64_DIGITS = 18
};

static const struct lm_parquet_node nodes_by_kind[] = {
    [LM_TYPE_BOOLEAN] = {.physical = LM_PARQUET_BOOLEAN},
    [LM_TYPE_INT] = {.physical = LM_PARQUET_INT32},
    [LM_TYPE_LONG] = {.physical = LM_PARQUET_INT64},
    [LM_TYPE_FLOAT] = {.physical = LM_PARQUET_FLOAT},
    [LM_TYPE_DOUBLE] = {.physical = LM_PARQUET_DOUBLE},
    [LM_TYPE_DECIMAL] = {.physical = LM_PARQUET_FIXED, .logical.kind = LM_LOGICAL_DECIMAL},
    [LM_TYPE_DATE] = {.physical = LM_PARQUET_INT32, .logical.kind = LM_LOGICAL_DATE},
    [LM_TYPE_TIME] = {.physical = LM_PARQUET_INT64,
                      .logical = {LM_LOGICAL_TIME, .unit = LM_MICROS}},
    [LM_TYPE_TIMESTAMP] = {.physical = LM_PARQUET_INT64,
                           .logical = {LM_LOGICAL_TIMESTAMP, .unit = LM_MICROS}},
    [LM_TYPE_TIMESTAMPTZ] = {.physical = LM_PARQUET_INT64,
                             .logical = {LM_LOGICAL_TIMESTAMP, .unit = LM_MICROS, .is_utc = true}},
    [LM_TYPE_TIMESTAMP_NS] = {.physical = LM_PARQUET_INT64,
                              .logical = {LM_LOGICAL_TIMESTAMP, .unit = LM_NANOS}},
    [LM_TYPE_TIMESTAMPTZ_NS] = {.physical = LM_PARQUET_INT64,
                                .logical = {LM_LOGICAL_TIMESTAMP, .unit = LM_NANOS,
                                            .is_utc = true}},
    [LM_TYPE_STRING] = {.physical = LM_PARQUET_BYTES, .logical.kind = LM_LOGICAL_STRING},
    [LM_TYPE_UUID] = {.physical = LM_PARQUET_FIXED,
                      .fixed_length = 16,
                      .logical.kind = LM_LOGICAL_UUID},
    [LM_TYPE_FIXED] = {.physical = LM_PARQUET_FIXED},
    [LM_TYPE_BINARY] = {.physical = LM_PARQUET_BYTES},
    [LM_TYPE_STRUCT] = {.physical = LM_PARQUET_GROUP},
    [LM_TYPE_LIST] = {.physical = LM_PARQUET_GROUP, .logical.kind = LM_LOGICAL_LIST},
    [LM_TYPE_MAP] = {.physical = LM_PARQUET_GROUP, .logical.kind = LM_LOGICAL_MAP},
    [LM_TYPE_OTHER] = {.physical = LM_PARQUET_INT32, .logical.kind = LM_LOGICAL_NULL},
};

static struct lm_parquet_node node_of(struct lm_type type)
{
    struct lm_parquet_node node = nodes_by_kind[type.kind];
    if (type.kind == LM_TYPE_FIXED)
        node.fixed_length = type.precision;
    if (type.kind != LM_TYPE_DECIMAL)
        return node;
    node.logical.precision = type.precision;
    node.logical.scale = type.scale;
    if (type.precision <= INT64_DIGITS)
        node.physical = type.precision <= INT32_DIGITS ? LM_PARQUET_INT32 : LM_PARQUET_INT64;
    else /* the fewest bytes that hold the digits and a sign */
        node.fixed_length = (int)ceil((type.precision * log2(10) + 1) / 8);
    return node;
}

static bool can_be_written(const struct lm_field *field)
{
    struct lm_type type = field->type;
    const char *name = lm_json_string(field->source, "type");
    if (type.kind == LM_TYPE_OTHER)
        return !name || strcmp(name, "unknown") == 0;
    if (type.kind == LM_TYPE_DECIMAL || type.kind == LM_TYPE_FIXED)
        return type.precision > 0 && type.scale <= type.precision;
    return type.kind != LM_TYPE_STRUCT || field->children->len > 0;
}

static enum lm_code add_nodes(GArray *nodes, const struct lm_field *field, const char *name,
                              bool required, struct lm_error *err)
{
    if (!can_be_written(field))
        return lm_fail(err, LM_UNSUPPORTED,
                       "column \"%s\" has a type that can't be written as Parquet", field->name);
    enum lm_type_kind kind = field->type.kind;
    bool repeats = kind == LM_TYPE_LIST || kind == LM_TYPE_MAP;
    struct lm_parquet_node node = node_of(field->type);
    node.name = g_strdup(name);
    node.repetition = required && kind != LM_TYPE_OTHER ? LM_PARQUET_REQUIRED : LM_PARQUET_OPTIONAL;
    node.has_id = nodes->len > 0 && field->id != LM_NO_FIELD_ID;
    node.id = field->id;
    node.child_count = repeats ? 1 : (int)field->children->len;
    g_array_append_val(nodes, node);
    if (repeats) {
        node =
            (struct lm_parquet_node){.name = g_strdup(kind == LM_TYPE_LIST ? "list" : "key_value"),
                                     .physical = LM_PARQUET_GROUP,
                                     .repetition = LM_PARQUET_REPEATED,
                                     .child_count = (int)field->children->len};
        g_array_append_val(nodes, node);
    }
    for (size_t i = 0; i < field->children->len; i++) {
        const struct lm_field *child = lm_field_at(field, i);
        bool is_key = kind == LM_TYPE_MAP && i == 0;
        LM_TRY(add_nodes(nodes, child, child->name, child->required || is_key, err));
    }
    return LM_OK;
}

enum lm_code lm_parquet_make_schema(const struct lm_field *columns,
                                    struct lm_parquet_footer *footer, struct lm_error *err)
{
    GArray *nodes = g_array_new(false, false, sizeof(struct lm_parquet_node));
    enum lm_code code = add_nodes(nodes, columns, "table", true, err);
    footer->node_count = nodes->len;
    footer->nodes = (void *)g_array_free(nodes, false);
    return code == LM_OK ? lm_parquet_link_schema(footer, err) : code;
}

static void put_empty(struct lm_thrift_writer *to, int id)
{
    struct lm_thrift_writer empty = lm_thrift_put_struct(to, id);
    lm_thrift_end_struct(&empty);
}

static void put_logical(struct lm_thrift_writer to, const struct lm_parquet_annotation *logical)
{
    enum {
        SCALE = 1,
        PRECISION
    };
    enum {
        IS_UTC = 1,
        UNIT
    };
    struct lm_thrift_writer parameters = lm_thrift_put_struct(&to, (int)logical->kind);
    if (logical->kind == LM_LOGICAL_DECIMAL) {
        lm_thrift_put_i32(&parameters, SCALE, logical->scale);
        lm_thrift_put_i32(&parameters, PRECISION, logical->precision);
    } else if (logical->unit) {
        lm_thrift_put_bool(&parameters, IS_UTC, logical->is_utc);
        struct lm_thrift_writer unit = lm_thrift_put_struct(&parameters, UNIT);
        put_empty(&unit, (int)logical->unit);
        lm_thrift_end_struct(&unit);
    }
    lm_thrift_end_struct(&parameters);
    lm_thrift_end_struct(&to);
}

static void put_node(struct lm_thrift_writer to, const struct lm_parquet_node *node, bool is_root)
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
    int converted = lm_parquet_converted_type(&node->logical);
    if (node->physical != LM_PARQUET_GROUP)
        lm_thrift_put_i32(&to, TYPE, node->physical);
    if (node->physical == LM_PARQUET_FIXED)
        lm_thrift_put_i32(&to, LENGTH, node->fixed_length);
    if (!is_root)
        lm_thrift_put_i32(&to, REPETITION, (int32_t)node->repetition);
    lm_thrift_put_binary(&to, NAME, node->name, strlen(node->name));
    if (node->physical == LM_PARQUET_GROUP)
        lm_thrift_put_i32(&to, CHILDREN, node->child_count);
    if (converted >= 0)
        lm_thrift_put_i32(&to, CONVERTED, converted);
    if (node->logical.kind == LM_LOGICAL_DECIMAL) {
        lm_thrift_put_i32(&to, SCALE, node->logical.scale);
        lm_thrift_put_i32(&to, PRECISION, node->logical.precision);
    }
    if (node->has_id)
        lm_thrift_put_i32(&to, ID, node->id);
    if (node->logical.kind != LM_LOGICAL_NONE)
        put_logical(lm_thrift_put_struct(&to, LOGICAL), &node->logical);
    lm_thrift_end_struct(&to);
}

void lm_parquet_put_schema(struct lm_thrift_writer *to, int id,
                           const struct lm_parquet_footer *footer)
{
    lm_thrift_put_list(to, id, LM_THRIFT_STRUCT, footer->node_count);
    for (size_t i = 0; i < footer->node_count; i++)
        put_node(lm_thrift_put_struct(to, 0), &footer->nodes[i], i == 0);
}
