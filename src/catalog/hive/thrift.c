#include "catalog/hive/thrift.h"

#include <string.h>

#include "lakemount/base/text.h"

enum {
    MAX_BYTES = 64 << 20,
    MAX_VALUES = 2000000,
    MAX_DEPTH = 32,
    VERSION = 0x8001,
    CALL = 1,
    REPLY = 2,
    EXCEPTION = 3,
    SASL_BAD = 3,
    SASL_ERROR = 4,
};

/* 0 for a type whose size varies. */
static size_t width_of(enum lm_wire_type type)
{
    static const uint8_t widths[] = {[LM_WIRE_BOOL] = 1, [LM_WIRE_BYTE] = 1, [LM_WIRE_DOUBLE] = 8,
                                     [LM_WIRE_I16] = 2,  [LM_WIRE_I32] = 4,  [LM_WIRE_I64] = 8};
    return type < G_N_ELEMENTS(widths) ? widths[type] : 0;
}

static void free_item(void *item)
{
    lm_wire_free(item);
}

static lm_wire_value *value_new(enum lm_wire_type type)
{
    lm_wire_value *value = g_new0(lm_wire_value, 1);
    value->type = type;
    if (type >= LM_WIRE_STRUCT)
        value->items = g_ptr_array_new_with_free_func(free_item);
    return value;
}

void lm_wire_free(lm_wire_value *value)
{
    if (!value)
        return;
    g_clear_pointer(&value->items, g_ptr_array_unref);
    g_free(value->text);
    g_free(value);
}

lm_wire_value *lm_wire_new_integer(enum lm_wire_type type, int64_t integer)
{
    lm_wire_value *value = value_new(type);
    value->integer = integer;
    return value;
}

lm_wire_value *lm_wire_new_string(const char *text)
{
    lm_wire_value *value = lm_wire_new_integer(LM_WIRE_STRING, (int64_t)strlen(text));
    value->text = g_strdup(text);
    return value;
}

lm_wire_value *lm_wire_new_struct(void)
{
    return value_new(LM_WIRE_STRUCT);
}

lm_wire_value *lm_wire_new_list(enum lm_wire_type item_type)
{
    lm_wire_value *list = value_new(LM_WIRE_LIST);
    list->item_type = item_type;
    return list;
}

lm_wire_value *lm_wire_new_map(void)
{
    lm_wire_value *map = value_new(LM_WIRE_MAP);
    map->key_type = map->item_type = LM_WIRE_STRING;
    return map;
}

lm_wire_value *lm_wire_append(lm_wire_value *list, lm_wire_value *value)
{
    g_ptr_array_add(list->items, value);
    return value;
}

lm_wire_value *lm_wire_set(lm_wire_value *parent, int id, lm_wire_value *value)
{
    lm_wire_free(lm_wire_take(parent, id, value->type));
    value->id = (int16_t)id;
    return lm_wire_append(parent, value);
}

void lm_wire_set_string(lm_wire_value *parent, int id, const char *text)
{
    lm_wire_set(parent, id, lm_wire_new_string(text));
}

size_t lm_wire_count(const lm_wire_value *list)
{
    return list && list->items ? list->items->len : 0;
}

lm_wire_value *lm_wire_get(const lm_wire_value *parent, int id, enum lm_wire_type type)
{
    for (size_t i = 0; i < lm_wire_count(parent); i++) {
        lm_wire_value *field = parent->items->pdata[i];
        if (field->id == id && field->type == type)
            return field;
    }
    return NULL;
}

lm_wire_value *lm_wire_take(lm_wire_value *parent, int id, enum lm_wire_type type)
{
    lm_wire_value *field = lm_wire_get(parent, id, type);
    guint index;
    if (field && g_ptr_array_find(parent->items, field, &index))
        g_ptr_array_steal_index(parent->items, index);
    return field;
}

const char *lm_wire_string(const lm_wire_value *parent, int id)
{
    const lm_wire_value *field = lm_wire_get(parent, id, LM_WIRE_STRING);
    return field ? field->text : NULL;
}

int64_t lm_wire_integer(const lm_wire_value *parent, int id, enum lm_wire_type type)
{
    const lm_wire_value *field = lm_wire_get(parent, id, type);
    return field ? field->integer : 0;
}

/* The index of key among the map's items, or their count. */
static size_t find_key(const lm_wire_value *map, const char *key)
{
    size_t i = 0;
    while (i < lm_wire_count(map) &&
           !lm_text_equal(((lm_wire_value *)map->items->pdata[i])->text, key))
        i += 2;
    return i;
}

const char *lm_wire_map_get(const lm_wire_value *map, const char *key)
{
    size_t i = find_key(map, key);
    return i + 1 < lm_wire_count(map) ? ((lm_wire_value *)map->items->pdata[i + 1])->text : NULL;
}

void lm_wire_map_set(lm_wire_value *map, const char *key, const char *text)
{
    size_t i = find_key(map, key);
    if (i < lm_wire_count(map))
        g_ptr_array_remove_range(map->items, (guint)i, 2);
    if (!text)
        return;
    lm_wire_append(map, lm_wire_new_string(key));
    lm_wire_append(map, lm_wire_new_string(text));
}

static void write_integer(GString *out, int64_t integer, size_t width)
{
    while (width-- > 0)
        g_string_append_c(out, (char)((uint64_t)integer >> (8 * width)));
}

static void write_value(GString *out, const lm_wire_value *value)
{
    bool is_struct = value->type == LM_WIRE_STRUCT, is_map = value->type == LM_WIRE_MAP;
    size_t count = lm_wire_count(value);
    if (!value->items) {
        write_integer(out, value->integer, value->text ? 4 : width_of(value->type));
        if (value->text)
            g_string_append_len(out, value->text, value->integer);
    } else if (!is_struct) {
        write_integer(out, value->key_type << 8 | value->item_type, is_map ? 2 : 1);
        write_integer(out, (int64_t)(is_map ? count / 2 : count), 4);
    }
    for (size_t i = 0; i < count; i++) {
        const lm_wire_value *item = value->items->pdata[i];
        if (is_struct)
            write_integer(out, item->type << 16 | (uint16_t)item->id, 3);
        write_value(out, item);
    }
    if (is_struct)
        write_integer(out, LM_WIRE_STOP, 1);
}

void lm_wire_write_call(GString *out, const char *method, const lm_wire_value *arguments)
{
    write_integer(out, VERSION, 2);
    write_integer(out, CALL, 2);
    write_integer(out, (int64_t)strlen(method), 4);
    g_string_append(out, method);
    write_integer(out, 0, 4); /* the sequence number: one call is under way at a time */
    write_value(out, arguments);
}

struct reader {
    lm_wire_source source;
    void *context;
    uint64_t bytes;
    size_t values;
};

static enum lm_code count_bytes(struct reader *reader, uint64_t length, struct lm_error *err)
{
    reader->bytes += length;
    if (reader->bytes > MAX_BYTES)
        return lm_fail(err, LM_CORRUPT, "the reply is past the limit of %d MiB", MAX_BYTES >> 20);
    return LM_OK;
}

/* Without sign extension, which writing the same width back does not need. */
static enum lm_code read_integer(struct reader *reader, size_t width, int64_t *integer,
                                 struct lm_error *err)
{
    uint8_t bytes[8];
    LM_TRY(count_bytes(reader, width, err));
    LM_TRY(reader->source(reader->context, bytes, width, err));
    uint64_t bits = 0;
    for (size_t i = 0; i < width; i++)
        bits = bits << 8 | bytes[i];
    *integer = (int64_t)bits;
    return LM_OK;
}

static enum lm_code read_value(struct reader *reader, lm_wire_value *value, int depth,
                               struct lm_error *err);

static enum lm_code read_string(struct reader *reader, lm_wire_value *value, struct lm_error *err)
{
    LM_TRY(read_integer(reader, 4, &value->integer, err));
    LM_TRY(count_bytes(reader, (uint64_t)value->integer, err));
    value->text = g_malloc0((size_t)value->integer + 1);
    return reader->source(reader->context, value->text, (size_t)value->integer, err);
}

static enum lm_code read_fields(struct reader *reader, lm_wire_value *value, int depth,
                                struct lm_error *err)
{
    for (;;) {
        int64_t type, id;
        LM_TRY(read_integer(reader, 1, &type, err));
        if (type == LM_WIRE_STOP)
            return LM_OK;
        LM_TRY(read_integer(reader, 2, &id, err));
        lm_wire_value *field = lm_wire_append(value, value_new((enum lm_wire_type)type));
        field->id = (int16_t)id;
        LM_TRY(read_value(reader, field, depth + 1, err));
    }
}

static enum lm_code read_items(struct reader *reader, lm_wire_value *value, int depth,
                               struct lm_error *err)
{
    bool is_map = value->type == LM_WIRE_MAP;
    int64_t types, count;
    LM_TRY(read_integer(reader, is_map ? 2 : 1, &types, err));
    LM_TRY(read_integer(reader, 4, &count, err));
    value->key_type = (uint8_t)(types >> 8);
    value->item_type = (uint8_t)types;
    for (int64_t i = 0; i < (is_map ? 2 * count : count); i++) {
        enum lm_wire_type type = is_map && i % 2 == 0 ? value->key_type : value->item_type;
        LM_TRY(read_value(reader, lm_wire_append(value, value_new(type)), depth + 1, err));
    }
    return LM_OK;
}

static enum lm_code read_value(struct reader *reader, lm_wire_value *value, int depth,
                               struct lm_error *err)
{
    if (depth > MAX_DEPTH || ++reader->values > MAX_VALUES)
        return lm_fail(err, LM_CORRUPT, "the reply is past the limit of %d values or %d levels",
                       MAX_VALUES, MAX_DEPTH);
    if (width_of(value->type))
        return read_integer(reader, width_of(value->type), &value->integer, err);
    if (value->type == LM_WIRE_STRING)
        return read_string(reader, value, err);
    if (value->type == LM_WIRE_STRUCT)
        return read_fields(reader, value, depth, err);
    if (value->type >= LM_WIRE_MAP && value->type <= LM_WIRE_LIST)
        return read_items(reader, value, depth, err);
    return lm_fail(err, LM_CORRUPT, "the reply has the unknown Thrift type %u", value->type);
}

enum lm_code lm_wire_read_reply(lm_wire_source source, void *context, const char *method,
                                lm_wire_value **result, bool *rejected, struct lm_error *err)
{
    struct reader reader = {.source = source, .context = context};
    int64_t version, kind, sequence;
    LM_TRY(read_integer(&reader, 2, &version, err));
    if (version >> 8 == SASL_BAD || version >> 8 == SASL_ERROR)
        return lm_fail(err, LM_UNSUPPORTED, "it asks for Kerberos (SASL), which is not supported");
    LM_TRY(read_integer(&reader, 2, &kind, err));
    if (version != VERSION || (kind != REPLY && kind != EXCEPTION))
        return lm_fail(err, LM_CORRUPT, "the reply is not in Thrift's binary protocol");
    g_autoptr(lm_wire_value) name = value_new(LM_WIRE_STRING), body = lm_wire_new_struct();
    LM_TRY(read_string(&reader, name, err));
    LM_TRY(read_integer(&reader, 4, &sequence, err));
    if (strcmp(name->text, method) != 0)
        return lm_fail(err, LM_CORRUPT, "the reply is to another call than %s", method);
    LM_TRY(read_value(&reader, body, 0, err));
    *rejected = kind == EXCEPTION;
    *result = g_steal_pointer(&body);
    return LM_OK;
}
