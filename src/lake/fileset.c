#include "lakemount/lake/fileset.h"

#include <string.h>

#include "lake/fileset_columns.h"
#include "lakemount/format/avro/writer.h"
#include "lakemount/iceberg/provenance.h"

static const char *const column_names[COLUMN_COUNT] = {"path", "size", "sha256", "location"};

bool lm_table_is_fileset(const struct lm_table *table)
{
    return lm_properties_get(table->metadata->properties, LM_PROPERTY_FILESET) != NULL;
}

static struct lm_type column_type(enum column column)
{
    return (struct lm_type){.kind = column == SIZE ? LM_TYPE_LONG : LM_TYPE_STRING};
}

struct lm_schema *lm_fileset_schema(void)
{
    struct lm_schema *schema = lm_schema_new(0);
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_ptr_array_add(schema->root->children,
                        lm_field_new(i + 1, column_names[i], true, column_type(i)));
    return schema;
}

char *lm_fileset_directory(const struct lm_table *table)
{
    const char *location = table->metadata->location;
    size_t length = strlen(location);
    while (length > 0 && location[length - 1] == '/')
        length--;
    return g_strdup_printf("%.*s.files", (int)length, location);
}

enum lm_code lm_fileset_columns(const struct lm_schema *schema, struct lm_avro_wanted *columns,
                                struct lm_error *err)
{
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const struct lm_field *field = lm_field_child(schema->root, column_names[i]);
        if (!field || field->type.kind != column_type(i).kind)
            return lm_fail(
                err, LM_CORRUPT,
                "the file set has lost its column \"%s\"; give it back its name and type",
                column_names[i]);
        columns[i] = (struct lm_avro_wanted){.id = field->id, .name = column_names[i]};
    }
    return LM_OK;
}

static char *avro_schema_text(const struct lm_avro_wanted *columns)
{
    g_autoptr(cJSON) record = cJSON_CreateObject();
    lm_json_set_string(record, "type", "record");
    lm_json_set_string(record, "name", "table");
    cJSON *fields = lm_json_set(record, "fields", cJSON_CreateArray());
    for (int i = 0; i < COLUMN_COUNT; i++) {
        cJSON *field = lm_json_append_object(fields);
        lm_json_set_string(field, "name", columns[i].name);
        lm_json_set_string(field, "type", i == SIZE ? "long" : "string");
        lm_json_set_int(field, "field-id", columns[i].id);
    }
    return lm_json_print(record, false);
}

enum lm_code lm_fileset_encode(const struct lm_schema *schema, const struct lm_fileset_item *items,
                               size_t count, GString **bytes, struct lm_error *err)
{
    struct lm_avro_wanted columns[COLUMN_COUNT];
    LM_TRY(lm_fileset_columns(schema, columns, err));
    g_autofree char *schema_text = avro_schema_text(columns);
    g_autoptr(lm_avro_writer) writer = NULL;
    LM_TRY(lm_avro_writer_new(schema_text, &writer, err));
    for (size_t i = 0; i < count; i++) {
        struct lm_avro_slot row = lm_avro_begin(writer);
        lm_avro_set_text(lm_avro_slot_at(row, PATH), items[i].path);
        lm_avro_set_integer(lm_avro_slot_at(row, SIZE), items[i].size);
        lm_avro_set_text(lm_avro_slot_at(row, SHA256), items[i].sha256);
        lm_avro_set_text(lm_avro_slot_at(row, LOCATION), items[i].location);
        LM_TRY(lm_avro_append(writer, err));
    }
    *bytes = lm_avro_finish(writer);
    return LM_OK;
}
