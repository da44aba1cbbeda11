/* The steps that fit staged Parquet files to a table. */
#pragma once

#include "lakemount/contract/contract.h"
#include "lakemount/iceberg/datafile/name_mapping.h"
#include "lakemount/iceberg/datafile/partition_terms.h"
#include "lakemount/iceberg/datafile/placement.h"
#include "publish/check/inspect.h"

/* The table's schema, growing to take each file in turn. */
struct lm_schema_plan {
    const struct lm_inspect_request *request;
    struct lm_schema *schema; /* new columns have LM_NO_FIELD_ID until lm_schema_plan_finish */
    size_t files_seen;
    GHashTable *spellings; /* each field's name, by its parent and its name in lower case */
    GPtrArray *changes;    /* phrases, for an existing table */
};

void lm_schema_plan_init(struct lm_schema_plan *plan, const struct lm_inspect_request *request);
void lm_schema_plan_clear(struct lm_schema_plan *plan);
enum lm_code lm_schema_plan_add_file(struct lm_schema_plan *plan,
                                     const struct lm_parquet_file *file, struct lm_error *err);
/* The same, but a failure leaves the plan as it was. */
bool lm_schema_plan_try_file(struct lm_schema_plan *plan, const struct lm_parquet_file *file);
/* Adds what is new among the columns of a file that will be converted. Whether its values fit the
 * other columns is left to the conversion. */
enum lm_code lm_schema_plan_add_converted(struct lm_schema_plan *plan,
                                          const struct lm_field *columns, struct lm_error *err);
/* Gives a type to the new columns that have held only nulls. contract may be NULL. */
void lm_schema_plan_type_nulls(struct lm_schema_plan *plan, const struct lm_contract *contract);
/* Adds a new table's column whose values only directories give. */
enum lm_code lm_schema_plan_add_column(struct lm_schema_plan *plan, const char *name,
                                       struct lm_type type, struct lm_error *err);
/* Numbers the new columns and, if it changed, the schema. */
enum lm_code lm_schema_plan_finish(struct lm_schema_plan *plan, struct lm_error *err);

/* Adds the columns of the files that inspection converts to plan. */
enum lm_code lm_plan_converted_columns(struct lm_schema_plan *plan,
                                       struct lm_inspection *inspection, struct lm_error *err);
/* Refuses what conversion would refuse from a file's columns alone, and lists the types chosen. */
enum lm_code lm_check_converted_columns(const struct lm_schema_plan *plan,
                                        struct lm_inspection *inspection, struct lm_error *err);

/* Gives the table's names to the columns that file stores under others, and leaves out those that
 * the table has dropped. differences gets a phrase for each. table may be NULL. */
void lm_adopt_table_names(const struct lm_table *table, struct lm_parquet_file *file,
                          GPtrArray *differences);

/* Settles which contract and version this publish is under, and records it in inspection.
 * contract gets NULL if there is none. */
enum lm_code lm_settle_contract(const struct lm_inspect_request *request,
                                struct lm_inspection *inspection, struct lm_contract **contract,
                                struct lm_error *err);
