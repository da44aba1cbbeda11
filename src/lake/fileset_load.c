/* Reads the lists of a file set. Those that we wrote are small Avro files, fetched whole and kept
 * in the disk cache. Once an engine has rewritten them or deleted rows, the row engine reads them.
 */
#include <inttypes.h>
#include <string.h>

#include "lake/fileset_columns.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/rows/stream.h"

enum {
    LIST_LIMIT = 256 << 20,
    LONGEST_TEXT = 4096,
    SHA256_DIGITS = 64,
    LOAD_WIDTH = 32,
};

struct loading {
    const struct lm_loader *loader;
    const struct lm_table *table;
    struct lm_avro_wanted columns[COLUMN_COUNT];
    struct lm_scan *scan; /* NULL if every list is plain Avro */
    GPtrArray *entries;
    GPtrArray *lists;
};

struct list_reader {
    const struct loading *loading;
    const struct lm_entry *entry;
    const char *location;
    const char *scope;
    struct lm_fileset_list *list;
    size_t capacity;
};

static void destroy_list(void *object)
{
    struct lm_fileset_list *list = object;
    g_string_chunk_free(list->text);
    g_free(list->recorded_path);
    g_free(list->rows);
    g_free(list);
}

static const char *keep(struct lm_fileset_list *list, const void *text, size_t length)
{
    list->shared.bytes += length + 1;
    return g_string_chunk_insert_len(list->text, text, (gssize)length);
}

static bool is_valid(enum column column, const struct lm_avro_value *value)
{
    if (column == SIZE)
        return lm_avro_integer(value, -1) >= 0;
    if (!lm_avro_is_text(value) || value->length == 0 || value->length > LONGEST_TEXT)
        return false;
    return column != SHA256 || value->length == SHA256_DIGITS;
}

static enum lm_code add_row(struct list_reader *reader, const struct lm_avro_value *values,
                            struct lm_error *err)
{
    static const struct lm_partition unpartitioned = {.path = "", .key = ""};
    struct lm_fileset_list *list = reader->list;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        if (!is_valid(i, &values[i]))
            return lm_fail(err, LM_CORRUPT, "row %zu has no valid %s", list->count + 1,
                           reader->loading->columns[i].name);
    }
    if (list->shared.bytes > 4 * (size_t)LIST_LIMIT)
        return lm_fail(err, LM_CORRUPT, "its rows are past the limit of 1 GiB of memory");
    if (list->count == reader->capacity) {
        reader->capacity = 2 * reader->capacity + 16;
        list->rows = g_renew(struct lm_fileset_row, list->rows, reader->capacity);
    }
    list->shared.bytes += sizeof *list->rows;
    const char *location = (const char *)values[LOCATION].bytes;
    const char *slash = memrchr(location, '/', values[LOCATION].length);
    size_t split = slash ? (size_t)(slash - location) + 1 : 0;
    const char *directory = list->count > 0 ? list->rows[list->count - 1].entry.directory : "";
    if (strlen(directory) != split || memcmp(directory, location, split) != 0)
        directory = keep(list, location, split);
    list->rows[list->count++] = (struct lm_fileset_row){
        .entry = {.directory = directory,
                  .name = keep(list, location + split, values[LOCATION].length - split),
                  .partition = &unpartitioned,
                  .size = values[SIZE].integer,
                  .records = -1,
                  .snapshot_id = LM_NO_SNAPSHOT},
        .path = keep(list, values[PATH].bytes, values[PATH].length),
        .sha256 = keep(list, values[SHA256].bytes, values[SHA256].length),
    };
    return LM_OK;
}

static enum lm_code decode_avro(struct list_reader *reader, const GString *bytes,
                                struct lm_error *err)
{
    g_autoptr(lm_avro_reader) avro = NULL;
    LM_TRY(
        lm_avro_open(bytes->str, bytes->len, reader->loading->columns, COLUMN_COUNT, &avro, err));
    for (size_t left = lm_avro_count(avro); left > 0; left--) {
        struct lm_avro_value values[COLUMN_COUNT];
        LM_TRY(lm_avro_next(avro, values, err));
        LM_TRY(add_row(reader, values, err));
    }
    /* A list cut between two blocks would read as a shorter one. */
    const struct lm_entry *entry = reader->entry;
    if ((int64_t)reader->list->count != entry->records || (int64_t)bytes->len != entry->size)
        return lm_fail(err, LM_CORRUPT,
                       "it has %zu rows in %zu bytes, but its manifest says %" PRId64
                       " in %" PRId64,
                       reader->list->count, bytes->len, entry->records, entry->size);
    return LM_OK;
}

static enum lm_code read_avro(struct list_reader *reader, struct lm_error *err)
{
    struct lm_cache *cache = reader->loading->loader->cache;
    g_autoptr(GString) bytes = NULL;
    LM_TRY(lm_cache_get(cache, reader->loading->table->store, reader->scope, reader->location,
                        LIST_LIMIT, &bytes, err));
    enum lm_code code = decode_avro(reader, bytes, err);
    if (code != LM_OK)
        lm_cache_forget(cache, reader->scope, reader->location);
    return code == LM_OK ? LM_OK : lm_error_wrap(err, "file list %s", reader->location);
}

static struct lm_avro_value cell_of(const struct lm_vector *batch, enum column column, size_t row)
{
    const struct lm_vector *vector = batch->children[column];
    if (lm_vector_is_null(vector, row))
        return (struct lm_avro_value){.kind = LM_AVRO_NULL};
    if (column == SIZE)
        return (struct lm_avro_value){.kind = LM_AVRO_LONG,
                                      .integer = lm_vector_integer(vector, row)};
    struct lm_bytes text = lm_vector_bytes(vector, row);
    return (struct lm_avro_value){
        .kind = LM_AVRO_STRING, .bytes = (const uint8_t *)text.data, .length = text.length};
}

static enum lm_code read_rows(struct list_reader *reader, struct lm_error *err)
{
    struct lm_row_stream_options options = {
        .scan = reader->loading->scan, .entries = &reader->entry, .count = 1};
    g_autoptr(lm_row_stream) stream = NULL;
    LM_TRY(lm_row_stream_new(&options, &stream, err));
    for (;;) {
        LM_SCOPED_PIECE struct lm_row_piece piece = {0};
        LM_TRY(lm_row_stream_next(stream, &piece, err));
        if (piece.rows == 0)
            return LM_OK;
        for (size_t row = 0; row < piece.rows; row++) {
            struct lm_avro_value values[COLUMN_COUNT];
            for (int i = 0; i < COLUMN_COUNT; i++)
                values[i] = cell_of(piece.batch, i, row);
            if (add_row(reader, values, err) != LM_OK)
                return lm_error_wrap(err, "file list %s", reader->location);
        }
    }
}

static enum lm_code make_list(void *context, void **value, struct lm_error *err)
{
    struct list_reader *reader = context;
    LM_SCOPED struct lm_fileset_list *list = reader->list = g_new0(struct lm_fileset_list, 1);
    lm_shared_init(&list->shared, destroy_list);
    list->shared.bytes = 1024;
    list->text = g_string_chunk_new(1024);
    list->recorded_path = lm_entry_path(reader->entry);
    LM_TRY(reader->loading->scan ? read_rows(reader, err) : read_avro(reader, err));
    list->rows = g_renew(struct lm_fileset_row, list->rows, list->count);
    *value = g_steal_pointer(&list);
    return LM_OK;
}

static enum lm_code load_list(void *context, size_t index, struct lm_error *err)
{
    const struct loading *loading = context;
    const struct lm_entry *entry = loading->entries->pdata[index];
    const char *uuid = loading->table->metadata->uuid;
    g_autofree char *recorded = lm_entry_path(entry);
    g_autofree char *location = lm_table_resolve(loading->table, recorded);
    struct list_reader reader = {loading, entry, location, .scope = uuid ? uuid : ""};
    struct lm_row_fingerprint rows = {0};
    if (loading->scan)
        rows = lm_scan_fingerprint(loading->scan, entry);
    g_autofree char *key = g_strdup_printf("file list %s %" PRIx64 " %" PRIx64 " %s", reader.scope,
                                           rows.words[0], rows.words[1], location);
    return lm_memo_get(loading->loader->memo, key, make_list, &reader,
                       &loading->lists->pdata[index], err);
}

/* Gathers the data files. False if any needs the row engine. */
static bool gather_entries(GPtrArray *manifests, GPtrArray *entries)
{
    bool plain = true;
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            struct lm_entry *entry = &manifest->entries[j];
            plain &= entry->content == LM_DATA && entry->format == LM_FORMAT_AVRO;
            if (entry->content == LM_DATA)
                g_ptr_array_add(entries, entry);
        }
    }
    return plain;
}

static enum lm_code start_scan(const struct loading *loading, GPtrArray *manifests,
                               struct lm_scan **scan, struct lm_error *err)
{
    const struct lm_field *root = loading->table->metadata->schema->root;
    g_autoptr(lm_field) columns = lm_field_new(root->id, root->name, true, root->type);
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_ptr_array_add(columns->children,
                        lm_field_copy(lm_field_child(root, loading->columns[i].name)));
    struct lm_scan_options options = {.loader = *loading->loader,
                                      .budget = loading->loader->budget,
                                      .table = (struct lm_table *)loading->table,
                                      .manifests = manifests,
                                      .columns = columns};
    return lm_scan_new(&options, scan, err);
}

static enum lm_code check_distinct(GPtrArray *lists, struct lm_error *err)
{
    g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < lists->len; i++) {
        const struct lm_fileset_list *list = lists->pdata[i];
        for (size_t j = 0; j < list->count; j++) {
            if (!g_hash_table_add(paths, (char *)list->rows[j].path))
                return lm_fail(err, LM_CORRUPT,
                               "an engine has changed the file set's list, which repeats the path "
                               "%s; roll back, or publish with mode=replace",
                               list->rows[j].path);
        }
    }
    return LM_OK;
}

enum lm_code lm_fileset_load_unchecked(const struct lm_loader *loader, const struct lm_table *table,
                                       GPtrArray *manifests, GPtrArray **lists,
                                       struct lm_error *err)
{
    const char *version = lm_properties_get(table->metadata->properties, LM_PROPERTY_FILESET);
    if (!lm_text_equal(version, "1"))
        return lm_fail(err, LM_UNSUPPORTED,
                       "the file set is in format version %s; use a newer lakemount", version);
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    g_autoptr(GPtrArray) loaded = g_ptr_array_new_with_free_func(lm_unref);
    struct loading loading = {loader, table, .entries = entries, .lists = loaded};
    LM_TRY(lm_fileset_columns(table->metadata->schema, loading.columns, err));
    LM_SCOPED struct lm_scan *scan = NULL;
    if (!gather_entries(manifests, entries))
        LM_TRY(start_scan(&loading, manifests, &scan, err));
    loading.scan = scan;
    g_ptr_array_set_size(loaded, (gint)entries->len);
    /* A stream has threads of its own. */
    LM_TRY(lm_parallel(entries->len, scan ? 2 : LOAD_WIDTH, load_list, &loading, err));
    *lists = g_steal_pointer(&loaded);
    return LM_OK;
}

enum lm_code lm_fileset_load(const struct lm_loader *loader, const struct lm_table *table,
                             GPtrArray *manifests, GPtrArray **lists, struct lm_error *err)
{
    g_autoptr(GPtrArray) loaded = NULL;
    LM_TRY(lm_fileset_load_unchecked(loader, table, manifests, &loaded, err));
    LM_TRY(check_distinct(loaded, err));
    *lists = g_steal_pointer(&loaded);
    return LM_OK;
}
