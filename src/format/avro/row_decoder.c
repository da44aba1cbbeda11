#include "format/avro/row_decoder.h"

#include "format/avro/container.h"
#include "format/avro/fields.h"
#include "lakemount/base/clock.h"

/* How to read one stored column, at any depth. */
struct node {
    const struct lm_avro_type *declared; /* perhaps a union with null */
    const struct lm_avro_type *type;     /* that of its values */
    const char *name;
    bool is_wanted;
    struct node *children; /* one for each stored child, if it is wanted */
    size_t child_count;
    size_t width; /* the memory of a row, apart from its bytes and elements */
    int64_t unit;
    bool drops_nanos;
    GPtrArray *symbols;
};

struct lm_avro_row_decoder {
    struct node root;
    size_t row_memory;
    GString *path; /* of the column in which decoding failed */
};

static const char row_too_large[] = "a row is too large"; /* told from other faults by address */

static void clear_node(struct node *node)
{
    for (size_t i = 0; i < node->child_count; i++)
        clear_node(&node->children[i]);
    g_free(node->children);
    g_clear_pointer(&node->symbols, g_ptr_array_unref);
}

static void prepend_name(GString *path, const char *name)
{
    if (path->len > 0)
        g_string_prepend_c(path, '.');
    g_string_prepend(path, name);
}

static const struct lm_avro_type *child_type(const struct lm_avro_type *type,
                                             const struct lm_field *stored, size_t index)
{
    return (stored->type.kind == LM_TYPE_MAP ? type->fields[0].type : type)->fields[index].type;
}

static void plan_primitive(struct node *node, const struct lm_field *stored,
                           const struct lm_field *wanted)
{
    node->width = wanted->type.kind == LM_TYPE_DECIMAL ? sizeof(__int128) : sizeof(int64_t);
    node->unit = lm_avro_unit(node->type);
    node->drops_nanos = stored->type.kind != wanted->type.kind;
    const cJSON *symbols = lm_avro_symbols(node->type);
    if (!symbols)
        return;
    node->symbols = g_ptr_array_new();
    for (const cJSON *symbol = symbols->child; cJSON_IsString(symbol); symbol = symbol->next)
        g_ptr_array_add(node->symbols, symbol->valuestring);
}

/* Gives the type of a wanted column that we can't read, and puts its name in path; else NULL. */
static const char *plan(struct node *node, const struct lm_field *stored,
                        const struct lm_field *wanted, GString *path)
{
    const char *other = lm_json_string(stored->source, "type");
    if (stored->type.kind == LM_TYPE_OTHER && strcmp(other, "unknown") != 0)
        return other;
    node->is_wanted = true;
    node->type = lm_avro_unwrap(node->declared);
    plan_primitive(node, stored, wanted);
    node->child_count = stored->children->len;
    node->children = g_new0(struct node, node->child_count);
    for (size_t i = 0, taken = 0; i < node->child_count; i++) {
        const struct lm_field *field = lm_field_at(stored, i);
        const struct lm_field *next =
            taken < wanted->children->len ? lm_field_at(wanted, taken) : NULL;
        struct node *child = &node->children[i];
        *child = (struct node){.declared = child_type(node->type, stored, i), .name = field->name};
        if (!next || next->id != field->id || strcmp(next->name, field->name) != 0)
            continue;
        taken++;
        other = plan(child, field, next, path);
        if (other) {
            prepend_name(path, child->name);
            return other;
        }
        if (stored->type.kind == LM_TYPE_STRUCT)
            node->width += child->width;
    }
    return NULL;
}

enum lm_code lm_avro_row_decoder_new(const struct lm_avro_type *record,
                                     const struct lm_field *stored, const struct lm_field *wanted,
                                     struct lm_avro_row_decoder **decoder, struct lm_error *err)
{
    struct lm_avro_row_decoder *made = g_new(struct lm_avro_row_decoder, 1);
    *made = (struct lm_avro_row_decoder){.root.declared = record, .path = g_string_new("")};
    const char *refused = plan(&made->root, stored, wanted, made->path);
    if (refused) {
        lm_fail(err, LM_UNSUPPORTED, "column \"%s\": its Avro type can't be shown: %s",
                made->path->str, refused);
        lm_avro_row_decoder_free(made);
        return err->code;
    }
    *decoder = made;
    return LM_OK;
}

void lm_avro_row_decoder_free(struct lm_avro_row_decoder *decoder)
{
    if (!decoder)
        return;
    clear_node(&decoder->root);
    g_string_free(decoder->path, TRUE);
    g_free(decoder);
}

static bool charge(struct lm_avro_row_decoder *decoder, struct lm_avro_cursor *cursor, size_t bytes)
{
    decoder->row_memory += bytes;
    if (decoder->row_memory > LM_ROW_MAX_BYTES)
        lm_avro_fail(cursor, row_too_large);
    return !cursor->fault;
}

static int64_t read_integer(const struct node *node, struct lm_avro_cursor *cursor)
{
    int64_t value = lm_avro_read_long(cursor);
    if ((node->type->kind == LM_AVRO_INT && value != (int32_t)value) ||
        __builtin_mul_overflow(value, node->unit, &value))
        lm_avro_fail(cursor, "a value does not fit its type");
    return node->drops_nanos ? lm_floor_div(value, 1000) : value;
}

static bool read_boolean(struct lm_avro_cursor *cursor)
{
    const uint8_t *byte = lm_avro_read_fixed(cursor, 1);
    if (byte && *byte > 1)
        lm_avro_fail(cursor, "a boolean is neither 0 nor 1");
    return byte && *byte;
}

/* Empty at a fault. */
static struct lm_bytes read_bytes(const struct node *node, struct lm_avro_cursor *cursor)
{
    if (node->symbols) {
        uint64_t index = (uint64_t)lm_avro_read_long(cursor);
        if (index < node->symbols->len)
            return (struct lm_bytes){node->symbols->pdata[index],
                                     strlen(node->symbols->pdata[index])};
        lm_avro_fail(cursor, "an enum has no such symbol");
        return (struct lm_bytes){0};
    }
    uint64_t length =
        node->type->kind == LM_AVRO_FIXED ? node->type->size : (uint64_t)lm_avro_read_long(cursor);
    const uint8_t *bytes = lm_avro_read_fixed(cursor, length);
    return (struct lm_bytes){bytes, bytes ? length : 0};
}

/* Big-endian two's complement, of any length. */
static __int128 read_decimal(const struct node *node, struct lm_avro_cursor *cursor)
{
    struct lm_bytes stored = read_bytes(node, cursor);
    const uint8_t *bytes = stored.data;
    __int128 value = stored.length > 0 && bytes[0] >= 0x80 ? -1 : 0;
    for (size_t i = 0; i < stored.length; i++) {
        __int128 next = (__int128)((unsigned __int128)value << 8 | bytes[i]);
        if (next >> 8 != value)
            lm_avro_fail(cursor, "a value does not fit its type");
        value = next;
    }
    return value;
}

static void read_value(struct lm_avro_row_decoder *decoder, const struct node *node,
                       struct lm_avro_cursor *cursor, struct lm_vector *vector);

/* Reads one value of each of a node's children. */
static void read_children(struct lm_avro_row_decoder *decoder, const struct node *node,
                          struct lm_avro_cursor *cursor, struct lm_vector *vector)
{
    struct lm_vector **next = vector->children;
    for (size_t i = 0; i < node->child_count; i++) {
        const struct node *child = &node->children[i];
        if (child->is_wanted)
            read_value(decoder, child, cursor, *next++);
        else
            lm_avro_skip(cursor, child->declared);
        if (cursor->fault) {
            prepend_name(decoder->path, child->name);
            return;
        }
    }
}

static void read_items(struct lm_avro_row_decoder *decoder, const struct node *node,
                       struct lm_avro_cursor *cursor, struct lm_vector *vector)
{
    size_t width = 0;
    for (size_t i = 0; i < node->child_count; i++)
        width += node->children[i].width;
    for (int64_t count; (count = lm_avro_read_item_count(cursor)) > 0;) {
        charge(decoder, cursor, (size_t)count * width);
        for (; count > 0 && !cursor->fault; count--)
            read_children(decoder, node, cursor, vector);
    }
}

static void read_value(struct lm_avro_row_decoder *decoder, const struct node *node,
                       struct lm_avro_cursor *cursor, struct lm_vector *vector)
{
    const struct lm_avro_type *type = node->declared;
    if (type->kind == LM_AVRO_UNION)
        type = lm_avro_read_branch(cursor, type);
    if (type->kind == LM_AVRO_NULL) {
        lm_vector_append_null(vector);
    } else if (lm_type_has_bytes(vector->type)) {
        struct lm_bytes bytes = read_bytes(node, cursor);
        if (charge(decoder, cursor, bytes.length))
            lm_vector_append_bytes(vector, bytes.data, bytes.length);
    } else if (type->kind == LM_AVRO_INT || type->kind == LM_AVRO_LONG) {
        lm_vector_append_integer(vector, read_integer(node, cursor));
    } else if (type->kind == LM_AVRO_FLOAT || type->kind == LM_AVRO_DOUBLE) {
        lm_vector_append_real(vector, lm_avro_read_real(cursor, type->kind));
    } else if (type->kind == LM_AVRO_BOOLEAN) {
        lm_vector_append_integer(vector, read_boolean(cursor));
    } else if (vector->type.kind == LM_TYPE_DECIMAL) {
        lm_vector_append_decimal(vector, read_decimal(node, cursor));
    } else {
        (type->kind == LM_AVRO_RECORD ? read_children : read_items)(decoder, node, cursor, vector);
        lm_vector_append_nested(vector);
    }
}

static enum lm_code describe_fault(const struct lm_avro_row_decoder *decoder, const char *fault,
                                   struct lm_error *err)
{
    if (fault == row_too_large)
        lm_fail(err, LM_CORRUPT, "a row is past the limit of %d MiB", LM_ROW_MAX_BYTES >> 20);
    else
        lm_avro_damaged(err, fault);
    return decoder->path->len > 0 ? lm_error_wrap(err, "column \"%s\"", decoder->path->str)
                                  : err->code;
}

enum lm_code lm_avro_decode_row(struct lm_avro_row_decoder *decoder, struct lm_avro_cursor *cursor,
                                struct lm_vector *batch, size_t *memory, struct lm_error *err)
{
    const struct node *root = &decoder->root;
    decoder->row_memory = root->width;
    if (root->declared != root->type && lm_avro_read_branch(cursor, root->declared) != root->type)
        return lm_avro_damaged(err, "a row is not a record");
    read_children(decoder, root, cursor, batch);
    if (cursor->fault)
        return describe_fault(decoder, cursor->fault, err);
    lm_vector_add_row(batch);
    *memory += decoder->row_memory;
    return LM_OK;
}
