/* Looks for NaN in a Parquet file's pages, since few writers count it and bounds leave it out. */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/format/source.h"

/* For each float or double chunk outside lists and maps that has no count of NaN, sets nans to 0
 * if it holds none, or has_nan if it does. A chunk whose pages can't be decoded within the limits
 * is left as it was, so only source's own errors are returned. */
enum lm_code lm_parquet_find_nans(struct lm_parquet_footer *footer, struct lm_byte_source source,
                                  uint64_t file_size, struct lm_error *err);
