/* Parsed manifests: live entries only, compact, immutable, and shared between snapshots. */
#pragma once

#include "lakemount/iceberg/metadata.h"

enum lm_content {
    LM_DATA,
    LM_POSITION_DELETES,
    LM_EQUALITY_DELETES
};

/* The value that an identity partition field gives its column. */
struct lm_identity_value {
    int source_id;
    struct lm_type type;
    struct lm_value value; /* borrows from the manifest */
};

/* One per distinct tuple in a manifest. */
struct lm_partition {
    const char *path; /* lm_partition_path; empty when unpartitioned */
    const char *key;  /* lm_partition_key */
    const struct lm_identity_value *identities;
    size_t identity_count;
};

/* What a delete file applies to. Each pointer may be NULL. */
struct lm_delete_scope {
    const int *equality_ids;
    size_t equality_id_count;
    const char *referenced_file;
    const char *lowest_path;
    const char *highest_path;
    int64_t content_offset; /* of a deletion vector in its Puffin file; else -1 */
    int64_t content_size;
};

/* A million of these must fit in memory, so the recorded path is kept in two parts. */
struct lm_entry {
    const char *directory; /* with its final slash; one pointer per distinct text in a manifest */
    const char *name;
    const struct lm_partition *partition;
    union {
        const struct lm_delete_scope *scope; /* of deletes */
        int64_t first_row_id;                /* of data, inherited if need be; or -1 */
    };
    int64_t size;
    int64_t records;
    int64_t snapshot_id;     /* that added it, inherited if need be; or LM_NO_SNAPSHOT */
    int64_t sequence_number; /* of the data, inherited if need be */
    uint8_t content;         /* enum lm_content */
    uint8_t format;          /* enum lm_file_format */
    bool encrypted;
};

enum lm_file_format {
    LM_FORMAT_OTHER,
    LM_FORMAT_PARQUET,
    LM_FORMAT_ORC,
    LM_FORMAT_AVRO,
    LM_FORMAT_PUFFIN
};

/* A manifest list's row. Counts are -1 when not recorded. */
struct lm_manifest_file {
    char *path; /* as recorded */
    int64_t length;
    int spec_id;
    bool holds_deletes;
    int64_t sequence_number;
    int64_t min_sequence_number;
    int64_t added_snapshot_id;
    int64_t added_files;
    int64_t existing_files;
    int64_t deleted_files;
    int64_t added_rows;
    int64_t existing_rows;
    int64_t deleted_rows;
    int64_t first_row_id;
};

struct lm_manifest {
    struct lm_shared shared;
    int spec_id;
    bool unpartitioned; /* lm_spec_is_unpartitioned of its spec */
    struct lm_entry *entries;
    size_t count;
    bool encrypted;                /* some entry is */
    struct lm_manifest_file tally; /* the row that its content calls for, less the path */
    GPtrArray *chunks;             /* hold what the entries point to */
};

struct lm_manifest_list {
    struct lm_shared shared;
    struct lm_manifest_file *files;
    size_t count;
    GString
        *stored; /* the file itself, whose rows a commit carries over; NULL for an inline list */
};

/* Its added and existing files; -1 if the list does not say. */
int64_t lm_manifest_file_live(const struct lm_manifest_file *file);
bool lm_manifest_list_has_deletes(const struct lm_manifest_list *list);
char *lm_entry_path(const struct lm_entry *entry);           /* as recorded; g_free it */
const char *lm_file_format_name(enum lm_file_format format); /* "parquet" */
/* Tells apart objects that reuse the entry's location. table_identity is lm_table_identity's. */
uint64_t lm_entry_identity(uint64_t table_identity, const struct lm_entry *entry);
