/* Batches of rows against a contract: every value, and keys across all the batches. Fields are
 * found among a batch's columns by name. A field that has no column is passed over, as is a key
 * that it is part of. Errors name the line or row, the column and the value, and leave naming the
 * file to the caller. */
#pragma once

#include "lakemount/contract/contract.h"
#include "lakemount/value/vector.h"

typedef struct lm_row_checker lm_row_checker;

/* Keys that don't fit in 64 MiB go to an unnamed file in the directory scratch_fd. */
struct lm_row_checker *lm_row_checker_new(const struct lm_contract *contract, int scratch_fd);
void lm_row_checker_free(struct lm_row_checker *checker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_row_checker, lm_row_checker_free)

/* A batch, and where it comes from. */
struct lm_checked_batch {
    const struct lm_field *columns;
    const struct lm_vector *rows;
    const char *path;     /* of its file; NULL for rows that the table already has */
    const int64_t *lines; /* of each row in a text file; else NULL */
    int64_t first_row;    /* without lines: the batch's position in its file, from 0 */
    char decimal_mark;    /* if its strings are a CSV file's cells as written; else 0 */
};

/* Whether the type of each column can hold its field's. */
enum lm_code lm_check_column_types(const struct lm_contract *contract,
                                   const struct lm_field *columns, struct lm_error *err);
/* required, formats, ranges, lengths, enum and pattern. Several threads may call it at once. */
enum lm_code lm_check_values(const struct lm_row_checker *checker,
                             const struct lm_checked_batch *batch, struct lm_error *err);
/* Refuses a key that an earlier row had. For one thread at a time, and one file after another.
 * To check an append, give the table's own rows first: they may repeat one another. */
enum lm_code lm_check_keys(struct lm_row_checker *checker, const struct lm_checked_batch *batch,
                           struct lm_error *err);
