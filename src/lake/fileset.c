#include "lakemount/lake/fileset.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/format/avro/reader.h"
#include "lakemount/format/avro/writer.h"
#include "lakemount/iceberg/provenance.h"

enum {
    LIST_LIMIT = 256 << 20,
    LONGEST_TEXT = 4096,
    SHA256_DIGITS = 64,
    LOAD_WIDTH = 32,
};

enum column {
    PATH,
    SIZE,
    SHA256,
    LOCATION,
    COLUMN_COUNT
};

static const char *const column_names[COLUMN_COUNT] = {"path", "size", "sha256", "location"};

bool lm_table_is_fileset(const struct lm_table *table)
{
    return lm_properties_get(table->metadata->properties, LM_PROPERTY_FILESET) != NULL;
}

static struct lm_type column_type(enum column column)
{
    return (struct lm_type){.kind = column == SIZE ? LM_TYPE_LONG : LM_TYPE_STRING};
}

struct lm_schema *lm_fileset_schema(void)
{
    struct lm_schema *schema = lm_schema_new(0);
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_ptr_array_add(schema->root->children,
                        lm_field_new(i + 1, column_names[i], true, column_type(i)));
    return schema;
}

char *lm_fileset_directory(const struct lm_table *table)
{
    const char *location = table->metadata->location;
    size_t length = strlen(location);
    while (length > 0 && location[length - 1] == '/')
        length--;
    return g_strdup_printf("%.*s.files", (int)length, location);
}

static enum lm_code find_columns(const struct lm_schema *schema, struct lm_avro_wanted *columns,
                                 struct lm_error *err)
{
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const struct lm_field *field = lm_field_child(schema->root, column_names[i]);
        if (!field || field->type.kind != column_type(i).kind)
            return lm_fail(
                err, LM_CORRUPT,
                "the file set has lost its column \"%s\"; give it back its name and type",
                column_names[i]);
        columns[i] = (struct lm_avro_wanted){.id = field->id, .name = column_names[i]};
    }
    return LM_OK;
}

static char *avro_schema_text(const struct lm_avro_wanted *columns)
{
    g_autoptr(cJSON) record = cJSON_CreateObject();
    lm_json_set_string(record, "type", "record");
    lm_json_set_string(record, "name", "table");
    cJSON *fields = lm_json_set(record, "fields", cJSON_CreateArray());
    for (int i = 0; i < COLUMN_COUNT; i++) {
        cJSON *field = lm_json_append_object(fields);
        lm_json_set_string(field, "name", columns[i].name);
        lm_json_set_string(field, "type", i == SIZE ? "long" : "string");
        lm_json_set_int(field, "field-id", columns[i].id);
    }
    return lm_json_print(record, false);
}

enum lm_code lm_fileset_encode(const struct lm_schema *schema, const struct lm_fileset_item *items,
                               size_t count, GString **bytes, struct lm_error *err)
{
    struct lm_avro_wanted columns[COLUMN_COUNT];
    LM_TRY(find_columns(schema, columns, err));
    g_autofree char *schema_text = avro_schema_text(columns);
    g_autoptr(lm_avro_writer) writer = NULL;
    LM_TRY(lm_avro_writer_new(schema_text, &writer, err));
    for (size_t i = 0; i < count; i++) {
        struct lm_avro_slot row = lm_avro_begin(writer);
        lm_avro_set_text(lm_avro_slot_at(row, PATH), items[i].path);
        lm_avro_set_integer(lm_avro_slot_at(row, SIZE), items[i].size);
        lm_avro_set_text(lm_avro_slot_at(row, SHA256), items[i].sha256);
        lm_avro_set_text(lm_avro_slot_at(row, LOCATION), items[i].location);
        LM_TRY(lm_avro_append(writer, err));
    }
    *bytes = lm_avro_finish(writer);
    return LM_OK;
}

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

static enum lm_code add_row(struct lm_fileset_list *list, const struct lm_avro_value *values,
                            struct lm_error *err)
{
    static const struct lm_partition unpartitioned = {.path = "", .key = ""};
    for (int i = 0; i < COLUMN_COUNT; i++) {
        if (!is_valid(i, &values[i]))
            return lm_fail(err, LM_CORRUPT, "row %zu has no valid %s", list->count + 1,
                           column_names[i]);
    }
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

enum lm_code lm_fileset_decode(const struct lm_schema *schema, const char *bytes, size_t length,
                               struct lm_fileset_list **list, struct lm_error *err)
{
    struct lm_avro_wanted columns[COLUMN_COUNT];
    LM_TRY(find_columns(schema, columns, err));
    g_autoptr(lm_avro_reader) reader = NULL;
    LM_TRY(lm_avro_open(bytes, length, columns, COLUMN_COUNT, &reader, err));
    LM_SCOPED struct lm_fileset_list *made = g_new0(struct lm_fileset_list, 1);
    lm_shared_init(&made->shared, destroy_list);
    made->text = g_string_chunk_new(1024);
    size_t count = lm_avro_count(reader);
    /* The count is only a claim until the rows have been read. */
    for (size_t room = 0; made->count < count;) {
        struct lm_avro_value values[COLUMN_COUNT];
        LM_TRY(lm_avro_next(reader, values, err));
        if (made->count == room) {
            room = MIN(count, 2 * room + 1024);
            made->rows = g_renew(struct lm_fileset_row, made->rows, room);
        }
        LM_TRY(add_row(made, values, err));
    }
    made->shared.bytes += 1024 + count * sizeof *made->rows;
    *list = g_steal_pointer(&made);
    return LM_OK;
}

struct loading {
    const struct lm_loader *loader;
    const struct lm_table *table;
    GPtrArray *entries;
    GPtrArray *lists;
};

struct list_order {
    const struct loading *loading;
    const struct lm_entry *entry;
    const char *location;
    const char *scope;
};

static enum lm_code decode_list(const struct list_order *order, const GString *bytes, void **value,
                                struct lm_error *err)
{
    const struct lm_table *table = order->loading->table;
    LM_SCOPED struct lm_fileset_list *list = NULL;
    if (lm_fileset_decode(table->metadata->schema, bytes->str, bytes->len, &list, err) != LM_OK)
        return lm_error_wrap(err, "file list %s", order->location);
    /* A list cut between two blocks would read as a shorter one. */
    if ((int64_t)list->count != order->entry->records || (int64_t)bytes->len != order->entry->size)
        return lm_fail(
            err, LM_CORRUPT,
            "file list %s has %zu rows in %zu bytes, but its manifest says %" PRId64 " in %" PRId64,
            order->location, list->count, bytes->len, order->entry->records, order->entry->size);
    list->recorded_path = lm_entry_path(order->entry);
    *value = g_steal_pointer(&list);
    return LM_OK;
}

static enum lm_code fetch_list(void *context, void **value, struct lm_error *err)
{
    const struct list_order *order = context;
    struct lm_cache *cache = order->loading->loader->cache;
    g_autoptr(GString) bytes = NULL;
    LM_TRY(lm_cache_get(cache, order->loading->table->store, order->scope, order->location,
                        LIST_LIMIT, &bytes, err));
    enum lm_code code = decode_list(order, bytes, value, err);
    if (code != LM_OK)
        lm_cache_forget(cache, order->scope, order->location);
    return code;
}

static enum lm_code load_list(void *context, size_t index, struct lm_error *err)
{
    const struct loading *loading = context;
    const struct lm_entry *entry = loading->entries->pdata[index];
    const char *uuid = loading->table->metadata->uuid;
    g_autofree char *recorded = lm_entry_path(entry);
    g_autofree char *location = lm_table_resolve(loading->table, recorded);
    struct list_order order = {loading, entry, location, uuid ? uuid : ""};
    g_autofree char *key = g_strdup_printf("file list %s %s", order.scope, location);
    return lm_memo_get(loading->loader->memo, key, fetch_list, &order,
                       &loading->lists->pdata[index], err);
}

static enum lm_code inexact(const char *cause, const char *subject, struct lm_error *err)
{
    return lm_fail(err, LM_CORRUPT,
                   "an engine has changed the file set's list, which now %s %s; roll back, or "
                   "publish with mode=replace",
                   cause, subject);
}

static enum lm_code gather_entries(GPtrArray *manifests, GPtrArray *entries, struct lm_error *err)
{
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            struct lm_entry *entry = &manifest->entries[j];
            if (entry->content != LM_DATA)
                return inexact("has row-level deletes in", entry->name, err);
            if (entry->format != LM_FORMAT_AVRO)
                return inexact("has rows in the format", lm_file_format_name(entry->format), err);
            g_ptr_array_add(entries, entry);
        }
    }
    return LM_OK;
}

static enum lm_code check_distinct(GPtrArray *lists, struct lm_error *err)
{
    g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < lists->len; i++) {
        const struct lm_fileset_list *list = lists->pdata[i];
        for (size_t j = 0; j < list->count; j++) {
            if (!g_hash_table_add(paths, (char *)list->rows[j].path))
                return inexact("repeats the path", list->rows[j].path, err);
        }
    }
    return LM_OK;
}

enum lm_code lm_fileset_load(const struct lm_loader *loader, const struct lm_table *table,
                             GPtrArray *manifests, GPtrArray **lists, struct lm_error *err)
{
    const char *version = lm_properties_get(table->metadata->properties, LM_PROPERTY_FILESET);
    if (!lm_text_equal(version, "1"))
        return lm_fail(err, LM_UNSUPPORTED,
                       "the file set is in format version %s; use a newer lakemount", version);
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    LM_TRY(gather_entries(manifests, entries, err));
    g_autoptr(GPtrArray) loaded = g_ptr_array_new_with_free_func(lm_unref);
    g_ptr_array_set_size(loaded, (gint)entries->len);
    struct loading loading = {loader, table, entries, loaded};
    LM_TRY(lm_parallel(entries->len, LOAD_WIDTH, load_list, &loading, err));
    LM_TRY(check_distinct(loaded, err));
    *lists = g_steal_pointer(&loaded);
    return LM_OK;
}
