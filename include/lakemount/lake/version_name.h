/* The names in snapshots/: "ID" or "empty", and "ID-schema-N" for a snapshot under a schema that
 * is not its own. */
#pragma once

#include "lakemount/iceberg/table.h"

enum {
    LM_OWN_SCHEMA = -1
};

struct lm_version_name {
    int64_t snapshot_id; /* LM_NO_SNAPSHOT for the empty version before the first */
    int schema_id;       /* or LM_OWN_SCHEMA */
};

/* A version has one spelling, so "007" is not snapshot 7. */
bool lm_version_name_parse(const char *text, struct lm_version_name *name);
char *lm_version_name_format(struct lm_version_name name); /* g_free it */
/* name without its schema, if the snapshot's id alone means the same. table may be NULL. */
struct lm_version_name lm_version_name_shorten(const struct lm_table *table,
                                               struct lm_version_name name);
/* NULL if the table has no such schema. */
const struct lm_schema *lm_version_name_schema(const struct lm_table *table,
                                               struct lm_version_name name);
