/* Thrift's binary protocol, as a tree of values. The wire names every type, so no schema is needed,
 * and a struct that is read and written back keeps the fields that we don't know. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

enum lm_wire_type {
    LM_WIRE_STOP = 0,
    LM_WIRE_BOOL = 2,
    LM_WIRE_BYTE = 3,
    LM_WIRE_DOUBLE = 4,
    LM_WIRE_I16 = 6,
    LM_WIRE_I32 = 8,
    LM_WIRE_I64 = 10,
    LM_WIRE_STRING = 11,
    LM_WIRE_STRUCT = 12,
    LM_WIRE_MAP = 13,
    LM_WIRE_SET = 14,
    LM_WIRE_LIST = 15,
};

typedef struct lm_wire_value {
    enum lm_wire_type type;
    int16_t id;       /* as a struct's field */
    uint8_t key_type; /* of a map */
    uint8_t item_type;
    int64_t integer;  /* or a double's bits, or a string's length */
    char *text;       /* ends with an extra NUL */
    GPtrArray *items; /* a struct's fields, a list's items, or a map's keys and values in turn */
} lm_wire_value;

void lm_wire_free(lm_wire_value *value);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_wire_value, lm_wire_free)

lm_wire_value *lm_wire_new_integer(enum lm_wire_type type, int64_t integer);
lm_wire_value *lm_wire_new_string(const char *text);
lm_wire_value *lm_wire_new_struct(void);
lm_wire_value *lm_wire_new_list(enum lm_wire_type item_type);
lm_wire_value *lm_wire_new_map(void); /* of strings to strings */

/* These take value, and return it. */
lm_wire_value *lm_wire_set(lm_wire_value *parent, int id, lm_wire_value *value);
lm_wire_value *lm_wire_append(lm_wire_value *list, lm_wire_value *value);
void lm_wire_set_string(lm_wire_value *parent, int id, const char *text);
/* A NULL text removes the key. */
void lm_wire_map_set(lm_wire_value *map, const char *key, const char *text);

/* Getters accept NULL and values of any type, and give NULL or 0 for what is not there. */
lm_wire_value *lm_wire_get(const lm_wire_value *parent, int id, enum lm_wire_type type);
/* The same, but the field leaves parent, and is the caller's. */
lm_wire_value *lm_wire_take(lm_wire_value *parent, int id, enum lm_wire_type type);
const char *lm_wire_string(const lm_wire_value *parent, int id);
int64_t lm_wire_integer(const lm_wire_value *parent, int id, enum lm_wire_type type);
size_t lm_wire_count(const lm_wire_value *list);
const char *lm_wire_map_get(const lm_wire_value *map, const char *key);

/* Gives exactly length bytes. */
typedef enum lm_code (*lm_wire_source)(void *context, void *bytes, size_t length,
                                       struct lm_error *err);

void lm_wire_write_call(GString *out, const char *method, const lm_wire_value *arguments);
/* Reads the answer to a call of method. rejected is set if the answer is Thrift's own exception,
 * whose field 1 is its message. LM_UNSUPPORTED if the server speaks SASL, and LM_CORRUPT for
 * anything else that is not Thrift, or is past a limit. */
enum lm_code lm_wire_read_reply(lm_wire_source source, void *context, const char *method,
                                lm_wire_value **result, bool *rejected, struct lm_error *err);
