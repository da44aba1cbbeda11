/* Parquet's types as Iceberg's. A type is accepted only if engines read its values unchanged. */
#include <string.h>

#include "lakemount/publish/inspect_parquet.h"

enum {
    MAX_DECIMAL_DIGITS = 38,
    UUID_BYTES = 16
};

static enum lm_code refuse(const struct lm_column *column, const char *what, const char *remedy,
                           struct lm_error *err)
{
    return lm_fail(err, LM_INVALID, "column \"%s\" %s; %s", column->path, what, remedy);
}

static enum lm_code refuse_logical(const struct lm_column *column, struct lm_error *err)
{
    switch (column->node->logical.kind) {
    case LM_LOGICAL_NULL:
        return refuse(column, "has no type, as it holds only nulls",
                      "give it one when writing (pandas: astype; pyarrow: cast)", err);
    case LM_LOGICAL_FLOAT16:
        return refuse(column, "is a 16-bit float, which Iceberg lacks", "cast it to float32", err);
    case LM_LOGICAL_INTERVAL:
        return refuse(column, "is an interval, which Iceberg lacks",
                      "write it as a number of seconds or days", err);
    case LM_LOGICAL_VARIANT:
        return refuse(column, "is a variant, which can't be published", "write it as JSON text",
                      err);
    case LM_LOGICAL_GEOMETRY:
    case LM_LOGICAL_GEOGRAPHY:
        return refuse(column, "has a spatial type, which can't be published",
                      "write it as plain binary (WKB)", err);
    default:
        return refuse(column, "has a Parquet type that Iceberg lacks",
                      "cast it to a number, string, binary, date or timestamp", err);
    }
}

static enum lm_type_kind plain_kind(const struct lm_parquet_node *node)
{
    static const enum lm_type_kind kinds[] = {
        [LM_PARQUET_BOOLEAN] = LM_TYPE_BOOLEAN, [LM_PARQUET_INT32] = LM_TYPE_INT,
        [LM_PARQUET_INT64] = LM_TYPE_LONG,      [LM_PARQUET_INT96] = LM_TYPE_TIMESTAMPTZ,
        [LM_PARQUET_FLOAT] = LM_TYPE_FLOAT,     [LM_PARQUET_DOUBLE] = LM_TYPE_DOUBLE,
        [LM_PARQUET_BYTES] = LM_TYPE_BINARY,    [LM_PARQUET_FIXED] = LM_TYPE_FIXED,
    };
    return node->physical == LM_PARQUET_FIXED && node->fixed_length <= 0 ? LM_TYPE_OTHER
                                                                         : kinds[node->physical];
}

static enum lm_type_kind timestamp_kind(const struct lm_parquet_annotation *logical)
{
    if (logical->unit == LM_NANOS)
        return logical->is_utc ? LM_TYPE_TIMESTAMPTZ_NS : LM_TYPE_TIMESTAMP_NS;
    return logical->is_utc ? LM_TYPE_TIMESTAMPTZ : LM_TYPE_TIMESTAMP;
}

/* LM_TYPE_OTHER if there is none, or the annotation does not fit the physical type. */
static enum lm_type_kind primitive_kind(const struct lm_parquet_node *node)
{
    enum lm_type_kind plain = plain_kind(node);
    bool is_integer = plain == LM_TYPE_INT || plain == LM_TYPE_LONG;
    switch (node->logical.kind) {
    case LM_LOGICAL_NONE:
        return plain;
    case LM_LOGICAL_STRING:
    case LM_LOGICAL_ENUM:
    case LM_LOGICAL_JSON:
        return plain == LM_TYPE_BINARY ? LM_TYPE_STRING : LM_TYPE_OTHER;
    case LM_LOGICAL_BSON:
        return plain == LM_TYPE_BINARY ? plain : LM_TYPE_OTHER;
    case LM_LOGICAL_UUID:
        return plain == LM_TYPE_FIXED && node->fixed_length == UUID_BYTES ? LM_TYPE_UUID
                                                                          : LM_TYPE_OTHER;
    case LM_LOGICAL_INTEGER:
        return is_integer ? plain : LM_TYPE_OTHER;
    case LM_LOGICAL_DECIMAL:
        return is_integer || plain == LM_TYPE_BINARY || plain == LM_TYPE_FIXED ? LM_TYPE_DECIMAL
                                                                               : LM_TYPE_OTHER;
    case LM_LOGICAL_DATE:
        return plain == LM_TYPE_INT ? LM_TYPE_DATE : LM_TYPE_OTHER;
    case LM_LOGICAL_TIME:
        return is_integer ? LM_TYPE_TIME : LM_TYPE_OTHER;
    case LM_LOGICAL_TIMESTAMP:
        return plain == LM_TYPE_LONG ? timestamp_kind(&node->logical) : LM_TYPE_OTHER;
    default:
        return LM_TYPE_OTHER;
    }
}

/* Engines take the stored bits as signed, which is right only while the top one is clear. */
static enum lm_code check_unsigned(const struct lm_parquet_footer *footer, struct lm_column *column,
                                   struct lm_error *err)
{
    if (column->type.kind == LM_TYPE_LONG)
        return refuse(column, "is an unsigned 64-bit integer, which Iceberg lacks",
                      "cast it to int64 or decimal(20, 0)", err);
    if (column->node->logical.bits < 32)
        return LM_OK;
    column->type.kind = LM_TYPE_LONG;
    g_auto(lm_statistics) statistics = lm_file_statistics(footer, column);
    if (statistics.nulls == statistics.values ||
        (statistics.upper.present && statistics.upper.integer <= INT32_MAX))
        return LM_OK;
    return refuse(column,
                  "is an unsigned 32-bit integer that may exceed 2147483647, which engines would "
                  "read as negative",
                  "cast it to int64", err);
}

static enum lm_code infer_primitive(const struct lm_parquet_footer *footer,
                                    struct lm_column *column, struct lm_error *err)
{
    const struct lm_parquet_node *node = column->node;
    const struct lm_parquet_annotation *logical = &node->logical;
    column->type.kind = primitive_kind(node);
    switch (column->type.kind) {
    case LM_TYPE_OTHER:
        return refuse_logical(column, err);
    case LM_TYPE_FIXED:
        column->type.precision = node->fixed_length;
        return LM_OK;
    case LM_TYPE_DECIMAL:
        column->type.precision = logical->precision;
        column->type.scale = logical->scale;
        if (logical->precision < 1 || logical->precision > MAX_DECIMAL_DIGITS ||
            logical->scale < 0 || logical->scale > logical->precision)
            return refuse(column, "is a decimal outside Iceberg's range",
                          "cast it to one of at most 38 digits", err);
        return LM_OK;
    case LM_TYPE_TIME:
        if (logical->unit != LM_MICROS || node->physical != LM_PARQUET_INT64)
            return refuse(column, "is a time of day that is not in microseconds, as Iceberg's is",
                          "cast it to time64[us]", err);
        return LM_OK;
    default:
        return logical->is_unsigned ? check_unsigned(footer, column, err) : LM_OK;
    }
}

static enum lm_code infer(const struct lm_parquet_footer *footer, struct lm_column *column,
                          struct lm_error *err);

static struct lm_column *column_new(const struct lm_parquet_node *node, const char *name,
                                    char *path)
{
    struct lm_column *column = g_new0(struct lm_column, 1);
    column->node = node;
    column->name = name;
    column->path = path;
    column->children = g_ptr_array_new_with_free_func((GDestroyNotify)lm_column_free);
    if (node->physical == LM_PARQUET_GROUP)
        column->children_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return column;
}

static enum lm_code refuse_old_list(const struct lm_column *column, struct lm_error *err)
{
    return refuse(column, "is a list or map in an old Parquet layout that engines misread",
                  "rewrite the file with pyarrow or DuckDB (Spark: writeLegacyFormat=false)", err);
}

static enum lm_code add_child(const struct lm_parquet_footer *footer, struct lm_column *parent,
                              const struct lm_parquet_node *node, const char *name,
                              struct lm_error *err)
{
    struct lm_column *child =
        column_new(node, name, g_strconcat(parent->path, *parent->path ? "." : "", name, NULL));
    child->repeated = parent->repeated || parent->type.kind != LM_TYPE_STRUCT;
    child->nullable =
        parent->nullable || child->repeated || node->repetition != LM_PARQUET_REQUIRED;
    g_ptr_array_add(parent->children, child);
    if (!*name)
        return lm_fail(err, LM_INVALID, "a column has an empty name; name it or drop it");
    if (!g_hash_table_insert(parent->children_by_name, (void *)name, child))
        return refuse(child, "appears twice", "rename or drop one", err);
    if (node->repetition == LM_PARQUET_REPEATED)
        return refuse_old_list(child, err);
    return infer(footer, child, err);
}

static enum lm_code infer_struct(const struct lm_parquet_footer *footer, struct lm_column *column,
                                 struct lm_error *err)
{
    column->type.kind = LM_TYPE_STRUCT;
    if (column->node->child_count == 0)
        return refuse(column, "is a struct with no fields", "drop it", err);
    for (const struct lm_parquet_node *node = column->node + 1; node; node = node->next_sibling)
        LM_TRY(add_child(footer, column, node, node->name, err));
    return LM_OK;
}

/* The repeated group between a list or map and its contents, or NULL in any other layout. */
static const struct lm_parquet_node *repeated_group(const struct lm_parquet_node *node,
                                                    int children)
{
    const struct lm_parquet_node *group = node + 1;
    return node->child_count == 1 && group->repetition == LM_PARQUET_REPEATED &&
                   group->child_count == children
               ? group
               : NULL;
}

static enum lm_code infer_list(const struct lm_parquet_footer *footer, struct lm_column *column,
                               struct lm_error *err)
{
    const struct lm_parquet_node *group = repeated_group(column->node, 1);
    column->type.kind = LM_TYPE_LIST;
    /* By these names, Parquet's compatibility rules make the group itself the element. */
    if (!group || strcmp(group->name, "array") == 0 || g_str_has_suffix(group->name, "_tuple"))
        return refuse_old_list(column, err);
    return add_child(footer, column, group + 1, "element", err);
}

static enum lm_code infer_map(const struct lm_parquet_footer *footer, struct lm_column *column,
                              struct lm_error *err)
{
    const struct lm_parquet_node *group = repeated_group(column->node, 2);
    column->type.kind = LM_TYPE_MAP;
    if (!group || group[1].repetition != LM_PARQUET_REQUIRED)
        return refuse_old_list(column, err);
    LM_TRY(add_child(footer, column, group + 1, "key", err));
    return add_child(footer, column, group[1].next_sibling, "value", err);
}

static enum lm_code infer(const struct lm_parquet_footer *footer, struct lm_column *column,
                          struct lm_error *err)
{
    if (column->node->physical != LM_PARQUET_GROUP)
        return infer_primitive(footer, column, err);
    switch (column->node->logical.kind) {
    case LM_LOGICAL_NONE:
        return infer_struct(footer, column, err);
    case LM_LOGICAL_LIST:
        return infer_list(footer, column, err);
    case LM_LOGICAL_MAP:
        return infer_map(footer, column, err);
    default:
        return refuse_logical(column, err);
    }
}

enum lm_code lm_columns_infer(const struct lm_parquet_footer *footer, struct lm_column **root,
                              struct lm_error *err)
{
    if (footer->nodes[0].child_count == 0)
        return lm_fail(err, LM_INVALID, "it has no columns; remove it");
    struct lm_column *column = column_new(&footer->nodes[0], "", g_strdup(""));
    if (infer_struct(footer, column, err) != LM_OK) {
        lm_column_free(column);
        return err->code;
    }
    *root = column;
    return LM_OK;
}

void lm_column_free(struct lm_column *column)
{
    if (!column)
        return;
    g_clear_pointer(&column->children_by_name, g_hash_table_unref);
    g_ptr_array_unref(column->children);
    g_free(column->path);
    g_free(column);
}

const struct lm_column *lm_column_child(const struct lm_column *parent, const char *name)
{
    return parent && parent->children_by_name ? g_hash_table_lookup(parent->children_by_name, name)
                                              : NULL;
}
