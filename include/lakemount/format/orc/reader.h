/* The rows of an ORC file. Each stripe is a row group. */
#pragma once

#include "lakemount/format/data_file.h"

/* An lm_data_file_opener. Reads the end of the file only. */
enum lm_code lm_orc_open(struct lm_byte_source source, uint64_t size, struct lm_data_file **file,
                         struct lm_error *err);
