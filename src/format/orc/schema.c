#include "format/orc/schema.h"

#include <string.h>

#include "format/orc/protobuf.h"
#include "format/orc/stream.h"
#include "lakemount/base/properties.h"
#include "lakemount/base/text.h"

enum {
    MAX_PRECISION = 38,
    /* Hive 0.11 declared neither precision nor scale. ORC's C++ library reads those at this one. */
    UNDECLARED_SCALE = 6,
};

/* One Type message. */
struct declaration {
    uint64_t kind;
    uint64_t precision;
    uint64_t scale;
    GArray *children; /* of uint64_t */
    GPtrArray *names;
    GHashTable *attributes; /* those of Iceberg */
};

struct parser {
    const struct lm_bytes *messages;
    struct lm_orc_schema *schema;
    size_t next;
    struct lm_error *err;
};

static void clear_declaration(struct declaration *declaration)
{
    g_array_free(declaration->children, TRUE);
    g_ptr_array_free(declaration->names, TRUE);
    g_hash_table_destroy(declaration->attributes);
}

static char *text_of(struct lm_bytes bytes)
{
    return g_utf8_make_valid(bytes.data ? bytes.data : "", (gssize)bytes.length);
}

static bool read_attribute(struct lm_bytes bytes, GHashTable *attributes)
{
    enum {
        KEY = 1,
        VALUE = 2,
        MOST_KEPT = 64
    };
    struct lm_bytes key = {0};
    struct lm_bytes value = {0};
    struct lm_protobuf pair = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&pair)) {
        if (pair.tag == KEY)
            key = pair.bytes;
        else if (pair.tag == VALUE)
            value = pair.bytes;
    }
    g_autofree char *name = text_of(key);
    if (g_str_has_prefix(name, "iceberg.") && g_hash_table_size(attributes) < MOST_KEPT)
        g_hash_table_insert(attributes, g_steal_pointer(&name), text_of(value));
    return !pair.damaged;
}

static bool read_declaration(struct lm_bytes bytes, struct declaration *declaration)
{
    enum {
        KIND = 1,
        SUBTYPES = 2,
        FIELD_NAMES = 3,
        PRECISION = 5,
        SCALE = 6,
        ATTRIBUTES = 7
    };
    struct lm_protobuf type = lm_protobuf_of(bytes);
    while (lm_protobuf_next(&type)) {
        for (uint64_t child; type.tag == SUBTYPES && lm_protobuf_next_repeated(&type, &child);) {
            if (g_array_append_val(declaration->children, child)->len > LM_ORC_MAX_COLUMNS)
                return false;
        }
        if (type.tag == KIND)
            declaration->kind = type.number;
        else if (type.tag == FIELD_NAMES && declaration->names->len <= LM_ORC_MAX_COLUMNS)
            g_ptr_array_add(declaration->names, text_of(type.bytes));
        else if (type.tag == PRECISION)
            declaration->precision = type.number;
        else if (type.tag == SCALE)
            declaration->scale = type.number;
        else if (type.tag == ATTRIBUTES && !read_attribute(type.bytes, declaration->attributes))
            return false;
    }
    return !type.damaged;
}

static bool has_fitting_children(const struct declaration *declaration)
{
    guint count = declaration->children->len;
    switch (declaration->kind) {
    case LM_ORC_STRUCT:
        return count == declaration->names->len;
    case LM_ORC_LIST:
        return count == 1;
    case LM_ORC_MAP:
        return count == 2;
    default:
        return count == 0 || declaration->kind == LM_ORC_UNION ||
               declaration->kind >= LM_ORC_LATER_KIND;
    }
}

static bool attribute_is(const struct declaration *declaration, const char *key, const char *value)
{
    const char *found = lm_properties_get(declaration->attributes, key);
    return found && g_ascii_strcasecmp(found, value) == 0;
}

/* -1 unless the attribute is a number that an int holds. */
static int number_attribute(const struct declaration *declaration, const char *key)
{
    const char *text = lm_properties_get(declaration->attributes, key);
    int64_t number = 0;
    return text && lm_parse_int64(text, &number) && number >= 0 && number <= INT32_MAX ? (int)number
                                                                                       : -1;
}

static struct lm_type decimal_type(const struct declaration *declaration)
{
    if (declaration->precision == 0)
        return (struct lm_type){LM_TYPE_DECIMAL, MAX_PRECISION, UNDECLARED_SCALE};
    if (declaration->precision > MAX_PRECISION || declaration->scale > MAX_PRECISION)
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    return (struct lm_type){LM_TYPE_DECIMAL, (int)declaration->precision, (int)declaration->scale};
}

static struct lm_type binary_type(const struct declaration *declaration)
{
    int length = number_attribute(declaration, "iceberg.length");
    if (attribute_is(declaration, "iceberg.binary-type", "UUID"))
        return (struct lm_type){.kind = LM_TYPE_UUID};
    if (attribute_is(declaration, "iceberg.binary-type", "FIXED") && length >= 0)
        return (struct lm_type){.kind = LM_TYPE_FIXED, .precision = length};
    return (struct lm_type){.kind = LM_TYPE_BINARY};
}

/* ORC stores nanoseconds. Iceberg's writers fill only microseconds, unless they say otherwise. */
static struct lm_type timestamp_type(const struct declaration *declaration)
{
    bool is_nanos = number_attribute(declaration, "iceberg.id") < 0 ||
                    attribute_is(declaration, "iceberg.timestamp-unit", "NANOS");
    if (declaration->kind == LM_ORC_INSTANT)
        return (struct lm_type){.kind = is_nanos ? LM_TYPE_TIMESTAMPTZ_NS : LM_TYPE_TIMESTAMPTZ};
    return (struct lm_type){.kind = is_nanos ? LM_TYPE_TIMESTAMP_NS : LM_TYPE_TIMESTAMP};
}

static struct lm_type type_of(const struct declaration *declaration, enum lm_orc_kind kind)
{
    static const enum lm_type_kind plain[] = {
        [LM_ORC_BOOLEAN] = LM_TYPE_BOOLEAN, [LM_ORC_BYTE] = LM_TYPE_INT,
        [LM_ORC_SHORT] = LM_TYPE_INT,       [LM_ORC_INT] = LM_TYPE_INT,
        [LM_ORC_LONG] = LM_TYPE_LONG,       [LM_ORC_FLOAT] = LM_TYPE_FLOAT,
        [LM_ORC_DOUBLE] = LM_TYPE_DOUBLE,   [LM_ORC_STRING] = LM_TYPE_STRING,
        [LM_ORC_VARCHAR] = LM_TYPE_STRING,  [LM_ORC_CHAR] = LM_TYPE_STRING,
        [LM_ORC_DATE] = LM_TYPE_DATE,       [LM_ORC_LIST] = LM_TYPE_LIST,
        [LM_ORC_MAP] = LM_TYPE_MAP,         [LM_ORC_STRUCT] = LM_TYPE_STRUCT,
        [LM_ORC_UNION] = LM_TYPE_OTHER,     [LM_ORC_LATER_KIND] = LM_TYPE_OTHER,
    };
    if (kind == LM_ORC_DECIMAL)
        return decimal_type(declaration);
    if (kind == LM_ORC_BINARY)
        return binary_type(declaration);
    if (kind == LM_ORC_TIMESTAMP || kind == LM_ORC_INSTANT)
        return timestamp_type(declaration);
    if (kind == LM_ORC_LONG && attribute_is(declaration, "iceberg.long-type", "TIME"))
        return (struct lm_type){.kind = LM_TYPE_TIME};
    if (kind == LM_ORC_STRUCT && attribute_is(declaration, "iceberg.struct-type", "VARIANT"))
        return (struct lm_type){.kind = LM_TYPE_OTHER};
    return (struct lm_type){.kind = plain[kind]};
}

static const char *other_type_name(enum lm_orc_kind kind)
{
    switch (kind) {
    case LM_ORC_UNION:
        return "uniontype";
    case LM_ORC_STRUCT:
        return "variant";
    case LM_ORC_DECIMAL:
        return "decimal of over 38 digits";
    default:
        return "a type of a later ORC version";
    }
}

static struct lm_field *new_field(const struct declaration *declaration, enum lm_orc_kind kind,
                                  const char *name)
{
    int id = number_attribute(declaration, "iceberg.id");
    struct lm_field *field = lm_field_new(id < 0 ? LM_NO_FIELD_ID : id, name,
                                          attribute_is(declaration, "iceberg.required", "true"),
                                          type_of(declaration, kind));
    if (field->type.kind == LM_TYPE_OTHER) {
        field->source = cJSON_CreateObject();
        lm_json_set_string(field->source, "type", other_type_name(kind));
    }
    return field;
}

static const char *child_name(const struct declaration *declaration, guint index)
{
    if (declaration->kind == LM_ORC_STRUCT)
        return declaration->names->pdata[index];
    if (declaration->kind == LM_ORC_MAP)
        return index == 0 ? "key" : "value";
    return "element";
}

/* Parses the next column and those inside it. Its field goes to siblings, unless that is NULL. */
static enum lm_code parse_column(struct parser *parser, const char *name, int depth,
                                 GPtrArray *siblings)
{
    if (depth > LM_ORC_MAX_DEPTH)
        return lm_fail(parser->err, LM_CORRUPT,
                       "the ORC schema is nested past the limit of %d levels", LM_ORC_MAX_DEPTH);
    __attribute__((cleanup(clear_declaration))) struct declaration declaration = {
        .children = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .names = g_ptr_array_new_with_free_func(g_free),
        .attributes = lm_properties_new()};
    if (parser->next == parser->schema->count ||
        !read_declaration(parser->messages[parser->next], &declaration) ||
        !has_fitting_children(&declaration))
        return lm_orc_damaged(parser->err, "a type is missing or malformed");
    struct lm_orc_type *type = &parser->schema->types[parser->next++];
    type->kind = (enum lm_orc_kind)MIN(declaration.kind, LM_ORC_LATER_KIND);
    GPtrArray *children = NULL;
    if (siblings) {
        struct lm_field *field = new_field(&declaration, type->kind, name);
        g_ptr_array_add(siblings, field);
        type->field = field;
        children = lm_type_is_nested(field->type) ? field->children : NULL;
        parser->schema->has_ids |= field->id != LM_NO_FIELD_ID;
    }
    for (guint i = 0; i < declaration.children->len; i++) {
        if (g_array_index(declaration.children, uint64_t, i) != parser->next)
            return lm_orc_damaged(parser->err, "its types are out of order");
        LM_TRY(parse_column(parser, child_name(&declaration, i), depth + 1, children));
    }
    type->after = parser->next;
    return LM_OK;
}

enum lm_code lm_orc_schema_parse(const struct lm_bytes *messages, size_t count,
                                 struct lm_orc_schema *schema, struct lm_error *err)
{
    *schema = (struct lm_orc_schema){.types = g_new0(struct lm_orc_type, count), .count = count};
    struct parser parser = {messages, schema, 0, err};
    g_autoptr(GPtrArray) top = g_ptr_array_new();
    enum lm_code code = parse_column(&parser, "", 0, top);
    schema->root = top->len > 0 ? top->pdata[0] : NULL;
    LM_TRY(code);
    if (schema->root->type.kind != LM_TYPE_STRUCT)
        return lm_fail(err, LM_UNSUPPORTED, "the ORC file holds single values, not rows");
    return lm_field_check_names(schema->root, err);
}

void lm_orc_schema_clear(struct lm_orc_schema *schema)
{
    g_clear_pointer(&schema->root, lm_field_free);
    g_clear_pointer(&schema->types, g_free);
}
