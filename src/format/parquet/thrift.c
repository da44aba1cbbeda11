#include "lakemount/format/parquet/thrift.h"

enum {
    MAX_DEPTH = 32,
    LONG_LIST = 15,
    MAX_ID_STEP = 15
};

static bool require(struct lm_thrift *in, bool condition)
{
    if (!condition) {
        in->failed = true;
        in->at = in->end;
    }
    return !in->failed;
}

static const uint8_t *take(struct lm_thrift *in, uint64_t length)
{
    if (!require(in, length <= (uint64_t)(in->end - in->at)))
        return NULL;
    in->at += length;
    return in->at - length;
}

static uint8_t read_byte(struct lm_thrift *in)
{
    const uint8_t *byte = take(in, 1);
    return byte ? *byte : 0;
}

uint64_t lm_thrift_varint(struct lm_thrift *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; require(in, shift < 64); shift += 7) {
        uint8_t byte = read_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return 0;
}

static int64_t read_zigzag(struct lm_thrift *in)
{
    uint64_t value = lm_thrift_varint(in);
    return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

/* In a container a boolean takes a byte; in a struct it is part of the field's header. */
static struct lm_thrift_field element_of_type(int type)
{
    return (struct lm_thrift_field){
        .type = type == LM_THRIFT_TRUE || type == LM_THRIFT_FALSE ? LM_THRIFT_BYTE : type};
}

bool lm_thrift_next(struct lm_thrift *in, struct lm_thrift_field *field)
{
    uint8_t header = read_byte(in);
    field->type = header & 0x0f;
    if (field->type == LM_THRIFT_STOP)
        return false;
    int64_t id = header >> 4 ? field->id + (header >> 4) : read_zigzag(in);
    field->id = (int16_t)id;
    return require(in, field->id == id);
}

bool lm_thrift_bool(struct lm_thrift *in, struct lm_thrift_field field)
{
    return require(in, field.type == LM_THRIFT_TRUE || field.type == LM_THRIFT_FALSE) &&
           field.type == LM_THRIFT_TRUE;
}

int64_t lm_thrift_int(struct lm_thrift *in, struct lm_thrift_field field)
{
    if (!require(in, field.type >= LM_THRIFT_BYTE && field.type <= LM_THRIFT_I64))
        return 0;
    return field.type == LM_THRIFT_BYTE ? (int8_t)read_byte(in) : read_zigzag(in);
}

int32_t lm_thrift_int32(struct lm_thrift *in, struct lm_thrift_field field)
{
    int64_t value = lm_thrift_int(in, field);
    return require(in, value >= INT32_MIN && value <= INT32_MAX) ? (int32_t)value : 0;
}

struct lm_thrift_bytes lm_thrift_binary(struct lm_thrift *in, struct lm_thrift_field field)
{
    require(in, field.type == LM_THRIFT_BINARY);
    uint64_t length = lm_thrift_varint(in);
    const uint8_t *start = take(in, length);
    return (struct lm_thrift_bytes){start, start ? length : 0};
}

static size_t bounded_count(struct lm_thrift *in, uint64_t count)
{
    return require(in, count <= (uint64_t)(in->end - in->at)) ? count : 0;
}

size_t lm_thrift_list(struct lm_thrift *in, struct lm_thrift_field field,
                      struct lm_thrift_field *element)
{
    require(in, field.type == LM_THRIFT_LIST || field.type == LM_THRIFT_SET);
    uint8_t header = read_byte(in);
    *element = element_of_type(header & 0x0f);
    return bounded_count(in,
                         header >> 4 == LONG_LIST ? lm_thrift_varint(in) : (uint64_t)header >> 4);
}

struct lm_thrift_field lm_thrift_struct(struct lm_thrift *in, struct lm_thrift_field field)
{
    require(in, field.type == LM_THRIFT_STRUCT);
    return (struct lm_thrift_field){0};
}

static void skip_value(struct lm_thrift *in, struct lm_thrift_field field, int depth);

static void skip_map(struct lm_thrift *in, int depth)
{
    size_t count = bounded_count(in, lm_thrift_varint(in));
    uint8_t types = count ? read_byte(in) : 0;
    for (; count > 0 && !in->failed; count--) {
        skip_value(in, element_of_type(types >> 4), depth);
        skip_value(in, element_of_type(types & 0x0f), depth);
    }
}

static void skip_value(struct lm_thrift *in, struct lm_thrift_field field, int depth)
{
    struct lm_thrift_field inner = {0};
    if (!require(in, depth < MAX_DEPTH))
        return;
    switch (field.type) {
    case LM_THRIFT_TRUE:
    case LM_THRIFT_FALSE:
        break;
    case LM_THRIFT_DOUBLE:
    case LM_THRIFT_UUID:
        take(in, field.type == LM_THRIFT_UUID ? 16 : 8);
        break;
    case LM_THRIFT_BINARY:
        lm_thrift_binary(in, field);
        break;
    case LM_THRIFT_LIST:
    case LM_THRIFT_SET:
        for (size_t left = lm_thrift_list(in, field, &inner); left > 0 && !in->failed; left--)
            skip_value(in, inner, depth + 1);
        break;
    case LM_THRIFT_MAP:
        skip_map(in, depth + 1);
        break;
    case LM_THRIFT_STRUCT:
        while (lm_thrift_next(in, &inner))
            skip_value(in, inner, depth + 1);
        break;
    default:
        lm_thrift_int(in, field);
    }
}

void lm_thrift_skip(struct lm_thrift *in, struct lm_thrift_field field)
{
    skip_value(in, field, 0);
}

void lm_thrift_put_varint(GString *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

static void put_zigzag(GString *out, int64_t value)
{
    lm_thrift_put_varint(out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

static void put_header(struct lm_thrift_writer *to, int id, enum lm_thrift_type type)
{
    if (id == 0)
        return;
    int step = id - to->last_id <= MAX_ID_STEP ? id - to->last_id : 0;
    g_string_append_c(to->out, (char)(step << 4 | (int)type));
    if (step == 0)
        put_zigzag(to->out, id);
    to->last_id = id;
}

void lm_thrift_put_bool(struct lm_thrift_writer *to, int id, bool value)
{
    put_header(to, id, value ? LM_THRIFT_TRUE : LM_THRIFT_FALSE);
}

void lm_thrift_put_i32(struct lm_thrift_writer *to, int id, int32_t value)
{
    put_header(to, id, LM_THRIFT_I32);
    put_zigzag(to->out, value);
}

void lm_thrift_put_i64(struct lm_thrift_writer *to, int id, int64_t value)
{
    put_header(to, id, LM_THRIFT_I64);
    put_zigzag(to->out, value);
}

void lm_thrift_put_binary(struct lm_thrift_writer *to, int id, const void *bytes, size_t length)
{
    put_header(to, id, LM_THRIFT_BINARY);
    lm_thrift_put_varint(to->out, length);
    g_string_append_len(to->out, bytes, (gssize)length);
}

void lm_thrift_put_list(struct lm_thrift_writer *to, int id, enum lm_thrift_type element,
                        size_t count)
{
    put_header(to, id, LM_THRIFT_LIST);
    g_string_append_c(to->out, (char)(MIN(count, LONG_LIST) << 4 | element));
    if (count >= LONG_LIST)
        lm_thrift_put_varint(to->out, count);
}

struct lm_thrift_writer lm_thrift_put_struct(struct lm_thrift_writer *to, int id)
{
    put_header(to, id, LM_THRIFT_STRUCT);
    return (struct lm_thrift_writer){.out = to->out};
}

void lm_thrift_end_struct(const struct lm_thrift_writer *to)
{
    g_string_append_c(to->out, LM_THRIFT_STOP);
}
