#include "lakemount/iceberg/schema.h"

#include <string.h>

#include "lakemount/base/text.h"

/* How JSON spells the children of lists and maps. */
static const struct member {
    enum lm_type_kind parent;
    const char *name;
    const char *id_key;
    const char *required_key; /* NULL if it is always required */
} members[] = {
    {LM_TYPE_LIST, "element", "element-id", "element-required"},
    {LM_TYPE_MAP, "key", "key-id", NULL},
    {LM_TYPE_MAP, "value", "value-id", "value-required"},
};

struct lm_schema *lm_schema_new(int id)
{
    struct lm_schema *schema = g_new0(struct lm_schema, 1);
    schema->id = id;
    schema->root = lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    return schema;
}

struct lm_schema *lm_schema_copy(const struct lm_schema *schema)
{
    struct lm_schema *copy = g_new0(struct lm_schema, 1);
    *copy = (struct lm_schema){schema->id, lm_field_copy(schema->root),
                               cJSON_Duplicate(schema->identifier_field_ids, true)};
    return copy;
}

void lm_schema_free(struct lm_schema *schema)
{
    if (!schema)
        return;
    lm_field_free(schema->root);
    cJSON_Delete(schema->identifier_field_ids);
    g_free(schema);
}

struct parser {
    size_t fields;
    int depth;
    struct lm_error *err;
};

static enum lm_code parse_type(struct parser *parser, const cJSON *json, struct lm_field *field);

static enum lm_code add_child(struct parser *parser, struct lm_field *parent, int64_t id,
                              const char *name, bool required, const cJSON *type)
{
    if (!name || !type || id < 0 || id > INT32_MAX)
        return lm_fail(parser->err, LM_CORRUPT, "a schema field lacks its id, name or type");
    if (++parser->fields > LM_SCHEMA_MAX_FIELDS)
        return lm_fail(parser->err, LM_CORRUPT, "a schema is past the limit of %d fields",
                       LM_SCHEMA_MAX_FIELDS);
    if (++parser->depth > LM_SCHEMA_MAX_DEPTH)
        return lm_fail(parser->err, LM_CORRUPT, "a schema is nested past the limit of %d levels",
                       LM_SCHEMA_MAX_DEPTH);
    struct lm_field *child = lm_field_new((int)id, name, required, (struct lm_type){0});
    g_ptr_array_add(parent->children, child);
    LM_TRY(parse_type(parser, type, child));
    parser->depth--;
    return LM_OK;
}

/* Keeps what the field's own members can't give back. Most fields have nothing of the kind. */
static void keep_source(struct lm_field *field, const cJSON *json)
{
    static const char *const modelled[] = {"id", "name", "required", "type", NULL};
    for (const cJSON *item = json->child; item; item = item->next) {
        if (g_strv_contains(modelled, item->string))
            continue;
        if (!field->source)
            field->source = cJSON_CreateObject();
        cJSON_AddItemToObject(field->source, item->string, cJSON_Duplicate(item, true));
    }
}

static enum lm_code parse_struct(struct parser *parser, const cJSON *json, struct lm_field *field)
{
    const cJSON *fields = lm_json_get(json, "fields");
    if (!cJSON_IsArray(fields))
        return lm_fail(parser->err, LM_CORRUPT, "a schema's struct has no fields");
    for (const cJSON *item = fields->child; item; item = item->next) {
        LM_TRY(add_child(parser, field, lm_json_int(item, "id", -1), lm_json_string(item, "name"),
                         cJSON_IsTrue(lm_json_get(item, "required")), lm_json_get(item, "type")));
        keep_source(field->children->pdata[field->children->len - 1], item);
    }
    return LM_OK;
}

static struct lm_type type_of(const cJSON *json)
{
    if (cJSON_IsString(json))
        return lm_type_parse(json->valuestring);
    const char *name = lm_json_string(json, "type");
    if (lm_text_equal(name, "struct"))
        return (struct lm_type){.kind = LM_TYPE_STRUCT};
    if (lm_text_equal(name, "list"))
        return (struct lm_type){.kind = LM_TYPE_LIST};
    return (struct lm_type){.kind = lm_text_equal(name, "map") ? LM_TYPE_MAP : LM_TYPE_OTHER};
}

static enum lm_code parse_type(struct parser *parser, const cJSON *json, struct lm_field *field)
{
    field->type = type_of(json);
    if (field->type.kind == LM_TYPE_STRUCT)
        return parse_struct(parser, json, field);
    if (field->type.kind == LM_TYPE_OTHER) {
        field->source = cJSON_CreateObject();
        lm_json_set(field->source, "type", cJSON_Duplicate(json, true));
    }
    for (const struct member *member = members; member < members + G_N_ELEMENTS(members);
         member++) {
        if (member->parent != field->type.kind)
            continue;
        bool required =
            !member->required_key || cJSON_IsTrue(lm_json_get(json, member->required_key));
        LM_TRY(add_child(parser, field, lm_json_int(json, member->id_key, -1), member->name,
                         required, lm_json_get(json, member->name)));
    }
    return LM_OK;
}

enum lm_code lm_schema_parse(const cJSON *json, struct lm_schema **schema, struct lm_error *err)
{
    int64_t id = lm_json_int(json, "schema-id", 0);
    struct lm_schema *made = lm_schema_new((int)CLAMP(id, 0, INT32_MAX));
    struct parser parser = {.err = err};
    if (parse_struct(&parser, json, made->root) != LM_OK) {
        lm_schema_free(made);
        return err->code;
    }
    made->identifier_field_ids = cJSON_Duplicate(lm_json_get(json, "identifier-field-ids"), true);
    *schema = made;
    return LM_OK;
}

static cJSON *type_to_json(const struct lm_field *field);

static void add_fields(cJSON *json, const struct lm_field *parent)
{
    cJSON *fields = cJSON_AddArrayToObject(json, "fields");
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        cJSON *item = lm_json_append_object(fields);
        lm_json_set_int(item, "id", field->id);
        lm_json_set_string(item, "name", field->name);
        cJSON_AddBoolToObject(item, "required", field->required);
        lm_json_set(item, "type", type_to_json(field));
        for (const cJSON *kept = field->source ? field->source->child : NULL; kept;
             kept = kept->next) {
            if (!cJSON_GetObjectItemCaseSensitive(item, kept->string))
                cJSON_AddItemToObject(item, kept->string, cJSON_Duplicate(kept, true));
        }
    }
}

static cJSON *type_to_json(const struct lm_field *field)
{
    const cJSON *recorded = lm_json_get(field->source, "type");
    if (field->type.kind == LM_TYPE_OTHER && recorded)
        return cJSON_Duplicate(recorded, true);
    g_autofree char *name = lm_type_name(field->type);
    if (field->type.kind < LM_TYPE_STRUCT || field->type.kind == LM_TYPE_OTHER)
        return cJSON_CreateString(name);
    cJSON *json = cJSON_CreateObject();
    lm_json_set_string(json, "type", name);
    if (field->type.kind == LM_TYPE_STRUCT)
        add_fields(json, field);
    for (const struct member *member = members; member < members + G_N_ELEMENTS(members);
         member++) {
        const struct lm_field *child =
            member->parent == field->type.kind ? lm_field_child(field, member->name) : NULL;
        if (!child)
            continue;
        lm_json_set_int(json, member->id_key, child->id);
        lm_json_set(json, member->name, type_to_json(child));
        if (member->required_key)
            cJSON_AddBoolToObject(json, member->required_key, child->required);
    }
    return json;
}

cJSON *lm_schema_to_json(const struct lm_schema *schema)
{
    cJSON *json = cJSON_CreateObject();
    lm_json_set_string(json, "type", "struct");
    lm_json_set_int(json, "schema-id", schema->id);
    if (schema->identifier_field_ids)
        lm_json_set(json, "identifier-field-ids",
                    cJSON_Duplicate(schema->identifier_field_ids, true));
    add_fields(json, schema->root);
    return json;
}

static const struct lm_field *find_below(const struct lm_field *parent, int id)
{
    for (guint i = 0; i < parent->children->len; i++) {
        const struct lm_field *child = parent->children->pdata[i];
        const struct lm_field *found = child->id == id ? child : find_below(child, id);
        if (found)
            return found;
    }
    return NULL;
}

const struct lm_field *lm_schema_find(const struct lm_schema *schema, int field_id)
{
    return find_below(schema->root, field_id);
}

static int highest_id(const struct lm_field *field)
{
    int highest = field->id;
    for (guint i = 0; i < field->children->len; i++) {
        int below = highest_id(field->children->pdata[i]);
        highest = MAX(highest, below);
    }
    return highest;
}

int lm_schema_highest_id(const struct lm_schema *schema)
{
    return highest_id(schema->root);
}
