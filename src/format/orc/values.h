/* The values of an ORC column, apart from its nulls and its children. */
#pragma once

#include "format/orc/column.h"

/* Reads the column's dictionary. */
enum lm_code lm_orc_read_dictionary(struct lm_orc_column *column, struct lm_orc_input *input,
                                    const struct lm_orc_encoding *encoding, struct lm_error *err);
/* The bytes of the next count strings, or the elements of the next count lists or maps; else 0. */
enum lm_code lm_orc_peek_total_length(struct lm_orc_column *column, size_t count, uint64_t *total,
                                      struct lm_error *err);
/* Fills vector, whose length and nulls are set, and in which count rows are not null. */
enum lm_code lm_orc_read_values(struct lm_orc_column *column, size_t count,
                                struct lm_vector *vector, struct lm_error *err);
