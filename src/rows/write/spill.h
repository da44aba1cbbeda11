/* Batches that wait in one scratch file, in any number of chains. Each batch there points at the
 * one before it, so that a chain takes no more memory as it grows. */
#pragma once

#include "lakemount/value/vector.h"

struct lm_batch_spill {
    int fd; /* from lm_scratch_open */
    _Atomic uint64_t size;
};

/* Where a chain's last batch is. All zeros is an empty chain. */
struct lm_batch_link {
    uint64_t offset;
    uint64_t size;
};

typedef enum lm_code (*lm_batch_consumer)(void *context, const struct lm_vector *batch,
                                          struct lm_error *err);

/* Threads may work on different chains at once. batch has no dictionaries. */
enum lm_code lm_batch_spill_add(struct lm_batch_spill *spill, struct lm_batch_link *chain,
                                const struct lm_vector *batch, struct lm_error *err);
/* Gives the batches in the order in which they were added. */
enum lm_code lm_batch_spill_replay(const struct lm_batch_spill *spill, struct lm_batch_link chain,
                                   const struct lm_field *columns, lm_batch_consumer consume,
                                   void *context, struct lm_error *err);
