/* Decodes the values of one page, in any encoding, into a vector. Nulls are not among them. */
#pragma once

#include "format/parquet/read/page.h"

struct lm_page_values {
    struct lm_page_context *context;
    const struct lm_parquet_node *node;
    enum lm_page_encoding encoding;
    struct lm_page_cursor in;
    size_t position; /* the values read so far */
    size_t count;    /* of the byte arrays whose lengths were decoded first */
    size_t typical_bytes;
    struct lm_hybrid runs;
    struct lm_delta_reader delta;
    struct lm_page_buffer lengths;
    struct lm_page_buffer prefixes;
    struct lm_page_buffer scratch; /* for DELTA_BYTE_ARRAY, the last value */
    size_t last_length;
};

/* Set context and node, and all else to zero, before the first page. */
enum lm_code lm_page_values_start(struct lm_page_values *values, const struct lm_page *page,
                                  struct lm_error *err);
/* Appends to vector, which has room for the rows. It has a dictionary exactly if the page is in
 * LM_PAGE_RLE_DICTIONARY. */
enum lm_code lm_page_values_read(struct lm_page_values *values, size_t count,
                                 struct lm_vector *vector, struct lm_error *err);
/* After the page's last value: whether there is much more to it. */
bool lm_page_values_have_excess(const struct lm_page_values *values);
void lm_page_values_clear(struct lm_page_values *values);
