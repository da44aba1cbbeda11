/* Avro's binary encoding, read within bounds. Values point into the bytes that were decoded. */
#pragma once

#include "lakemount/format/avro/schema.h"

/* The first fault is kept and ends the input, so callers check once, after reading. */
struct lm_avro_cursor {
    const uint8_t *at;
    const uint8_t *end;
    const char *fault;
};

/* A union gives its branch. Null and absent values are all zeros. */
struct lm_avro_value {
    enum lm_avro_kind kind;
    const struct lm_avro_type *type;
    int64_t integer; /* a boolean, int or long */
    double real;
    const uint8_t *bytes; /* not terminated; a record's or an array's encoding */
    size_t length;
};

int64_t lm_avro_read_long(struct lm_avro_cursor *cursor);
const uint8_t *lm_avro_read_bytes(struct lm_avro_cursor *cursor, size_t *length);
const uint8_t *lm_avro_read_fixed(struct lm_avro_cursor *cursor, uint64_t length); /* or NULL */
double lm_avro_read_real(struct lm_avro_cursor *cursor, enum lm_avro_kind kind);
const struct lm_avro_type *lm_avro_read_branch(struct lm_avro_cursor *cursor,
                                               const struct lm_avro_type *type);
/* The number of items in an array's next block; 0 at its end. */
int64_t lm_avro_read_item_count(struct lm_avro_cursor *cursor);
void lm_avro_skip(struct lm_avro_cursor *cursor, const struct lm_avro_type *type);
void lm_avro_fail(struct lm_avro_cursor *cursor, const char *fault);
void lm_avro_read(struct lm_avro_cursor *cursor, const struct lm_avro_type *type,
                  struct lm_avro_value *value);

bool lm_avro_is_integer(const struct lm_avro_value *value);
bool lm_avro_is_bytes(const struct lm_avro_value *value); /* a string, bytes or a fixed */
/* Whether value is a string or bytes that is UTF-8 with no NUL. */
bool lm_avro_is_text(const struct lm_avro_value *value);
int64_t lm_avro_integer(const struct lm_avro_value *value, int64_t fallback);

/* Walks the fields of a record or the items of an array; any other value has none. */
struct lm_avro_members {
    struct lm_avro_cursor cursor;
    const struct lm_avro_type *type;
    int64_t left;
    const struct lm_avro_field *field; /* that of the member just given */
};

struct lm_avro_members lm_avro_members(const struct lm_avro_value *container);
bool lm_avro_members_next(struct lm_avro_members *members, struct lm_avro_value *member);
/* The field of record that lm_avro_find names. */
struct lm_avro_value lm_avro_member(const struct lm_avro_value *record, int id, const char *name);

/* A field to decode, found as lm_avro_find does. */
struct lm_avro_wanted {
    int id;
    const char *name;
    const char *other_name; /* may be NULL */
    size_t within; /* 0 at the top; else 1 + the index of the wanted record that holds it */
};

/* Decodes the wanted fields of a record, and skips the rest. It borrows from the schema. */
struct lm_avro_plan;

struct lm_avro_plan *lm_avro_plan_new(const struct lm_avro_type *record,
                                      const struct lm_avro_wanted *wanted, size_t count);
void lm_avro_plan_free(struct lm_avro_plan *plan);
/* The field that the wanted one at index stands for; NULL if the schema lacks it. */
const struct lm_avro_field *lm_avro_plan_field(const struct lm_avro_plan *plan, size_t index);
/* Fills one value for each wanted field. */
void lm_avro_plan_read(const struct lm_avro_plan *plan, struct lm_avro_cursor *cursor,
                       struct lm_avro_value *values);
