/* The rows of an Avro file, a block at a time. */
#pragma once

#include "lakemount/format/data_file.h"

/* An lm_data_file_opener. Avro has no footer, so this visits each block to count the rows. */
enum lm_code lm_avro_data_open(struct lm_byte_source source, uint64_t size,
                               struct lm_data_file **file, struct lm_error *err);
/* Takes the caller's word for the rows, unless that is 0, and reads the header alone. If the file
 * has more or fewer, reading its last group, or an earlier one, gives LM_CORRUPT. */
enum lm_code lm_avro_data_open_counted(struct lm_byte_source source, uint64_t size, int64_t rows,
                                       struct lm_data_file **file, struct lm_error *err);
