/* Contracts as a table keeps them. Each distinct text is a table property of its own, never
 * changed, and each of our snapshots names its own in LM_SUMMARY_CONTRACT. */
#pragma once

#include "lakemount/iceberg/table.h"

/* The contract version that snapshot was checked under; 0 if it is unchecked. */
int lm_contract_version_of(const struct lm_snapshot *snapshot);
/* That contract as UTF-8 JSON, borrowed from the table; NULL if it is unchecked. */
const char *lm_contract_text_of(const struct lm_table *table, const struct lm_snapshot *snapshot);
/* The contract in force at head, which may be LM_NO_SNAPSHOT: carried past engines' snapshots, and
 * past expiry. NULL if there is none; version may be NULL. */
const char *lm_contract_in_force(const struct lm_table *table, int64_t head, int *version);
