/* Reads an Avro container file that is held in memory.
 *
 *     static const struct lm_avro_wanted wanted[] = {{1, "path", NULL, 0}, {2, "size", NULL, 0}};
 *     g_autoptr(lm_avro_reader) reader = NULL;
 *     LM_TRY(lm_avro_open(bytes, length, wanted, 2, &reader, err));
 *     for (size_t i = 0; i < lm_avro_count(reader); i++) {
 *         struct lm_avro_value values[2];
 *         LM_TRY(lm_avro_next(reader, values, err));
 *     }
 */
#pragma once

#include "lakemount/format/avro/decode.h"

enum {
    LM_AVRO_MAX_RECORDS = 4000000,
    /* All blocks together may expand to this, plus LM_AVRO_MAX_RATIO times the file's size. */
    LM_AVRO_FREE_EXPANSION = 192 << 20,
    LM_AVRO_MAX_RATIO = 100,
};

typedef struct lm_avro_reader lm_avro_reader;

/* Checks the header and the framing of every block. bytes must outlive the reader. */
enum lm_code lm_avro_open(const void *bytes, size_t length, const struct lm_avro_wanted *wanted,
                          size_t wanted_count, struct lm_avro_reader **reader,
                          struct lm_error *err);
void lm_avro_close(struct lm_avro_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_avro_reader, lm_avro_close)

/* The records that the file declares. A file cut between two blocks is still valid Avro, so compare
 * this with a count kept elsewhere. */
size_t lm_avro_count(const struct lm_avro_reader *reader);
const char *lm_avro_header(const struct lm_avro_reader *reader, const char *key); /* or NULL */
const struct lm_avro_type *lm_avro_root(const struct lm_avro_reader *reader);
/* The field that the wanted one at index stands for; NULL if the file lacks it. */
const struct lm_avro_field *lm_avro_wanted_field(const struct lm_avro_reader *reader, size_t index);

/* Decodes the next record into one value for each wanted field, valid until the next call. */
enum lm_code lm_avro_next(struct lm_avro_reader *reader, struct lm_avro_value *values,
                          struct lm_error *err);
/* The whole of the record just decoded. */
struct lm_avro_value lm_avro_record(const struct lm_avro_reader *reader);
/* Once every record is read: whether the file ends where writers end a block that is not the last.
 */
bool lm_avro_may_be_cut(const struct lm_avro_reader *reader);
