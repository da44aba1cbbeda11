/* Just enough of FlatBuffers for Arrow's Schema.fbs. Position 0 stands for whatever is absent or
 * out of bounds, and everything read from it is 0 too. */
#include "lakemount/format/parquet/arrow_schema.h"

#include <glib.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
    MAX_FIELDS = 100000,
    MAX_PAIRS = 16,
    /* Slots of the tables. */
    MESSAGE_HEADER = 2,
    SCHEMA_FIELDS = 1,
    FIELD_NAME = 0,
    FIELD_TYPE_TAG = 2,
    FIELD_TYPE = 3,
    FIELD_DICTIONARY = 4,
    FIELD_CHILDREN = 5,
    FIELD_METADATA = 6,
    PAIR_KEY = 0,
    PAIR_VALUE = 1,
    DECIMAL_BITS = 2,
    TIMESTAMP_ZONE = 1,
    /* Tags of the union Type. */
    TAG_DECIMAL = 7,
    TAG_TIMESTAMP = 10,
    TAG_FIXED_LIST = 16,
    TAG_DURATION = 18,
    TAG_LIST_VIEW = 25,
    TAG_LARGE_LIST_VIEW = 26,
};

struct buffer {
    const uint8_t *bytes;
    uint64_t length;
    int fields_left; /* offsets can share a subtree, so size alone does not bound the walk */
    lm_arrow_visitor visit;
    void *context;
};

static uint32_t read_unsigned(const struct buffer *buffer, uint64_t at, size_t width)
{
    uint32_t value = 0;
    if (at > 0 && at < buffer->length && width <= buffer->length - at)
        memcpy(&value, buffer->bytes + at, width);
    return GUINT32_FROM_LE(value);
}

static uint64_t follow(const struct buffer *buffer, uint64_t at)
{
    uint32_t offset = read_unsigned(buffer, at, 4);
    return offset && at + offset < buffer->length ? at + offset : 0;
}

static uint64_t slot(const struct buffer *buffer, uint64_t table, unsigned index)
{
    uint64_t layout = table - (uint64_t)(int32_t)read_unsigned(buffer, table, 4);
    unsigned entry = 4 + 2 * index;
    uint32_t offset =
        entry < read_unsigned(buffer, layout, 2) ? read_unsigned(buffer, layout + entry, 2) : 0;
    return offset ? table + offset : 0;
}

static uint64_t member(const struct buffer *buffer, uint64_t table, unsigned index)
{
    return follow(buffer, slot(buffer, table, index));
}

static void copy_string(const struct buffer *buffer, uint64_t string, char *into, size_t size)
{
    size_t length = MIN(read_unsigned(buffer, string, 4), size - 1);
    for (size_t i = 0; i < length; i++)
        into[i] = (char)read_unsigned(buffer, string + 4 + i, 1);
    into[length] = '\0';
}

static void read_type(const struct buffer *buffer, uint64_t table, struct lm_arrow_field *field)
{
    uint32_t tag = read_unsigned(buffer, slot(buffer, table, FIELD_TYPE_TAG), 1);
    uint64_t type = member(buffer, table, FIELD_TYPE);
    if (tag == TAG_TIMESTAMP) {
        field->type = LM_ARROW_TIMESTAMP;
        copy_string(buffer, member(buffer, type, TIMESTAMP_ZONE), field->time_zone,
                    sizeof field->time_zone);
    } else if (tag == TAG_DECIMAL) {
        uint32_t bits = read_unsigned(buffer, slot(buffer, type, DECIMAL_BITS), 4);
        field->type = bits == 0 || bits == 128 ? LM_ARROW_OTHER : LM_ARROW_RARE_DECIMAL;
    } else if (tag == TAG_DURATION) {
        field->type = LM_ARROW_DURATION;
    } else if (tag == TAG_LIST_VIEW || tag == TAG_LARGE_LIST_VIEW) {
        field->type = LM_ARROW_LIST_VIEW;
    } else if (tag == TAG_FIXED_LIST) {
        field->type = LM_ARROW_FIXED_LIST;
    } else if (member(buffer, table, FIELD_DICTIONARY)) {
        field->type = LM_ARROW_CATEGORIES;
    }
}

static void read_extension(const struct buffer *buffer, uint64_t table,
                           struct lm_arrow_field *field)
{
    uint64_t pairs = member(buffer, table, FIELD_METADATA);
    for (uint64_t i = 0; i < MIN(read_unsigned(buffer, pairs, 4), MAX_PAIRS); i++) {
        uint64_t pair = follow(buffer, pairs + 4 + 4 * i);
        char key[32];
        copy_string(buffer, member(buffer, pair, PAIR_KEY), key, sizeof key);
        if (strcmp(key, "ARROW:extension:name") == 0)
            copy_string(buffer, member(buffer, pair, PAIR_VALUE), field->extension,
                        sizeof field->extension);
    }
}

static void visit_fields(struct buffer *buffer, uint64_t vector, int depth)
{
    uint64_t count = depth < MAX_DEPTH ? read_unsigned(buffer, vector, 4) : 0;
    for (uint64_t i = 0; i < count && buffer->fields_left > 0; i++) {
        uint64_t table = follow(buffer, vector + 4 + 4 * i);
        struct lm_arrow_field field = {.type = LM_ARROW_OTHER};
        copy_string(buffer, member(buffer, table, FIELD_NAME), field.name, sizeof field.name);
        read_type(buffer, table, &field);
        read_extension(buffer, table, &field);
        buffer->fields_left--;
        buffer->visit(buffer->context, &field);
        visit_fields(buffer, member(buffer, table, FIELD_CHILDREN), depth + 1);
    }
}

void lm_arrow_schema_visit(const uint8_t *base64, size_t length, lm_arrow_visitor visit,
                           void *context)
{
    if (length == 0)
        return;
    g_autofree uint8_t *bytes = g_malloc(length / 4 * 3 + 3);
    int state = 0;
    unsigned saved = 0;
    struct buffer buffer = {
        bytes, g_base64_decode_step((const char *)base64, length, bytes, &state, &saved),
        MAX_FIELDS, visit, context};
    /* The message follows its length, which since Arrow 0.15 follows a marker. */
    uint64_t start = buffer.length >= 4 && memcmp(bytes, "\xff\xff\xff\xff", 4) == 0 ? 8 : 4;
    uint64_t schema = member(&buffer, follow(&buffer, start), MESSAGE_HEADER);
    visit_fields(&buffer, member(&buffer, schema, SCHEMA_FIELDS), 0);
}
