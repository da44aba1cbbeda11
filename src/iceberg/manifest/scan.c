#include "lakemount/iceberg/manifest/scan.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "iceberg/manifest/read.h"
#include "lakemount/base/metrics.h"

enum {
    WIDEST_FETCH = 32,
    BYTES_IN_FLIGHT = 32 << 20,
    MOST_DECODERS = 4,
    MAX_SNAPSHOT_FILES = 50000000,
    MAX_REPEATED_FILES = 1000000
};

LM_COUNTER(decoded_manifests, "lakemount_manifests_decoded_total", "Manifests fetched and decoded.")

/* Many manifests are fetched at once, but few are decoded: each decoder needs a core and a buffer.
 */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t freed;
    int busy;
} decoders = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static void claim_decoder(void)
{
    LM_LOCKED(&decoders.lock);
    while (decoders.busy == MOST_DECODERS)
        pthread_cond_wait(&decoders.freed, &decoders.lock);
    decoders.busy++;
}

static void release_decoder(void)
{
    LM_LOCKED(&decoders.lock);
    decoders.busy--;
    pthread_cond_signal(&decoders.freed);
}

struct load {
    const struct lm_loader *loader; /* NULL to read the store itself */
    const struct lm_table *table;
    const struct lm_snapshot *snapshot;
    const struct lm_manifest_file *file;
    GPtrArray *removed; /* may be NULL */
};

/* A table recreated in place may reuse paths, and in v1 may have no uuid; snapshot ids differ. */
static char *scope_of(const struct lm_table *table, int64_t snapshot_id)
{
    const char *uuid = table->metadata->uuid;
    return g_strdup_printf("%s %" PRId64, uuid ? uuid : "", snapshot_id);
}

/* A damaged file must not stay in the disk cache, or restoring it would not help. */
static void forget(const struct load *load, const char *recorded, int64_t snapshot_id)
{
    if (!load->loader)
        return;
    g_autofree char *scope = scope_of(load->table, snapshot_id);
    g_autofree char *location = lm_table_resolve(load->table, recorded);
    lm_cache_forget(load->loader->cache, scope, location);
}

static enum lm_code fetch(const struct lm_loader *loader, const struct lm_table *table,
                          const char *recorded, int64_t snapshot_id, GString **stored,
                          struct lm_error *err)
{
    g_autofree char *scope = scope_of(table, snapshot_id);
    g_autofree char *location = lm_table_resolve(table, recorded);
    size_t limit = LM_MANIFEST_MAX_BYTES;
    if ((loader ? lm_cache_get(loader->cache, table->store, scope, location, limit, stored, err)
                : lm_store_get(table->store, location, limit, stored, NULL, err)) == LM_OK)
        return LM_OK;
    /* The snapshot exists, so callers must not report it as absent. */
    if (err->code != LM_NOT_FOUND)
        return err->code;
    lm_fail(err, LM_NOT_FOUND, "%s; restore it, or use another snapshot", err->text);
    return err->code = LM_CORRUPT;
}

enum lm_code lm_fetch_manifest(const struct lm_loader *loader, const struct lm_table *table,
                               const struct lm_manifest_file *file, GString **stored,
                               struct lm_error *err)
{
    if (fetch(loader, table, file->path, file->added_snapshot_id, stored, err) != LM_OK)
        return lm_error_wrap(err, "cannot read a manifest");
    return LM_OK;
}

static enum lm_code make_list(void *context, void **value, struct lm_error *err)
{
    const struct load *load = context;
    const struct lm_snapshot *snapshot = load->snapshot;
    GString *stored = NULL;
    if (fetch(load->loader, load->table, snapshot->manifest_list, snapshot->id, &stored, err) !=
        LM_OK)
        return lm_error_wrap(err, "cannot read the manifest list of snapshot %" PRId64,
                             snapshot->id);
    struct lm_manifest_list *list = NULL;
    claim_decoder();
    enum lm_code code = lm_manifest_list_parse(stored, snapshot, &list, err);
    release_decoder();
    *value = list;
    if (code == LM_OK)
        return LM_OK;
    forget(load, snapshot->manifest_list, snapshot->id);
    return lm_error_wrap(err, "manifest list %s", snapshot->manifest_list);
}

static enum lm_code refuse_encrypted(const struct lm_snapshot *snapshot, struct lm_error *err)
{
    return lm_fail(err, LM_UNSUPPORTED,
                   "snapshot %" PRId64 " is encrypted, and encryption is not supported; read it "
                   "with an engine that holds its keys",
                   snapshot->id);
}

/* Starts a memo key. It includes the root, since which paths a table may read depends on that. */
static GString *start_key(const char *kind, const struct lm_table *table, const char *recorded)
{
    const char *uuid = table->metadata->uuid ? table->metadata->uuid : "";
    g_autofree char *location = lm_table_resolve(table, recorded);
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%s %zu:%s %zu:%s %zu:%s", kind, strlen(uuid), uuid, strlen(table->root),
                    table->root, strlen(location), location);
    return key;
}

enum lm_code lm_load_manifest_list(const struct lm_loader *loader, const struct lm_table *table,
                                   const struct lm_snapshot *snapshot,
                                   struct lm_manifest_list **list, struct lm_error *err)
{
    if (snapshot->encrypted)
        return refuse_encrypted(snapshot, err);
    if (!snapshot->manifest_list) {
        *list = lm_manifest_list_inline(snapshot);
        return LM_OK;
    }
    g_autoptr(GString) key = start_key("list", table, snapshot->manifest_list);
    g_string_append_printf(key, " %" PRId64 " %" PRId64, snapshot->id, snapshot->timestamp_ms);
    struct load load = {loader, table, .snapshot = snapshot};
    void *value = NULL;
    LM_TRY(loader ? lm_memo_get(loader->memo, key->str, make_list, &load, &value, err)
                  : make_list(&load, &value, err));
    *list = value;
    return LM_OK;
}

static enum lm_code list_removed(const struct load *load, const GString *stored,
                                 struct lm_error *err)
{
    g_auto(lm_entry_reader) reader = {0};
    LM_TRY(lm_entry_reader_open(&reader, stored, load->table->metadata, load->file, err));
    for (size_t left = lm_avro_count(reader.avro); left > 0; left--) {
        LM_TRY(lm_entry_reader_next(&reader, err));
        const struct lm_avro_value *path = &reader.columns[LM_COLUMN_PATH];
        if (reader.status == LM_DELETED && lm_avro_is_text(path))
            g_ptr_array_add(load->removed, g_strndup((const char *)path->bytes, path->length));
    }
    return LM_OK;
}

static enum lm_code make_manifest(void *context, void **value, struct lm_error *err)
{
    const struct load *load = context;
    g_autoptr(GString) stored = NULL;
    LM_TRY(lm_fetch_manifest(load->loader, load->table, load->file, &stored, err));
    struct lm_manifest *manifest = NULL;
    claim_decoder();
    enum lm_code code =
        lm_manifest_parse(stored, load->table->metadata, load->file, &manifest, err);
    if (code == LM_OK && load->removed && manifest->tally.deleted_files > 0)
        code = list_removed(load, stored, err);
    release_decoder();
    lm_metric_add(&decoded_manifests, 1);
    *value = manifest;
    if (code == LM_OK)
        return LM_OK;
    forget(load, load->file->path, load->file->added_snapshot_id);
    return lm_error_wrap(err, "manifest %s", load->file->path);
}

enum lm_code lm_read_manifest(const struct lm_table *table, const struct lm_manifest_file *file,
                              struct lm_manifest **manifest, GPtrArray *removed,
                              struct lm_error *err)
{
    struct load load = {.table = table, .file = file, .removed = removed};
    void *value = NULL;
    enum lm_code code = make_manifest(&load, &value, err);
    *manifest = value;
    return code;
}

/* Holds everything that the parsed form depends on: the row, and the spec's names and types. */
static char *manifest_key(const struct lm_table *table, const struct lm_manifest_file *file)
{
    GString *key = start_key("manifest", table, file->path);
    g_string_append_printf(key, " %" PRId64, file->first_row_id);
    g_string_append_printf(key, " %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
                           file->spec_id, file->holds_deletes, file->length,
                           file->added_snapshot_id, file->sequence_number,
                           lm_manifest_file_live(file));
    const struct lm_spec *spec = lm_metadata_spec(table->metadata, file->spec_id);
    uint64_t layout = 0;
    for (size_t i = 0; spec && i < spec->count; i++) {
        const struct lm_partition_field *field = &spec->fields[i];
        layout = XXH3_64bits_withSeed(field->name, strlen(field->name),
                                      layout + field->result_type.kind);
    }
    g_string_append_printf(key, " %" PRIx64, layout);
    return g_string_free(key, FALSE);
}

struct lm_manifest *lm_peek_manifest(const struct lm_loader *loader, const struct lm_table *table,
                                     const struct lm_manifest_file *file)
{
    g_autofree char *key = manifest_key(table, file);
    return lm_memo_peek(loader->memo, key);
}

struct batch {
    const struct lm_loader *loader;
    const struct lm_table *table;
    const struct lm_manifest_file *files;
    void **manifests;
    size_t *missing;
};

static enum lm_code load_missing(void *context, size_t position, struct lm_error *err)
{
    const struct batch *batch = context;
    size_t index = batch->missing[position];
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    struct load load = {batch->loader, batch->table, .file = &batch->files[index]};
    g_autofree char *key = manifest_key(batch->table, load.file);
    return lm_memo_get(batch->loader->memo, key, make_manifest, &load, &batch->manifests[index],
                       err);
}

int64_t lm_manifest_bytes_in_flight(const struct lm_loader *loader)
{
    return MIN(BYTES_IN_FLIGHT, loader->budget->limit / 8);
}

size_t lm_manifest_width(const struct lm_loader *loader, int64_t largest_length)
{
    int64_t fitting = lm_manifest_bytes_in_flight(loader) / MAX(largest_length, 1);
    return (size_t)CLAMP(fitting, 2, WIDEST_FETCH);
}

enum lm_code lm_load_manifests(const struct lm_loader *loader, const struct lm_table *table,
                               const struct lm_manifest_file *files, size_t count,
                               GPtrArray **manifests, struct lm_error *err)
{
    g_autoptr(GPtrArray) loaded = g_ptr_array_new_full((guint)count, lm_unref);
    g_autofree size_t *missing = g_new(size_t, count);
    size_t missing_count = 0;
    int64_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(loaded, lm_peek_manifest(loader, table, &files[i]));
        if (loaded->pdata[i])
            continue;
        missing[missing_count++] = i;
        largest = MAX(largest, files[i].length);
    }
    struct batch batch = {loader, table, files, loaded->pdata, missing};
    LM_TRY(
        lm_parallel(missing_count, lm_manifest_width(loader, largest), load_missing, &batch, err));
    *manifests = g_steal_pointer(&loaded);
    return LM_OK;
}

enum lm_code lm_load_snapshot(const struct lm_loader *loader, const struct lm_table *table,
                              const struct lm_snapshot *snapshot, GPtrArray **manifests,
                              struct lm_error *err)
{
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_load_manifest_list(loader, table, snapshot, &list, err));
    int64_t files = 0;
    for (size_t i = 0; i < list->count; i++)
        files = lm_add_clamped(files, MAX(lm_manifest_file_live(&list->files[i]), 0));
    if (files > MAX_SNAPSHOT_FILES)
        return lm_fail(err, LM_CORRUPT, "snapshot %" PRId64 " is past the limit of %d files",
                       snapshot->id, MAX_SNAPSHOT_FILES);

    g_autoptr(GPtrArray) loaded = NULL;
    LM_TRY(lm_load_manifests(loader, table, list->files, list->count, &loaded, err));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    size_t repeated = 0;
    for (guint i = 0; i < loaded->len; i++) {
        const struct lm_manifest *manifest = loaded->pdata[i];
        if (manifest->encrypted)
            return refuse_encrypted(snapshot, err);
        repeated += g_hash_table_add(seen, list->files[i].path) ? 0 : manifest->count;
    }
    /* Engines read a repeated manifest again. The limit keeps a small list from filling memory. */
    if (repeated > MAX_REPEATED_FILES)
        return lm_fail(err, LM_CORRUPT,
                       "snapshot %" PRId64
                       " repeats manifests, past the limit of %d repeated files",
                       snapshot->id, MAX_REPEATED_FILES);
    *manifests = g_steal_pointer(&loaded);
    return LM_OK;
}
