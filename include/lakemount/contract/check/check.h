/* Checks of staged files against a contract. Errors leave naming the file to the caller. */
#pragma once

#include "lakemount/contract/check/rows.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

/* By its schema and statistics; what they can't show goes into notes. */
enum lm_code lm_check_parquet(const struct lm_contract *contract,
                              const struct lm_parquet_file *file, GPtrArray *notes,
                              struct lm_error *err);
/* The type of a column that only directories give. contract may be NULL. */
struct lm_type lm_directory_column_type(const struct lm_contract *contract, const char *name);

/* A field that a file has no column for: a directory must supply it, or the contract excuse it. */
enum lm_code lm_check_absent_field(const struct lm_contract *contract,
                                   const struct lm_contract_field *field, GPtrArray *directories,
                                   struct lm_error *err);
/* The names of a file's columns that the contract has no field for. */
enum lm_code lm_check_other_columns(const struct lm_contract *contract, GPtrArray *names,
                                    GPtrArray *notes, struct lm_error *err);
/* Says 'column "name": "value" fault', and how to put it right. */
enum lm_code lm_refuse_value(const char *column, const char *value, const char *fault,
                             struct lm_error *err);
/* The same, for text that is not of the field's type. */
enum lm_code lm_refuse_type(const struct lm_contract_field *field, const char *text,
                            struct lm_error *err);
