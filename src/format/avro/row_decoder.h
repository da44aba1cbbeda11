/* Appends Avro records to a batch of columns. */
#pragma once

#include "lakemount/format/avro/decode.h"
#include "lakemount/value/vector.h"

struct lm_avro_row_decoder; /* for one thread at a time */

/* stored is lm_avro_columns of record, and wanted as in lm_data_file. All outlive the decoder. */
enum lm_code lm_avro_row_decoder_new(const struct lm_avro_type *record,
                                     const struct lm_field *stored, const struct lm_field *wanted,
                                     struct lm_avro_row_decoder **decoder, struct lm_error *err);
void lm_avro_row_decoder_free(struct lm_avro_row_decoder *decoder); /* accepts NULL */

/* Appends one record, and adds the memory that it takes to *memory. */
enum lm_code lm_avro_decode_row(struct lm_avro_row_decoder *decoder, struct lm_avro_cursor *cursor,
                                struct lm_vector *batch, size_t *memory, struct lm_error *err);
