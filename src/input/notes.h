/* Tells the user how a file was read, where that is not plain from the contract. */
#pragma once

#include "input/columns.h"

/* Call it once the whole file has been read. decimal_mark is the file's, '?' if it had only
 * ambiguous numbers, or 0. */
void lm_input_add_notes(const struct lm_input_file *file, const struct lm_input_column *root,
                        char decimal_mark);
