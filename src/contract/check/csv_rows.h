/* A CSV file's rows, with each of a contract's fields found among their cells. */
#pragma once

#include "lakemount/contract/check/check.h"

#define LM_NO_COLUMN SIZE_MAX

typedef struct lm_csv_rows {
    const struct lm_contract *contract;
    struct lm_text_reader *lines;
    struct lm_csv *csv;
    struct lm_csv_layout layout;
    GPtrArray *header;        /* trimmed names, less empty ones at the end */
    size_t *columns;          /* for each field; LM_NO_COLUMN if the file lacks it */
    GPtrArray *other_columns; /* names in header that are no field's */
} lm_csv_rows;

/* Reads as far as the header. */
enum lm_code lm_csv_rows_open(const struct lm_contract *contract, struct lm_byte_source source,
                              struct lm_csv_rows **rows, struct lm_error *err);
void lm_csv_rows_free(struct lm_csv_rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_csv_rows, lm_csv_rows_free)

/* The next row that is not empty, with a cell for each of the header's; NULL at the end. */
enum lm_code lm_csv_rows_next(struct lm_csv_rows *rows, const struct lm_csv_record **row,
                              struct lm_error *err);
