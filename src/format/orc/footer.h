/* What an ORC file says of itself at its end, and each stripe at its own. */
#pragma once

#include "format/orc/schema.h"
#include "format/orc/stream.h"

enum {
    LM_ORC_MAX_STRIPES = 1000000,
    LM_ORC_MAX_STRIPE_ROWS = INT32_MAX,
};

struct lm_orc_stripe {
    struct lm_orc_range streams; /* indexes, then data */
    struct lm_orc_range footer;
    uint64_t rows;
};

struct lm_orc_footer {
    enum lm_codec codec;
    uint64_t chunk_size;
    struct lm_orc_schema schema;
    GArray *stripes;    /* of lm_orc_stripe, in the order of the file; none is empty */
    bool is_hybrid;     /* days before 15 October 1582 are those of the Julian calendar */
    bool is_from_trino; /* or from Presto */
};

/* Clear the footer whatever the outcome. */
enum lm_code lm_orc_footer_read(struct lm_byte_source source, uint64_t size,
                                struct lm_orc_footer *footer, struct lm_error *err);
void lm_orc_footer_clear(struct lm_orc_footer *footer);

/* The format fixes these numbers. */
enum lm_orc_stream_kind {
    LM_ORC_PRESENT,
    LM_ORC_DATA,
    LM_ORC_LENGTH,
    LM_ORC_DICTIONARY_DATA,
    LM_ORC_SECONDARY = 5,
    LM_ORC_STREAM_KINDS
};

/* How one stripe stores one column. A stream that it lacks is empty. */
struct lm_orc_encoding {
    struct lm_orc_range streams[LM_ORC_STREAM_KINDS];
    bool is_v2;
    bool has_dictionary;
    uint64_t dictionary_size;
};

struct lm_orc_stripe_footer {
    struct lm_orc_encoding *columns;
    char *time_zone; /* the writer's; may be NULL */
};

/* Clear the stripe's footer whatever the outcome. */
enum lm_code lm_orc_stripe_footer_read(struct lm_orc_input *input,
                                       const struct lm_orc_stripe *stripe, size_t column_count,
                                       struct lm_orc_stripe_footer *footer, struct lm_error *err);
void lm_orc_stripe_footer_clear(struct lm_orc_stripe_footer *footer);
