/* CSV, TSV and JSON Lines as batches of rows; docs/reference/text-input.md has the rules. Refusals
 * are LM_INVALID, and name the file, line, column and value. Calls use all cores, and honour
 * lm_cancelled. A path is the file's within its stage: its extension gives the format, and its
 * key=value directories give columns that the file lacks. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/contract/check/rows.h"
#include "lakemount/format/source.h"

/* Whether path ends in .csv, .tsv, .tab or .psv, in any case. */
bool lm_input_is_csv(const char *path);
/* Those, and .jsonl, .ndjson and .json; each also with .gz or .zst. */
bool lm_input_is_text(const char *path);

struct lm_input_options {
    const struct lm_contract *contract; /* may be NULL */
    const struct lm_field *table;       /* the columns that are already settled, or NULL */
    struct lm_budget *budget;           /* is charged for buffers; may be NULL */
    GPtrArray *notes;                   /* takes what the user should know of how files were read */
    bool is_new_table;                  /* so no file can be one of the table's own views */
};

/* Chooses columns and types from every value of some files. */
typedef struct lm_inference lm_inference;

/* Borrows options. */
struct lm_inference *lm_inference_new(const struct lm_input_options *options);
void lm_inference_free(struct lm_inference *inference);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_inference, lm_inference_free)
/* Reads no further than a CSV file's header if the table and the contract settle every type. */
enum lm_code lm_inference_add_file(struct lm_inference *inference, const char *path,
                                   struct lm_byte_source source, struct lm_error *err);
/* A struct for the caller to free: the table's columns, then the others in the order in which they
 * were met. Those are optional and have LM_NO_FIELD_ID; a timestamp among them is one of
 * nanoseconds only if a value needs that. */
struct lm_field *lm_inference_columns(const struct lm_inference *inference);

/* Gets a file's batches in order and one at a time, though not always on one thread. */
struct lm_batch_sink {
    enum lm_code (*add)(void *context, const struct lm_vector *batch, struct lm_error *err);
    void *context;
};

/* The batches are shaped as columns is. A column of the file that is not among them is refused, and
 * so is a null in a required one. checker, which may be NULL, checks each batch before sink gets
 * it; with it, the file's columns are checked against the contract's fields too. */
enum lm_code lm_input_read(const struct lm_input_options *options, const char *path,
                           struct lm_byte_source source, const struct lm_field *columns,
                           struct lm_row_checker *checker, struct lm_batch_sink sink,
                           struct lm_error *err);

/* Checks a CSV file that will be stored as it is, so it must be spelled as the contract says. */
enum lm_code lm_input_check_csv(const struct lm_input_options *options, const char *path,
                                struct lm_byte_source source, struct lm_row_checker *checker,
                                struct lm_error *err);
