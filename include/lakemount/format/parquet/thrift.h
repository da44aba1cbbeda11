/* A reader of Thrift's compact protocol that allocates nothing. After the first fault it only sets
 * failed and gives zeros, so callers check once at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
