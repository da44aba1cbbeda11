/* Finds the partition of each row. Partitions are numbered from 0, in the order that they appear.
 */
#pragma once

#include "lakemount/iceberg/partition.h"
#include "lakemount/value/vector.h"

struct lm_partitioner;

/* Borrows spec. */
enum lm_code lm_partitioner_new(const struct lm_field *columns, const struct lm_spec *spec,
                                struct lm_partitioner **partitioner, struct lm_error *err);
void lm_partitioner_free(struct lm_partitioner *partitioner);
/* Sets a number for each row of batch. */
enum lm_code lm_partitioner_assign(struct lm_partitioner *partitioner,
                                   const struct lm_vector *batch, uint32_t *numbers,
                                   struct lm_error *err);
size_t lm_partitioner_count(const struct lm_partitioner *partitioner);
/* A copy of the partition's value for each field of the spec. */
struct lm_value *lm_partitioner_values(const struct lm_partitioner *partitioner, size_t number);
