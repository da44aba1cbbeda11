#include "lakemount/format/avro/schema.h"

#include <string.h>

struct parser {
    struct lm_avro_schema *schema;
    GHashTable *named; /* by full and by short name; a type with no weight is still open */
    struct lm_error *err;
};

struct scope {
    const char *space;
    int depth;
};

static enum lm_code parse_type(struct parser *parser, const cJSON *json, struct scope scope,
                               const struct lm_avro_type **parsed);

static void free_type(void *object)
{
    struct lm_avro_type *type = object;
    g_free(type->fields);
    g_free(type->parts);
    g_free(type);
}

static struct lm_avro_type *new_type(struct parser *parser, const cJSON *json,
                                     enum lm_avro_kind kind, size_t count)
{
    struct lm_avro_type *type = g_new0(struct lm_avro_type, 1);
    type->kind = kind;
    type->json = json;
    type->logical = lm_json_string(json, "logicalType");
    type->count = count;
    type->fields = g_new0(struct lm_avro_field, count);
    g_ptr_array_add(parser->schema->types, type);
    return type;
}

static void flatten(struct lm_avro_type *type)
{
    GPtrArray *parts = g_ptr_array_new();
    if (type->kind == LM_AVRO_RECORD) {
        for (size_t i = 0; i < type->count; i++) {
            const struct lm_avro_type *child = type->fields[i].type;
            for (size_t j = 0; j < child->part_count; j++)
                g_ptr_array_add(parts, (void *)child->parts[j]);
        }
    } else if (type->kind != LM_AVRO_NULL && (type->kind != LM_AVRO_FIXED || type->size > 0)) {
        g_ptr_array_add(parts, type);
    }
    type->part_count = parts->len;
    type->parts = (const struct lm_avro_type **)g_ptr_array_free(parts, FALSE);
}

static enum lm_code too_deep(struct parser *parser)
{
    return lm_fail(parser->err, LM_CORRUPT, "it is nested past the limit of %d levels",
                   LM_AVRO_MAX_DEPTH);
}

static enum lm_code finish(struct parser *parser, struct lm_avro_type *type,
                           const struct lm_avro_type **parsed)
{
    type->weight = 1;
    for (size_t i = 0; i < type->count && type->weight <= LM_AVRO_MAX_TYPES; i++) {
        type->weight += type->fields[i].type->weight;
        type->depth = MAX(type->depth, type->fields[i].type->depth + 1);
    }
    if (type->depth > LM_AVRO_MAX_DEPTH)
        return too_deep(parser);
    if (type->weight > LM_AVRO_MAX_TYPES || parser->schema->types->len > LM_AVRO_MAX_TYPES)
        return lm_fail(parser->err, LM_CORRUPT, "it is past the limit of %d types",
                       LM_AVRO_MAX_TYPES);
    flatten(type);
    *parsed = type;
    return LM_OK;
}

/* Parses a member, and stops a wide type as soon as it is too heavy rather than at its end. */
static enum lm_code parse_member(struct parser *parser, const cJSON *json, struct scope scope,
                                 struct lm_avro_field *member, size_t *weight)
{
    LM_TRY(parse_type(parser, json, scope, &member->type));
    *weight += member->type->weight;
    if (*weight > LM_AVRO_MAX_TYPES)
        return lm_fail(parser->err, LM_CORRUPT, "it is past the limit of %d types",
                       LM_AVRO_MAX_TYPES);
    return LM_OK;
}

static char *full_name(const char *space, const char *name)
{
    return strchr(name, '.') || !*space ? g_strdup(name) : g_strconcat(space, ".", name, NULL);
}

/* Gives the namespace of what the type holds. */
static char *declare(struct parser *parser, const cJSON *json, struct scope scope,
                     struct lm_avro_type *type)
{
    enum {
        LONGEST_NAMESPACE = 256
    };
    const char *name = lm_json_string(json, "name");
    const char *space = lm_json_string(json, "namespace");
    char *full = full_name(space ? space : scope.space, name ? name : "");
    const char *dot = strrchr(full, '.');
    char *inner = g_strndup(full, dot ? MIN((size_t)(dot - full), LONGEST_NAMESPACE) : 0);
    if (dot && !g_hash_table_contains(parser->named, dot + 1))
        g_hash_table_insert(parser->named, g_strdup(dot + 1), type);
    g_hash_table_insert(parser->named, full, type);
    return inner;
}

int lm_avro_id(const cJSON *json, const char *key)
{
    const char *text = lm_json_string(json, key);
    int64_t id = text && g_ascii_isdigit(*text) ? g_ascii_strtoll(text, NULL, 10)
                                                : lm_json_int(json, key, LM_AVRO_NO_ID);
    return id >= 0 && id <= INT32_MAX ? (int)id : LM_AVRO_NO_ID;
}

static enum lm_code parse_record(struct parser *parser, const cJSON *json, struct scope scope,
                                 const struct lm_avro_type **parsed)
{
    const cJSON *fields = lm_json_get(json, "fields");
    if (!cJSON_IsArray(fields))
        return lm_fail(parser->err, LM_CORRUPT, "a record has no fields");
    struct lm_avro_type *type =
        new_type(parser, json, LM_AVRO_RECORD, (size_t)cJSON_GetArraySize(fields));
    g_autofree char *space = declare(parser, json, scope, type);
    scope.space = space;
    struct lm_avro_field *field = type->fields;
    size_t weight = 0;
    for (const cJSON *item = fields->child; item; item = item->next, field++) {
        *field = (struct lm_avro_field){lm_json_string(item, "name"), lm_avro_id(item, "field-id"),
                                        NULL, item};
        if (!field->name)
            return lm_fail(parser->err, LM_CORRUPT, "a field has no name");
        LM_TRY(parse_member(parser, lm_json_get(item, "type"), scope, field, &weight));
    }
    return finish(parser, type, parsed);
}

static enum lm_code parse_union(struct parser *parser, const cJSON *json, struct scope scope,
                                const struct lm_avro_type **parsed)
{
    struct lm_avro_type *type =
        new_type(parser, NULL, LM_AVRO_UNION, (size_t)cJSON_GetArraySize(json));
    if (type->count == 0)
        return lm_fail(parser->err, LM_CORRUPT, "a union is empty");
    struct lm_avro_field *branch = type->fields;
    size_t weight = 0;
    for (const cJSON *item = json->child; item; item = item->next, branch++) {
        LM_TRY(parse_member(parser, item, scope, branch, &weight));
        if (branch->type->kind == LM_AVRO_UNION)
            return lm_fail(parser->err, LM_CORRUPT, "a union holds a union");
    }
    return finish(parser, type, parsed);
}

static enum lm_code parse_array(struct parser *parser, const cJSON *json, struct scope scope,
                                const struct lm_avro_type **parsed)
{
    struct lm_avro_type *type = new_type(parser, json, LM_AVRO_ARRAY, 1);
    LM_TRY(parse_type(parser, lm_json_get(json, "items"), scope, &type->fields[0].type));
    return finish(parser, type, parsed);
}

static enum lm_code parse_map(struct parser *parser, const cJSON *json, struct scope scope,
                              const struct lm_avro_type **parsed)
{
    struct lm_avro_type *pair = new_type(parser, NULL, LM_AVRO_RECORD, 2);
    pair->fields[0] = (struct lm_avro_field){.name = "key", .id = LM_AVRO_NO_ID};
    pair->fields[1] = (struct lm_avro_field){.name = "value", .id = LM_AVRO_NO_ID};
    LM_TRY(finish(parser, new_type(parser, NULL, LM_AVRO_STRING, 0), &pair->fields[0].type));
    LM_TRY(parse_type(parser, lm_json_get(json, "values"), scope, &pair->fields[1].type));
    struct lm_avro_type *type = new_type(parser, json, LM_AVRO_ARRAY, 1);
    LM_TRY(finish(parser, pair, &type->fields[0].type));
    return finish(parser, type, parsed);
}

static enum lm_code parse_named_leaf(struct parser *parser, const cJSON *json, struct scope scope,
                                     enum lm_avro_kind kind, const struct lm_avro_type **parsed)
{
    struct lm_avro_type *type = new_type(parser, json, kind, 0);
    int64_t size = kind == LM_AVRO_FIXED ? lm_json_int(json, "size", -1) : 0;
    if (size < 0 || size > UINT16_MAX)
        return lm_fail(parser->err, LM_CORRUPT, "a fixed type has no size within the limit of %d",
                       UINT16_MAX);
    type->size = (size_t)size;
    g_free(declare(parser, json, scope, type));
    return finish(parser, type, parsed);
}

static enum lm_code parse_name(struct parser *parser, const cJSON *json, const char *name,
                               struct scope scope, const struct lm_avro_type **parsed)
{
    static const char *const primitives[] = {"null",  "boolean", "int",   "long",
                                             "float", "double",  "bytes", "string"};
    for (size_t kind = 0; kind < G_N_ELEMENTS(primitives); kind++) {
        if (strcmp(name, primitives[kind]) != 0)
            continue;
        struct lm_avro_type *type = new_type(parser, json, (enum lm_avro_kind)kind, 0);
        return finish(parser, type, parsed);
    }
    g_autofree char *full = full_name(scope.space, name);
    *parsed = g_hash_table_lookup(parser->named, full);
    if (!*parsed)
        *parsed = g_hash_table_lookup(parser->named, name);
    if (!*parsed)
        return lm_fail(parser->err, LM_CORRUPT, "the type \"%s\" is not defined", name);
    if ((*parsed)->weight == 0)
        return lm_fail(parser->err, LM_CORRUPT, "the type \"%s\" is recursive", name);
    return LM_OK;
}

static enum lm_code parse_type(struct parser *parser, const cJSON *json, struct scope scope,
                               const struct lm_avro_type **parsed)
{
    if (scope.depth++ > LM_AVRO_MAX_DEPTH)
        return too_deep(parser);
    if (cJSON_IsString(json))
        return parse_name(parser, NULL, json->valuestring, scope, parsed);
    if (cJSON_IsArray(json))
        return parse_union(parser, json, scope, parsed);
    const cJSON *inner = lm_json_get(json, "type");
    if (!inner)
        return lm_fail(parser->err, LM_CORRUPT, "a type is missing");
    const char *name = cJSON_GetStringValue(inner);
    if (!name)
        return parse_type(parser, inner, scope, parsed);
    if (strcmp(name, "record") == 0)
        return parse_record(parser, json, scope, parsed);
    if (strcmp(name, "array") == 0)
        return parse_array(parser, json, scope, parsed);
    if (strcmp(name, "map") == 0)
        return parse_map(parser, json, scope, parsed);
    if (strcmp(name, "fixed") == 0)
        return parse_named_leaf(parser, json, scope, LM_AVRO_FIXED, parsed);
    if (strcmp(name, "enum") == 0)
        return parse_named_leaf(parser, json, scope, LM_AVRO_INT, parsed);
    return parse_name(parser, json, name, scope, parsed);
}

enum lm_code lm_avro_schema_parse(const char *text, size_t length, struct lm_avro_schema **schema,
                                  struct lm_error *err)
{
    if (length > LM_AVRO_MAX_SCHEMA_BYTES)
        return lm_fail(err, LM_CORRUPT, "the Avro schema is past the limit of %d MiB",
                       LM_AVRO_MAX_SCHEMA_BYTES >> 20);
    struct lm_avro_schema *made = g_new0(struct lm_avro_schema, 1);
    made->types = g_ptr_array_new_with_free_func(free_type);
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct parser parser = {made, named, err};
    if (lm_json_parse(text, length, &made->json, err) != LM_OK ||
        parse_type(&parser, made->json, (struct scope){"", 0}, &made->root) != LM_OK) {
        lm_avro_schema_free(made);
        return lm_error_wrap(err, "bad Avro schema");
    }
    *schema = made;
    return LM_OK;
}

void lm_avro_schema_free(struct lm_avro_schema *schema)
{
    if (!schema)
        return;
    g_ptr_array_free(schema->types, TRUE);
    cJSON_Delete(schema->json);
    g_free(schema);
}

const struct lm_avro_type *lm_avro_unwrap(const struct lm_avro_type *type)
{
    for (size_t i = 0; type->kind == LM_AVRO_UNION && i < type->count; i++) {
        if (type->fields[i].type->kind != LM_AVRO_NULL)
            return type->fields[i].type;
    }
    return type;
}

const struct lm_avro_field *lm_avro_find(const struct lm_avro_type *record, int id,
                                         const char *name)
{
    record = lm_avro_unwrap(record);
    if (record->kind != LM_AVRO_RECORD)
        return NULL;
    for (size_t i = 0; id != LM_AVRO_NO_ID && i < record->count; i++) {
        if (record->fields[i].id == id)
            return &record->fields[i];
    }
    for (size_t i = 0; name && i < record->count; i++) {
        const struct lm_avro_field *field = &record->fields[i];
        if ((id == LM_AVRO_NO_ID || field->id == LM_AVRO_NO_ID) && strcmp(field->name, name) == 0)
            return field;
    }
    return NULL;
}

char *lm_avro_legal_name(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    GString *out = g_string_new(g_ascii_isdigit(*valid) || !*valid ? "_" : "");
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        if (g_ascii_isalnum(*at) || *at == '_')
            g_string_append_c(out, *at);
        else
            g_string_append_printf(out, "_x%X", g_utf8_get_char(at));
    }
    return g_string_free(out, FALSE);
}
