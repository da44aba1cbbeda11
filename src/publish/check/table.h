/* The steps that fit staged Parquet files to a table. */
#pragma once

#include "lakemount/contract/contract.h"
#include "lakemount/iceberg/datafile/name_mapping.h"
#include "lakemount/iceberg/datafile/partition_terms.h"
#include "lakemount/iceberg/datafile/placement.h"
#include "publish/check/inspect.h"

/* Fills inspection's fields for tables. contract may be NULL. */
enum lm_code lm_inspect_table(const struct lm_inspect_request *request,
                              const struct lm_contract *contract, struct lm_inspection *inspection,
                              struct lm_error *err);

/* The table's schema, growing to take each file in turn. */
struct lm_schema_plan {
    const struct lm_inspect_request *request;
    struct lm_schema *schema; /* new columns have id 0 until lm_schema_plan_finish */
    size_t files_seen;
    GHashTable *spellings; /* each field's name, by its parent and its name in lower case */
    GPtrArray *changes;    /* phrases, for an existing table */
};

void lm_schema_plan_init(struct lm_schema_plan *plan, const struct lm_inspect_request *request);
void lm_schema_plan_clear(struct lm_schema_plan *plan);
enum lm_code lm_schema_plan_add_file(struct lm_schema_plan *plan,
                                     const struct lm_parquet_file *file, struct lm_error *err);
/* Adds a new table's column whose values only directories give. */
enum lm_code lm_schema_plan_add_column(struct lm_schema_plan *plan, const char *name,
                                       struct lm_type type, struct lm_error *err);
/* Numbers the new columns and, if it changed, the schema. */
enum lm_code lm_schema_plan_finish(struct lm_schema_plan *plan, struct lm_error *err);

/* Settles which contract and version this publish is under, and records it in inspection.
 * contract gets NULL if there is none. */
enum lm_code lm_settle_contract(const struct lm_inspect_request *request,
                                struct lm_inspection *inspection, struct lm_contract **contract,
                                struct lm_error *err);

/* Every file of a file set that a contract can describe. */
enum lm_code lm_inspect_fileset(const struct lm_inspect_request *request,
                                const struct lm_contract *contract, GPtrArray *notes,
                                struct lm_error *err);
