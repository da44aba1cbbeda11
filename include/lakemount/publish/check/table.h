/* The steps that fit staged Parquet files to a table. */
#pragma once

#include "lakemount/contract/contract.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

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

/* Sets the name mapping in properties, unless the table's covers schema already. It is an error
 * if the mapping gives the name of a field in needed_ids to another column. */
enum lm_code lm_name_mapping_extend(const struct lm_table *table, const struct lm_schema *schema,
                                    GHashTable *needed_ids, GHashTable *properties,
                                    struct lm_error *err);

struct lm_partition_term {
    char *column;
    char *transform; /* "bucket[16]" */
    char *name;      /* of the partition field */
};

/* Parses "day(ts),bucket(16,id),region" into an array that owns its lm_partition_terms. */
enum lm_code lm_partition_terms_parse(const char *text, GPtrArray **terms, struct lm_error *err);
/* An identity term for each of directories. */
GPtrArray *lm_partition_terms_of(GPtrArray *directories);
enum lm_code lm_partition_terms_bind(GPtrArray *terms, const struct lm_schema *schema,
                                     struct lm_spec **spec, struct lm_error *err);

/* "day(ts),region", without void fields. g_free it. */
char *lm_spec_describe(const struct lm_spec *spec, const struct lm_schema *schema);

/* One file against the final schema and spec. */
struct lm_placement {
    const struct lm_parquet_file *file;
    const struct lm_schema *schema;
    const struct lm_spec *spec;
    GHashTable *columns_by_id; /* the file's column for each field that it has */
    GPtrArray *notes;
};

/* Fills in the partition. */
enum lm_code lm_prove_partition(const struct lm_placement *placement, struct lm_new_file *out,
                                struct lm_error *err);
/* The value that the partition gives to a field that the file lacks, or NULL. */
const struct lm_value *lm_partition_supplies(const struct lm_spec *spec,
                                             const struct lm_new_file *file, int field_id);
/* Fills in counts, bounds and split offsets, as far as the table's properties, or NULL, ask. */
void lm_collect_metrics(const struct lm_placement *placement, GHashTable *properties,
                        struct lm_new_file *out);
/* "id 1..90, name "a".."z"": the bounds of the first columns over all of files. */
void lm_describe_bounds(const struct lm_schema *schema, const struct lm_new_file *files,
                        size_t count, GString *out);
