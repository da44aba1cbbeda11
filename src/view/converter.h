/* What differs between the text views and the Parquet view. Calls block and honour lm_cancelled. */
#pragma once

#include "view/part.h"
#include "view/spill.h"
#include "view/state.h"

/* Data files whose parts are not known yet. */
struct lm_measurement {
    struct lm_views *views;
    const struct lm_view_tree *tree;
    GPtrArray *entries;
    GPtrArray *parts;    /* of no length; one for each entry */
    unsigned sixteenths; /* of the chunk cache, that the bytes may fill */

    /* These start as zeros. */
    uint64_t kept;               /* in memory */
    struct lm_view_spill *spill; /* a reference, once memory is full */
    bool is_full;
};

/* Converts the parts of one open file again. For one thread at a time. */
struct lm_view_cursor {
    /* Gives a reference to the chunk with the byte at offset in that part. */
    enum lm_code (*fetch)(struct lm_view_cursor *cursor, size_t part, uint64_t offset,
                          struct lm_view_chunk **chunk, struct lm_error *err);
    /* Gives back the memory that it has reserved. The next fetch may then cost more. */
    void (*pause)(struct lm_view_cursor *cursor);
    void (*free)(struct lm_view_cursor *cursor);
};

struct lm_converter {
    /* Appends what comes before the parts. */
    enum lm_code (*header)(const struct lm_view_tree *tree, size_t part_count, GString *out,
                           struct lm_error *err);
    /* Fills and remembers each part, and keeps the bytes while there is room. */
    enum lm_code (*measure)(struct lm_measurement *measurement, struct lm_error *err);
    struct lm_view_cursor *(*cursor_new)(const struct lm_view_file *file);
};

extern const struct lm_converter lm_text_converter;
extern const struct lm_converter lm_parquet_converter;

const struct lm_converter *lm_converter_of(const struct lm_view_tree *tree);
/* Keeps the next of the bytes for a reader, in memory or in a scratch file. Once neither has room
 * it sets is_full. */
void lm_measurement_keep(struct lm_measurement *measurement, struct lm_view_chunk *chunk);
/* Counts a conversion of bytes, for the mount's metrics. */
void lm_converter_count(uint64_t measured, uint64_t converted_again);
