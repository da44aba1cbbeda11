#include "lakemount/format/avro/writer.h"

#include <string.h>

#include "lakemount/base/random.h"
#include "lakemount/format/compress.h"

enum {
    STEP_BYTES = 20,     /* the most that one call to Avro C adds, less any bytes it is given */
    BLOCK_BYTES = 64000, /* as in Java */
    MAX_ITEMS = 1000000  /* in the arrays of one record */
};

struct lm_avro_writer {
    struct lm_avro_schema *schema;
    avro_value_iface_t *class;
    avro_value_t record;
    avro_writer_t encoder;
    const char *fault; /* of the record being built */
    size_t items;
    size_t room; /* enough for its encoding, known without a second pass */

    uint8_t sync[16];
    GString *header; /* its encoded entries */
    int64_t header_count;
    GString *blocks;
    GString *block; /* not yet compressed */
    int64_t block_count;
};

static avro_schema_t encoding_of(const struct lm_avro_type *type);

static avro_schema_t encoding_of_members(const struct lm_avro_type *type)
{
    avro_schema_t made =
        type->kind == LM_AVRO_UNION ? avro_schema_union() : avro_schema_record("r", NULL);
    for (size_t i = 0; i < type->count; i++) {
        char name[32];
        g_snprintf(name, sizeof name, "f%zu", i);
        avro_schema_t member = encoding_of(type->fields[i].type);
        if (type->kind == LM_AVRO_UNION)
            avro_schema_union_append(made, member);
        else
            avro_schema_record_field_append(made, name, member);
        avro_schema_decref(member);
    }
    return made;
}

/* Avro C's parser refuses some valid schemas, so it gets one that only encodes alike. */
static avro_schema_t encoding_of(const struct lm_avro_type *type)
{
    switch (type->part_count == 0 ? LM_AVRO_NULL : type->kind) {
    case LM_AVRO_NULL:
        return avro_schema_null();
    case LM_AVRO_BOOLEAN:
        return avro_schema_boolean();
    case LM_AVRO_INT:
    case LM_AVRO_LONG:
        return avro_schema_long();
    case LM_AVRO_FLOAT:
        return avro_schema_float();
    case LM_AVRO_DOUBLE:
        return avro_schema_double();
    case LM_AVRO_BYTES:
    case LM_AVRO_STRING:
        return avro_schema_bytes();
    case LM_AVRO_FIXED:
        return avro_schema_fixed("f", (int64_t)type->size);
    case LM_AVRO_ARRAY: {
        avro_schema_t item = encoding_of(type->fields[0].type);
        avro_schema_t array = avro_schema_array(item);
        avro_schema_decref(item);
        return array;
    }
    default:
        return encoding_of_members(type);
    }
}

static void append_long(GString *out, int64_t value)
{
    uint64_t zigzag = ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
    for (; zigzag >= 0x80; zigzag >>= 7)
        g_string_append_c(out, (char)(zigzag | 0x80));
    g_string_append_c(out, (char)zigzag);
}

static void append_bytes(GString *out, const char *bytes, size_t length)
{
    append_long(out, (int64_t)length);
    g_string_append_len(out, bytes, (gssize)length);
}

enum lm_code lm_avro_writer_new(const char *schema_text, struct lm_avro_writer **writer,
                                struct lm_error *err)
{
    g_autoptr(lm_avro_writer) made = g_new0(struct lm_avro_writer, 1);
    made->header = g_string_new(NULL);
    made->blocks = g_string_new(NULL);
    made->block = g_string_new(NULL);
    LM_TRY(lm_avro_schema_parse(schema_text, strlen(schema_text), &made->schema, err));
    avro_schema_t encoding = encoding_of(made->schema->root);
    made->class = avro_generic_class_from_schema(encoding);
    avro_schema_decref(encoding);
    made->encoder = avro_writer_memory(NULL, 0);
    if (!made->class || !made->encoder || avro_generic_value_new(made->class, &made->record) != 0)
        return lm_fail(err, LM_IO, "cannot prepare an Avro encoder");
    lm_random_bytes(made->sync, sizeof made->sync);
    lm_avro_writer_header(made, "avro.schema", schema_text);
    lm_avro_writer_header(made, "avro.codec", "deflate");
    *writer = g_steal_pointer(&made);
    return LM_OK;
}

void lm_avro_writer_free(struct lm_avro_writer *writer)
{
    if (!writer)
        return;
    if (writer->record.self)
        avro_value_decref(&writer->record);
    if (writer->class)
        avro_value_iface_decref(writer->class);
    if (writer->encoder)
        avro_writer_free(writer->encoder);
    lm_avro_schema_free(writer->schema);
    g_string_free(writer->header, TRUE);
    g_string_free(writer->blocks, TRUE);
    g_string_free(writer->block, TRUE);
    g_free(writer);
}

void lm_avro_writer_header(struct lm_avro_writer *writer, const char *key, const char *value)
{
    append_bytes(writer->header, key, strlen(key));
    append_bytes(writer->header, value, strlen(value));
    writer->header_count++;
}

static struct lm_avro_slot misfit(struct lm_avro_slot slot, const char *fault)
{
    if (!slot.writer->fault)
        slot.writer->fault = fault;
    return (struct lm_avro_slot){.writer = slot.writer};
}

static struct lm_avro_slot checked(struct lm_avro_slot slot, int status)
{
    slot.writer->room += STEP_BYTES + (slot.type ? slot.type->size : 0);
    return status == 0 ? slot : misfit(slot, "the encoder refused a value");
}

static struct lm_avro_slot field_at(struct lm_avro_slot record, size_t index)
{
    struct lm_avro_slot field = {.writer = record.writer, .type = record.type->fields[index].type};
    if (field.type->part_count == 0)
        return field;
    int status = avro_value_get_by_index(&record.value, index, &field.value, NULL);
    return checked(field, status);
}

static struct lm_avro_slot select_branch(struct lm_avro_slot slot, size_t index);

/* Avro C's own reset leaves unions with any branch or none, and bytes that it can't write. */
static void make_blank(struct lm_avro_slot slot)
{
    if (!slot.type || slot.type->part_count == 0)
        return;
    if (slot.type->kind == LM_AVRO_RECORD) {
        for (size_t i = 0; i < slot.type->count; i++)
            make_blank(field_at(slot, i));
    } else if (slot.type->kind == LM_AVRO_UNION) {
        size_t index = slot.type->count - 1;
        while (index > 0 && slot.type->fields[index].type->kind != LM_AVRO_NULL)
            index--;
        make_blank(select_branch(slot, index));
    } else if (slot.type->kind == LM_AVRO_BYTES || slot.type->kind == LM_AVRO_STRING) {
        lm_avro_set_bytes(slot, "", 0);
    } else {
        checked(slot, avro_value_reset(&slot.value));
    }
}

static struct lm_avro_slot select_branch(struct lm_avro_slot slot, size_t index)
{
    struct lm_avro_slot branch = {.writer = slot.writer, .type = slot.type->fields[index].type};
    int before = -1;
    avro_value_get_discriminant(&slot.value, &before);
    int status = avro_value_set_branch(&slot.value, (int)index, &branch.value);
    branch = checked(branch, status);
    if (before != (int)index)
        make_blank(branch);
    return branch;
}

#define KIND(name) (1U << LM_AVRO_##name)

/* The slot itself, or the first branch of it, that is of one of kinds. */
static struct lm_avro_slot present(struct lm_avro_slot slot, unsigned kinds)
{
    if (slot.type && (kinds & 1U << slot.type->kind))
        return slot;
    for (size_t i = 0; slot.type && slot.type->kind == LM_AVRO_UNION && i < slot.type->count; i++) {
        if (kinds & 1U << slot.type->fields[i].type->kind)
            return select_branch(slot, i);
    }
    return misfit(slot, "a value has the wrong type");
}

struct lm_avro_slot lm_avro_begin(struct lm_avro_writer *writer)
{
    writer->fault = NULL;
    writer->items = 0;
    writer->room = 0;
    struct lm_avro_slot record = {writer, writer->schema->root, writer->record};
    make_blank(record);
    return record;
}

struct lm_avro_slot lm_avro_slot_at(struct lm_avro_slot record, size_t index)
{
    record = present(record, KIND(RECORD));
    return record.type && index < record.type->count ? field_at(record, index)
                                                     : misfit(record, "a field is missing");
}

struct lm_avro_slot lm_avro_slot(struct lm_avro_slot record, const char *name)
{
    record = present(record, KIND(RECORD));
    const struct lm_avro_field *field =
        record.type ? lm_avro_find(record.type, LM_AVRO_NO_ID, name) : NULL;
    return field ? field_at(record, (size_t)(field - record.type->fields))
                 : misfit(record, "a field is missing");
}

struct lm_avro_slot lm_avro_slot_append(struct lm_avro_slot array)
{
    array = present(array, KIND(ARRAY));
    if (!array.type || ++array.writer->items > MAX_ITEMS)
        return misfit(array, "its arrays are past the limit of 1000000 items");
    struct lm_avro_slot item = {.writer = array.writer, .type = array.type->fields[0].type};
    int status = avro_value_append(&array.value, &item.value, NULL);
    item = checked(item, status);
    make_blank(item);
    return item;
}

void lm_avro_set_integer(struct lm_avro_slot slot, int64_t integer)
{
    slot = present(slot, KIND(BOOLEAN) | KIND(INT) | KIND(LONG));
    if (!slot.type)
        return;
    if (slot.type->kind == LM_AVRO_BOOLEAN)
        checked(slot, avro_value_set_boolean(&slot.value, integer != 0));
    else if (slot.type->kind == LM_AVRO_INT && (integer < INT32_MIN || integer > INT32_MAX))
        misfit(slot, "a number does not fit 32 bits");
    else
        checked(slot, avro_value_set_long(&slot.value, integer));
}

void lm_avro_set_real(struct lm_avro_slot slot, double real)
{
    slot = present(slot, KIND(FLOAT) | KIND(DOUBLE));
    if (slot.type && slot.type->kind == LM_AVRO_FLOAT)
        checked(slot, avro_value_set_float(&slot.value, (float)real));
    else if (slot.type)
        checked(slot, avro_value_set_double(&slot.value, real));
}

void lm_avro_set_bytes(struct lm_avro_slot slot, const void *bytes, size_t length)
{
    slot = present(slot, KIND(BYTES) | KIND(STRING) | KIND(FIXED));
    void *start = (void *)(length > 0 ? bytes : "");
    if (!slot.type)
        return;
    slot.writer->room += length;
    if (slot.type->kind != LM_AVRO_FIXED)
        checked(slot, avro_value_set_bytes(&slot.value, start, length));
    else if (length != slot.type->size)
        misfit(slot, "a fixed value has the wrong length");
    else if (length > 0)
        checked(slot, avro_value_set_fixed(&slot.value, start, length));
}

void lm_avro_set_empty(struct lm_avro_slot array)
{
    make_blank(present(array, KIND(ARRAY)));
}

void lm_avro_set_text(struct lm_avro_slot slot, const char *text)
{
    lm_avro_set_bytes(slot, text, strlen(text));
}

static void copy_members(struct lm_avro_slot slot, const struct lm_avro_value *value,
                         const struct lm_avro_field *except)
{
    slot = present(slot, 1U << value->kind);
    struct lm_avro_members members = lm_avro_members(value);
    for (struct lm_avro_value member;
         !slot.writer->fault && lm_avro_members_next(&members, &member);) {
        if (value->kind == LM_AVRO_ARRAY) {
            lm_avro_set_copy(lm_avro_slot_append(slot), &member, except);
            continue;
        }
        if (member.kind == LM_AVRO_NULL || members.field == except)
            continue;
        const struct lm_avro_field *field =
            lm_avro_find(slot.type, members.field->id, members.field->name);
        if (field && lm_avro_find(value->type, field->id, field->name) != members.field)
            misfit(slot, "two fields have the same id or name");
        else if (field)
            lm_avro_set_copy(field_at(slot, (size_t)(field - slot.type->fields)), &member, except);
    }
}

void lm_avro_set_null(struct lm_avro_slot slot)
{
    make_blank(slot);
}

void lm_avro_set_copy(struct lm_avro_slot slot, const struct lm_avro_value *value,
                      const struct lm_avro_field *except)
{
    if (value->kind == LM_AVRO_NULL)
        return;
    /* A union may have several branches of a family, so prefer the value's own kind. */
    for (size_t i = 0; slot.type && slot.type->kind == LM_AVRO_UNION && i < slot.type->count; i++) {
        if (slot.type->fields[i].type->kind == value->kind)
            slot = select_branch(slot, i);
    }
    if (value->kind == LM_AVRO_RECORD || value->kind == LM_AVRO_ARRAY)
        copy_members(slot, value, except);
    else if (value->kind == LM_AVRO_FLOAT || value->kind == LM_AVRO_DOUBLE)
        lm_avro_set_real(slot, value->real);
    else if (lm_avro_is_bytes(value))
        lm_avro_set_bytes(slot, value->bytes, value->length);
    else
        lm_avro_set_integer(slot, value->integer);
}

static void end_block(struct lm_avro_writer *writer)
{
    if (writer->block_count == 0)
        return;
    g_autoptr(GString) compressed = g_string_new(NULL);
    lm_deflate(writer->block->str, writer->block->len, compressed);
    append_long(writer->blocks, writer->block_count);
    append_bytes(writer->blocks, compressed->str, compressed->len);
    g_string_append_len(writer->blocks, (const char *)writer->sync, sizeof writer->sync);
    g_string_truncate(writer->block, 0);
    writer->block_count = 0;
}

enum lm_code lm_avro_append(struct lm_avro_writer *writer, struct lm_error *err)
{
    if (writer->fault)
        return lm_fail(err, LM_CORRUPT, "cannot encode an Avro record: %s", writer->fault);
    size_t start = writer->block->len;
    g_string_set_size(writer->block, start + writer->room);
    avro_writer_memory_set_dest(writer->encoder, writer->block->str + start, (int64_t)writer->room);
    int status = avro_value_write(writer->encoder, &writer->record);
    g_string_truncate(writer->block,
                      start + (status == 0 ? (size_t)avro_writer_tell(writer->encoder) : 0));
    if (status != 0)
        return lm_fail(err, LM_CORRUPT, "cannot encode an Avro record");
    writer->block_count++;
    if (writer->block->len >= BLOCK_BYTES)
        end_block(writer);
    return LM_OK;
}

GString *lm_avro_finish(struct lm_avro_writer *writer)
{
    end_block(writer);
    GString *file = g_string_new("Obj\1");
    append_long(file, writer->header_count);
    g_string_append_len(file, writer->header->str, (gssize)writer->header->len);
    append_long(file, 0);
    g_string_append_len(file, (const char *)writer->sync, sizeof writer->sync);
    return g_string_append_len(file, writer->blocks->str, (gssize)writer->blocks->len);
}
