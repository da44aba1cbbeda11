#include "catalog/hive/table.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"

/* From hive_metastore.thrift. */
enum {
    TABLE_NAME = 1,
    TABLE_DATABASE = 2,
    TABLE_OWNER = 3,
    TABLE_CREATED = 4,
    TABLE_STORAGE = 7,
    TABLE_PARTITION_KEYS = 8,
    TABLE_PARAMETERS = 9,
    TABLE_TYPE = 12,
    STORAGE_COLUMNS = 1,
    STORAGE_LOCATION = 2,
    STORAGE_INPUT_FORMAT = 3,
    STORAGE_OUTPUT_FORMAT = 4,
    STORAGE_SERDE = 7,
    SERDE_CLASS = 2,
    SERDE_PARAMETERS = 3,
    COLUMN_NAME = 1,
    COLUMN_TYPE = 2,
    COLUMN_COMMENT = 3,
};

/* The widths of the columns in the metastore's own database. */
enum {
    KEY_LIMIT = 256,
    COMMENT_LIMIT = 256,
    VALUE_LIMIT = 4000,
};

const char *lm_hive_table_name(const lm_wire_value *table)
{
    return lm_wire_string(table, TABLE_NAME);
}

bool lm_hive_table_is_named(const lm_wire_value *table, char *const *identifier)
{
    return lm_text_equal(lm_wire_string(table, TABLE_DATABASE), identifier[0]) &&
           lm_text_equal(lm_hive_table_name(table), identifier[1]);
}

static const char *parameter(const lm_wire_value *table, const char *key)
{
    return lm_wire_map_get(lm_wire_get(table, TABLE_PARAMETERS, LM_WIRE_MAP), key);
}

const char *lm_hive_table_pointer(const lm_wire_value *table)
{
    const char *type = parameter(table, "table_type");
    if (!type || g_ascii_strcasecmp(type, "iceberg") != 0)
        return NULL;
    return parameter(table, LM_HIVE_POINTER) ?: "";
}

const char *lm_hive_table_location(const lm_wire_value *table)
{
    return lm_wire_string(lm_wire_get(table, TABLE_STORAGE, LM_WIRE_STRUCT), STORAGE_LOCATION);
}

bool lm_hive_table_is_external(const lm_wire_value *table)
{
    return lm_text_equal(lm_wire_string(table, TABLE_TYPE), "EXTERNAL_TABLE");
}

void lm_hive_table_set_name(lm_wire_value *table, char *const *identifier)
{
    lm_wire_set_string(table, TABLE_DATABASE, identifier[0]);
    lm_wire_set_string(table, TABLE_NAME, identifier[1]);
}

/* The formats are those that Java's client gives a table that is not meant for Hive's engine. */
lm_wire_value *lm_hive_table_new(char *const *identifier, const char *owner)
{
    lm_wire_value *table = lm_wire_new_struct();
    lm_hive_table_set_name(table, identifier);
    lm_wire_set_string(table, TABLE_OWNER, owner);
    lm_wire_set(table, TABLE_CREATED, lm_wire_new_integer(LM_WIRE_I32, lm_time_now_ms() / 1000));
    lm_wire_set(table, TABLE_PARTITION_KEYS, lm_wire_new_list(LM_WIRE_STRUCT));
    lm_wire_set_string(table, TABLE_TYPE, "EXTERNAL_TABLE");
    lm_wire_value *parameters = lm_wire_set(table, TABLE_PARAMETERS, lm_wire_new_map());
    lm_wire_map_set(parameters, "EXTERNAL", "TRUE");
    lm_wire_map_set(parameters, "table_type", "ICEBERG");
    lm_wire_value *storage = lm_wire_set(table, TABLE_STORAGE, lm_wire_new_struct());
    lm_wire_set_string(storage, STORAGE_INPUT_FORMAT, "org.apache.hadoop.mapred.FileInputFormat");
    lm_wire_set_string(storage, STORAGE_OUTPUT_FORMAT, "org.apache.hadoop.mapred.FileOutputFormat");
    lm_wire_value *serde = lm_wire_set(storage, STORAGE_SERDE, lm_wire_new_struct());
    lm_wire_set_string(serde, SERDE_CLASS, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe");
    lm_wire_set(serde, SERDE_PARAMETERS, lm_wire_new_map());
    return table;
}

static void append_type(GString *out, const struct lm_field *field)
{
    static const char *const names[LM_TYPE_OTHER + 1] = {[LM_TYPE_BOOLEAN] = "boolean",
                                                         [LM_TYPE_INT] = "int",
                                                         [LM_TYPE_LONG] = "bigint",
                                                         [LM_TYPE_FLOAT] = "float",
                                                         [LM_TYPE_DOUBLE] = "double",
                                                         [LM_TYPE_DECIMAL] = "decimal",
                                                         [LM_TYPE_DATE] = "date",
                                                         [LM_TYPE_TIMESTAMP] = "timestamp",
                                                         [LM_TYPE_TIMESTAMPTZ] = "timestamp",
                                                         [LM_TYPE_TIMESTAMP_NS] = "timestamp",
                                                         [LM_TYPE_TIMESTAMPTZ_NS] = "timestamp",
                                                         [LM_TYPE_FIXED] = "binary",
                                                         [LM_TYPE_BINARY] = "binary",
                                                         [LM_TYPE_STRUCT] = "struct",
                                                         [LM_TYPE_LIST] = "array",
                                                         [LM_TYPE_MAP] = "map"};
    g_string_append(out, names[field->type.kind] ?: "string");
    if (field->type.kind == LM_TYPE_DECIMAL)
        g_string_append_printf(out, "(%d,%d)", field->type.precision, field->type.scale);
    if (!lm_type_is_nested(field->type))
        return;
    g_string_append_c(out, '<');
    for (guint i = 0; i < field->children->len; i++) {
        const struct lm_field *child = lm_field_at(field, i);
        g_string_append(out, i ? "," : "");
        if (field->type.kind == LM_TYPE_STRUCT) {
            /* Hive's types have no quoting. Engines take the true names from the metadata file. */
            g_autofree char *name = g_strdup(child->name);
            g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
            g_string_append_printf(out, "%s:", name);
        }
        append_type(out, child);
    }
    g_string_append_c(out, '>');
}

static lm_wire_value *columns_of(const struct lm_schema *schema)
{
    lm_wire_value *columns = lm_wire_new_list(LM_WIRE_STRUCT);
    for (guint i = 0; i < schema->root->children->len; i++) {
        const struct lm_field *field = lm_field_at(schema->root, i);
        lm_wire_value *column = lm_wire_append(columns, lm_wire_new_struct());
        g_autoptr(GString) type = g_string_new(NULL);
        append_type(type, field);
        lm_wire_set_string(column, COLUMN_NAME, field->name);
        lm_wire_set_string(column, COLUMN_TYPE, type->str);
        const char *doc = lm_json_string(field->source, "doc");
        if (doc && strlen(doc) <= COMMENT_LIMIT)
            lm_wire_set_string(column, COLUMN_COMMENT, doc);
    }
    return columns;
}

/* Copies the properties in changed whose values differ in next from those in base. */
static void mirror_properties(lm_wire_value *parameters, GHashTable *changed, GHashTable *base,
                              GHashTable *next)
{
    static const char *const reserved[] = {"EXTERNAL", "table_type", "transactional", NULL};
    GHashTableIter all;
    g_hash_table_iter_init(&all, changed);
    for (void *key; g_hash_table_iter_next(&all, &key, NULL);) {
        const char *value = lm_properties_get(next, key);
        if (lm_text_equal(value, lm_properties_get(base, key)) || strlen(key) > KEY_LIMIT ||
            g_strv_contains(reserved, key))
            continue;
        /* Hive's own DROP TABLE goes by its name for this one. */
        const char *name = g_str_equal(key, "gc.enabled") ? "external.table.purge" : key;
        lm_wire_map_set(parameters, name, value && strlen(value) <= VALUE_LIMIT ? value : NULL);
    }
}

static void mirror_snapshot(lm_wire_value *parameters, const struct lm_metadata *metadata)
{
    static const char *const totals[][2] = {{"numFiles", "total-data-files"},
                                            {"numRows", "total-records"},
                                            {"totalSize", "total-files-size"}};
    const struct lm_snapshot *current =
        lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++)
        lm_wire_map_set(parameters, totals[i][0],
                        current ? lm_snapshot_summary(current, totals[i][1]) : NULL);
    g_autofree char *id = current ? g_strdup_printf("%" PRId64, current->id) : NULL;
    g_autofree char *time = current ? g_strdup_printf("%" PRId64, current->timestamp_ms) : NULL;
    g_autofree char *count = g_strdup_printf("%zu", metadata->snapshot_count);
    lm_wire_map_set(parameters, "current-snapshot-id", id);
    lm_wire_map_set(parameters, "current-snapshot-timestamp-ms", time);
    lm_wire_map_set(parameters, "snapshot-count", count);
    /* Other clients' copies, which would be out of date. */
    lm_wire_map_set(parameters, "current-snapshot-summary", NULL);
    lm_wire_map_set(parameters, "COLUMN_STATS_ACCURATE", NULL);
}

void lm_hive_table_update(lm_wire_value *table, const struct lm_pointer_swap *swap)
{
    const struct lm_metadata *base = swap->base->metadata, *next = swap->next;
    lm_wire_value *parameters = lm_wire_get(table, TABLE_PARAMETERS, LM_WIRE_MAP);
    lm_wire_value *storage = lm_wire_get(table, TABLE_STORAGE, LM_WIRE_STRUCT);
    if (storage && (!swap->from || base->schema->id != next->schema->id)) {
        lm_wire_set(storage, STORAGE_COLUMNS, columns_of(next->schema));
        lm_wire_set_string(storage, STORAGE_LOCATION, next->location);
        lm_wire_map_set(parameters, "current-schema", NULL);
    }
    GHashTable *before = swap->from ? base->properties : NULL;
    mirror_properties(parameters, base->properties, before, next->properties);
    mirror_properties(parameters, next->properties, before, next->properties);
    mirror_snapshot(parameters, next);
    lm_wire_map_set(parameters, "uuid", next->uuid);
    /* Or the server would list the table's directory to count its files. */
    lm_wire_map_set(parameters, "DO_NOT_UPDATE_STATS", "true");
    lm_wire_map_set(parameters, "previous_metadata_location", swap->from);
    lm_wire_map_set(parameters, LM_HIVE_POINTER, swap->to);
}
