#include "lakemount/iceberg/metadata.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/format/compress.h"
#include "lakemount/iceberg/provenance.h"

enum {
    NEWEST_FORMAT = 3,
    LONG_TEXT = 1 << 20,
    ALLOCATION_OVERHEAD = 16
};

static void free_schema(void *schema)
{
    lm_schema_free(schema);
}

static void free_spec(void *spec)
{
    lm_spec_free(spec);
}

struct declarations {
    struct lm_shared shared;
    GHashTable *properties;
    GPtrArray *schemas;
    GPtrArray *specs;
};

static void destroy_declarations(void *object)
{
    struct declarations *declarations = object;
    g_hash_table_destroy(declarations->properties);
    g_ptr_array_free(declarations->schemas, TRUE);
    g_ptr_array_free(declarations->specs, TRUE);
    g_free(declarations);
}

static void start_declarations(struct lm_metadata *metadata)
{
    struct declarations *declarations = g_new(struct declarations, 1);
    lm_shared_init(&declarations->shared, destroy_declarations);
    metadata->declarations = &declarations->shared;
    metadata->properties = declarations->properties = lm_properties_new();
    metadata->schemas = declarations->schemas = g_ptr_array_new_with_free_func(free_schema);
    metadata->specs = declarations->specs = g_ptr_array_new_with_free_func(free_spec);
}

static void count_property(void *key, void *value, void *bytes)
{
    *(size_t *)bytes += strlen(key) + strlen(value) + 4 * ALLOCATION_OVERHEAD;
}

static void destroy(void *object)
{
    struct lm_metadata *metadata = object;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        g_free(metadata->snapshots[i].manifest_list);
        g_strfreev(metadata->snapshots[i].manifests);
        g_strfreev(metadata->snapshots[i].summary);
    }
    for (size_t i = 0; i < metadata->ref_count; i++) {
        g_free(metadata->refs[i].name);
        cJSON_Delete(metadata->refs[i].source);
    }
    for (size_t i = 0; i < metadata->previous_count; i++)
        g_free(metadata->previous[i].location);
    for (size_t i = 0; i < metadata->statistics_count; i++)
        g_free(metadata->statistics[i].location);
    g_free(metadata->previous);
    g_free(metadata->statistics);
    g_free(metadata->snapshots);
    g_free(metadata->refs);
    g_free(metadata->log);
    g_hash_table_destroy(metadata->snapshots_by_id);
    lm_unref(metadata->declarations);
    g_string_free(metadata->text, TRUE);
    g_free(metadata->uuid);
    g_free(metadata->location);
    g_free(metadata);
}

/* The first item of an optional array or object. Another type must not pass for an empty one. */
static enum lm_code items_of(const cJSON *json, const char *key, int type, const cJSON **first,
                             size_t *count, struct lm_error *err)
{
    const cJSON *node = lm_json_get(json, key);
    if (node && (node->type & 0xff) != type)
        return lm_fail(err, LM_CORRUPT, "\"%s\" has the wrong JSON type", key);
    *first = node ? node->child : NULL;
    *count = (size_t)cJSON_GetArraySize(node);
    return LM_OK;
}

/* Leaves value alone if the key is absent. Some writers quote their ids. */
static enum lm_code optional_int(const cJSON *json, const char *key, int64_t *value,
                                 struct lm_error *err)
{
    const cJSON *node = lm_json_get(json, key);
    if (!node || lm_json_as_int(node, value) || lm_parse_int64(cJSON_GetStringValue(node), value))
        return LM_OK;
    return lm_fail(err, LM_CORRUPT, "\"%s\" is %.40s, which is not a 64-bit integer", key,
                   node->valuestring ? node->valuestring : "a value");
}

static int small_int(const cJSON *json, const char *key, int fallback)
{
    int64_t value = lm_json_int(json, key, fallback);
    return (int)CLAMP(value, INT32_MIN, INT32_MAX);
}

static enum lm_code parse_header(struct lm_metadata *metadata, const cJSON *json,
                                 struct lm_error *err)
{
    metadata->format_version = small_int(json, "format-version", 0);
    if (metadata->format_version > NEWEST_FORMAT)
        return lm_fail(err, LM_UNSUPPORTED,
                       "Iceberg format version %d (v%d) is not supported, only versions 1 to %d; "
                       "read this table with an engine that supports it",
                       metadata->format_version, metadata->format_version, NEWEST_FORMAT);
    metadata->location = g_strdup(lm_json_string(json, "location"));
    if (metadata->format_version < 1 || !metadata->location)
        return lm_fail(err, LM_CORRUPT, "it is not Iceberg table metadata: it lacks \"%s\"",
                       metadata->format_version < 1 ? "format-version" : "location");
    lm_properties_merge_json(metadata->properties, lm_json_get(json, "properties"));
    if (lm_properties_get(metadata->properties, "encryption.key-id") ||
        cJSON_GetArraySize(lm_json_get(json, "encryption-keys")) > 0)
        return lm_fail(err, LM_UNSUPPORTED,
                       "the table is encrypted, and encryption is not supported; read it with an "
                       "engine that holds its keys");
    metadata->uuid = g_strdup(lm_json_string(json, "table-uuid"));
    metadata->last_column_id = small_int(json, "last-column-id", 0);
    metadata->current_snapshot_id = LM_NO_SNAPSHOT;
    LM_TRY(optional_int(json, "last-updated-ms", &metadata->last_updated_ms, err));
    LM_TRY(optional_int(json, "last-sequence-number", &metadata->last_sequence_number, err));
    LM_TRY(optional_int(json, "next-row-id", &metadata->next_row_id, err));
    return optional_int(json, "current-snapshot-id", &metadata->current_snapshot_id, err);
}

static enum lm_code add_schema(struct lm_metadata *metadata, const cJSON *json,
                               struct lm_error *err)
{
    struct lm_schema *schema = NULL;
    LM_TRY(lm_schema_parse(json, &schema, err));
    g_ptr_array_add(metadata->schemas, schema);
    int highest = lm_schema_highest_id(schema);
    metadata->last_column_id = MAX(metadata->last_column_id, highest);
    return LM_OK;
}

static enum lm_code parse_schemas(struct lm_metadata *metadata, const cJSON *json,
                                  struct lm_error *err)
{
    const cJSON *item = NULL;
    size_t count = 0;
    LM_TRY(items_of(json, "schemas", cJSON_Array, &item, &count, err));
    for (; item; item = item->next)
        LM_TRY(add_schema(metadata, item, err));
    const cJSON *only = lm_json_get(json, "schema");
    if (count == 0 && only)
        LM_TRY(add_schema(metadata, only, err));
    int id = small_int(only, "schema-id", 0);
    metadata->schema =
        lm_metadata_schema(metadata, count > 0 ? small_int(json, "current-schema-id", id) : id);
    return metadata->schema ? LM_OK : lm_fail(err, LM_CORRUPT, "the current schema is missing");
}

static void index_columns(struct lm_metadata *metadata, const struct lm_field *parent,
                          GHashTable *columns)
{
    for (guint i = 0; i < parent->children->len; i++) {
        struct lm_field *field = parent->children->pdata[i];
        g_hash_table_insert(columns, &field->id, field);
        metadata->declarations->bytes +=
            sizeof *field + strlen(field->name) + 6 * ALLOCATION_OVERHEAD;
        index_columns(metadata, field, columns);
    }
}

static enum lm_code add_spec(struct lm_metadata *metadata, const cJSON *json, GHashTable *columns,
                             struct lm_error *err)
{
    struct lm_spec *spec = NULL;
    LM_TRY(lm_spec_parse(json, columns, &spec, err));
    g_ptr_array_add(metadata->specs, spec);
    return LM_OK;
}

static enum lm_code parse_specs(struct lm_metadata *metadata, const cJSON *json,
                                struct lm_error *err)
{
    g_autoptr(GHashTable) columns = g_hash_table_new(g_int_hash, g_int_equal);
    for (guint i = 0; i < metadata->schemas->len; i++)
        index_columns(metadata, ((struct lm_schema *)metadata->schemas->pdata[i])->root, columns);
    index_columns(metadata, metadata->schema->root, columns);

    const cJSON *item = NULL;
    size_t count = 0;
    LM_TRY(items_of(json, "partition-specs", cJSON_Array, &item, &count, err));
    for (; item; item = item->next)
        LM_TRY(add_spec(metadata, item, columns, err));
    if (count == 0)
        LM_TRY(add_spec(metadata, lm_json_get(json, "partition-spec"), columns, err));
    metadata->spec = count > 0 ? lm_metadata_spec(metadata, small_int(json, "default-spec-id", 0))
                               : metadata->specs->pdata[0];
    return metadata->spec ? LM_OK
                          : lm_fail(err, LM_CORRUPT, "the default partition spec is missing");
}

static char **parse_summary(const cJSON *json, size_t *bytes)
{
    char **summary = g_new0(char *, 2 * (size_t)cJSON_GetArraySize(json) + 1);
    char **next = summary;
    for (const cJSON *item = cJSON_IsObject(json) ? json->child : NULL; item; item = item->next) {
        if (!item->valuestring)
            continue;
        *next++ = g_strdup(item->string);
        *next++ = g_strdup(item->valuestring);
        *bytes += strlen(item->string) + strlen(item->valuestring) + 4 * ALLOCATION_OVERHEAD;
    }
    return summary;
}

static enum lm_code parse_manifests(struct lm_snapshot *snapshot, const cJSON *json,
                                    struct lm_error *err)
{
    const char *list = lm_json_string(json, "manifest-list");
    if (list && *list) {
        snapshot->manifest_list = g_strdup(list);
        return LM_OK;
    }
    const cJSON *manifests = lm_json_get(json, "manifests");
    if (!cJSON_IsArray(manifests))
        return lm_fail(err, LM_CORRUPT, "snapshot %" PRId64 " has no manifest list", snapshot->id);
    char **next = snapshot->manifests = g_new0(char *, (size_t)cJSON_GetArraySize(manifests) + 1);
    for (const cJSON *item = manifests->child; item; item = item->next) {
        if (!cJSON_IsString(item))
            return lm_fail(err, LM_CORRUPT, "snapshot %" PRId64 " has a bad manifest",
                           snapshot->id);
        *next++ = g_strdup(item->valuestring);
    }
    return LM_OK;
}

static enum lm_code parse_snapshot(struct lm_metadata *metadata, const cJSON *json,
                                   struct lm_error *err)
{
    struct lm_snapshot *snapshot = &metadata->snapshots[metadata->snapshot_count++];
    *snapshot = (struct lm_snapshot){
        .id = LM_NO_SNAPSHOT,
        .parent_id = LM_NO_SNAPSHOT,
        .schema_id = small_int(json, "schema-id", -1),
        .summary = parse_summary(lm_json_get(json, "summary"), &metadata->shared.bytes),
        .encrypted = lm_json_get(json, "key-id") != NULL};
    LM_TRY(optional_int(json, "snapshot-id", &snapshot->id, err));
    LM_TRY(optional_int(json, "parent-snapshot-id", &snapshot->parent_id, err));
    LM_TRY(optional_int(json, "sequence-number", &snapshot->sequence_number, err));
    LM_TRY(optional_int(json, "timestamp-ms", &snapshot->timestamp_ms, err));
    snapshot->ancestor_id = snapshot->parent_id;
    if (snapshot->id == LM_NO_SNAPSHOT)
        return lm_fail(err, LM_CORRUPT, "a snapshot has no id");
    if (!g_hash_table_insert(metadata->snapshots_by_id, &snapshot->id, snapshot))
        return lm_fail(err, LM_CORRUPT, "two snapshots have the id %" PRId64, snapshot->id);
    metadata->last_sequence_number = MAX(metadata->last_sequence_number, snapshot->sequence_number);
    LM_TRY(parse_manifests(snapshot, json, err));
    metadata->shared.bytes += sizeof *snapshot + 4 * ALLOCATION_OVERHEAD +
                              (snapshot->manifest_list ? strlen(snapshot->manifest_list) : 0);
    return LM_OK;
}

static void bridge_gaps(struct lm_metadata *metadata)
{
    const char *recorded = lm_properties_get(metadata->properties, LM_PROPERTY_ANCESTORS);
    g_autofree char *text = g_strdup(recorded);
    for (char *rest = text, *pair; (pair = strsep(&rest, ","));) {
        int64_t child_id = 0;
        int64_t ancestor_id = 0;
        if (!lm_parse_int64(strsep(&pair, "="), &child_id) || !lm_parse_int64(pair, &ancestor_id))
            continue;
        struct lm_snapshot *child = g_hash_table_lookup(metadata->snapshots_by_id, &child_id);
        if (child && !lm_metadata_snapshot(metadata, child->parent_id))
            child->ancestor_id = ancestor_id;
    }
}

static enum lm_code parse_snapshots(struct lm_metadata *metadata, const cJSON *json,
                                    struct lm_error *err)
{
    const cJSON *item = NULL;
    size_t count = 0;
    LM_TRY(items_of(json, "snapshots", cJSON_Array, &item, &count, err));
    metadata->snapshots = g_new0(struct lm_snapshot, count);
    for (; item; item = item->next)
        LM_TRY(parse_snapshot(metadata, item, err));

    LM_TRY(items_of(json, "snapshot-log", cJSON_Array, &item, &count, err));
    metadata->log = g_new0(struct lm_log_entry, count);
    for (; item; item = item->next) {
        struct lm_log_entry *entry = &metadata->log[metadata->log_count++];
        LM_TRY(optional_int(item, "timestamp-ms", &entry->timestamp_ms, err));
        LM_TRY(optional_int(item, "snapshot-id", &entry->snapshot_id, err));
    }
    int64_t earliest_ms = INT64_MAX;
    for (size_t i = count; i-- > 0;)
        metadata->log[i].earliest_ms = earliest_ms =
            MIN(earliest_ms, metadata->log[i].timestamp_ms);
    metadata->shared.bytes += count * sizeof *metadata->log;
    return LM_OK;
}

static char *copy_location(struct lm_metadata *metadata, const cJSON *json, const char *key)
{
    const char *location = lm_json_string(json, key) ?: "";
    metadata->shared.bytes += strlen(location) + 3 * ALLOCATION_OVERHEAD;
    return g_strdup(location);
}

/* Reading needs neither earlier metadata files nor statistics, so a flaw in them is no error. */
static void parse_previous_files(struct lm_metadata *metadata, const cJSON *log)
{
    metadata->previous = g_new(struct lm_previous_file, (size_t)cJSON_GetArraySize(log));
    for (const cJSON *item = log ? log->child : NULL; item; item = item->next)
        metadata->previous[metadata->previous_count++] = (struct lm_previous_file){
            lm_json_int(item, "timestamp-ms", -1), copy_location(metadata, item, "metadata-file")};
}

static void parse_statistics(struct lm_metadata *metadata, const cJSON *files, bool of_partitions)
{
    size_t count = metadata->statistics_count + (size_t)cJSON_GetArraySize(files);
    metadata->statistics = g_renew(struct lm_statistics_file, metadata->statistics, count);
    for (const cJSON *item = files ? files->child : NULL; item; item = item->next)
        metadata->statistics[metadata->statistics_count++] = (struct lm_statistics_file){
            lm_json_int(item, "snapshot-id", LM_NO_SNAPSHOT),
            copy_location(metadata, item, "statistics-path"), of_partitions};
}

static int compare_refs(const void *a, const void *b)
{
    return strcmp(((const struct lm_snapshot_ref *)a)->name,
                  ((const struct lm_snapshot_ref *)b)->name);
}

static enum lm_code parse_ref(struct lm_metadata *metadata, const cJSON *json, struct lm_error *err)
{
    int64_t id = LM_NO_SNAPSHOT;
    LM_TRY(optional_int(json, "snapshot-id", &id, err));
    if (id == LM_NO_SNAPSHOT)
        return LM_OK;
    if (!lm_metadata_snapshot(metadata, id))
        return lm_fail(err, LM_CORRUPT, "the ref %s names snapshot %" PRId64 ", which is missing",
                       json->string, id);
    const char *type = lm_json_string(json, "type");
    metadata->refs[metadata->ref_count++] = (struct lm_snapshot_ref){
        g_strdup(json->string), id, !type || g_ascii_strcasecmp(type, "tag") != 0,
        cJSON_Duplicate(json, true)};
    return LM_OK;
}

/* Either of current-snapshot-id and refs.main implies the other. */
static enum lm_code settle_main(struct lm_metadata *metadata, struct lm_error *err)
{
    int64_t head = lm_metadata_head(metadata, LM_MAIN_BRANCH);
    int64_t current = metadata->current_snapshot_id;
    if (current == 0 && metadata->snapshot_count == 0)
        current = LM_NO_SNAPSHOT;
    metadata->current_snapshot_id = current == LM_NO_SNAPSHOT ? head : current;
    if (current == LM_NO_SNAPSHOT || current == head)
        return LM_OK;
    if (head != LM_NO_SNAPSHOT)
        return lm_fail(err, LM_CORRUPT,
                       "the current snapshot is %" PRId64 " but main is at %" PRId64, current,
                       head);
    if (!lm_metadata_snapshot(metadata, current))
        return lm_fail(err, LM_CORRUPT, "the current snapshot %" PRId64 " is missing", current);
    metadata->refs[metadata->ref_count++] =
        (struct lm_snapshot_ref){g_strdup(LM_MAIN_BRANCH), current, true, NULL};
    qsort(metadata->refs, metadata->ref_count, sizeof *metadata->refs, compare_refs);
    return LM_OK;
}

static enum lm_code parse_refs(struct lm_metadata *metadata, const cJSON *json,
                               struct lm_error *err)
{
    const cJSON *item = NULL;
    size_t count = 0;
    LM_TRY(items_of(json, "refs", cJSON_Object, &item, &count, err));
    metadata->refs = g_new0(struct lm_snapshot_ref, count + 1);
    for (; item; item = item->next)
        LM_TRY(parse_ref(metadata, item, err));
    qsort(metadata->refs, metadata->ref_count, sizeof *metadata->refs, compare_refs);
    for (size_t i = 1; i < metadata->ref_count; i++) {
        if (compare_refs(&metadata->refs[i - 1], &metadata->refs[i]) == 0)
            return lm_fail(err, LM_CORRUPT, "two refs are named %s", metadata->refs[i].name);
    }
    return settle_main(metadata, err);
}

/* A JSON tree takes about a hundred bytes for a value, however short its text. */
static bool has_too_many_values(struct lm_bytes text)
{
    if (text.length <= LM_METADATA_MAX_VALUES)
        return false;
    size_t values = 0;
    bool quoted = false;
    const char *bytes = text.data;
    for (size_t i = 0; i < text.length && values <= LM_METADATA_MAX_VALUES; i++) {
        char c = bytes[i];
        if (c == '"')
            quoted = !quoted;
        else if (quoted)
            i += c == '\\';
        else
            values += c == ',' || c == '[' || c == '{';
    }
    return values > LM_METADATA_MAX_VALUES;
}

static enum lm_code parse_text(struct lm_bytes text, struct lm_metadata **metadata,
                               struct lm_error *err)
{
    if (has_too_many_values(text))
        return lm_fail(err, LM_CORRUPT,
                       "it is past the limit of %d JSON values; expire old snapshots",
                       LM_METADATA_MAX_VALUES);
    g_autoptr(cJSON) json = NULL;
    LM_TRY(lm_json_parse(text.data, text.length, &json, err));

    LM_SCOPED struct lm_metadata *made = g_new0(struct lm_metadata, 1);
    lm_shared_init(&made->shared, destroy);
    made->shared.bytes = sizeof *made + text.length;
    made->text = g_string_new(NULL);
    start_declarations(made);
    made->snapshots_by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    LM_TRY(parse_header(made, json, err));
    LM_TRY(parse_schemas(made, json, err));
    LM_TRY(parse_specs(made, json, err));
    LM_TRY(parse_snapshots(made, json, err));
    bridge_gaps(made);
    LM_TRY(parse_refs(made, json, err));
    parse_previous_files(made, lm_json_get(json, "metadata-log"));
    parse_statistics(made, lm_json_get(json, "statistics"), false);
    parse_statistics(made, lm_json_get(json, "partition-statistics"), true);
    g_hash_table_foreach(made->properties, count_property, &made->declarations->bytes);
    made->shared.bytes += made->declarations->bytes;
    g_clear_pointer(&json, cJSON_Delete);
    g_string_append_len(made->text, text.data, (gssize)text.length);
    *metadata = g_steal_pointer(&made);
    return LM_OK;
}

enum lm_code lm_metadata_parse(const char *bytes, size_t length, struct lm_metadata **metadata,
                               struct lm_error *err)
{
    g_autoptr(lm_decompressor) decompressor = lm_decompressor_new();
    struct lm_bytes text = {0};
    LM_TRY(lm_decompress(decompressor, lm_is_gzip(bytes, length) ? LM_CODEC_GZIP : LM_CODEC_NONE,
                         (struct lm_bytes){bytes, length}, LM_METADATA_LIMIT, &text, err));
    if (text.length < LONG_TEXT)
        return parse_text(text, metadata, err);
    /* A JSON tree takes five times its text, so tables that load at once take turns. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    LM_LOCKED(&one_at_a_time);
    return parse_text(text, metadata, err);
}

struct lm_metadata *lm_metadata_excerpt(const struct lm_metadata *metadata,
                                        const struct lm_snapshot *snapshot)
{
    struct lm_metadata *excerpt = g_new(struct lm_metadata, 1);
    *excerpt = (struct lm_metadata){
        .text = g_string_new(NULL),
        .format_version = metadata->format_version,
        .uuid = g_strdup(metadata->uuid),
        .location = g_strdup(metadata->location),
        .last_column_id = metadata->last_column_id,
        .current_snapshot_id = LM_NO_SNAPSHOT,
        .declarations = lm_ref(metadata->declarations),
        .properties = metadata->properties,
        .schema = metadata->schema,
        .spec = metadata->spec,
        .schemas = metadata->schemas,
        .specs = metadata->specs,
        .snapshots = g_new(struct lm_snapshot, 1),
        .snapshots_by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
        .refs = g_new0(struct lm_snapshot_ref, 1),
    };
    lm_shared_init(&excerpt->shared, destroy);
    /* It may come to be the last holder of the declarations. */
    excerpt->shared.bytes = sizeof *excerpt + sizeof *snapshot + metadata->declarations->bytes;
    if (!snapshot)
        return excerpt;
    excerpt->snapshots[excerpt->snapshot_count++] =
        (struct lm_snapshot){.id = snapshot->id,
                             .parent_id = LM_NO_SNAPSHOT,
                             .ancestor_id = LM_NO_SNAPSHOT,
                             .timestamp_ms = snapshot->timestamp_ms,
                             .schema_id = snapshot->schema_id,
                             .summary = g_new0(char *, 1)};
    g_hash_table_insert(excerpt->snapshots_by_id, &excerpt->snapshots->id, excerpt->snapshots);
    return excerpt;
}

const struct lm_snapshot_ref *lm_metadata_ref(const struct lm_metadata *metadata, const char *name)
{
    struct lm_snapshot_ref key = {.name = (char *)name};
    return bsearch(&key, metadata->refs, metadata->ref_count, sizeof key, compare_refs);
}

void lm_json_set_id(cJSON *object, const char *key, int64_t snapshot_id)
{
    if (snapshot_id == LM_NO_SNAPSHOT)
        lm_json_set_string(object, key, NULL);
    else
        lm_json_set_int_text(object, key, snapshot_id);
}

const char *lm_snapshot_publish_mode(const struct lm_snapshot *snapshot)
{
    const char *mode = lm_snapshot_summary(snapshot, LM_SUMMARY_MODE);
    return lm_text_equal(mode, LM_MODE_COMPACT)
               ? lm_snapshot_summary(snapshot, LM_SUMMARY_MODE_BEFORE)
               : mode;
}
