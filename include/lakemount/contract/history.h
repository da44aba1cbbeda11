/* Contracts as a table keeps them. Each distinct text is a table property of its own, never
 * changed, and each of our snapshots names its own in LM_SUMMARY_CONTRACT. A contract's name is
 * "<version>.<hash of its text>", so racing writers can't overwrite each other's. */
#pragma once

#include "lakemount/iceberg/table.h"

/* The contract version that snapshot was checked under; 0 if it is unchecked. */
int lm_contract_version_of(const struct lm_snapshot *snapshot);
/* That contract as UTF-8 JSON, borrowed from the table; NULL if it is unchecked. */
const char *lm_contract_text_of(const struct lm_table *table, const struct lm_snapshot *snapshot);
/* The contract in force at head, which may be LM_NO_SNAPSHOT: carried past engines' snapshots, and
 * past expiry. NULL if there is none; version may be NULL. If the contract's property has been
 * removed, the result is NULL but version is not 0. */
const char *lm_contract_in_force(const struct lm_table *table, int64_t head, int *version);

/* In the functions below, table may be NULL. */

struct lm_kept_contract {
    int version;
    const char *text; /* borrowed from the table */
};

/* Every contract that the table has had on any branch, by version, as lm_kept_contract. */
GArray *lm_contracts_kept(const struct lm_table *table);
/* Adds the summary entry and table properties for a snapshot checked under text. */
void lm_contract_record(const struct lm_table *table, const char *text, int version, bool to_main,
                        GHashTable *summary, GHashTable *properties);
/* Adds the table properties, if any, to set when main moves to head, an existing snapshot. */
void lm_contract_record_move(const struct lm_table *table, int64_t head, GHashTable *properties);
