/* File sets: tables whose rows, list the files to show. */
#pragma once

#include "lakemount/iceberg/manifest/scan.h"

enum {
    LM_FILESET_LIST_ROWS = 100 * 1000 /* the most that we put in one data file */
};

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
    char *recorded_path; /* of the data file */
    GStringChunk *text;
};

bool lm_table_is_fileset(const struct lm_table *table);

/* Loads in parallel the lists that manifests, all those of one snapshot, name; lists gets an array
 * that unrefs them. LM_CORRUPT if an engine has added a row that is not valid, or repeats a path.
 */
enum lm_code lm_fileset_load(const struct lm_loader *loader, const struct lm_table *table,
                             GPtrArray *manifests, GPtrArray **lists, struct lm_error *err);
/* The same for any manifests, and a path may repeat. */
enum lm_code lm_fileset_load_unchecked(const struct lm_loader *loader, const struct lm_table *table,
                                       GPtrArray *manifests, GPtrArray **lists,
                                       struct lm_error *err);

/* What a row records. */
struct lm_fileset_item {
    const char *path;
    int64_t size;
    const char *sha256;
    const char *location;
};

struct lm_schema *lm_fileset_schema(void);
/* Where the objects go, spelled as the table's location is. g_free it. */
char *lm_fileset_directory(const struct lm_table *table);
/* Gives a data file that lists items, with the field ids of schema, the table's. */
enum lm_code lm_fileset_encode(const struct lm_schema *schema, const struct lm_fileset_item *items,
                               size_t count, GString **bytes, struct lm_error *err);
