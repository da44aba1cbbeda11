/* Engines find a column by its field id, and may store it under another name than the table's. */
#include <string.h>

#include "lakemount/format/avro/schema.h"
#include "publish/check/table.h"

/* An id alone proves nothing, since a file made for another table numbers its columns from 1 too.
 * The name must be one that the column has had, or that an engine would make of one. */
static bool is_known_name(const struct lm_metadata *metadata, const struct lm_column *column)
{
    /* Delta Lake's physical names, which tables in UniForm keep. */
    if (g_str_has_prefix(column->name, "col-") &&
        g_uuid_string_is_valid(column->name + strlen("col-")))
        return true;
    for (guint i = 0; i < metadata->schemas->len; i++) {
        const struct lm_field *field =
            lm_schema_find(metadata->schemas->pdata[i], column->node->id);
        g_autofree char *escaped = field ? lm_avro_legal_name(field->name) : NULL;
        if (field && (g_str_equal(column->name, field->name) || g_str_equal(column->name, escaped)))
            return true;
    }
    return false;
}

static const struct lm_field *child_with_id(const struct lm_field *parent, int id)
{
    for (guint i = 0; i < parent->children->len; i++) {
        if (lm_field_at(parent, i)->id == id)
            return lm_field_at(parent, i);
    }
    return NULL;
}

static void adopt_names(const struct lm_metadata *metadata, const struct lm_field *parent,
                        struct lm_column *group, GPtrArray *differences)
{
    for (guint i = group->children->len; i-- > 0;) {
        struct lm_column *column = group->children->pdata[i];
        if (!column->node->has_id)
            continue;
        /* Nearly always, the columns are in the table's order. */
        bool in_order = i < parent->children->len && lm_field_at(parent, i)->id == column->node->id;
        const struct lm_field *field =
            in_order ? lm_field_at(parent, i) : child_with_id(parent, column->node->id);
        if (field && !g_str_equal(field->name, column->name) && is_known_name(metadata, column)) {
            lm_note(differences, "column \"%s\" is stored as \"%s\"", field->name, column->name);
            column->name = field->name;
        }
        if (field && g_str_equal(field->name, column->name)) {
            adopt_names(metadata, field, column, differences);
        } else if (!lm_schema_find(metadata->schema, column->node->id) &&
                   column->node->id <= metadata->last_column_id &&
                   is_known_name(metadata, column)) {
            lm_note(differences, "some files hold the dropped column \"%s\"", column->path);
            g_ptr_array_remove_index(group->children, i);
        }
    }
    if (!group->children_by_name)
        return;
    g_hash_table_remove_all(group->children_by_name);
    for (guint i = 0; i < group->children->len; i++) {
        struct lm_column *column = group->children->pdata[i];
        g_hash_table_insert(group->children_by_name, (char *)column->name, column);
    }
}

void lm_adopt_table_names(const struct lm_table *table, struct lm_parquet_file *file,
                          GPtrArray *differences)
{
    if (table && !table->draft)
        adopt_names(table->metadata, table->metadata->schema->root, file->root, differences);
}
