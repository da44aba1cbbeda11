/* schema.name-mapping.default: the field ids of columns in files that record none. */
#pragma once

#include "lakemount/iceberg/table.h"

/* Sets the name mapping in properties, unless the table's covers schema already. It is an error
 * if the mapping gives the name of a field in needed_ids to another column. */
enum lm_code lm_name_mapping_extend(const struct lm_table *table, const struct lm_schema *schema,
                                    GHashTable *needed_ids, GHashTable *properties,
                                    struct lm_error *err);
/* Gives a table from each field id to an array of its names, which is empty if there is no mapping.
 */
enum lm_code lm_name_mapping_names(const struct lm_metadata *metadata, GHashTable **names,
                                   struct lm_error *err);
