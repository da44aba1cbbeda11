/* Thrift's compact protocol. The reader allocates nothing. After the first fault it only sets
 * failed and gives zeros, so callers check once at the end. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum lm_thrift_type {
    LM_THRIFT_STOP,
    LM_THRIFT_TRUE,
    LM_THRIFT_FALSE,
    LM_THRIFT_BYTE,
    LM_THRIFT_I16,
    LM_THRIFT_I32,
    LM_THRIFT_I64,
    LM_THRIFT_DOUBLE,
    LM_THRIFT_BINARY,
    LM_THRIFT_LIST,
    LM_THRIFT_SET,
    LM_THRIFT_MAP,
    LM_THRIFT_STRUCT,
    LM_THRIFT_UUID
};

struct lm_thrift {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

/* A struct's field or a list's element. Start each struct with all zeros. */
struct lm_thrift_field {
    int id;
    int type;
};

struct lm_thrift_bytes {
    const uint8_t *start; /* borrowed from the input; NULL if never read */
    size_t length;
};

/* Moves to the struct's next field; false at its end. */
bool lm_thrift_next(struct lm_thrift *in, struct lm_thrift_field *field);

/* Each of these consumes field's value, and fails if it has another type. */
bool lm_thrift_bool(struct lm_thrift *in, struct lm_thrift_field field);
int64_t lm_thrift_int(struct lm_thrift *in, struct lm_thrift_field field);
int32_t lm_thrift_int32(struct lm_thrift *in, struct lm_thrift_field field);
struct lm_thrift_bytes lm_thrift_binary(struct lm_thrift *in, struct lm_thrift_field field);
/* Gives the number of elements, which never exceeds the bytes left. */
size_t lm_thrift_list(struct lm_thrift *in, struct lm_thrift_field field,
                      struct lm_thrift_field *element);
/* Gives the cursor for lm_thrift_next. */
struct lm_thrift_field lm_thrift_struct(struct lm_thrift *in, struct lm_thrift_field field);
void lm_thrift_skip(struct lm_thrift *in, struct lm_thrift_field field);
uint64_t lm_thrift_varint(struct lm_thrift *in);

/* Writes one struct. Its fields are put in ascending order. */
struct lm_thrift_writer {
    GString *out;
    int last_id;
};

/* These put a field, or with an id of 0 the next element of a list. */
void lm_thrift_put_bool(struct lm_thrift_writer *to, int id, bool value); /* not in a list */
void lm_thrift_put_i32(struct lm_thrift_writer *to, int id, int32_t value);
void lm_thrift_put_i64(struct lm_thrift_writer *to, int id, int64_t value);
void lm_thrift_put_binary(struct lm_thrift_writer *to, int id, const void *bytes, size_t length);
void lm_thrift_put_list(struct lm_thrift_writer *to, int id, enum lm_thrift_type element,
                        size_t count);
struct lm_thrift_writer lm_thrift_put_struct(struct lm_thrift_writer *to, int id);
void lm_thrift_end_struct(const struct lm_thrift_writer *to);
void lm_thrift_put_varint(GString *out, uint64_t value);
