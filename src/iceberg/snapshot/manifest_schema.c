#include "iceberg/snapshot/manifest_schema.h"

#include <string.h>

#include "lakemount/base/text.h"

enum presence {
    ABSENT,
    OPTIONAL,
    REQUIRED
};

struct column {
    int id;
    const char *name;
    const char *type;          /* a primitive, or that of the items; NULL if the caller gives it */
    enum presence presence[3]; /* in each format version */
    int element_id;            /* makes it a list */
    int key_id;                /* makes it a map from ints, whose value has the next id */
};

#define ALWAYS(presence)                                                                           \
    {                                                                                              \
        presence, presence, presence                                                               \
    }

static const struct column entry_columns[] = {
    {0, "status", "int", ALWAYS(REQUIRED), 0, 0},
    {1, "snapshot_id", "long", ALWAYS(OPTIONAL), 0, 0},
    {3, "sequence_number", "long", {ABSENT, OPTIONAL, OPTIONAL}, 0, 0},
    {4, "file_sequence_number", "long", {ABSENT, OPTIONAL, OPTIONAL}, 0, 0},
    {2, "data_file", NULL, ALWAYS(REQUIRED), 0, 0},
    {0},
};

static const struct column file_columns[] = {
    {134, "content", "int", {ABSENT, REQUIRED, REQUIRED}, 0, 0},
    {100, "file_path", "string", ALWAYS(REQUIRED), 0, 0},
    {101, "file_format", "string", ALWAYS(REQUIRED), 0, 0},
    {102, "partition", NULL, ALWAYS(REQUIRED), 0, 0},
    {103, "record_count", "long", ALWAYS(REQUIRED), 0, 0},
    {104, "file_size_in_bytes", "long", ALWAYS(REQUIRED), 0, 0},
    {105, "block_size_in_bytes", "long", {REQUIRED, ABSENT, ABSENT}, 0, 0},
    {106, "file_ordinal", "int", ALWAYS(ABSENT), 0, 0},
    {107, "sort_columns", "int", ALWAYS(ABSENT), 112, 0},
    {108, "column_sizes", "long", ALWAYS(OPTIONAL), 0, 117},
    {109, "value_counts", "long", ALWAYS(OPTIONAL), 0, 119},
    {110, "null_value_counts", "long", ALWAYS(OPTIONAL), 0, 121},
    {137, "nan_value_counts", "long", ALWAYS(OPTIONAL), 0, 138},
    {125, "lower_bounds", "bytes", ALWAYS(OPTIONAL), 0, 126},
    {128, "upper_bounds", "bytes", ALWAYS(OPTIONAL), 0, 129},
    {131, "key_metadata", "bytes", ALWAYS(OPTIONAL), 0, 0},
    {132, "split_offsets", "long", ALWAYS(OPTIONAL), 133, 0},
    {135, "equality_ids", "int", {ABSENT, OPTIONAL, OPTIONAL}, 136, 0},
    {140, "sort_order_id", "int", ALWAYS(OPTIONAL), 0, 0},
    {142, "first_row_id", "long", {ABSENT, ABSENT, OPTIONAL}, 0, 0},
    {143, "referenced_data_file", "string", {ABSENT, OPTIONAL, OPTIONAL}, 0, 0},
    {144, "content_offset", "long", {ABSENT, ABSENT, OPTIONAL}, 0, 0},
    {145, "content_size_in_bytes", "long", {ABSENT, ABSENT, OPTIONAL}, 0, 0},
    {0},
};

static const struct column list_columns[] = {
    {500, "manifest_path", "string", ALWAYS(REQUIRED), 0, 0},
    {501, "manifest_length", "long", ALWAYS(REQUIRED), 0, 0},
    {502, "partition_spec_id", "int", ALWAYS(REQUIRED), 0, 0},
    {517, "content", "int", {ABSENT, REQUIRED, REQUIRED}, 0, 0},
    {515, "sequence_number", "long", {ABSENT, REQUIRED, REQUIRED}, 0, 0},
    {516, "min_sequence_number", "long", {ABSENT, REQUIRED, REQUIRED}, 0, 0},
    {503, "added_snapshot_id", "long", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {504, "added_files_count", "int", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {505, "existing_files_count", "int", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {506, "deleted_files_count", "int", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {507, "partitions", NULL, {OPTIONAL, ABSENT, ABSENT}, 508, 0},
    {512, "added_rows_count", "long", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {513, "existing_rows_count", "long", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {514, "deleted_rows_count", "long", {OPTIONAL, REQUIRED, REQUIRED}, 0, 0},
    {507, "partitions", NULL, {ABSENT, OPTIONAL, OPTIONAL}, 508, 0},
    {519, "key_metadata", "bytes", ALWAYS(OPTIONAL), 0, 0},
    {520, "first_row_id", "long", {ABSENT, ABSENT, OPTIONAL}, 0, 0},
    /* Older spellings, which must not be carried over as unknown fields. */
    {504, "added_data_files_count", "int", ALWAYS(ABSENT), 0, 0},
    {505, "existing_data_files_count", "int", ALWAYS(ABSENT), 0, 0},
    {506, "deleted_data_files_count", "int", ALWAYS(ABSENT), 0, 0},
    {0},
};

static const struct column summary_columns[] = {
    {509, "contains_null", "boolean", ALWAYS(REQUIRED), 0, 0},
    {518, "contains_nan", "boolean", ALWAYS(OPTIONAL), 0, 0},
    {510, "lower_bound", "bytes", ALWAYS(OPTIONAL), 0, 0},
    {511, "upper_bound", "bytes", ALWAYS(OPTIONAL), 0, 0},
    {0},
};

static cJSON *new_type(const char *type, const char *name)
{
    cJSON *json = cJSON_CreateObject();
    lm_json_set_string(json, "type", type);
    if (name)
        lm_json_set_string(json, "name", name);
    if (strcmp(type, "record") == 0)
        cJSON_AddArrayToObject(json, "fields");
    return json;
}

static cJSON *add_field(cJSON *record, int id, const char *name, cJSON *type,
                        enum presence presence)
{
    cJSON *field = lm_json_append_object(lm_json_get(record, "fields"));
    lm_json_set_string(field, "name", name);
    if (presence == OPTIONAL) {
        cJSON *branches = cJSON_AddArrayToObject(field, "type");
        cJSON_AddItemToArray(branches, cJSON_CreateString("null"));
        cJSON_AddItemToArray(branches, type);
        cJSON_AddNullToObject(field, "default");
    } else {
        lm_json_set(field, "type", type);
    }
    if (id != LM_AVRO_NO_ID)
        lm_json_set_int(field, "field-id", id);
    return field;
}

static cJSON *column_type(const struct column *column, cJSON *item)
{
    if (!column->element_id && !column->key_id)
        return item;
    cJSON *array = new_type("array", NULL);
    if (column->element_id) {
        lm_json_set(array, "items", item);
        lm_json_set_int(array, "element-id", column->element_id);
        return array;
    }
    g_autofree char *name = g_strdup_printf("k%d_v%d", column->key_id, column->key_id + 1);
    cJSON *pair = lm_json_set(array, "items", new_type("record", name));
    add_field(pair, column->key_id, "key", cJSON_CreateString("int"), REQUIRED);
    add_field(pair, column->key_id + 1, "value", item, REQUIRED);
    lm_json_set_string(array, "logicalType", "map");
    return array;
}

/* Takes nested, the type of the one column that has none of its own. */
static cJSON *new_record(const char *name, const struct column *columns, int format_version,
                         cJSON *nested)
{
    cJSON *record = new_type("record", name);
    for (const struct column *column = columns; column->name; column++) {
        enum presence presence = column->presence[format_version - 1];
        if (presence != ABSENT)
            add_field(record, column->id, column->name,
                      column_type(column, column->type ? cJSON_CreateString(column->type) : nested),
                      presence);
    }
    return record;
}

size_t lm_decimal_size(int precision)
{
    unsigned __int128 limit = 1;
    for (int i = 0; i < precision; i++)
        limit *= 10;
    size_t size = 1;
    while (limit > (unsigned __int128)1 << (8 * size - 1))
        size++;
    return size;
}

static cJSON *fixed_type(struct lm_type type, GHashTable *defined)
{
    bool is_decimal = type.kind == LM_TYPE_DECIMAL;
    bool is_uuid = type.kind == LM_TYPE_UUID;
    g_autofree char *name = is_decimal
                                ? g_strdup_printf("decimal_%d_%d", type.precision, type.scale)
                            : is_uuid ? g_strdup("uuid_fixed")
                                      : g_strdup_printf("fixed_%d", type.precision);
    if (!g_hash_table_add(defined, g_strdup(name)))
        return cJSON_CreateString(name);
    cJSON *json = new_type("fixed", name);
    lm_json_set_int(json, "size",
                    is_decimal ? (int64_t)lm_decimal_size(type.precision)
                    : is_uuid  ? 16
                               : type.precision);
    if (is_decimal || is_uuid)
        lm_json_set_string(json, "logicalType", is_uuid ? "uuid" : "decimal");
    if (is_decimal) {
        lm_json_set_int(json, "precision", type.precision);
        lm_json_set_int(json, "scale", type.scale);
    }
    return json;
}

static const struct {
    const char *name;
    const char *logical;
} types[LM_TYPE_OTHER + 1] = {
    [LM_TYPE_BOOLEAN] = {"boolean", NULL},
    [LM_TYPE_INT] = {"int", NULL},
    [LM_TYPE_LONG] = {"long", NULL},
    [LM_TYPE_FLOAT] = {"float", NULL},
    [LM_TYPE_DOUBLE] = {"double", NULL},
    [LM_TYPE_DATE] = {"int", "date"},
    [LM_TYPE_TIME] = {"long", "time-micros"},
    [LM_TYPE_TIMESTAMP] = {"long", "timestamp-micros"},
    [LM_TYPE_TIMESTAMPTZ] = {"long", "timestamp-micros"},
    [LM_TYPE_TIMESTAMP_NS] = {"long", "timestamp-nanos"},
    [LM_TYPE_TIMESTAMPTZ_NS] = {"long", "timestamp-nanos"},
    [LM_TYPE_STRING] = {"string", NULL},
    [LM_TYPE_BINARY] = {"bytes", NULL},
    [LM_TYPE_OTHER] = {"int", NULL}, /* a void field whose column is gone */
};

struct lm_type lm_partition_type_of(const struct lm_avro_type *type)
{
    static const char *const names[LM_AVRO_UNION + 1] = {
        [LM_AVRO_BOOLEAN] = "boolean", [LM_AVRO_INT] = "int",       [LM_AVRO_LONG] = "long",
        [LM_AVRO_FLOAT] = "float",     [LM_AVRO_DOUBLE] = "double", [LM_AVRO_BYTES] = "bytes",
        [LM_AVRO_STRING] = "string"};
    type = lm_avro_unwrap(type);
    if (lm_text_equal(type->logical, "decimal")) {
        g_autofree char *name =
            g_strdup_printf("decimal(%d, %d)", (int)lm_json_int(type->json, "precision", 0),
                            (int)lm_json_int(type->json, "scale", 0));
        return lm_type_parse(name);
    }
    if (lm_text_equal(type->logical, "uuid"))
        return (struct lm_type){.kind = LM_TYPE_UUID};
    if (type->kind == LM_AVRO_FIXED)
        return (struct lm_type){LM_TYPE_FIXED, (int)type->size, 0};
    enum lm_type_kind kind = 0;
    while (kind < LM_TYPE_OTHER &&
           !(types[kind].name && lm_text_equal(types[kind].name, names[type->kind]) &&
             lm_text_equal(types[kind].logical, type->logical)))
        kind++;
    /* Each kind of timestamp is followed by the same with a zone. */
    return (struct lm_type){.kind =
                                kind + (kind != LM_TYPE_OTHER && type->logical &&
                                        g_str_has_prefix(type->logical, "timestamp") &&
                                        cJSON_IsTrue(lm_json_get(type->json, "adjust-to-utc")))};
}

static cJSON *partition_type(struct lm_type type, GHashTable *defined)
{
    if (!types[type.kind].name)
        return fixed_type(type, defined);
    if (!types[type.kind].logical)
        return cJSON_CreateString(types[type.kind].name);
    cJSON *json = new_type(types[type.kind].name, NULL);
    lm_json_set_string(json, "logicalType", types[type.kind].logical);
    if (type.kind >= LM_TYPE_TIMESTAMP)
        cJSON_AddBoolToObject(json, "adjust-to-utc",
                              type.kind == LM_TYPE_TIMESTAMPTZ ||
                                  type.kind == LM_TYPE_TIMESTAMPTZ_NS);
    return json;
}

enum lm_code lm_manifest_schema(int format_version, const struct lm_spec *spec, cJSON **schema,
                                struct lm_error *err)
{
    g_autoptr(cJSON) partition = new_type("record", "r102");
    g_autoptr(GHashTable) defined = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_partition_field *field = &spec->fields[i];
        if (field->result_type.kind == LM_TYPE_OTHER && field->transform != LM_VOID)
            return lm_fail(err, LM_UNSUPPORTED,
                           "the transform \"%s\" or the column of the partition field %s is not "
                           "supported; write to this table with an engine that knows it",
                           field->transform_text, field->name);
        g_autofree char *name = lm_avro_legal_name(field->name);
        cJSON *added = add_field(partition, field->field_id, name,
                                 partition_type(field->result_type, defined), OPTIONAL);
        if (strcmp(name, field->name) != 0)
            lm_json_set_string(added, "iceberg-field-name", field->name);
    }
    cJSON *file = new_record("r2", file_columns, format_version, g_steal_pointer(&partition));
    *schema = new_record("manifest_entry", entry_columns, format_version, file);
    return LM_OK;
}

cJSON *lm_manifest_list_schema(int format_version)
{
    return new_record("manifest_file", list_columns, format_version,
                      new_record("r508", summary_columns, format_version, NULL));
}

static cJSON *find_field(const cJSON *record, const char *name)
{
    for (cJSON *field = lm_json_get(record, "fields")->child; field; field = field->next) {
        if (lm_text_equal(lm_json_string(field, "name"), name))
            return field;
    }
    return NULL;
}

static bool is_defined(const struct column *columns, const struct lm_avro_field *field)
{
    for (; columns->name; columns++) {
        if (columns->id == field->id || strcmp(columns->name, field->name) == 0)
            return true;
    }
    return false;
}

static void extend(cJSON *record, const struct column *columns, const struct lm_avro_type *source)
{
    source = lm_avro_unwrap(source);
    for (size_t i = 0; source->kind == LM_AVRO_RECORD && i < source->count; i++) {
        const struct lm_avro_field *field = &source->fields[i];
        if (!field->json || is_defined(columns, field) || find_field(record, field->name))
            continue;
        if (field->type->kind == LM_AVRO_UNION || field->type->kind == LM_AVRO_NULL)
            cJSON_AddItemToArray(lm_json_get(record, "fields"), cJSON_Duplicate(field->json, true));
        else
            add_field(record, field->id, field->name,
                      cJSON_Duplicate(lm_json_get(field->json, "type"), true), OPTIONAL);
    }
}

void lm_manifest_schema_extend(cJSON *schema, const struct lm_avro_type *source)
{
    const struct lm_avro_field *file = lm_avro_find(source, 2, "data_file");
    extend(schema, entry_columns, source);
    if (file)
        extend(lm_json_get(find_field(schema, "data_file"), "type"), file_columns, file->type);
}

void lm_manifest_list_schema_extend(cJSON *schema, const struct lm_avro_type *source)
{
    extend(schema, list_columns, source);
}
