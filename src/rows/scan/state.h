/* What the files of a scan share. Nothing in an lm_scan changes once it is made. */
#pragma once

#include "lakemount/iceberg/manifest/deletes.h"
#include "lakemount/rows/scan/scan.h"

struct lm_scan {
    struct lm_shared shared;
    struct lm_loader loader;
    struct lm_budget *budget;
    struct lm_table *table;
    uint64_t table_identity;
    bool object_sizes;
    GPtrArray *manifests;
    struct lm_delete_index *deletes;
    GHashTable *mapped_names; /* the name mapping: from a field id to an array of its names */
    struct lm_field *columns;
    struct lm_row_fingerprint columns_fingerprint;
};
