#include <inttypes.h>
#include <string.h>

#include "iceberg/manifest/read.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"

enum column {
    PATH,
    LENGTH,
    SPEC_ID,
    CONTENT,
    SEQUENCE_NUMBER,
    MIN_SEQUENCE_NUMBER,
    SNAPSHOT_ID,
    ADDED_FILES,
    EXISTING_FILES,
    DELETED_FILES,
    ADDED_ROWS,
    EXISTING_ROWS,
    DELETED_ROWS,
    KEY_METADATA,
    FIRST_ROW_ID,
    COLUMN_COUNT
};

static const struct lm_avro_wanted wanted[COLUMN_COUNT] = {
    [PATH] = {500, "manifest_path", NULL, 0},
    [LENGTH] = {501, "manifest_length", NULL, 0},
    [SPEC_ID] = {502, "partition_spec_id", NULL, 0},
    [CONTENT] = {517, "content", NULL, 0},
    [SEQUENCE_NUMBER] = {515, "sequence_number", NULL, 0},
    [MIN_SEQUENCE_NUMBER] = {516, "min_sequence_number", NULL, 0},
    [SNAPSHOT_ID] = {503, "added_snapshot_id", NULL, 0},
    [ADDED_FILES] = {504, "added_files_count", "added_data_files_count", 0},
    [EXISTING_FILES] = {505, "existing_files_count", "existing_data_files_count", 0},
    [DELETED_FILES] = {506, "deleted_files_count", "deleted_data_files_count", 0},
    [ADDED_ROWS] = {512, "added_rows_count", NULL, 0},
    [EXISTING_ROWS] = {513, "existing_rows_count", NULL, 0},
    [DELETED_ROWS] = {514, "deleted_rows_count", NULL, 0},
    [KEY_METADATA] = {519, "key_metadata", NULL, 0},
    [FIRST_ROW_ID] = {520, "first_row_id", NULL, 0},
};

static void destroy(void *object)
{
    struct lm_manifest_list *list = object;
    for (size_t i = 0; i < list->count; i++)
        g_free(list->files[i].path);
    if (list->stored)
        g_string_free(list->stored, TRUE);
    g_free(list->files);
    g_free(list);
}

static struct lm_manifest_list *new_list(GString *stored)
{
    struct lm_manifest_list *list = g_new0(struct lm_manifest_list, 1);
    lm_shared_init(&list->shared, destroy);
    list->shared.bytes = sizeof *list + (stored ? stored->allocated_len : 0);
    list->stored = stored;
    return list;
}

static int64_t count_of(const struct lm_avro_value *value)
{
    return MAX(lm_avro_integer(value, -1), -1);
}

static void add_row(struct lm_manifest_list *list, char *path, const struct lm_avro_value *values)
{
    list->files[list->count++] = (struct lm_manifest_file){
        .path = path,
        .length = count_of(&values[LENGTH]),
        .spec_id = (int)MIN(count_of(&values[SPEC_ID]), INT32_MAX),
        .holds_deletes = values[CONTENT].integer != 0,
        .sequence_number = MAX(count_of(&values[SEQUENCE_NUMBER]), 0),
        .min_sequence_number = MAX(count_of(&values[MIN_SEQUENCE_NUMBER]), 0),
        .added_snapshot_id = lm_avro_integer(&values[SNAPSHOT_ID], LM_NO_SNAPSHOT),
        .added_files = count_of(&values[ADDED_FILES]),
        .existing_files = count_of(&values[EXISTING_FILES]),
        .deleted_files = count_of(&values[DELETED_FILES]),
        .added_rows = count_of(&values[ADDED_ROWS]),
        .existing_rows = count_of(&values[EXISTING_ROWS]),
        .deleted_rows = count_of(&values[DELETED_ROWS]),
        .first_row_id = count_of(&values[FIRST_ROW_ID])};
    list->shared.bytes += sizeof *list->files + strlen(path) + 2 * sizeof(void *);
}

int64_t lm_manifest_file_live(const struct lm_manifest_file *file)
{
    return file->added_files < 0 || file->existing_files < 0
               ? -1
               : lm_add_clamped(file->added_files, file->existing_files);
}

bool lm_manifest_list_has_deletes(const struct lm_manifest_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].holds_deletes && lm_manifest_file_live(&list->files[i]) != 0)
            return true;
    }
    return false;
}

struct lm_manifest_list *lm_manifest_list_inline(const struct lm_snapshot *snapshot)
{
    static const struct lm_avro_value unrecorded[COLUMN_COUNT];
    struct lm_manifest_list *list = new_list(NULL);
    list->files = g_new(struct lm_manifest_file, g_strv_length(snapshot->manifests));
    for (char **path = snapshot->manifests; *path; path++)
        add_row(list, g_strdup(*path), unrecorded);
    return list;
}

static enum lm_code check_row(const struct lm_avro_value *values, struct lm_error *err)
{
    if (values[PATH].length > LM_PATH_MAX_BYTES)
        return lm_fail(err, LM_CORRUPT, "a path is past the limit of %d bytes", LM_PATH_MAX_BYTES);
    if (values[PATH].length == 0 || !lm_avro_is_text(&values[PATH]))
        return lm_fail(err, LM_CORRUPT, "a manifest's path is missing or damaged");
    if (values[CONTENT].integer < 0 || values[CONTENT].integer > LM_EQUALITY_DELETES)
        return lm_fail(err, LM_CORRUPT, "a manifest has the unknown content type %" PRId64,
                       values[CONTENT].integer);
    if (values[KEY_METADATA].length > 0)
        return lm_fail(err, LM_UNSUPPORTED,
                       "a manifest is encrypted, and encryption is not supported; read the table "
                       "with an engine that holds its keys");
    return LM_OK;
}

static enum lm_code read_rows(struct lm_manifest_list *list, struct lm_avro_reader *reader,
                              struct lm_error *err)
{
    size_t count = lm_avro_count(reader);
    if (!lm_avro_wanted_field(reader, PATH))
        return lm_fail(
            err, LM_CORRUPT,
            "it has no manifest_path field, so it is not a manifest list of format v1 to v3");
    if (count > LM_LIST_MAX_MANIFESTS)
        return lm_fail(err, LM_CORRUPT, "it is past the limit of %d manifests",
                       LM_LIST_MAX_MANIFESTS);
    list->files = g_new(struct lm_manifest_file, count);
    for (size_t path_bytes = 0; list->count < count;) {
        struct lm_avro_value values[COLUMN_COUNT];
        LM_TRY(lm_avro_next(reader, values, err));
        LM_TRY(check_row(values, err));
        path_bytes += values[PATH].length;
        if (path_bytes > LM_MANIFEST_MAX_MEMORY)
            return lm_fail(err, LM_CORRUPT, "its paths are past the limit of %d MiB",
                           LM_MANIFEST_MAX_MEMORY >> 20);
        add_row(list, g_strndup((const char *)values[PATH].bytes, values[PATH].length), values);
    }
    return LM_OK;
}

/* Some writers keep totals badly, so a shortfall is fatal only if the file also looks cut. */
static enum lm_code check_total(const struct lm_manifest_list *list,
                                const struct lm_snapshot *snapshot, bool of_deletes,
                                bool may_be_cut, struct lm_error *err)
{
    const char *key = of_deletes ? "total-delete-files" : "total-data-files";
    int64_t total = 0;
    int64_t listed = 0;
    if (!lm_parse_int64(lm_snapshot_summary(snapshot, key), &total))
        return LM_OK;
    for (size_t i = 0; i < list->count; i++) {
        int64_t live = lm_manifest_file_live(&list->files[i]);
        if (list->files[i].holds_deletes == of_deletes)
            listed = live < 0 ? INT64_MAX : lm_add_clamped(listed, live);
    }
    if (listed >= total)
        return LM_OK;
    if (may_be_cut)
        return lm_fail(err, LM_CORRUPT,
                       "it is truncated: it lists %" PRId64
                       " files but the snapshot's %s is %" PRId64
                       "; restore it, or use another snapshot",
                       listed, key, total);
    lm_log(LM_WARNING,
           "%s lists %" PRId64 " files but snapshot %" PRId64 " has %s=%" PRId64
           "; showing the listed files, as engines do",
           snapshot->manifest_list, listed, snapshot->id, key, total);
    return LM_OK;
}

enum lm_code lm_manifest_list_parse(GString *stored, const struct lm_snapshot *snapshot,
                                    struct lm_manifest_list **list, struct lm_error *err)
{
    LM_SCOPED struct lm_manifest_list *made = new_list(stored);
    g_autoptr(lm_avro_reader) reader = NULL;
    LM_TRY(lm_avro_open(stored->str, stored->len, wanted, COLUMN_COUNT, &reader, err));
    LM_TRY(read_rows(made, reader, err));
    LM_TRY(check_total(made, snapshot, false, lm_avro_may_be_cut(reader), err));
    LM_TRY(check_total(made, snapshot, true, lm_avro_may_be_cut(reader), err));
    *list = g_steal_pointer(&made);
    return LM_OK;
}
