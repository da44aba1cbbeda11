/* Parquet's types as Iceberg's.  */
#include <string.h>

#include "lakemount/iceberg/datafile/parquet_file.h"

enum {
    MAX_DECIMAL_DIGITS = 38,
    UUID_BYTES = 16
};

static enum lm_type_kind plain_kind(const struct lm_parquet_node *node)
{
    static const enum lm_type_kind kinds[] = {
        [LM_PARQUET_BOOLEAN] = LM_TYPE_BOOLEAN, [LM_PARQUET_INT32] = LM_TYPE_INT,
        [LM_PARQUET_INT64] = LM_TYPE_LONG,      [LM_PARQUET_INT96] = LM_TYPE_TIMESTAMP,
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
        if (is_integer && node->logical.is_unsigned && node->logical.bits >= 32)
            return LM_TYPE_LONG;
        return is_integer ? plain : LM_TYPE_OTHER;
    case LM_LOGICAL_DECIMAL:
        return is_integer || plain == LM_TYPE_BINARY || plain == LM_TYPE_FIXED ? LM_TYPE_DECIMAL
                                                                               : LM_TYPE_OTHER;
    case LM_LOGICAL_DATE:
        return plain == LM_TYPE_INT ? LM_TYPE_DATE : LM_TYPE_OTHER;
    case LM_LOGICAL_TIME:
        return is_integer && node->logical.unit != LM_NANOS ? LM_TYPE_TIME : LM_TYPE_OTHER;
    case LM_LOGICAL_TIMESTAMP:
        return plain == LM_TYPE_LONG ? timestamp_kind(&node->logical) : LM_TYPE_OTHER;
    default:
        return LM_TYPE_OTHER;
    }
}

static struct lm_type primitive_type(const struct lm_parquet_node *node)
{
    const struct lm_parquet_annotation *logical = &node->logical;
    enum lm_type_kind kind = primitive_kind(node);
    if (kind != LM_TYPE_DECIMAL)
        return (struct lm_type){kind, kind == LM_TYPE_FIXED ? node->fixed_length : 0, 0};
    if (logical->precision < 1 || logical->precision > MAX_DECIMAL_DIGITS || logical->scale < 0 ||
        logical->scale > logical->precision)
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    return (struct lm_type){kind, logical->precision, logical->scale};
}

static enum lm_code infer(struct lm_column *column, struct lm_error *err);

static struct lm_column *column_new(const struct lm_parquet_node *node, const char *name,
                                    char *path)
{
    struct lm_column *column = g_new0(struct lm_column, 1);
    column->type.kind = LM_TYPE_OTHER;
    column->node = node;
    column->name = name;
    column->path = path;
    column->children = g_ptr_array_new_with_free_func((GDestroyNotify)lm_column_free);
    if (node->physical == LM_PARQUET_GROUP)
        column->children_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return column;
}

static enum lm_code add_child(struct lm_column *parent, const struct lm_parquet_node *node,
                              const char *name, struct lm_error *err)
{
    struct lm_column *child =
        column_new(node, name, g_strconcat(parent->path, *parent->path ? "." : "", name, NULL));
    child->repeated = parent->repeated || parent->type.kind != LM_TYPE_STRUCT;
    child->nullable =
        parent->nullable || child->repeated || node->repetition != LM_PARQUET_REQUIRED;
    g_ptr_array_add(parent->children, child);
    if (strlen(child->path) > LM_PARQUET_MAX_PATH)
        return lm_fail(err, LM_INVALID,
                       "a nested column's full name is over %d bytes; shorten its parts",
                       LM_PARQUET_MAX_PATH);
    if (!*name)
        return lm_fail(err, LM_INVALID, "a column has an empty name; name it or drop it");
    if (!g_hash_table_insert(parent->children_by_name, (void *)name, child))
        return lm_fail(err, LM_INVALID, "column \"%s\" appears twice; rename or drop one",
                       child->path);
    return node->repetition == LM_PARQUET_REPEATED ? LM_OK : infer(child, err);
}

static enum lm_code infer_struct(struct lm_column *column, struct lm_error *err)
{
    if (column->node->child_count == 0)
        return LM_OK;
    column->type.kind = LM_TYPE_STRUCT;
    for (const struct lm_parquet_node *node = column->node + 1; node; node = node->next_sibling)
        LM_TRY(add_child(column, node, node->name, err));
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

static enum lm_code infer_list(struct lm_column *column, struct lm_error *err)
{
    const struct lm_parquet_node *group = repeated_group(column->node, 1);
    /* By these names, Parquet's compatibility rules make the group itself the element. */
    if (!group || strcmp(group->name, "array") == 0 || g_str_has_suffix(group->name, "_tuple"))
        return LM_OK;
    column->type.kind = LM_TYPE_LIST;
    return add_child(column, group + 1, "element", err);
}

static enum lm_code infer_map(struct lm_column *column, struct lm_error *err)
{
    const struct lm_parquet_node *group = repeated_group(column->node, 2);
    if (!group || group[1].repetition != LM_PARQUET_REQUIRED)
        return LM_OK;
    column->type.kind = LM_TYPE_MAP;
    LM_TRY(add_child(column, group + 1, "key", err));
    return add_child(column, group[1].next_sibling, "value", err);
}

static enum lm_code infer(struct lm_column *column, struct lm_error *err)
{
    if (column->node->physical != LM_PARQUET_GROUP) {
        column->type = primitive_type(column->node);
        return LM_OK;
    }
    switch (column->node->logical.kind) {
    case LM_LOGICAL_NONE:
        return infer_struct(column, err);
    case LM_LOGICAL_LIST:
        return infer_list(column, err);
    case LM_LOGICAL_MAP:
        return infer_map(column, err);
    default:
        return LM_OK;
    }
}

enum lm_code lm_columns_infer(const struct lm_parquet_footer *footer, struct lm_column **root,
                              struct lm_error *err)
{
    if (footer->nodes[0].child_count == 0)
        return lm_fail(err, LM_INVALID, "it has no columns; remove it");
    struct lm_column *column = column_new(&footer->nodes[0], "", g_strdup(""));
    if (infer_struct(column, err) != LM_OK) {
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
