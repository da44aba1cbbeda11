/* What the files of a scan share. Only its notes change once it is made. */
#pragma once

#include <pthread.h>

#include "lakemount/iceberg/manifest/deletes.h"
#include "lakemount/rows/scan/scan.h"

/* A streaming writer leaves thousands of delete files that apply to each data file. These spare
 * each data file the work of going through them again. */
struct lm_delete_notes {
    pthread_mutex_t lock;        /* guards the tables; their values never change or go */
    GHashTable *named_files;     /* from a position delete file that has been read to a GArray */
    GHashTable *equality_groups; /* from a partition's key, or "" for all, to a GPtrArray */
};

struct lm_scan {
    struct lm_shared shared;
    struct lm_loader loader;
    struct lm_budget *budget;
    struct lm_table *table;
    uint64_t table_identity;
    bool object_sizes;
    GPtrArray *manifests;
    struct lm_delete_index *deletes;
    struct lm_delete_notes *notes;
    GHashTable *mapped_names; /* the name mapping: from a field id to an array of its names */
    struct lm_field *columns;
    struct lm_row_fingerprint columns_fingerprint;
};
