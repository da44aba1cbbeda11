/* Builds an Avro container file in memory, with deflate blocks. Avro C encodes the values; the
 * header is our own, so that the schema is stored as given, with its field ids.
 *
 *     g_autoptr(lm_avro_writer) writer = NULL;
 *     LM_TRY(lm_avro_writer_new(schema_text, &writer, err));
 *     struct lm_avro_slot row = lm_avro_begin(writer);
 *     lm_avro_set_text(lm_avro_slot(row, "path"), path);
 *     lm_avro_set_integer(lm_avro_slot(row, "size"), size);
 *     LM_TRY(lm_avro_append(writer, err));
 *     g_autoptr(GString) file = lm_avro_finish(writer);
 */
#pragma once

#include <avro.h>

#include "lakemount/format/avro/decode.h"

typedef struct lm_avro_writer lm_avro_writer;

/* A place for a value in the record being built. */
struct lm_avro_slot {
    struct lm_avro_writer *writer;
    const struct lm_avro_type *type; /* NULL if there is no such place */
    avro_value_t value;
};

enum lm_code lm_avro_writer_new(const char *schema_text, struct lm_avro_writer **writer,
                                struct lm_error *err);
void lm_avro_writer_free(struct lm_avro_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_avro_writer, lm_avro_writer_free)

void lm_avro_writer_header(struct lm_avro_writer *writer, const char *key, const char *value);

/* Starts a record. What is not set is null if it may be, else zero or empty. */
struct lm_avro_slot lm_avro_begin(struct lm_avro_writer *writer);
/* Adds the record. Fails if any value that was set since lm_avro_begin did not fit its slot. */
enum lm_code lm_avro_append(struct lm_avro_writer *writer, struct lm_error *err);
/* The whole file, which the caller owns. */
GString *lm_avro_finish(struct lm_avro_writer *writer);

/* These three make an optional record or array present. */
struct lm_avro_slot lm_avro_slot(struct lm_avro_slot record, const char *name);
struct lm_avro_slot lm_avro_slot_at(struct lm_avro_slot record, size_t index);
struct lm_avro_slot lm_avro_slot_append(struct lm_avro_slot array);

void lm_avro_set_integer(struct lm_avro_slot slot, int64_t integer); /* a boolean, int or long */
void lm_avro_set_real(struct lm_avro_slot slot, double real);
void lm_avro_set_bytes(struct lm_avro_slot slot, const void *bytes, size_t length);
void lm_avro_set_empty(struct lm_avro_slot array); /* present, with no items yet */
void lm_avro_set_null(struct lm_avro_slot slot);   /* as if it had never been set */
void lm_avro_set_text(struct lm_avro_slot slot, const char *text);
/* Copies a value of another schema. Fields are matched as lm_avro_find does; those that the slot
 * lacks are dropped, and so is except, which may be NULL. */
void lm_avro_set_copy(struct lm_avro_slot slot, const struct lm_avro_value *value,
                      const struct lm_avro_field *except);
