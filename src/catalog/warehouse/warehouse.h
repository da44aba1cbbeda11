/* Sources without a catalog service: a directory of tables, one table, or one metadata file. */
#pragma once

#include "catalog/backend.h"

/* root may also turn out to be the directory of one table. */
enum lm_code lm_warehouse_open(const struct lm_catalog_options *options, const char *root,
                               struct lm_catalog **catalog, struct lm_error *err);
struct lm_catalog *lm_single_table_new(const struct lm_catalog_options *options, const char *root);
enum lm_code lm_single_file_open(const struct lm_catalog_options *options, const char *file,
                                 struct lm_catalog **catalog, struct lm_error *err);
