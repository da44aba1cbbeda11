/* A snapshot's true rows: its data files with their deletes applied, under one set of columns.
 * Calls block and honour lm_cancelled. Errors name the file and the column. */
#pragma once

#include "lakemount/format/data_file.h"
#include "lakemount/iceberg/manifest/scan.h"

struct lm_scan;      /* an lm_shared; safe on any thread */
struct lm_scan_file; /* the same */

/* Row lineage of format v3: a scan's columns may include these two, as optional longs. */
enum {
    LM_ROW_ID_FIELD_ID = 2147483540,
    LM_LAST_UPDATED_FIELD_ID = 2147483539
};

struct lm_scan_options {
    struct lm_loader loader;
    struct lm_budget *budget;
    struct lm_table *table;
    GPtrArray *manifests;           /* all those of the snapshot */
    const struct lm_field *columns; /* a schema's root, or a struct with some of its children */
    bool object_sizes;              /* ask the store for each file's size */
};

/* Makes no request. Takes its own references, and a copy of the columns. */
enum lm_code lm_scan_new(const struct lm_scan_options *options, struct lm_scan **scan,
                         struct lm_error *err);
const struct lm_field *lm_scan_columns(const struct lm_scan *scan);

/* The order of data files within a directory: by data sequence number, then by path. Takes the
 * addresses of two pointers to lm_entry, as qsort and g_ptr_array_sort give them. */
int lm_scan_compare_entries(const void *a, const void *b);

struct lm_row_fingerprint {
    uint64_t words[2];
};

/* Equal, across snapshots and mounts, only for data files that give the same rows under the same
 * names and types. Makes no request. */
struct lm_row_fingerprint lm_scan_fingerprint(const struct lm_scan *scan,
                                              const struct lm_entry *entry);

/* Reads the footer of one of the snapshot's data files, and loads the deletes that apply to it. */
enum lm_code lm_scan_open_file(struct lm_scan *scan, const struct lm_entry *entry,
                               struct lm_scan_file **file, struct lm_error *err);
/* The file as it is stored, and its bytes. Both are valid while file is. */
struct lm_data_file *lm_scan_file_stored(const struct lm_scan_file *file);
struct lm_byte_source lm_scan_file_source(const struct lm_scan_file *file);
/* False if no delete can remove a row of it. */
bool lm_scan_file_has_deletes(const struct lm_scan_file *file);
/* The stored column, at any depth, that gives the values of the field with that id; or NULL. */
const struct lm_field *lm_scan_file_column(const struct lm_scan_file *file, int field_id);
/* Gives batches shaped as the scan's columns; none is empty. The reader holds a reference to file.
 */
enum lm_code lm_scan_read_group(struct lm_scan_file *file, size_t group,
                                struct lm_batch_reader **reader, struct lm_error *err);
