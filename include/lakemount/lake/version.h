/* The rows of a version: which schema its name means, and its data files in the order of rows. */
#pragma once

#include "lakemount/lake/links.h"
#include "lakemount/lake/tree.h"
#include "lakemount/rows/scan/scan.h"

/* What an id, a tag, at/ and contracts/ mean: the schema that the snapshot records, or the table's
 * present one if that is unknown. current and branches mean metadata->schema. */
const struct lm_schema *lm_snapshot_schema(const struct lm_metadata *metadata,
                                           const struct lm_snapshot *snapshot);
/* The schema for a name that lm_link_resolve has resolved to snapshot. */
const struct lm_schema *lm_link_schema(enum lm_link_kind kind, const struct lm_table *table,
                                       const char *name, const struct lm_snapshot *snapshot);

/* Gives a reference to a scan of a table's tree. table is the state that columns came from, which
 * may be newer than the tree's. Makes no request, but takes time for each file: keep the scan. */
enum lm_code lm_tree_scan(struct lm_lake *lake, struct lm_table *table, const struct lm_tree *tree,
                          const struct lm_field *columns, struct lm_scan **scan,
                          struct lm_error *err);

/* These give the lm_entry of data files, in an array that borrows them from the tree. */
/* Those in directory itself, in the order of lm_scan_compare_entries. */
GPtrArray *lm_tree_data_files(const struct lm_tree *tree, const struct lm_directory *directory);
/* Those in directory and below it: directory by directory, in the bytewise order of their paths. */
GPtrArray *lm_tree_data_files_below(const struct lm_tree *tree,
                                    const struct lm_directory *directory);
/* The same for the directory, or the one data file, at path. NULL is the top. */
enum lm_code lm_tree_data_files_at(const struct lm_tree *tree, const char *path,
                                   GPtrArray **entries, struct lm_error *err);
