/* Checks of staged files against a contract. Errors leave naming the file to the caller. */
#pragma once

#include "lakemount/contract/cell.h"
#include "lakemount/format/csv/records.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

/* By its schema and statistics; what they can't show goes into notes. */
enum lm_code lm_check_parquet(const struct lm_contract *contract,
                              const struct lm_parquet_file *file, GPtrArray *notes,
                              struct lm_error *err);
/* The type of a column that only directories give. contract may be NULL. */
struct lm_type lm_directory_column_type(const struct lm_contract *contract, const char *name);

/* A field that a file has no column for: a directory must supply it, or the contract excuse it.
 * cell's text is NULL if the value is missing. */
enum lm_code lm_check_absent_field(const struct lm_contract *contract,
                                   const struct lm_contract_field *field, GPtrArray *directories,
                                   struct lm_cell *cell, struct lm_error *err);
/* The names of a file's columns that the contract has no field for. */
enum lm_code lm_check_other_columns(const struct lm_contract *contract, GPtrArray *names,
                                    GPtrArray *notes, struct lm_error *err);
/* Says 'column "name": "value" fault', and how to put it right. */
enum lm_code lm_refuse_value(const char *column, const char *value, const char *fault,
                             struct lm_error *err);

/* The key values seen so far, as 96-bit hashes. */
typedef struct lm_key_set lm_key_set;

/* Past memory_bytes, the set moves to an unnamed file in the directory scratch_fd. */
struct lm_key_set *lm_key_set_new(int scratch_fd, size_t memory_bytes);
void lm_key_set_free(struct lm_key_set *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_key_set, lm_key_set_free)
/* place is not 0. earlier gets the place given with an equal key, or 0. */
enum lm_code lm_key_set_add(struct lm_key_set *set, const GString *key, uint32_t place,
                            uint32_t *earlier, struct lm_error *err);

/* Where a CSV file's header is, and how its lines split. */
struct lm_csv_layout {
    struct lm_csv_syntax syntax;
    int64_t first_line;  /* the header's; that of the first row if there is none */
    int64_t title_lines; /* lines above it that are neither empty nor comments */
};

enum lm_code lm_csv_find_layout(const struct lm_contract *contract, struct lm_text_reader *lines,
                                struct lm_csv_layout *layout, struct lm_error *err);

/* Finds a contract's fields by the names in a header, whatever their case and spacing. */
typedef struct lm_header_index lm_header_index;

struct lm_header_index *lm_header_index_new(const struct lm_contract *contract);
void lm_header_index_free(struct lm_header_index *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_header_index, lm_header_index_free)
const struct lm_contract_field *lm_header_index_find(const struct lm_header_index *index,
                                                     const char *name);

/* Checks CSV files one after another, and their keys across all of them. */
typedef struct lm_csv_check lm_csv_check;

struct lm_csv_check *lm_csv_check_new(const struct lm_contract *contract, int scratch_fd,
                                      GPtrArray *notes);
void lm_csv_check_free(struct lm_csv_check *check);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_csv_check, lm_csv_check_free)
/* path must outlive check. */
enum lm_code lm_csv_check_file(struct lm_csv_check *check, const char *path,
                               struct lm_byte_source source, struct lm_error *err);
