/* File sets: tables whose rows, in Avro data files, list the files to show. */
#pragma once

#include "lakemount/iceberg/scan.h"

struct lm_fileset_row {
    /* directory and name hold the object's recorded location. records is -1, and the partition is
     * empty. First, so that a row can stand wherever an entry does. */
    struct lm_entry entry;
    const char *path;
    const char *sha256; /* hexadecimal */
};

/* The rows of one data file. */
struct lm_fileset_list {
    struct lm_shared shared;
    struct lm_fileset_row *rows;
    size_t count;
};

bool lm_table_is_fileset(const struct lm_table *table);

/* Loads in parallel the lists that manifests, all those of one snapshot, name; lists gets an array
 * that unrefs them. LM_CORRUPT if an engine has made them inexact with deletes or another format.
 */
enum lm_code lm_fileset_load(const struct lm_loader *loader, const struct lm_table *table,
                             GPtrArray *manifests, GPtrArray **lists, struct lm_error *err);
