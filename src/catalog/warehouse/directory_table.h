/* A table whose directory is the only record of its state. */
#pragma once

#include "catalog/warehouse/metadata_listing.h"

enum lm_code lm_directory_table_list(const struct lm_catalog *catalog, const char *directory,
                                     struct lm_metadata_listing **listing, struct lm_error *err);
/* As lm_catalog_load. listing may be NULL, or one that was taken just now. */
enum lm_code lm_directory_table_load(const struct lm_catalog *catalog, const char *directory,
                                     const struct lm_metadata_listing *listing,
                                     struct lm_table *known, struct lm_table **table,
                                     struct lm_error *err);
/* As lm_catalog_commit, by creating the next vN.metadata.json. */
enum lm_code lm_directory_table_commit(const struct lm_catalog *catalog, struct lm_table *base,
                                       const struct lm_commit *commit, struct lm_table **table,
                                       struct lm_error *err);
/* As lm_catalog_prepare, by proving that the store honours conditions. */
enum lm_code lm_directory_table_prepare(const struct lm_table *base, struct lm_error *err);
/* As lm_catalog_finish, by writing the hint. */
void lm_directory_table_finish(const struct lm_table *table);
/* As lm_catalog_drop. */
enum lm_code lm_directory_table_drop(struct lm_catalog *catalog, const char *name,
                                     struct lm_table *base, struct lm_error *err);
