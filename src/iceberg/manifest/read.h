/* Decodes manifests and manifest lists, each by the schema in its own header. */
#pragma once

#include "lakemount/format/avro/reader.h"
#include "lakemount/iceberg/manifest/manifest.h"

enum {
    LM_MANIFEST_MAX_BYTES = 256 << 20,  /* of a stored manifest or list */
    LM_MANIFEST_MAX_MEMORY = 128 << 20, /* of a parsed one, or of a list's paths */
    LM_LIST_MAX_MANIFESTS = 1000000,
    LM_PATH_MAX_BYTES = 8192,
    LM_UNKNOWN_SPEC = -1
};

enum lm_status {
    LM_EXISTING,
    LM_ADDED,
    LM_DELETED
};

/* Takes stored, also on failure. */
enum lm_code lm_manifest_list_parse(GString *stored, const struct lm_snapshot *snapshot,
                                    struct lm_manifest_list **list, struct lm_error *err);
struct lm_manifest_list *lm_manifest_list_inline(const struct lm_snapshot *snapshot);

/* Checks the content against file, its row in the list. */
enum lm_code lm_manifest_parse(const GString *stored, const struct lm_metadata *metadata,
                               const struct lm_manifest_file *file, struct lm_manifest **manifest,
                               struct lm_error *err);

enum lm_entry_column {
    LM_COLUMN_STATUS,
    LM_COLUMN_SNAPSHOT_ID,
    LM_COLUMN_SEQUENCE_NUMBER,
    LM_COLUMN_FILE_SEQUENCE_NUMBER,
    LM_COLUMN_DATA_FILE,
    LM_COLUMN_CONTENT,
    LM_COLUMN_PATH,
    LM_COLUMN_FORMAT,
    LM_COLUMN_PARTITION,
    LM_COLUMN_RECORDS,
    LM_COLUMN_SIZE,
    LM_COLUMN_LOWER_BOUNDS,
    LM_COLUMN_UPPER_BOUNDS,
    LM_COLUMN_KEY_METADATA,
    LM_COLUMN_EQUALITY_IDS,
    LM_COLUMN_FIRST_ROW_ID,
    LM_COLUMN_REFERENCED_FILE,
    LM_COLUMN_CONTENT_OFFSET,
    LM_COLUMN_CONTENT_SIZE,
    LM_COLUMN_COUNT
};

/* Steps through a manifest's entries, live or not. Start from all zeros. */
typedef struct lm_entry_reader {
    struct lm_avro_reader *avro;
    const struct lm_manifest_file *file;
    const struct lm_spec *spec;
    size_t *spec_field_of; /* for each field of the partition record; spec->count for none */
    struct lm_spec *recorded_spec; /* if the manifest lacks some fields: spec with those void */
    bool warned_of_type;

    /* The entry just read, checked, and with what it inherits filled in. */
    struct lm_avro_value columns[LM_COLUMN_COUNT];
    enum lm_status status;
    enum lm_content content;
    int64_t snapshot_id;
    int64_t sequence_number;
    int64_t file_sequence_number; /* -1 if unknown */
    int64_t records;
    int64_t size;
    struct lm_value *partition; /* one per field of spec, after lm_entry_reader_partition */
} lm_entry_reader;

enum lm_code lm_entry_reader_open(struct lm_entry_reader *reader, const GString *stored,
                                  const struct lm_metadata *metadata,
                                  const struct lm_manifest_file *file, struct lm_error *err);
void lm_entry_reader_close(struct lm_entry_reader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_entry_reader, lm_entry_reader_close)
enum lm_code lm_entry_reader_next(struct lm_entry_reader *reader, struct lm_error *err);
enum lm_code lm_entry_reader_partition(struct lm_entry_reader *reader, struct lm_error *err);

/* Adds one entry to a row's counts and lowest sequence number. */
void lm_manifest_file_count(struct lm_manifest_file *file, enum lm_status status, int64_t records,
                            int64_t sequence_number);
/* A sum that stops at the ends of the range, for figures that other writers recorded. */
int64_t lm_add_clamped(int64_t a, int64_t b);
