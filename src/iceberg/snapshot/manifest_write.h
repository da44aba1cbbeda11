/* Encodes the manifests and the manifest list of one new snapshot. */
#pragma once

#include "iceberg/manifest/read.h"
#include "lakemount/format/avro/writer.h"
#include "lakemount/iceberg/snapshot/change.h"

struct lm_new_snapshot {
    const struct lm_metadata *metadata; /* the base's */
    const struct lm_schema *schema;
    int64_t id;
    int64_t parent_id;
    int64_t sequence_number; /* 0 in v1 */
};

struct lm_field_summary {
    bool has_null;
    bool has_nan;
    struct lm_value lower;
    struct lm_value upper;
};

/* Start from all zeros. The caller sets file.path, which the struct owns. */
struct lm_new_manifest {
    struct lm_manifest_file file;
    struct lm_spec *spec;
    struct lm_field_summary *summaries; /* one per field of spec */
    GString *stored;
};

void lm_new_manifest_clear(struct lm_new_manifest *manifest);

/* A manifest of the parent, whose live entries go into a new one. */
struct lm_manifest_source {
    const struct lm_manifest_file *file;
    int64_t first_row_id; /* or -1 */
    const bool *removed;  /* for each live entry; NULL if none is */
    const bool *restored; /* if set, only these entries are taken, and they count as added */
    GString *stored;
};

enum lm_code lm_manifest_write_added(const struct lm_new_snapshot *snapshot,
                                     const struct lm_new_file *files, size_t count,
                                     struct lm_new_manifest *manifest, struct lm_error *err);
/* The sources share one spec, and hold all data or all deletes. */
enum lm_code lm_manifest_write_kept(const struct lm_new_snapshot *snapshot,
                                    const struct lm_manifest_source *sources, size_t count,
                                    struct lm_new_manifest *manifest, struct lm_error *err);
/* Sets a data file's counts, bounds and split offsets, as far as the table's metrics modes allow.
 */
void lm_manifest_write_metrics(struct lm_avro_slot data_file, const struct lm_file_metrics *file,
                               GHashTable *modes);
/* What lm_manifest_write_metrics needs of the table's properties. */
GHashTable *lm_metrics_modes(const struct lm_schema *schema, GHashTable *properties);
/* Appends value as a bound of at most width characters or bytes; false if there is none. */
bool lm_bound_serialize(struct lm_type type, const struct lm_value *value, bool is_upper,
                        size_t width, GString *out);

/* What becomes of one of the parent's manifests. */
struct lm_list_row {
    struct lm_manifest_file file; /* with nothing left unknown; borrows its path */
    int64_t first_row_id;         /* or -1 */
    bool carried;
};

struct lm_list_content {
    const struct lm_new_manifest *const *manifests;
    size_t manifest_count;
    const struct lm_manifest_list *parent; /* may be NULL */
    const struct lm_list_row *rows;        /* one for each of the parent's */
};

/* Sets first_row_id in each of rows. */
enum lm_code lm_list_read_row_ids(const struct lm_manifest_list *list, struct lm_list_row *rows,
                                  struct lm_error *err);
/* assigned_rows gets the number of row ids that the list gives out. */
enum lm_code lm_list_write(const struct lm_new_snapshot *snapshot,
                           const struct lm_list_content *content, GString **stored,
                           int64_t *assigned_rows, struct lm_error *err);

void lm_header_set_int(struct lm_avro_writer *writer, const char *key, int64_t value);
