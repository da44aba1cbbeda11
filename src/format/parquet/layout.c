#include "lakemount/format/parquet/layout.h"

#include <string.h>

enum {
    MAX_DECIMAL_DIGITS = 38,
    UINT64_DIGITS = 20,
    UUID_BYTES = 16,
    FLOAT16_BYTES = 2
};

static enum lm_type_kind plain_kind(const struct lm_parquet_node *node)
{
    static const enum lm_type_kind kinds[] = {
        [LM_PARQUET_BOOLEAN] = LM_TYPE_BOOLEAN, [LM_PARQUET_INT32] = LM_TYPE_INT,
        [LM_PARQUET_INT64] = LM_TYPE_LONG,      [LM_PARQUET_INT96] = LM_TYPE_TIMESTAMP_NS,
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
    int fixed_length = plain == LM_TYPE_FIXED ? node->fixed_length : 0;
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
        return fixed_length == UUID_BYTES ? LM_TYPE_UUID : LM_TYPE_OTHER;
    case LM_LOGICAL_FLOAT16:
        return fixed_length == FLOAT16_BYTES ? LM_TYPE_FLOAT : LM_TYPE_OTHER;
    case LM_LOGICAL_INTEGER:
        if (is_integer && node->logical.is_unsigned && node->logical.bits >= 32)
            return plain == LM_TYPE_INT ? LM_TYPE_LONG : LM_TYPE_DECIMAL;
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

static struct lm_type primitive_type(const struct lm_parquet_node *node)
{
    const struct lm_parquet_annotation *logical = &node->logical;
    enum lm_type_kind kind = primitive_kind(node);
    if (kind != LM_TYPE_DECIMAL)
        return (struct lm_type){kind, kind == LM_TYPE_FIXED ? node->fixed_length : 0, 0};
    if (logical->kind == LM_LOGICAL_INTEGER)
        return (struct lm_type){kind, UINT64_DIGITS, 0};
    if (logical->precision < 1 || logical->precision > MAX_DECIMAL_DIGITS || logical->scale < 0 ||
        logical->scale > logical->precision)
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    return (struct lm_type){kind, logical->precision, logical->scale};
}

static struct lm_parquet_column *column_new(struct lm_parquet_column *parent,
                                            const struct lm_parquet_node *node, const char *name)
{
    struct lm_parquet_column *column = g_new(struct lm_parquet_column, 1);
    *column = (struct lm_parquet_column){
        .name = name,
        .id = node->has_id ? node->id : LM_NO_FIELD_ID,
        .required = !parent || node->repetition != LM_PARQUET_OPTIONAL,
        .type.kind = LM_TYPE_OTHER,
        .node = node,
        .parent = parent,
        .children = g_ptr_array_new_with_free_func((GDestroyNotify)lm_parquet_column_free)};
    if (!parent)
        return column;
    bool repeats = parent->type.kind != LM_TYPE_STRUCT;
    column->repetition = parent->repetition + repeats;
    column->slot_level = repeats ? parent->value_level + 1 : parent->slot_level;
    column->value_level = parent->value_level + repeats + !column->required;
    column->index = parent->children->len;
    g_ptr_array_add(parent->children, column);
    return column;
}

static void infer(struct lm_parquet_column *column);

/* A repeated node that no list or map accounts for is a list of its own type. */
static void add_child(struct lm_parquet_column *parent, const struct lm_parquet_node *node,
                      const char *name)
{
    struct lm_parquet_column *child = column_new(parent, node, name);
    if (node->repetition == LM_PARQUET_REPEATED) {
        child->type.kind = LM_TYPE_LIST;
        child->old_layout = true;
        child = column_new(child, node, "element");
        child->id = LM_NO_FIELD_ID;
    }
    infer(child);
}

static void infer_struct(struct lm_parquet_column *column)
{
    column->type.kind = LM_TYPE_STRUCT;
    const struct lm_parquet_node *node = column->node->child_count > 0 ? column->node + 1 : NULL;
    for (; node; node = node->next_sibling)
        add_child(column, node, node->name);
}

/* Parquet's rules for old files say when the repeated node is itself the element. */
static void infer_list(struct lm_parquet_column *column, const struct lm_parquet_node *repeated)
{
    g_autofree char *tuple = g_strconcat(column->node->name, "_tuple", NULL);
    column->type.kind = LM_TYPE_LIST;
    column->old_layout = repeated->child_count != 1 ||
                         repeated[1].repetition == LM_PARQUET_REPEATED ||
                         strcmp(repeated->name, "array") == 0 || strcmp(repeated->name, tuple) == 0;
    infer(column_new(column, column->old_layout ? repeated : repeated + 1, "element"));
    /* Some engines take any name that ends so for the old layout. */
    column->old_layout |= g_str_has_suffix(repeated->name, "_tuple");
}

static void infer_map(struct lm_parquet_column *column, const struct lm_parquet_node *repeated)
{
    if (repeated->child_count != 1 && repeated->child_count != 2)
        return;
    const struct lm_parquet_node *key = repeated + 1;
    const struct lm_parquet_node *value = key->next_sibling;
    column->type.kind = value ? LM_TYPE_MAP : LM_TYPE_LIST;
    column->old_layout = !value || key->repetition != LM_PARQUET_REQUIRED;
    add_child(column, key, value ? "key" : "element");
    if (value)
        add_child(column, value, "value");
}

static void infer(struct lm_parquet_column *column)
{
    const struct lm_parquet_node *node = column->node;
    bool holds_repeated = node->child_count == 1 && node[1].repetition == LM_PARQUET_REPEATED;
    if (node->physical != LM_PARQUET_GROUP)
        column->type = primitive_type(node);
    else if (node->logical.kind == LM_LOGICAL_NONE && node->child_count > 0)
        infer_struct(column);
    else if (node->logical.kind == LM_LOGICAL_LIST && holds_repeated)
        infer_list(column, node + 1);
    else if (node->logical.kind == LM_LOGICAL_MAP && holds_repeated)
        infer_map(column, node + 1);
}

struct lm_parquet_column *lm_parquet_layout(const struct lm_parquet_footer *footer)
{
    struct lm_parquet_column *root = column_new(NULL, footer->nodes, "");
    infer_struct(root);
    return root;
}

void lm_parquet_column_free(struct lm_parquet_column *column)
{
    if (!column)
        return;
    g_ptr_array_unref(column->children);
    g_free(column);
}

enum lm_code lm_parquet_blame(const struct lm_parquet_column *column, struct lm_error *err)
{
    g_autoptr(GString) path = g_string_new(column->name);
    for (column = column->parent; column && column->parent; column = column->parent)
        g_string_prepend(g_string_prepend_c(path, '.'), column->name);
    return lm_error_wrap(err, "column \"%s\"", path->str);
}

const char *lm_parquet_other_type(const struct lm_parquet_column *column)
{
    const struct lm_parquet_node *node = column->node;
    bool is_group = node->physical == LM_PARQUET_GROUP;
    if (node->logical.kind == LM_LOGICAL_NULL && !is_group)
        return "unknown";
    switch (node->logical.kind) {
    case LM_LOGICAL_NONE:
        return is_group ? "empty struct" : "fixed[0]";
    case LM_LOGICAL_DECIMAL:
        return "decimal outside Iceberg's range";
    case LM_LOGICAL_INTERVAL:
        return "interval";
    case LM_LOGICAL_VARIANT:
        return "variant";
    case LM_LOGICAL_GEOMETRY:
        return "geometry";
    case LM_LOGICAL_GEOGRAPHY:
        return "geography";
    default:
        return "unrecognised Parquet type";
    }
}

struct lm_field *lm_parquet_field(const struct lm_parquet_column *column)
{
    struct lm_field *field = lm_field_new(column->id, column->name, column->required, column->type);
    if (column->type.kind == LM_TYPE_OTHER) {
        field->source = cJSON_CreateObject();
        lm_json_set_string(field->source, "type", lm_parquet_other_type(column));
    }
    for (size_t i = 0; i < column->children->len; i++)
        g_ptr_array_add(field->children, lm_parquet_field(lm_parquet_column_at(column, i)));
    return field;
}
