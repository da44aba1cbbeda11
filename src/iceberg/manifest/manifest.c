#include <inttypes.h>
#include <stdalign.h>
#include <string.h>
#include <xxhash.h>

#include "iceberg/manifest/read.h"
#include "lakemount/base/log.h"
#include "lakemount/iceberg/published_key.h"

enum {
    FIRST_CHUNK = 256,
    LARGEST_CHUNK = 16 << 10,
    FILE_PATH_FIELD_ID = 2147483546, /* of a position delete file */
    SET_ENTRY_BYTES = 96
};

static const char *const format_names[] = {"other", "parquet", "orc", "avro", "puffin"};

struct span {
    const void *bytes;
    size_t length;
};

struct builder {
    struct lm_manifest *manifest;
    size_t capacity;
    char *free_start;
    char *free_end;
    size_t chunk_size;
    GHashTable *directories; /* span -> text */
    GHashTable *partitions;  /* span of the encoded tuple -> lm_partition */
    size_t set_bytes;
    int64_t next_row_id; /* or -1 */
};

char *lm_entry_path(const struct lm_entry *entry)
{
    return g_strconcat(entry->directory, entry->name, NULL);
}

/* Other writers can remove a file, overwrite it and add it again; we never reuse a key. */
uint64_t lm_entry_identity(uint64_t table_identity, const struct lm_entry *entry)
{
    bool ours = lm_published_key_parse(entry->directory, NULL, NULL);
    return table_identity ^ (ours ? 0 : (uint64_t)entry->snapshot_id);
}

const char *lm_file_format_name(enum lm_file_format format)
{
    return format_names[format];
}

int64_t lm_add_clamped(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        return b < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

void lm_manifest_file_count(struct lm_manifest_file *file, enum lm_status status, int64_t records,
                            int64_t sequence_number)
{
    int64_t *files[] = {&file->existing_files, &file->added_files, &file->deleted_files};
    int64_t *rows[] = {&file->existing_rows, &file->added_rows, &file->deleted_rows};
    (*files[status])++;
    *rows[status] = lm_add_clamped(*rows[status], MAX(records, 0));
    if (status != LM_DELETED)
        file->min_sequence_number = MIN(file->min_sequence_number, sequence_number);
}

static void destroy(void *object)
{
    struct lm_manifest *manifest = object;
    g_ptr_array_free(manifest->chunks, TRUE);
    g_free(manifest->entries);
    g_free(manifest);
}

static void *allocate(struct builder *builder, size_t size, size_t alignment)
{
    size_t padding = -(uintptr_t)builder->free_start & (alignment - 1);
    if (size + padding > (size_t)(builder->free_end - builder->free_start)) {
        size_t chunk_size = MAX(builder->chunk_size, size);
        builder->chunk_size = MIN(builder->chunk_size + builder->chunk_size / 2, LARGEST_CHUNK);
        builder->free_start = g_malloc(chunk_size);
        builder->free_end = builder->free_start + chunk_size;
        builder->manifest->shared.bytes += chunk_size + 3 * sizeof(void *);
        g_ptr_array_add(builder->manifest->chunks, builder->free_start);
        padding = 0;
    }
    char *start = builder->free_start + padding;
    builder->free_start = start + size;
    return start;
}

static const char *keep_text(struct builder *builder, const void *bytes, size_t length)
{
    char *text = allocate(builder, length + 1, 1);
    memcpy(text, bytes, length);
    text[length] = '\0';
    return text;
}

static guint hash_span(const void *key)
{
    const struct span *span = key;
    return (guint)XXH3_64bits(span->bytes, span->length);
}

static gboolean spans_equal(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

static void remember(struct builder *builder, GHashTable *set, struct span span, const void *value)
{
    struct span *key = g_malloc(sizeof *key + span.length);
    *key = (struct span){memcpy(key + 1, span.bytes, span.length), span.length};
    g_hash_table_insert(set, key, (void *)value);
    builder->set_bytes += span.length + SET_ENTRY_BYTES;
}

static void set_path(struct builder *builder, const struct lm_avro_value *path,
                     struct lm_entry *entry)
{
    const uint8_t *slash = memrchr(path->bytes, '/', path->length);
    struct span directory = {path->bytes, slash ? (size_t)(slash + 1 - path->bytes) : 0};
    entry->directory = g_hash_table_lookup(builder->directories, &directory);
    if (!entry->directory) {
        entry->directory = keep_text(builder, directory.bytes, directory.length);
        remember(builder, builder->directories, directory, entry->directory);
    }
    entry->name =
        keep_text(builder, path->bytes + directory.length, path->length - directory.length);
}

static void keep_identities(struct builder *builder, const struct lm_entry_reader *reader,
                            const struct lm_spec *spec, struct lm_partition *partition)
{
    size_t count = 0;
    for (size_t i = 0; i < spec->count; i++)
        count += spec->fields[i].transform == LM_IDENTITY;
    struct lm_identity_value *kept =
        allocate(builder, count * sizeof *kept, alignof(struct lm_identity_value));
    partition->identities = kept;
    partition->identity_count = count;
    for (size_t i = 0; i < spec->count; i++) {
        if (spec->fields[i].transform != LM_IDENTITY)
            continue;
        struct lm_value value = reader->partition[i];
        if (value.bytes)
            value.bytes = (uint8_t *)keep_text(builder, value.bytes, value.length);
        *kept++ = (struct lm_identity_value){spec->fields[i].source_id, spec->fields[i].result_type,
                                             value};
    }
}

static enum lm_code set_partition(struct builder *builder, struct lm_entry_reader *reader,
                                  struct lm_entry *entry, struct lm_error *err)
{
    const struct lm_avro_value *tuple = &reader->columns[LM_COLUMN_PARTITION];
    struct span encoded = {tuple->length > 0 ? (const void *)tuple->bytes : "", tuple->length};
    entry->partition = g_hash_table_lookup(builder->partitions, &encoded);
    if (entry->partition)
        return LM_OK;
    LM_TRY(lm_entry_reader_partition(reader, err));
    const struct lm_spec *recorded = reader->recorded_spec ? reader->recorded_spec : reader->spec;
    g_autofree char *path = lm_partition_path(recorded, reader->partition);
    g_autofree char *key = lm_partition_key(reader->spec, reader->partition);
    struct lm_partition *partition =
        allocate(builder, sizeof *partition, alignof(struct lm_partition));
    partition->path = keep_text(builder, path, strlen(path));
    partition->key = keep_text(builder, key, strlen(key));
    keep_identities(builder, reader, recorded, partition);
    remember(builder, builder->partitions, encoded, partition);
    entry->partition = partition;
    return LM_OK;
}

static const char *keep_path(struct builder *builder, const struct lm_avro_value *value)
{
    bool usable = lm_avro_is_bytes(value) && value->length > 0 &&
                  value->length <= LM_PATH_MAX_BYTES && !memchr(value->bytes, '\0', value->length);
    return usable ? keep_text(builder, value->bytes, value->length) : NULL;
}

static const char *keep_path_bound(struct builder *builder, const struct lm_avro_value *bounds)
{
    struct lm_avro_members pairs = lm_avro_members(bounds);
    for (struct lm_avro_value pair; lm_avro_members_next(&pairs, &pair);) {
        if (pair.kind != LM_AVRO_RECORD || pair.type->count != 2 || pair.length == 0)
            break;
        struct lm_avro_value key = lm_avro_member(&pair, LM_AVRO_NO_ID, "key");
        if (lm_avro_integer(&key, -1) == FILE_PATH_FIELD_ID) {
            struct lm_avro_value bound = lm_avro_member(&pair, LM_AVRO_NO_ID, "value");
            return keep_path(builder, &bound);
        }
    }
    return NULL;
}

/* Ids that make no sense leave the list empty, which a reader of rows refuses. */
static void keep_equality_ids(struct builder *builder, const struct lm_avro_value *list,
                              struct lm_delete_scope *scope)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int));
    struct lm_avro_members members = lm_avro_members(list);
    for (struct lm_avro_value member; lm_avro_members_next(&members, &member);) {
        int64_t id = lm_avro_integer(&member, -1);
        if (id < 0 || id > INT32_MAX || ids->len == LM_SCHEMA_MAX_FIELDS)
            return;
        g_array_append_vals(ids, &(int){(int)id}, 1);
    }
    size_t size = ids->len * sizeof(int);
    if (size > 0)
        scope->equality_ids = memcpy(allocate(builder, size, alignof(int)), ids->data, size);
    scope->equality_id_count = ids->len;
}

static const struct lm_delete_scope *keep_scope(struct builder *builder,
                                                const struct lm_entry_reader *reader)
{
    const struct lm_avro_value *columns = reader->columns;
    struct lm_delete_scope *scope =
        allocate(builder, sizeof *scope, alignof(struct lm_delete_scope));
    *scope = (struct lm_delete_scope){.content_offset = -1};
    if (reader->content == LM_POSITION_DELETES) {
        scope->referenced_file = keep_path(builder, &columns[LM_COLUMN_REFERENCED_FILE]);
        scope->lowest_path = keep_path_bound(builder, &columns[LM_COLUMN_LOWER_BOUNDS]);
        scope->highest_path = keep_path_bound(builder, &columns[LM_COLUMN_UPPER_BOUNDS]);
        scope->content_offset = lm_avro_integer(&columns[LM_COLUMN_CONTENT_OFFSET], -1);
        scope->content_size = lm_avro_integer(&columns[LM_COLUMN_CONTENT_SIZE], -1);
    } else {
        keep_equality_ids(builder, &columns[LM_COLUMN_EQUALITY_IDS], scope);
    }
    return scope;
}

/* Live data files that record no first row id take theirs from the manifest's, in order. */
static int64_t take_row_ids(struct builder *builder, const struct lm_entry_reader *reader)
{
    int64_t first = lm_avro_integer(&reader->columns[LM_COLUMN_FIRST_ROW_ID], -1);
    if (first >= 0 || builder->next_row_id < 0)
        return MAX(first, -1);
    first = builder->next_row_id;
    builder->next_row_id = lm_add_clamped(first, MAX(reader->records, 0));
    return first;
}

static enum lm_file_format format_of(const struct lm_avro_value *name)
{
    for (size_t i = 0; lm_avro_is_bytes(name) && i < G_N_ELEMENTS(format_names); i++) {
        if (name->length == strlen(format_names[i]) &&
            g_ascii_strncasecmp((const char *)name->bytes, format_names[i], name->length) == 0)
            return (enum lm_file_format)i;
    }
    return LM_FORMAT_OTHER;
}

static enum lm_code add_entry(struct builder *builder, struct lm_entry_reader *reader,
                              struct lm_error *err)
{
    struct lm_manifest *manifest = builder->manifest;
    if (manifest->shared.bytes + builder->set_bytes + manifest->count * sizeof(struct lm_entry) >
        LM_MANIFEST_MAX_MEMORY)
        return lm_fail(err, LM_CORRUPT, "its entries are past the limit of %d MiB of memory",
                       LM_MANIFEST_MAX_MEMORY >> 20);
    if (manifest->count == builder->capacity) {
        /* The declared count is only a ceiling until that many have been read. */
        builder->capacity = MIN(lm_avro_count(reader->avro), MAX(2 * builder->capacity, 65536));
        manifest->entries = g_renew(struct lm_entry, manifest->entries, builder->capacity);
    }
    struct lm_entry *entry = &manifest->entries[manifest->count++];
    *entry = (struct lm_entry){.size = reader->size,
                               .records = reader->records,
                               .snapshot_id = reader->snapshot_id,
                               .sequence_number = reader->sequence_number,
                               .content = (uint8_t)reader->content,
                               .format = (uint8_t)format_of(&reader->columns[LM_COLUMN_FORMAT]),
                               .encrypted = reader->columns[LM_COLUMN_KEY_METADATA].length > 0};
    if (entry->content == LM_DATA)
        entry->first_row_id = take_row_ids(builder, reader);
    else
        entry->scope = keep_scope(builder, reader);
    manifest->encrypted |= entry->encrypted;
    manifest->tally.holds_deletes |= entry->content != LM_DATA;
    set_path(builder, &reader->columns[LM_COLUMN_PATH], entry);
    return set_partition(builder, reader, entry, err);
}

/* Avro does not notice a cut between two blocks, so the list's figures must. A manifest of the
 * recorded length is whole, and then a wrong count is the writer's. */
static enum lm_code check_against_list(const struct lm_manifest *manifest,
                                       const struct lm_manifest_file *file, struct lm_error *err)
{
    int64_t listed = lm_manifest_file_live(file);
    int64_t live = (int64_t)manifest->count;
    int64_t length = manifest->tally.length;
    if (listed < 0 && length < file->length)
        return lm_fail(err, LM_CORRUPT,
                       "it is truncated: it has %" PRId64
                       " bytes but the manifest list says %" PRId64
                       "; restore it, or use another snapshot",
                       length, file->length);
    if (listed < 0 || live == listed)
        return LM_OK;
    if (live < listed ? length != file->length : length < file->length)
        return lm_fail(
            err, LM_CORRUPT,
            "it holds %" PRId64 " live files but the manifest list says %" PRId64
            ", so one of them is truncated or damaged; restore it, or use another snapshot",
            live, listed);
    lm_log(LM_WARNING,
           "manifest %s holds %" PRId64 " live files but the manifest list says %" PRId64
           "; showing those that it holds, as engines do",
           file->path, live, listed);
    return LM_OK;
}

static enum lm_code read_entries(struct lm_manifest *manifest, struct lm_entry_reader *reader,
                                 struct lm_error *err)
{
    g_autoptr(GHashTable) directories = g_hash_table_new_full(hash_span, spans_equal, g_free, NULL);
    g_autoptr(GHashTable) partitions = g_hash_table_new_full(hash_span, spans_equal, g_free, NULL);
    struct builder builder = {.manifest = manifest,
                              .chunk_size = FIRST_CHUNK,
                              .directories = directories,
                              .partitions = partitions,
                              .next_row_id = reader->file->first_row_id};
    for (size_t left = lm_avro_count(reader->avro); left > 0; left--) {
        LM_TRY(lm_entry_reader_next(reader, err));
        lm_manifest_file_count(&manifest->tally, reader->status, reader->records,
                               reader->sequence_number);
        if (manifest->tally.added_snapshot_id == LM_NO_SNAPSHOT && reader->status != LM_EXISTING)
            manifest->tally.added_snapshot_id = reader->snapshot_id;
        if (reader->status != LM_DELETED)
            LM_TRY(add_entry(&builder, reader, err));
    }
    manifest->entries = g_renew(struct lm_entry, manifest->entries, manifest->count);
    manifest->shared.bytes += sizeof *manifest + manifest->count * sizeof(struct lm_entry);
    return LM_OK;
}

enum lm_code lm_manifest_parse(const GString *stored, const struct lm_metadata *metadata,
                               const struct lm_manifest_file *file, struct lm_manifest **manifest,
                               struct lm_error *err)
{
    g_auto(lm_entry_reader) reader = {0};
    LM_TRY(lm_entry_reader_open(&reader, stored, metadata, file, err));
    LM_SCOPED struct lm_manifest *made = g_new0(struct lm_manifest, 1);
    lm_shared_init(&made->shared, destroy);
    made->chunks = g_ptr_array_new_with_free_func(g_free);
    made->spec_id = reader.spec->id;
    made->unpartitioned = lm_spec_is_unpartitioned(reader.spec);
    made->tally = (struct lm_manifest_file){.length = (int64_t)stored->len,
                                            .spec_id = reader.spec->id,
                                            .holds_deletes = file->holds_deletes,
                                            .sequence_number = file->sequence_number,
                                            .min_sequence_number = file->sequence_number,
                                            .added_snapshot_id = file->added_snapshot_id,
                                            .first_row_id = file->first_row_id};
    LM_TRY(read_entries(made, &reader, err));
    LM_TRY(check_against_list(made, file, err));
    *manifest = g_steal_pointer(&made);
    return LM_OK;
}
