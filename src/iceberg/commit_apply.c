/* Applies a commit to a table's JSON, as a REST server would. */
#include <inttypes.h>
#include <string.h>

#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/commit.h"

enum {
    DEFAULT_LOGGED_VERSIONS = 100,
    TOLERATED_FUTURE_MS = 5 * 60 * 1000,
};

/* 2025-01-01. A clock that is earlier was never set, and can't correct another. */
static const int64_t earliest_plausible_ms = INT64_C(1735689600000);

struct edit {
    const struct lm_metadata *base;
    cJSON *json;
    const cJSON *added_schema;
    int64_t added_snapshot_id;
    int64_t updated_ms;
    /* Sets of snapshot ids. Removals are made together at the end, in one pass over each list. */
    GHashTable *removed_snapshots;
    GHashTable *removed_statistics;
    GHashTable *removed_partition_statistics;
};

static enum lm_code check_ref(const cJSON *requirement, const struct lm_metadata *metadata,
                              struct lm_error *err)
{
    const char *name = lm_json_string(requirement, "ref");
    int64_t head = lm_metadata_head(metadata, name);
    if (head == lm_json_int(requirement, "snapshot-id", LM_NO_SNAPSHOT))
        return LM_OK;
    if (head == LM_NO_SNAPSHOT)
        return lm_fail(err, LM_CONFLICT, "another writer has removed %s", name);
    return lm_fail(err, LM_CONFLICT, "another writer has moved %s to snapshot %" PRId64, name,
                   head);
}

static enum lm_code check(const cJSON *requirement, const struct lm_table *current,
                          struct lm_error *err)
{
    const struct lm_metadata *metadata = current->metadata;
    const struct {
        const char *type;
        bool holds;
        const char *otherwise;
    } checks[] = {
        {"assert-create", current->draft, "created the table"},
        {"assert-table-uuid", lm_text_equal(lm_json_string(requirement, "uuid"), metadata->uuid),
         "replaced the table"},
        {"assert-current-schema-id",
         lm_json_int(requirement, "current-schema-id", -1) == metadata->schema->id,
         "changed the schema"},
        {"assert-last-assigned-field-id",
         lm_json_int(requirement, "last-assigned-field-id", -1) == metadata->last_column_id,
         "added columns"},
        {"assert-default-spec-id",
         lm_json_int(requirement, "default-spec-id", -1) == metadata->spec->id,
         "changed the partitioning"},
    };
    const char *type = lm_json_string(requirement, "type");
    if (lm_text_equal(type, "assert-ref-snapshot-id"))
        return check_ref(requirement, metadata, err);
    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
        if (lm_text_equal(type, checks[i].type))
            return checks[i].holds
                       ? LM_OK
                       : lm_fail(err, LM_CONFLICT, "another writer has %s", checks[i].otherwise);
    }
    return lm_fail(err, LM_UNSUPPORTED, "the commit has an unknown requirement");
}

static cJSON *array_at(cJSON *json, const char *key)
{
    cJSON *array = lm_json_get(json, key);
    return cJSON_IsArray(array) ? array : lm_json_set(json, key, cJSON_CreateArray());
}

static cJSON *object_at(cJSON *json, const char *key)
{
    cJSON *object = lm_json_get(json, key);
    return cJSON_IsObject(object) ? object : lm_json_set(json, key, cJSON_CreateObject());
}

static cJSON *find_by_id(const cJSON *array, const char *key, int64_t id)
{
    for (cJSON *item = array->child; item; item = item->next) {
        if (lm_json_int(item, key, -1) == id)
            return item;
    }
    return NULL;
}

static enum lm_code add_schema(struct edit *edit, const cJSON *update, struct lm_error *err)
{
    cJSON *schemas = array_at(edit->json, "schemas");
    if (!schemas->child)
        cJSON_AddItemToArray(schemas, lm_schema_to_json(edit->base->schema));
    edit->added_schema = lm_json_get(update, "schema");
    const cJSON *same_id =
        find_by_id(schemas, "schema-id", lm_json_int(edit->added_schema, "schema-id", 0));
    if (same_id && !cJSON_Compare(same_id, edit->added_schema, true))
        return lm_fail(err, LM_CONFLICT, "another writer has added a schema");
    if (!same_id)
        cJSON_AddItemToArray(schemas, cJSON_Duplicate(edit->added_schema, true));
    lm_json_set_int(edit->json, "last-column-id",
                    MAX(lm_json_int(update, "last-column-id", 0), edit->base->last_column_id));
    return LM_OK;
}

static enum lm_code set_current_schema(struct edit *edit, const cJSON *update, struct lm_error *err)
{
    int64_t id = lm_json_int(update, "schema-id", -1);
    const cJSON *schema =
        id < 0 ? edit->added_schema : find_by_id(array_at(edit->json, "schemas"), "schema-id", id);
    if (!schema)
        return lm_fail(err, LM_INVALID, "the commit names a schema that the table lacks");
    lm_json_set_int(edit->json, "current-schema-id", lm_json_int(schema, "schema-id", 0));
    if (edit->base->format_version == 1)
        lm_json_set(edit->json, "schema", cJSON_Duplicate(schema, true));
    return LM_OK;
}

static enum lm_code add_snapshot(struct edit *edit, const cJSON *update, struct lm_error *err)
{
    const struct lm_metadata *base = edit->base;
    const cJSON *snapshot = lm_json_get(update, "snapshot");
    edit->added_snapshot_id = lm_json_int(snapshot, "snapshot-id", LM_NO_SNAPSHOT);
    if (lm_metadata_snapshot(base, edit->added_snapshot_id))
        return lm_fail(err, LM_CONFLICT, "the table already has snapshot %" PRId64,
                       edit->added_snapshot_id);
    if (base->format_version >= 2) {
        int64_t sequence_number = lm_json_int(snapshot, "sequence-number", 0);
        if (sequence_number <= base->last_sequence_number)
            return lm_fail(err, LM_CONFLICT, "another writer has taken sequence number %" PRId64,
                           sequence_number);
        lm_json_set_int(edit->json, "last-sequence-number", sequence_number);
    }
    if (base->format_version >= 3) {
        int64_t first_row_id = lm_json_int(snapshot, "first-row-id", -1);
        if (first_row_id < base->next_row_id)
            return lm_fail(err, LM_CONFLICT, "another writer has taken the snapshot's row ids");
        lm_json_set_int(edit->json, "next-row-id",
                        first_row_id + lm_json_int(snapshot, "added-rows", 0));
    }
    edit->updated_ms = MAX(lm_json_int(snapshot, "timestamp-ms", 0), base->last_updated_ms);
    cJSON_AddItemToArray(array_at(edit->json, "snapshots"), cJSON_Duplicate(snapshot, true));
    return LM_OK;
}

/* Once a table has refs, engines expect main among them, and expire what no ref reaches. */
static cJSON *refs_of(struct edit *edit)
{
    cJSON *refs = object_at(edit->json, "refs");
    int64_t current = lm_json_int(edit->json, "current-snapshot-id", LM_NO_SNAPSHOT);
    if (lm_metadata_snapshot(edit->base, current) && !lm_json_get(refs, LM_MAIN_BRANCH)) {
        cJSON *main_ref = object_at(refs, LM_MAIN_BRANCH);
        lm_json_set_int(main_ref, "snapshot-id", current);
        lm_json_set_string(main_ref, "type", "branch");
    }
    return refs;
}

static enum lm_code set_ref(struct edit *edit, const cJSON *update, struct lm_error *err)
{
    const char *name = lm_json_string(update, "ref-name");
    int64_t id = lm_json_int(update, "snapshot-id", LM_NO_SNAPSHOT);
    if (id == LM_NO_SNAPSHOT ||
        (id != edit->added_snapshot_id && !lm_metadata_snapshot(edit->base, id)))
        return lm_fail(err, LM_NOT_FOUND,
                       "the table has no snapshot %" PRId64 "; it may have expired", id);
    bool is_main = strcmp(name, LM_MAIN_BRANCH) == 0;
    if (is_main && !lm_text_equal(lm_json_string(update, "type"), "branch"))
        return lm_fail(err, LM_INVALID, "main must be a branch; choose another name for the tag");

    cJSON *ref = object_at(refs_of(edit), name);
    for (const cJSON *item = update->child; item; item = item->next) {
        if (strcmp(item->string, "action") != 0 && strcmp(item->string, "ref-name") != 0)
            lm_json_set(ref, item->string, cJSON_Duplicate(item, true));
    }
    if (!is_main || id == edit->base->current_snapshot_id)
        return LM_OK;
    lm_json_set_int(edit->json, "current-snapshot-id", id);
    cJSON *entry = lm_json_append_object(array_at(edit->json, "snapshot-log"));
    lm_json_set_int(entry, "timestamp-ms", edit->updated_ms);
    lm_json_set_int(entry, "snapshot-id", id);
    return LM_OK;
}

static void remove_ref(struct edit *edit, const char *name)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object_at(edit->json, "refs"), name);
    if (strcmp(name, LM_MAIN_BRANCH) == 0)
        lm_json_set_int(edit->json, "current-snapshot-id", LM_NO_SNAPSHOT);
}

static void set_properties(struct edit *edit, const cJSON *updates)
{
    cJSON *properties = object_at(edit->json, "properties");
    for (const cJSON *item = updates ? updates->child : NULL; item; item = item->next)
        lm_json_set(properties, item->string, cJSON_Duplicate(item, true));
}

static void remove_properties(struct edit *edit, const cJSON *keys)
{
    cJSON *properties = object_at(edit->json, "properties");
    for (const cJSON *key = keys ? keys->child : NULL; key; key = key->next)
        cJSON_DeleteItemFromObjectCaseSensitive(properties, key->valuestring);
}

static GHashTable *id_set_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

/* Some writers quote their ids. */
static int64_t id_in(const cJSON *node)
{
    int64_t id;
    return lm_json_as_int(node, &id) || lm_parse_int64(cJSON_GetStringValue(node), &id)
               ? id
               : LM_NO_SNAPSHOT;
}

static void add_id(GHashTable *set, const cJSON *node)
{
    int64_t id = id_in(node);
    g_hash_table_add(set, g_memdup2(&id, sizeof id));
}

static void remove_snapshots(struct edit *edit, const cJSON *ids)
{
    for (const cJSON *id = ids ? ids->child : NULL; id; id = id->next) {
        add_id(edit->removed_snapshots, id);
        add_id(edit->removed_statistics, id);
        add_id(edit->removed_partition_statistics, id);
    }
}

/* Deletes the items of an array or an object whose snapshot-id is in ids. */
static void delete_items(cJSON *items, GHashTable *ids)
{
    for (cJSON *item = items ? items->child : NULL, *next; item; item = next) {
        next = item->next;
        int64_t id = id_in(lm_json_get(item, "snapshot-id"));
        if (g_hash_table_contains(ids, &id))
            cJSON_Delete(cJSON_DetachItemViaPointer(items, item));
    }
}

/* Entries before a missing snapshot go too, or time travel into the gap would find an older one. */
static void trim_snapshot_log(struct edit *edit)
{
    cJSON *log = array_at(edit->json, "snapshot-log");
    int gone = 0, seen = 0;
    for (const cJSON *entry = log->child; entry; entry = entry->next) {
        int64_t id = id_in(lm_json_get(entry, "snapshot-id"));
        seen++;
        if (g_hash_table_contains(edit->removed_snapshots, &id) ||
            (id != edit->added_snapshot_id && !lm_metadata_snapshot(edit->base, id)))
            gone = seen;
    }
    while (gone-- > 0)
        cJSON_DeleteItemFromArray(log, 0);
}

static void make_removals(struct edit *edit)
{
    delete_items(lm_json_get(edit->json, "statistics"), edit->removed_statistics);
    delete_items(lm_json_get(edit->json, "partition-statistics"),
                 edit->removed_partition_statistics);
    if (g_hash_table_size(edit->removed_snapshots) == 0)
        return;
    delete_items(lm_json_get(edit->json, "snapshots"), edit->removed_snapshots);
    delete_items(lm_json_get(edit->json, "refs"), edit->removed_snapshots);
    int64_t current = id_in(lm_json_get(edit->json, "current-snapshot-id"));
    if (g_hash_table_contains(edit->removed_snapshots, &current))
        remove_ref(edit, LM_MAIN_BRANCH);
    trim_snapshot_log(edit);
}

static enum lm_code apply(struct edit *edit, const cJSON *update, bool is_draft,
                          struct lm_error *err)
{
    static const char *const already_in_draft[] = {
        "assign-uuid",    "upgrade-format-version", "add-spec",     "set-default-spec",
        "add-sort-order", "set-default-sort-order", "set-location", NULL};
    const char *action = lm_json_string(update, "action");
    if (lm_text_equal(action, "add-schema"))
        return add_schema(edit, update, err);
    if (lm_text_equal(action, "set-current-schema"))
        return set_current_schema(edit, update, err);
    if (lm_text_equal(action, "add-snapshot"))
        return add_snapshot(edit, update, err);
    if (lm_text_equal(action, "set-snapshot-ref"))
        return set_ref(edit, update, err);
    if (lm_text_equal(action, "remove-snapshot-ref"))
        remove_ref(edit, lm_json_string(update, "ref-name"));
    else if (lm_text_equal(action, "set-properties"))
        set_properties(edit, lm_json_get(update, "updates"));
    else if (lm_text_equal(action, "remove-properties"))
        remove_properties(edit, lm_json_get(update, "removals"));
    else if (lm_text_equal(action, "remove-snapshots"))
        remove_snapshots(edit, lm_json_get(update, "snapshot-ids"));
    else if (lm_text_equal(action, "remove-statistics"))
        add_id(edit->removed_statistics, lm_json_get(update, "snapshot-id"));
    else if (lm_text_equal(action, "remove-partition-statistics"))
        add_id(edit->removed_partition_statistics, lm_json_get(update, "snapshot-id"));
    else if (!is_draft || !action || !g_strv_contains(already_in_draft, action))
        return lm_fail(err, LM_UNSUPPORTED, "the commit has an unknown update");
    return LM_OK;
}

static void log_previous_file(cJSON *json, const struct lm_table *current)
{
    /* Spelled as the table's location is, since orphan clean-up compares such names. */
    const char *below = lm_location_below(current->metadata_location, current->root);
    g_autofree char *previous = below ? lm_location_join(current->metadata->location, below)
                                      : g_strdup(current->metadata_location);
    cJSON *log = array_at(json, "metadata-log");
    cJSON *entry = lm_json_append_object(log);
    lm_json_set_int(entry, "timestamp-ms", current->metadata->last_updated_ms);
    lm_json_set_string(entry, "metadata-file", previous);

    int64_t kept = DEFAULT_LOGGED_VERSIONS;
    lm_parse_int64(
        lm_json_string(lm_json_get(json, "properties"), "write.metadata.previous-versions-max"),
        &kept);
    for (int64_t count = cJSON_GetArraySize(log); count > MAX(kept, 1); count--)
        cJSON_DeleteItemFromArray(log, 0);
}

static int64_t last_change_ms(const struct lm_metadata *metadata)
{
    int64_t logged =
        metadata->log_count > 0 ? metadata->log[metadata->log_count - 1].timestamp_ms : 0;
    return MAX(metadata->last_updated_ms, logged);
}

static void limit_times(cJSON *log, int64_t latest_ms)
{
    for (cJSON *entry = log ? log->child : NULL; entry; entry = entry->next) {
        if (lm_json_int(entry, "timestamp-ms", 0) > latest_ms)
            lm_json_set_int(entry, "timestamp-ms", latest_ms);
    }
}

/* Java refuses logs that run backwards, so one writer's fast clock would date every later commit.
 * Instead this commit gets the true time, and the logs' later entries move to just before it. */
static void correct_future_times(const struct edit *edit, const struct lm_table *current)
{
    int64_t now = lm_store_now_ms(current->store);
    if (last_change_ms(edit->base) <= now + TOLERATED_FUTURE_MS || now < earliest_plausible_ms)
        return;
    cJSON *log = array_at(edit->json, "snapshot-log");
    limit_times(log, now - 1);
    limit_times(lm_json_get(edit->json, "metadata-log"), now - 1);
    lm_json_set_int(edit->json, "last-updated-ms", now);
    if (log->child && lm_json_int(edit->json, "current-snapshot-id", LM_NO_SNAPSHOT) !=
                          edit->base->current_snapshot_id)
        lm_json_set_int(log->child->prev, "timestamp-ms", now);
    if (edit->added_snapshot_id != LM_NO_SNAPSHOT)
        lm_json_set_int(array_at(edit->json, "snapshots")->child->prev, "timestamp-ms", now);
}

enum lm_code lm_commit_apply(const struct lm_commit *commit, const struct lm_table *current,
                             struct lm_metadata **next, struct lm_error *err)
{
    for (const cJSON *item = commit->requirements->child; item; item = item->next)
        LM_TRY(check(item, current, err));
    const struct lm_metadata *base = current->metadata;
    g_autoptr(cJSON) json = NULL;
    LM_TRY(lm_json_parse(base->text->str, base->text->len, &json, err));
    g_autoptr(GHashTable) snapshots = id_set_new(), statistics = id_set_new(),
                          partition_statistics = id_set_new();
    struct edit edit = {base,
                        json,
                        NULL,
                        LM_NO_SNAPSHOT,
                        lm_table_next_time_ms(current),
                        snapshots,
                        statistics,
                        partition_statistics};
    for (const cJSON *item = commit->updates->child; item; item = item->next)
        LM_TRY(apply(&edit, item, current->draft, err));
    make_removals(&edit);
    lm_json_set_int(json, "last-updated-ms", edit.updated_ms);
    if (!current->draft && current->metadata_location)
        log_previous_file(json, current);
    correct_future_times(&edit, current);
    g_autofree char *text = lm_json_print(json, false);
    g_clear_pointer(&json, cJSON_Delete);
    return lm_metadata_parse(text, strlen(text), next, err);
}

int64_t lm_table_next_time_ms(const struct lm_table *table)
{
    int64_t latest = last_change_ms(table->metadata);
    int64_t now = lm_store_now_ms(table->store);
    return now > latest ? now : latest + (latest < INT64_MAX);
}
