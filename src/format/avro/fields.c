#include "format/avro/fields.h"

#include "lakemount/base/text.h"

enum {
    MAX_PRECISION = 38,
    UUID_BYTES = 16
};

static const struct logical_type {
    const char *name;
    enum lm_avro_kind stored;
    enum lm_type_kind kind;
    int64_t unit;
} logical_types[] = {
    {"date", LM_AVRO_INT, LM_TYPE_DATE, 1},
    {"time-millis", LM_AVRO_INT, LM_TYPE_TIME, 1000},
    {"time-micros", LM_AVRO_LONG, LM_TYPE_TIME, 1},
    {"timestamp-millis", LM_AVRO_LONG, LM_TYPE_TIMESTAMPTZ, 1000},
    {"timestamp-micros", LM_AVRO_LONG, LM_TYPE_TIMESTAMPTZ, 1},
    {"timestamp-nanos", LM_AVRO_LONG, LM_TYPE_TIMESTAMPTZ_NS, 1},
    {"local-timestamp-millis", LM_AVRO_LONG, LM_TYPE_TIMESTAMP, 1000},
    {"local-timestamp-micros", LM_AVRO_LONG, LM_TYPE_TIMESTAMP, 1},
    {"local-timestamp-nanos", LM_AVRO_LONG, LM_TYPE_TIMESTAMP_NS, 1},
};

/* Avro's specification has readers ignore a logical type that they don't know. */
static const struct logical_type *find_logical_type(const struct lm_avro_type *type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(logical_types); i++) {
        if (logical_types[i].stored == type->kind &&
            lm_text_equal(logical_types[i].name, type->logical))
            return &logical_types[i];
    }
    return NULL;
}

int64_t lm_avro_unit(const struct lm_avro_type *type)
{
    const struct logical_type *logical = find_logical_type(type);
    return logical ? logical->unit : 1;
}

const cJSON *lm_avro_symbols(const struct lm_avro_type *type)
{
    const cJSON *symbols = lm_json_get(type->json, "symbols");
    return type->kind == LM_AVRO_INT && cJSON_IsArray(symbols) ? symbols : NULL;
}

/* Iceberg marks a timestamp that has no zone with "adjust-to-utc": false. */
static enum lm_type_kind with_iceberg_zone(enum lm_type_kind kind, const struct lm_avro_type *type)
{
    const cJSON *adjust = lm_json_get(type->json, "adjust-to-utc");
    if (!cJSON_IsFalse(adjust) && !lm_text_equal(cJSON_GetStringValue(adjust), "false"))
        return kind;
    if (kind == LM_TYPE_TIMESTAMPTZ)
        return LM_TYPE_TIMESTAMP;
    return kind == LM_TYPE_TIMESTAMPTZ_NS ? LM_TYPE_TIMESTAMP_NS : kind;
}

static struct lm_type bytes_type(const struct lm_avro_type *type)
{
    if (lm_text_equal(type->logical, "decimal")) {
        int64_t precision = lm_json_int(type->json, "precision", 0);
        int64_t scale = lm_json_int(type->json, "scale", 0);
        if (precision < 1 || precision > MAX_PRECISION || scale < 0 || scale > MAX_PRECISION)
            return (struct lm_type){.kind = LM_TYPE_OTHER};
        return (struct lm_type){LM_TYPE_DECIMAL, (int)precision, (int)scale};
    }
    if (type->kind == LM_AVRO_BYTES)
        return (struct lm_type){.kind = LM_TYPE_BINARY};
    if (lm_text_equal(type->logical, "uuid") && type->size == UUID_BYTES)
        return (struct lm_type){.kind = LM_TYPE_UUID};
    return (struct lm_type){.kind = LM_TYPE_FIXED, .precision = (int)type->size};
}

/* Avro's own maps have string keys. Iceberg writes the others as arrays of pairs. */
static bool is_map(const struct lm_avro_type *array)
{
    const struct lm_avro_type *item = array->fields[0].type;
    return item->kind == LM_AVRO_RECORD && item->count == 2 &&
           (!item->json || lm_text_equal(array->logical, "map"));
}

static struct lm_type type_of(const struct lm_avro_type *type)
{
    static const enum lm_type_kind plain[] = {
        [LM_AVRO_NULL] = LM_TYPE_OTHER,    [LM_AVRO_BOOLEAN] = LM_TYPE_BOOLEAN,
        [LM_AVRO_INT] = LM_TYPE_INT,       [LM_AVRO_LONG] = LM_TYPE_LONG,
        [LM_AVRO_FLOAT] = LM_TYPE_FLOAT,   [LM_AVRO_DOUBLE] = LM_TYPE_DOUBLE,
        [LM_AVRO_STRING] = LM_TYPE_STRING, [LM_AVRO_RECORD] = LM_TYPE_STRUCT,
        [LM_AVRO_ARRAY] = LM_TYPE_LIST,    [LM_AVRO_UNION] = LM_TYPE_OTHER,
    };
    const struct logical_type *logical = find_logical_type(type);
    if (lm_avro_symbols(type))
        return (struct lm_type){.kind = LM_TYPE_STRING};
    if (logical)
        return (struct lm_type){.kind = with_iceberg_zone(logical->kind, type)};
    if (type->kind == LM_AVRO_BYTES || type->kind == LM_AVRO_FIXED)
        return bytes_type(type);
    if (type->kind == LM_AVRO_ARRAY && is_map(type))
        return (struct lm_type){.kind = LM_TYPE_MAP};
    if (type->kind == LM_AVRO_RECORD && lm_text_equal(type->logical, "variant"))
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    return (struct lm_type){.kind = plain[type->kind]};
}

static size_t count_value_branches(const struct lm_avro_type *type)
{
    if (type->kind != LM_AVRO_UNION)
        return type->kind != LM_AVRO_NULL;
    size_t count = 0;
    for (size_t i = 0; i < type->count; i++)
        count += type->fields[i].type->kind != LM_AVRO_NULL;
    return count;
}

static const char *other_type_name(const struct lm_avro_type *declared)
{
    size_t branches = count_value_branches(declared);
    if (branches != 1)
        return branches == 0 ? "unknown" : "union";
    return lm_avro_unwrap(declared)->kind == LM_AVRO_RECORD ? "variant"
                                                            : "decimal of over 38 digits";
}

static void add_children(struct lm_field *field, const struct lm_avro_type *type);

static void add_child(struct lm_field *parent, int id, const char *name,
                      const struct lm_avro_type *declared)
{
    const struct lm_avro_type *type = lm_avro_unwrap(declared);
    size_t branches = count_value_branches(declared);
    bool required = branches == (declared->kind == LM_AVRO_UNION ? declared->count : 1);
    struct lm_field *field =
        lm_field_new(id == LM_AVRO_NO_ID ? LM_NO_FIELD_ID : id, name, required,
                     branches == 1 ? type_of(type) : (struct lm_type){.kind = LM_TYPE_OTHER});
    g_ptr_array_add(parent->children, field);
    if (field->type.kind == LM_TYPE_OTHER) {
        field->source = cJSON_CreateObject();
        lm_json_set_string(field->source, "type", other_type_name(declared));
    }
    add_children(field, type);
}

static void add_children(struct lm_field *field, const struct lm_avro_type *type)
{
    for (size_t i = 0; field->type.kind == LM_TYPE_STRUCT && i < type->count; i++) {
        /* Iceberg escapes a name that Avro forbids, and keeps the real one beside it. */
        const struct lm_avro_field *member = &type->fields[i];
        const char *real_name = lm_json_string(member->json, "iceberg-field-name");
        add_child(field, member->id, real_name ? real_name : member->name, member->type);
    }
    if (field->type.kind == LM_TYPE_LIST)
        add_child(field, lm_avro_id(type->json, "element-id"), "element", type->fields[0].type);
    if (field->type.kind == LM_TYPE_MAP) {
        const struct lm_avro_type *pair = type->fields[0].type;
        add_child(field, pair->json ? pair->fields[0].id : lm_avro_id(type->json, "key-id"), "key",
                  pair->fields[0].type);
        add_child(field, pair->json ? pair->fields[1].id : lm_avro_id(type->json, "value-id"),
                  "value", pair->fields[1].type);
    }
}

struct lm_field *lm_avro_columns(const struct lm_avro_type *record)
{
    struct lm_field *root =
        lm_field_new(LM_NO_FIELD_ID, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    add_children(root, lm_avro_unwrap(record));
    return root;
}
