#include "lakemount/format/avro/decode.h"

#include <string.h>

static const struct lm_avro_type null_type = {.kind = LM_AVRO_NULL};

void lm_avro_fail(struct lm_avro_cursor *cursor, const char *fault)
{
    if (!cursor->fault)
        cursor->fault = fault;
    cursor->at = cursor->end;
}

static size_t remaining(const struct lm_avro_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline int64_t read_long(struct lm_avro_cursor *cursor)
{
    uint64_t zigzag = 0;
    const uint8_t *at = cursor->at;
    for (unsigned shift = 0; shift < 64 && at < cursor->end; shift += 7) {
        uint8_t byte = *at++;
        zigzag |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            cursor->at = at;
            return (int64_t)(zigzag >> 1) ^ -(int64_t)(zigzag & 1);
        }
    }
    lm_avro_fail(cursor, at == cursor->end ? "the data ends early" : "a number is too long");
    return 0;
}

int64_t lm_avro_read_long(struct lm_avro_cursor *cursor)
{
    return read_long(cursor);
}

/* Gives how many bytes it passed. */
static inline size_t advance(struct lm_avro_cursor *cursor, uint64_t length)
{
    if (length > remaining(cursor)) {
        lm_avro_fail(cursor, "a length runs past the end of the data");
        return 0;
    }
    cursor->at += length;
    return (size_t)length;
}

const uint8_t *lm_avro_read_bytes(struct lm_avro_cursor *cursor, size_t *length)
{
    *length = advance(cursor, (uint64_t)read_long(cursor));
    return cursor->at - *length;
}

const uint8_t *lm_avro_read_fixed(struct lm_avro_cursor *cursor, uint64_t length)
{
    const uint8_t *start = cursor->at;
    advance(cursor, length);
    return cursor->fault ? NULL : start;
}

const struct lm_avro_type *lm_avro_read_branch(struct lm_avro_cursor *cursor,
                                               const struct lm_avro_type *type)
{
    uint64_t index = (uint64_t)read_long(cursor);
    if (index < type->count && !cursor->fault)
        return type->fields[index].type;
    lm_avro_fail(cursor, "a union has no such branch");
    return &null_type;
}

/* Each item is taken to need a byte, so that items of no width can't make work out of nothing. */
int64_t lm_avro_read_item_count(struct lm_avro_cursor *cursor)
{
    int64_t count = read_long(cursor);
    uint64_t magnitude = count < 0 ? -(uint64_t)count : (uint64_t)count;
    if (count < 0)
        read_long(cursor);
    if (magnitude > remaining(cursor))
        lm_avro_fail(cursor, "an array declares more items than the data can hold");
    return cursor->fault ? 0 : (int64_t)magnitude;
}

static void skip_compound(struct lm_avro_cursor *cursor, const struct lm_avro_type *part);

static inline void skip(struct lm_avro_cursor *cursor, const struct lm_avro_type *type)
{
    for (size_t i = 0; i < type->part_count; i++) {
        const struct lm_avro_type *part = type->parts[i];
        if (part->kind == LM_AVRO_INT || part->kind == LM_AVRO_LONG)
            read_long(cursor);
        else if (part->kind == LM_AVRO_BYTES || part->kind == LM_AVRO_STRING)
            advance(cursor, (uint64_t)read_long(cursor));
        else
            skip_compound(cursor, part);
    }
}

/* Skips up to count items of a number and a short value, and gives how many are left for the
 * general way. Column statistics have this shape, and are most of a manifest. */
static int64_t skip_short_pairs(struct lm_avro_cursor *cursor, const struct lm_avro_type *item,
                                int64_t count)
{
    enum {
        LONGEST_PAIR = 2 + 1 + 63
    };
    if (item->part_count != 2 || item->parts[0]->kind != LM_AVRO_INT)
        return count;
    bool has_bytes = item->parts[1]->kind == LM_AVRO_BYTES;
    if (!has_bytes && item->parts[1]->kind != LM_AVRO_LONG)
        return count;
    const uint8_t *at = cursor->at;
    for (; count > 0 && cursor->end - at >= LONGEST_PAIR; count--) {
        const uint8_t *value = at + 1;
        if (at[0] >= 0x80 && *value++ >= 0x80)
            break;
        uint64_t word;
        memcpy(&word, value, sizeof word);
        uint64_t last_bytes = ~GUINT64_FROM_LE(word) & UINT64_C(0x8080808080808080);
        if (has_bytes ? (*value & 0x81) != 0 : last_bytes == 0)
            break;
        at = value + 1 + (has_bytes ? *value / 2 : __builtin_ctzll(last_bytes) / 8);
    }
    cursor->at = at;
    return count;
}

static void skip_array(struct lm_avro_cursor *cursor, const struct lm_avro_type *item)
{
    for (int64_t count; (count = lm_avro_read_item_count(cursor)) > 0;) {
        count = skip_short_pairs(cursor, item, count);
        for (; count > 0 && item->part_count > 0 && !cursor->fault; count--)
            skip(cursor, item);
    }
}

static void skip_compound(struct lm_avro_cursor *cursor, const struct lm_avro_type *part)
{
    switch (part->kind) {
    case LM_AVRO_UNION:
        skip(cursor, lm_avro_read_branch(cursor, part));
        break;
    case LM_AVRO_ARRAY:
        skip_array(cursor, part->fields[0].type);
        break;
    case LM_AVRO_BOOLEAN:
        advance(cursor, 1);
        break;
    case LM_AVRO_FLOAT:
        advance(cursor, sizeof(float));
        break;
    case LM_AVRO_DOUBLE:
        advance(cursor, sizeof(double));
        break;
    default:
        advance(cursor, part->size);
    }
}

void lm_avro_skip(struct lm_avro_cursor *cursor, const struct lm_avro_type *type)
{
    skip(cursor, type);
}

static inline double real_of(const uint8_t *bytes, size_t length)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, length);
    bits = GUINT64_FROM_LE(bits);
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double real;
    } wide = {bits};
    return length == sizeof(float) ? narrow.real : wide.real;
}

double lm_avro_read_real(struct lm_avro_cursor *cursor, enum lm_avro_kind kind)
{
    const uint8_t *start = cursor->at;
    if (kind == LM_AVRO_FLOAT)
        return advance(cursor, sizeof(float)) ? real_of(start, sizeof(float)) : 0;
    return advance(cursor, sizeof(double)) ? real_of(start, sizeof(double)) : 0;
}

void lm_avro_read(struct lm_avro_cursor *cursor, const struct lm_avro_type *type,
                  struct lm_avro_value *value)
{
    if (type->kind == LM_AVRO_UNION)
        type = lm_avro_read_branch(cursor, type);
    *value = (struct lm_avro_value){.kind = type->kind, .type = type};
    if (lm_avro_is_integer(value)) {
        value->integer = read_long(cursor);
    } else if (type->kind == LM_AVRO_BYTES || type->kind == LM_AVRO_STRING) {
        value->bytes = lm_avro_read_bytes(cursor, &value->length);
    } else if (type->kind != LM_AVRO_NULL) {
        value->bytes = cursor->at;
        skip(cursor, type);
        value->length = (size_t)(cursor->at - value->bytes);
    }
    if (cursor->fault)
        *value = (struct lm_avro_value){0};
    else if (type->kind == LM_AVRO_BOOLEAN)
        value->integer = value->bytes[0] != 0;
    else if (type->kind == LM_AVRO_FLOAT || type->kind == LM_AVRO_DOUBLE)
        value->real = real_of(value->bytes, value->length);
}

bool lm_avro_is_integer(const struct lm_avro_value *value)
{
    return value->kind == LM_AVRO_INT || value->kind == LM_AVRO_LONG;
}

bool lm_avro_is_bytes(const struct lm_avro_value *value)
{
    return value->kind == LM_AVRO_BYTES || value->kind == LM_AVRO_STRING ||
           value->kind == LM_AVRO_FIXED;
}

bool lm_avro_is_text(const struct lm_avro_value *value)
{
    return lm_avro_is_bytes(value) &&
           g_utf8_validate_len((const char *)value->bytes, value->length, NULL);
}

int64_t lm_avro_integer(const struct lm_avro_value *value, int64_t fallback)
{
    return lm_avro_is_integer(value) ? value->integer : fallback;
}

struct lm_avro_members lm_avro_members(const struct lm_avro_value *container)
{
    if (container->kind != LM_AVRO_RECORD && container->kind != LM_AVRO_ARRAY)
        return (struct lm_avro_members){.type = &null_type};
    return (struct lm_avro_members){
        .cursor = {container->bytes, container->bytes + container->length, NULL},
        .type = container->type,
        .left = container->kind == LM_AVRO_RECORD ? (int64_t)container->type->count : 0};
}

bool lm_avro_members_next(struct lm_avro_members *members, struct lm_avro_value *member)
{
    bool is_array = members->type->kind == LM_AVRO_ARRAY;
    if (is_array && members->left == 0)
        members->left = lm_avro_read_item_count(&members->cursor);
    if (members->left == 0)
        return false;
    members->field =
        &members->type->fields[is_array ? 0 : members->type->count - (size_t)members->left];
    members->left--;
    lm_avro_read(&members->cursor, members->field->type, member);
    return !members->cursor.fault;
}

struct lm_avro_value lm_avro_member(const struct lm_avro_value *record, int id, const char *name)
{
    const struct lm_avro_field *field =
        record->kind == LM_AVRO_RECORD ? lm_avro_find(record->type, id, name) : NULL;
    struct lm_avro_members members = lm_avro_members(record);
    for (struct lm_avro_value member; field && lm_avro_members_next(&members, &member);) {
        if (members.field == field)
            return member;
    }
    return (struct lm_avro_value){0};
}

struct step {
    enum {
        SKIP,
        READ,
        ENTER /* a record, whose steps follow unless it is null */
    } action;
    const struct lm_avro_type *type;
    size_t operand; /* READ: the index of the value. ENTER: the number of its steps. */
};

struct lm_avro_plan {
    GArray *steps;
    const struct lm_avro_field **fields;
    size_t count;
};

static bool holds_wanted(const struct lm_avro_wanted *wanted, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++) {
        if (wanted[i].within == index + 1)
            return true;
    }
    return false;
}

static void compile(struct lm_avro_plan *plan, const struct lm_avro_type *type,
                    const struct lm_avro_wanted *wanted, size_t within)
{
    const struct lm_avro_type *record = lm_avro_unwrap(type);
    struct step entry = {record->kind == LM_AVRO_RECORD ? ENTER : SKIP, type, 0};
    g_array_append_val(plan->steps, entry);
    if (entry.action == SKIP)
        return;
    guint first = plan->steps->len;
    for (size_t i = 0; i < plan->count; i++) {
        if (wanted[i].within != within)
            continue;
        plan->fields[i] = lm_avro_find(record, wanted[i].id, wanted[i].name);
        if (!plan->fields[i])
            plan->fields[i] = lm_avro_find(record, wanted[i].id, wanted[i].other_name);
    }
    for (const struct lm_avro_field *field = record->fields,
                                    *end = field ? field + record->count : NULL;
         field != end; field++) {
        size_t index = 0;
        while (index < plan->count &&
               (plan->fields[index] != field || wanted[index].within != within))
            index++;
        struct step step = {index < plan->count ? READ : SKIP, field->type, index};
        if (step.action == READ && holds_wanted(wanted, plan->count, index))
            compile(plan, field->type, wanted, index + 1);
        else if (step.action == READ || field->type->part_count > 0)
            g_array_append_val(plan->steps, step);
    }
    g_array_index(plan->steps, struct step, first - 1).operand = plan->steps->len - first;
}

struct lm_avro_plan *lm_avro_plan_new(const struct lm_avro_type *record,
                                      const struct lm_avro_wanted *wanted, size_t count)
{
    struct lm_avro_plan *plan = g_new0(struct lm_avro_plan, 1);
    plan->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
    plan->fields = g_new0(const struct lm_avro_field *, count);
    plan->count = count;
    compile(plan, record, wanted, 0);
    return plan;
}

void lm_avro_plan_free(struct lm_avro_plan *plan)
{
    if (!plan)
        return;
    g_array_free(plan->steps, TRUE);
    g_free(plan->fields);
    g_free(plan);
}

const struct lm_avro_field *lm_avro_plan_field(const struct lm_avro_plan *plan, size_t index)
{
    return plan->fields[index];
}

void lm_avro_plan_read(const struct lm_avro_plan *plan, struct lm_avro_cursor *cursor,
                       struct lm_avro_value *values)
{
    if (plan->count > 0)
        memset(values, 0, plan->count * sizeof *values);
    for (size_t i = 0; i < plan->steps->len; i++) {
        const struct step *step = &g_array_index(plan->steps, struct step, i);
        if (step->action == SKIP) {
            skip(cursor, step->type);
        } else if (step->action == READ) {
            lm_avro_read(cursor, step->type, &values[step->operand]);
        } else if (step->type->kind == LM_AVRO_UNION) {
            const struct lm_avro_type *branch = lm_avro_read_branch(cursor, step->type);
            if (branch != lm_avro_unwrap(step->type)) {
                skip(cursor, branch);
                i += step->operand;
            }
        }
    }
}
