/* A parsed table metadata file. Immutable. */
#pragma once

#include "lakemount/base/properties.h"
#include "lakemount/base/shared.h"
#include "lakemount/iceberg/partition.h"

#define LM_NO_SNAPSHOT INT64_C(-1)
#define LM_MAIN_BRANCH "main"
#define LM_METADATA_LIMIT ((size_t)256 << 20)
#define LM_METADATA_MAX_VALUES 4000000

struct lm_snapshot {
    int64_t id;
    int64_t parent_id;   /* or LM_NO_SNAPSHOT; it may have expired */
    int64_t ancestor_id; /* the parent; past expired ones, the ancestor that our expiry recorded */
    int64_t sequence_number;
    int64_t timestamp_ms;
    int schema_id;       /* -1 if not recorded */
    char *manifest_list; /* as recorded; NULL when manifests is set */
    char **manifests;    /* v1's inline list */
    char **summary;      /* key, value, key, value, NULL; never NULL itself */
    bool encrypted;
};

struct lm_snapshot_ref {
    char *name;
    int64_t snapshot_id;
    bool is_branch;
    cJSON *source; /* as recorded, with its retention settings; NULL for an implied main */
};

struct lm_log_entry {
    int64_t timestamp_ms;
    int64_t snapshot_id;
    int64_t earliest_ms; /* of this and all later entries, since writers' clocks may go back */
};

struct lm_previous_file {
    int64_t timestamp_ms;
    char *location; /* as recorded */
};

struct lm_statistics_file {
    int64_t snapshot_id;
    char *location; /* as recorded */
    bool of_partitions;
};

struct lm_metadata {
    struct lm_shared shared;
    GString *text; /* the whole JSON, uncompressed */
    int format_version;
    char *uuid; /* may be NULL in v1 */
    char *location;
    int64_t last_updated_ms;
    int64_t last_sequence_number;
    int64_t next_row_id;
    int last_column_id;
    int64_t current_snapshot_id;    /* or LM_NO_SNAPSHOT */
    struct lm_shared *declarations; /* owns the properties, schemas and specs */
    GHashTable *properties;
    const struct lm_schema *schema; /* the current one */
    const struct lm_spec *spec;     /* the default one */
    GPtrArray *schemas;
    GPtrArray *specs;
    struct lm_snapshot *snapshots; /* in the file's order */
    size_t snapshot_count;
    GHashTable *snapshots_by_id;
    struct lm_snapshot_ref *refs; /* by name; has main whenever there is a current snapshot */
    size_t ref_count;
    struct lm_log_entry *log; /* snapshot-log, oldest first */
    size_t log_count;
    struct lm_previous_file *previous; /* metadata-log, oldest first */
    size_t previous_count;
    struct lm_statistics_file *statistics; /* statistics, then partition-statistics */
    size_t statistics_count;
};

/* bytes may be gzip. Format v4 and encrypted tables give LM_UNSUPPORTED. */
enum lm_code lm_metadata_parse(const char *bytes, size_t length, struct lm_metadata **metadata,
                               struct lm_error *err);

/* All that reading one snapshot's files needs, in memory that does not grow with the history: no
 * text, refs or logs, and of the snapshots only that one's id, time and schema. It shares the
 * properties, schemas and specs. snapshot may be NULL. */
struct lm_metadata *lm_metadata_excerpt(const struct lm_metadata *metadata,
                                        const struct lm_snapshot *snapshot);

/* These give NULL if there is none. */
const struct lm_snapshot *lm_metadata_snapshot(const struct lm_metadata *metadata, int64_t id);
const struct lm_snapshot_ref *lm_metadata_ref(const struct lm_metadata *metadata, const char *name);
const struct lm_schema *lm_metadata_schema(const struct lm_metadata *metadata, int id);
const struct lm_spec *lm_metadata_spec(const struct lm_metadata *metadata, int id);
/* The newest entry of the metadata-log whose file has that name, in any directory. */
const struct lm_previous_file *lm_metadata_previous_file(const struct lm_metadata *metadata,
                                                         const char *name);
const char *lm_snapshot_summary(const struct lm_snapshot *snapshot, const char *key);
/* The mode of our publish that made its rows what they are, whatever compactions have followed. */
const char *lm_snapshot_publish_mode(const struct lm_snapshot *snapshot);

/* The snapshot that a ref points at, or LM_NO_SNAPSHOT. */
int64_t lm_metadata_head(const struct lm_metadata *metadata, const char *ref_name);
/* Whether ancestor is descendant, or is reached from it through retained parents. */
bool lm_metadata_is_ancestor(const struct lm_metadata *metadata, int64_t ancestor,
                             int64_t descendant);

/* Sets key to a snapshot id as a string, or to null for LM_NO_SNAPSHOT. */
void lm_json_set_id(cJSON *object, const char *key, int64_t snapshot_id);
