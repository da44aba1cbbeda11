/* A commit as data, in the REST protocol's own JSON. */
#pragma once

#include "lakemount/iceberg/table.h"

struct lm_commit {
    cJSON *requirements; /* an array */
    cJSON *updates;      /* an array */
};

/* Starts with assert-table-uuid. For a draft, it starts with assert-create and the updates that
 * rebuild the draft's metadata. */
struct lm_commit *lm_commit_new(const struct lm_table *base);
void lm_commit_free(struct lm_commit *commit);

/* These add an update, and the requirement that what it changes is still as in base. */
void lm_commit_set_ref(struct lm_commit *commit, const struct lm_table *base, const char *name,
                       bool is_branch, int64_t snapshot_id);
void lm_commit_remove_ref(struct lm_commit *commit, const struct lm_table *base, const char *name);
/* Adds schema, whose id is unused in base, and makes it current. */
void lm_commit_set_schema(struct lm_commit *commit, const struct lm_table *base,
                          const struct lm_schema *schema);
/* Requires only that a ref is where it is in base. */
void lm_commit_assert_ref(struct lm_commit *commit, const struct lm_table *base, const char *name);
/* Requires that the current schema and the default spec are those of base. */
void lm_commit_assert_layout(struct lm_commit *commit, const struct lm_table *base);
void lm_commit_add_snapshot(struct lm_commit *commit, cJSON *snapshot); /* takes snapshot */
void lm_commit_set_property(struct lm_commit *commit, const char *key, const char *value);
void lm_commit_remove_property(struct lm_commit *commit, const char *key);
/* Removes the snapshots with their statistics, and requires every ref to be where it is in base.
 * The snapshot-log up to the last of them goes too, and so does a ref to one. A REST catalog can't
 * be told to refuse if a ref is added meanwhile. */
void lm_commit_remove_snapshots(struct lm_commit *commit, const struct lm_table *base,
                                const int64_t *ids, size_t count);

/* What a REST server does, for catalogs that have none: checks the requirements against current
 * (LM_CONFLICT), and gives the next metadata file, with every unknown field kept. current may be a
 * draft, and must be one if the commit asserts creation. */
enum lm_code lm_commit_apply(const struct lm_commit *commit, const struct lm_table *current,
                             struct lm_metadata **next, struct lm_error *err);

/* Now by the store's clock, or just after the table's last change if that is later: Java refuses
 * logs that run backwards. */
int64_t lm_table_next_time_ms(const struct lm_table *table);

struct lm_table_definition {
    const struct lm_schema *schema;
    const struct lm_spec *spec;
    GHashTable *properties; /* may be NULL */
};

/* The metadata of a new, empty v2 table, with the definition's ids unchanged. */
enum lm_code lm_metadata_create(const struct lm_table_definition *definition, const char *location,
                                struct lm_metadata **metadata, struct lm_error *err);
