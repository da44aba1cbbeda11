/* Bitmaps have 32-bit positions. A larger one can name no row, since files with deletes are refused
 * past that many rows. */
#include "rows/scan/position_deletes.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "rows/scan/stored_file.h"

enum {
    FILE_PATH_FIELD_ID = 2147483546,
    POSITION_FIELD_ID = 2147483545,
    VECTOR_MAX_BYTES = 256 << 20,
    PARALLEL_LOADS = 8,
    BITMAP_OVERHEAD_BYTES = 256,
};

/* What one delete file, or one vector, holds. */
struct positions {
    struct lm_shared shared;
    GHashTable *bitmaps;      /* by the normalized location of a data file */
    GHashTable *by_bare_path; /* borrows those whose locations have a scheme */
};

struct load {
    const struct lm_scan *scan;
    const struct lm_entry *entry; /* the delete file's */
    struct positions *positions;
};

static void free_bitmap(void *bitmap)
{
    roaring_bitmap_free(bitmap);
}

static void destroy_positions(void *object)
{
    struct positions *positions = object;
    g_hash_table_destroy(positions->by_bare_path);
    g_hash_table_destroy(positions->bitmaps);
    g_free(positions);
}

/* What follows the scheme and the host; NULL if it has none. */
static const char *bare_path(const char *location)
{
    const char *separator = strstr(location, "://");
    return separator ? strchr(separator + strlen("://"), '/') : NULL;
}

static roaring_bitmap_t *bitmap_for(struct positions *positions, struct lm_bytes path)
{
    g_autofree char *recorded = g_strndup(path.data, path.length);
    g_autofree char *key = lm_location_normalize(recorded);
    roaring_bitmap_t *bitmap = g_hash_table_lookup(positions->bitmaps, key);
    if (!bitmap) {
        bitmap = roaring_bitmap_create();
        if (bare_path(key))
            g_hash_table_insert(positions->by_bare_path, (void *)bare_path(key), bitmap);
        g_hash_table_insert(positions->bitmaps, g_steal_pointer(&key), bitmap);
    }
    return bitmap;
}

/* To Hadoop a bare path is in the default filesystem. So Impala applies the deletes of
 * hdfs://host/a to the file that a manifest calls /a. */
static const roaring_bitmap_t *find_bitmap(const struct positions *positions, const char *recorded)
{
    g_autofree char *location = lm_location_normalize(recorded);
    const roaring_bitmap_t *bitmap = g_hash_table_lookup(positions->bitmaps, location);
    if (bitmap)
        return bitmap;
    return bare_path(location) ? g_hash_table_lookup(positions->bitmaps, bare_path(location))
                               : g_hash_table_lookup(positions->by_bare_path, location);
}

static bool is_same_path(struct lm_bytes a, struct lm_bytes b)
{
    return a.length == b.length && (a.data == b.data || memcmp(a.data, b.data, a.length) == 0);
}

static enum lm_code take_positions(void *context, const struct lm_vector *batch,
                                   struct lm_error *err)
{
    const struct lm_vector *paths = batch->children[0];
    const struct lm_vector *numbers = batch->children[1];
    roaring_bitmap_t *bitmap = NULL;
    struct lm_bytes previous = {0};
    for (size_t row = 0; row < batch->length; row++) {
        if (lm_vector_is_null(paths, row) || lm_vector_is_null(numbers, row) ||
            lm_vector_integer(numbers, row) < 0)
            return lm_fail(err, LM_CORRUPT, "a file_path or pos is null or negative");
        struct lm_bytes path = lm_vector_bytes(paths, row);
        if (!bitmap || !is_same_path(path, previous))
            bitmap = bitmap_for(context, previous = path);
        if (lm_vector_integer(numbers, row) <= UINT32_MAX)
            roaring_bitmap_add(bitmap, (uint32_t)lm_vector_integer(numbers, row));
    }
    return LM_OK;
}

static enum lm_code read_delete_file(const struct load *load, struct lm_error *err)
{
    g_autoptr(lm_field) columns =
        lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    g_ptr_array_add(columns->children, lm_field_new(FILE_PATH_FIELD_ID, "file_path", true,
                                                    (struct lm_type){.kind = LM_TYPE_STRING}));
    g_ptr_array_add(columns->children, lm_field_new(POSITION_FIELD_ID, "pos", true,
                                                    (struct lm_type){.kind = LM_TYPE_LONG}));
    const struct lm_entry *entry = load->entry;
    LM_TRY(lm_read_delete_file(load->scan, entry, columns, take_positions, load->positions, err));
    const char *target = lm_delete_target(entry);
    if (target && entry->records > 0 && !find_bitmap(load->positions, target))
        lm_log(LM_WARNING,
               "%s%s is listed as deleting rows of %s, but names only other files; showing those "
               "rows, as engines do. If the table was moved, its delete files need the new paths.",
               entry->directory, entry->name, target);
    return LM_OK;
}

static uint32_t uint32_at(const char *bytes)
{
    uint32_t stored = 0;
    memcpy(&stored, bytes, sizeof stored);
    return stored;
}

struct copy {
    roaring_bitmap_t *into; /* or NULL, only to count */
    int64_t *count;
    int64_t most;
};

static bool copy_position(uint32_t position, void *context)
{
    const struct copy *copy = context;
    if (copy->into)
        roaring_bitmap_add(copy->into, position);
    return ++*copy->count <= copy->most;
}

/* A length, a magic number, a count of 32-bit bitmaps, each after its key, and a CRC-32. */
enum lm_code lm_deletion_vector_parse(const char *blob, size_t size, int64_t most,
                                      roaring_bitmap_t *deleted, int64_t *count,
                                      struct lm_error *err)
{
    *count = 0;
    if (size < 20 || GUINT32_FROM_BE(uint32_at(blob)) != size - 8 ||
        memcmp(blob + 4, "\xd1\xd3\x39\x64", 4) != 0 || uint32_at(blob + 12) != 0)
        return lm_fail(err, LM_CORRUPT, "there is no deletion vector where its manifest says");
    const char *end = blob + size - 4;
    if (GUINT32_FROM_BE(uint32_at(end)) != libdeflate_crc32(0, blob + 4, size - 8))
        return lm_fail(err, LM_CORRUPT, "a deletion vector's checksum is wrong");
    const char *at = blob + 16;
    for (uint32_t left = GUINT32_FROM_LE(uint32_at(blob + 8)); left > 0; left--) {
        size_t length =
            end - at > 4 ? roaring_bitmap_portable_deserialize_size(at + 4, end - at - 4) : 0;
        roaring_bitmap_t *part =
            length > 0 ? roaring_bitmap_portable_deserialize_safe(at + 4, length) : NULL;
        if (!part)
            return lm_fail(err, LM_CORRUPT, "a deletion vector's bitmap is damaged");
        /* CRoaring checks bounds but not order, so only iteration is safe on what it has read. */
        bool whole = roaring_iterate(
            part, copy_position, &(struct copy){uint32_at(at) == 0 ? deleted : NULL, count, most});
        roaring_bitmap_free(part);
        if (!whole)
            return lm_fail(err, LM_CORRUPT,
                           "a deletion vector holds more than the %" PRId64
                           " rows that its manifest says",
                           most);
        at += 4 + length;
    }
    return at == end ? LM_OK : lm_fail(err, LM_CORRUPT, "a deletion vector's length is wrong");
}

static enum lm_code read_blob(const struct load *load, const struct lm_stored_file *file,
                              struct lm_error *err)
{
    const struct lm_delete_scope *scope = load->entry->scope;
    const char *target = lm_delete_target(load->entry);
    if (!target || scope->content_offset < 0 || scope->content_size < 0 ||
        (uint64_t)scope->content_offset + (uint64_t)scope->content_size > file->size)
        return lm_fail(err, LM_CORRUPT,
                       "its manifest lacks a deletion vector's data file, or its place");
    if (scope->content_size > VECTOR_MAX_BYTES)
        return lm_fail(err, LM_CORRUPT, "a deletion vector is past the limit of %d MiB",
                       VECTOR_MAX_BYTES >> 20);
    size_t size = (size_t)scope->content_size;
    g_autofree char *blob = g_malloc(size);
    LM_TRY(lm_source_read_exactly(file->source, (uint64_t)scope->content_offset, blob, size, err));
    roaring_bitmap_t *bitmap =
        bitmap_for(load->positions, (struct lm_bytes){target, strlen(target)});
    int64_t count = 0;
    LM_TRY(lm_deletion_vector_parse(blob, size, CLAMP(load->entry->records, 0, UINT32_MAX), bitmap,
                                    &count, err));
    if (count != load->entry->records)
        return lm_fail(err, LM_CORRUPT,
                       "a deletion vector holds %" PRId64 " rows but its manifest says %" PRId64,
                       count, load->entry->records);
    return LM_OK;
}

static enum lm_code read_vector(const struct load *load, struct lm_error *err)
{
    g_auto(lm_stored_file) file = {0};
    LM_TRY(lm_stored_file_open(&file, load->scan, load->entry, err));
    return read_blob(load, &file, err) == LM_OK ? LM_OK : lm_stored_file_blame(&file, err);
}

static void compact_bitmap(void *path, void *bitmap, void *shared)
{
    roaring_bitmap_run_optimize(bitmap);
    roaring_bitmap_shrink_to_fit(bitmap);
    ((struct lm_shared *)shared)->bytes +=
        strlen(path) + roaring_bitmap_portable_size_in_bytes(bitmap) + BITMAP_OVERHEAD_BYTES;
}

static enum lm_code make_positions(void *context, void **value, struct lm_error *err)
{
    struct load *load = context;
    LM_SCOPED struct positions *positions = g_new(struct positions, 1);
    lm_shared_init(&positions->shared, destroy_positions);
    positions->shared.bytes = BITMAP_OVERHEAD_BYTES;
    positions->bitmaps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_bitmap);
    positions->by_bare_path = g_hash_table_new(g_str_hash, g_str_equal);
    load->positions = positions;
    LM_TRY(load->entry->format == LM_FORMAT_PUFFIN ? read_vector(load, err)
                                                   : read_delete_file(load, err));
    g_hash_table_foreach(positions->bitmaps, compact_bitmap, positions);
    *value = g_steal_pointer(&positions);
    return LM_OK;
}

static guint hash_name(const char *location)
{
    return g_str_hash(lm_location_base(location));
}

static int compare_hashes(const void *a, const void *b)
{
    return (*(const guint *)a > *(const guint *)b) - (*(const guint *)a < *(const guint *)b);
}

/* Notes the hashes of the names of the data files that entry deletes from. */
static void note_named_files(struct lm_delete_notes *notes, const struct lm_entry *entry,
                             const struct positions *positions)
{
    LM_LOCKED(&notes->lock);
    if (lm_delete_target(entry) || g_hash_table_contains(notes->named_files, entry))
        return;
    GArray *hashes = g_array_new(FALSE, FALSE, sizeof(guint));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, positions->bitmaps);
    for (void *location; g_hash_table_iter_next(&iterator, &location, NULL);)
        g_array_append_vals(hashes, &(guint){hash_name(location)}, 1);
    g_array_sort(hashes, compare_hashes);
    g_hash_table_insert(notes->named_files, (void *)entry, hashes);
}

/* Takes out the delete files that are known not to name the data file. */
static void drop_unrelated(struct lm_delete_notes *notes, const char *data_path, GPtrArray *entries)
{
    guint hash = hash_name(data_path);
    guint kept = 0;
    LM_LOCKED(&notes->lock);
    for (guint i = 0; i < entries->len; i++) {
        GArray *hashes = g_hash_table_lookup(notes->named_files, entries->pdata[i]);
        if (!hashes || g_array_binary_search(hashes, &hash, compare_hashes, NULL))
            entries->pdata[kept++] = entries->pdata[i];
    }
    g_ptr_array_set_size(entries, (int)kept);
}

struct gathering {
    const struct lm_scan *scan;
    const GPtrArray *entries;
    const char *data_path;
    pthread_mutex_t lock; /* guards deleted */
    roaring_bitmap_t *deleted;
};

static enum lm_code gather(void *context, size_t index, struct lm_error *err)
{
    struct gathering *gathering = context;
    const struct lm_scan *scan = gathering->scan;
    const struct lm_entry *entry = gathering->entries->pdata[index];
    const char *target = entry->format == LM_FORMAT_PUFFIN ? gathering->data_path : "";
    g_autofree char *key = g_strdup_printf(
        "positions %" PRIx64 " %" PRId64 " %" PRId64 " %zu:%s%s%s",
        lm_entry_identity(scan->table_identity, entry), entry->records,
        entry->scope->content_offset, strlen(target), target, entry->directory, entry->name);
    LM_SCOPED void *positions = NULL;
    LM_TRY(lm_memo_get(scan->loader.memo, key, make_positions, &(struct load){scan, entry, NULL},
                       &positions, err));
    note_named_files(scan->notes, entry, positions);
    const roaring_bitmap_t *bitmap = find_bitmap(positions, gathering->data_path);
    LM_LOCKED(&gathering->lock);
    if (bitmap)
        roaring_bitmap_or_inplace(gathering->deleted, bitmap);
    return LM_OK;
}

enum lm_code lm_position_deletes_load(const struct lm_scan *scan, const struct lm_entry *entry,
                                      roaring_bitmap_t **deleted, struct lm_error *err)
{
    g_autoptr(GPtrArray) entries = lm_delete_index_positions(scan->deletes, entry);
    g_autofree char *path = lm_entry_path(entry);
    drop_unrelated(scan->notes, path, entries);
    struct gathering gathering = {scan, entries, path, PTHREAD_MUTEX_INITIALIZER,
                                  roaring_bitmap_create()};
    enum lm_code code = lm_parallel(entries->len, PARALLEL_LOADS, gather, &gathering, err);
    if (code != LM_OK || roaring_bitmap_is_empty(gathering.deleted))
        roaring_bitmap_free(g_steal_pointer(&gathering.deleted));
    *deleted = gathering.deleted;
    return code;
}
