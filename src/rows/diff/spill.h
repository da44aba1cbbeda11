/* Sorted runs of counted rows in scratch files, and their merge. */
#pragma once

#include <stdint.h>

#include "lakemount/base/bytes.h"
#include "lakemount/base/error.h"

struct lm_counted_row {
    struct lm_bytes bytes;
    int64_t count; /* 0 after the last row */
};

enum {
    LM_SPILL_MEMORY = 4 << 20 /* about the most that its buffers take, but for very long rows */
};

struct lm_spill;

struct lm_spill *lm_spill_new(void);
void lm_spill_free(struct lm_spill *spill); /* accepts NULL */
/* Adds to the run being written, whose rows are distinct and come in order. */
enum lm_code lm_spill_append(struct lm_spill *spill, struct lm_counted_row row,
                             struct lm_error *err);
enum lm_code lm_spill_end_run(struct lm_spill *spill, struct lm_error *err);
/* Once every run has ended: the next row whose counts do not add up to 0, with their sum. It is
 * valid until the next call. */
enum lm_code lm_spill_next(struct lm_spill *spill, struct lm_counted_row *row,
                           struct lm_error *err);
