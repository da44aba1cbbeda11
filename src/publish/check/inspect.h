/* Every check of a stage's contents: what the files are, whether they fit the table and the
 * contract, and what must change in the table to take them. Reads local files only. */
#pragma once

#include "lakemount/base/budget.h"
#include "lakemount/contract/contract.h"
#include "lakemount/iceberg/datafile/parquet_file.h"

struct lm_inspect_request {
    int stage_fd;                       /* the stage's directory */
    const struct lm_staged_file *files; /* sorted; skipped names are already left out */
    size_t file_count;
    const GString *staged_contract; /* the bytes of _contract.json, or NULL */
    const struct lm_table *table;   /* NULL before a first publish; inspect again with its draft */
    int64_t head;                   /* the snapshot that the publish builds on, or LM_NO_SNAPSHOT */
    const char *partition;          /* partition=, or NULL */
    bool to_main;
    bool replaces_all;
    bool evolve;
    bool breaking;
    bool convert;
    bool deep; /* every value will be checked afterwards */
    struct lm_budget *budget;
};

struct lm_inspection {
    /* For tables only. */
    struct lm_schema *schema;  /* a new table's, or the evolved one with a new id; else NULL */
    struct lm_spec *spec;      /* a new table's; else NULL */
    struct lm_new_file *files; /* one per staged file, in order, with location NULL */
    bool *converts;            /* for each: it must be converted, and its place in files is empty */
    size_t file_count;
    GPtrArray *changes; /* to the schema, as phrases */
    char *types; /* those chosen for converted files' new columns: "id long, day date"; or NULL */

    struct lm_contract *contract; /* may be NULL */
    bool checked_deeply;
    GHashTable *properties; /* table properties to set: the name mapping, a new contract */
    GHashTable *summary;    /* snapshot summary entries: the contract */
    GPtrArray *notes;       /* phrases for the outcome: what could not be checked */
};

/* The checks of one kind of dataset. contract may be NULL. */
typedef enum lm_code (*lm_inspector)(const struct lm_inspect_request *request,
                                     const struct lm_contract *contract,
                                     struct lm_inspection *inspection, struct lm_error *err);
enum lm_code lm_inspect_table(const struct lm_inspect_request *request,
                              const struct lm_contract *contract, struct lm_inspection *inspection,
                              struct lm_error *err);
enum lm_code lm_inspect_fileset(const struct lm_inspect_request *request,
                                const struct lm_contract *contract,
                                struct lm_inspection *inspection, struct lm_error *err);

/* LM_INVALID names the file, the line or row group, the column, the value and the remedy. */
enum lm_code lm_inspect(const struct lm_inspect_request *request, lm_inspector inspector,
                        struct lm_inspection **inspection, struct lm_error *err);
/* Takes over the types and notes of an earlier inspection of the same files. */
void lm_inspection_inherit(struct lm_inspection *inspection, struct lm_inspection *earlier);
void lm_inspection_free(struct lm_inspection *inspection);
