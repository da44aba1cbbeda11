/* The columns of a file that is to be committed as it is, with the types that engines give them. */
#include <string.h>

#include "lakemount/format/parquet/layout.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

/* Our reader converts more than engines do. */
static struct lm_type engine_type(const struct lm_parquet_column *stored)
{
    const struct lm_parquet_node *node = stored->node;
    if (stored->old_layout || node->logical.kind == LM_LOGICAL_FLOAT16 ||
        (stored->type.kind == LM_TYPE_TIME && node->logical.unit == LM_NANOS))
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    if (stored->type.kind == LM_TYPE_TIMESTAMP_NS && node->physical == LM_PARQUET_INT96)
        return (struct lm_type){.kind = LM_TYPE_TIMESTAMP};
    if (stored->type.kind == LM_TYPE_DECIMAL && node->logical.is_unsigned)
        return (struct lm_type){.kind = LM_TYPE_LONG};
    return stored->type;
}

static struct lm_column *column_new(const struct lm_parquet_column *stored, char *path)
{
    struct lm_column *column = g_new0(struct lm_column, 1);
    column->type = engine_type(stored);
    column->node = stored->node;
    column->name = stored->name;
    column->path = path;
    column->repeated = stored->repetition > 0;
    column->nullable = stored->value_level > 0 || stored->old_layout;
    column->children = g_ptr_array_new_with_free_func((GDestroyNotify)lm_column_free);
    if (stored->node->physical == LM_PARQUET_GROUP)
        column->children_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    return column;
}

static enum lm_code add_children(struct lm_column *parent, const struct lm_parquet_column *stored,
                                 struct lm_error *err)
{
    for (size_t i = 0; lm_type_is_nested(parent->type) && i < stored->children->len; i++) {
        const struct lm_parquet_column *below = lm_parquet_column_at(stored, i);
        struct lm_column *child = column_new(
            below, g_strconcat(parent->path, *parent->path ? "." : "", below->name, NULL));
        g_ptr_array_add(parent->children, child);
        if (strlen(child->path) > LM_PARQUET_MAX_PATH)
            return lm_fail(err, LM_INVALID,
                           "a nested column's full name is over %d bytes; shorten its parts",
                           LM_PARQUET_MAX_PATH);
        if (!*child->name)
            return lm_fail(err, LM_INVALID, "a column has an empty name; name it or drop it");
        if (!g_hash_table_insert(parent->children_by_name, (void *)child->name, child))
            return lm_fail(err, LM_INVALID, "column \"%s\" appears twice; rename or drop one",
                           child->path);
        LM_TRY(add_children(child, below, err));
    }
    return LM_OK;
}

enum lm_code lm_columns_infer(const struct lm_parquet_footer *footer, struct lm_column **root,
                              struct lm_error *err)
{
    if (footer->nodes[0].child_count == 0)
        return lm_fail(err, LM_INVALID, "it has no columns; remove it");
    g_autoptr(lm_parquet_column) layout = lm_parquet_layout(footer);
    struct lm_column *column = column_new(layout, g_strdup(""));
    if (add_children(column, layout, err) != LM_OK) {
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
