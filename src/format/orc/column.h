/* Decodes one column of one stripe, with the columns inside it.
 *
 * A column stores nothing for a row in which its parent is null, and no value for a row in which it
 * is null itself. Lengths are decoded ahead, so that a batch can be sized before it is built. */
#pragma once

#include "format/orc/calendar.h"
#include "format/orc/footer.h"
#include "format/orc/runs.h"
#include "lakemount/value/vector.h"

enum {
    LM_ORC_MAX_DICTIONARY = 512 << 20, /* of one column in one stripe, decompressed */
};

struct lm_orc_column {
    size_t number;
    enum lm_orc_kind kind;
    struct lm_type type; /* as wanted */
    const char *name;
    const struct lm_orc_column *parent;
    struct lm_orc_column *children;
    size_t child_count;

    bool has_nulls;
    struct lm_orc_runs present;
    struct lm_orc_runs numbers;   /* integers, seconds, lengths, or indexes into the dictionary */
    struct lm_orc_runs secondary; /* nanoseconds, or the scales of decimals */
    struct lm_orc_stream bytes;   /* of strings, floats or decimals */
    struct lm_vector *dictionary;
    struct lm_orc_clock clock;
};

/* Makes the tree of the wanted columns, and reads nothing. Clear root whatever the outcome. */
enum lm_code lm_orc_column_init(struct lm_orc_column *root, const struct lm_orc_schema *schema,
                                const struct lm_field *wanted, struct lm_error *err);
void lm_orc_column_clear(struct lm_orc_column *column);

/* Finds the streams, and reads the dictionaries. */
enum lm_code lm_orc_column_start(struct lm_orc_column *column, struct lm_orc_input *input,
                                 const struct lm_orc_stripe_footer *stripe,
                                 const struct lm_orc_footer *file, struct lm_error *err);
/* Gives a reference to the next rows: as many as asked for, or fewer if they are large. */
enum lm_code lm_orc_column_read(struct lm_orc_column *root, size_t rows, struct lm_vector **batch,
                                struct lm_error *err);
/* LM_CORRUPT if a stream holds more than was read. */
enum lm_code lm_orc_column_finish(struct lm_orc_column *column, struct lm_error *err);
