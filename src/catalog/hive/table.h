/* The metastore's record of an Iceberg table: its Thrift struct Table. */
#pragma once

#include "catalog/hive/session.h"

#define LM_HIVE_POINTER "metadata_location"

/* identifier is a database and a table. */
lm_wire_value *lm_hive_table_new(char *const *identifier, const char *owner);
void lm_hive_table_set_name(lm_wire_value *table, char *const *identifier);
/* Points table at the next metadata file, and updates what Hive's own tools show of it. */
void lm_hive_table_update(lm_wire_value *table, const struct lm_pointer_swap *swap);

/* These accept NULL. */
const char *lm_hive_table_name(const lm_wire_value *table);
bool lm_hive_table_is_named(const lm_wire_value *table, char *const *identifier);
/* NULL unless it is an Iceberg table. */
const char *lm_hive_table_pointer(const lm_wire_value *table);
const char *lm_hive_table_location(const lm_wire_value *table);
/* The metastore moves the directory of any other table when it is renamed. */
bool lm_hive_table_is_external(const lm_wire_value *table);
