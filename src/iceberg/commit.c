/* Builds commits. */
#include "lakemount/iceberg/commit.h"

#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"

enum {
    LAST_ADDED = -1
};

static cJSON *add_update(struct lm_commit *commit, const char *action)
{
    cJSON *update = lm_json_append_object(commit->updates);
    lm_json_set_string(update, "action", action);
    return update;
}

/* NULL if the commit has this one already, or creates the table: then servers allow no other. */
static cJSON *add_requirement(struct lm_commit *commit, const char *type, const char *ref)
{
    for (const cJSON *item = commit->requirements->child; item; item = item->next) {
        const char *other = lm_json_string(item, "type");
        if (lm_text_equal(other, "assert-create") ||
            (lm_text_equal(other, type) && lm_text_equal(lm_json_string(item, "ref"), ref)))
            return NULL;
    }
    cJSON *requirement = lm_json_append_object(commit->requirements);
    lm_json_set_string(requirement, "type", type);
    return requirement;
}

static void require_int(struct lm_commit *commit, const char *type, const char *key, int64_t value)
{
    cJSON *requirement = add_requirement(commit, type, NULL);
    if (requirement)
        lm_json_set_int(requirement, key, value);
}

static void add_schema(struct lm_commit *commit, const struct lm_schema *schema, int last_column_id)
{
    cJSON *update = add_update(commit, "add-schema");
    lm_json_set(update, "schema", lm_schema_to_json(schema));
    lm_json_set_int(update, "last-column-id", MAX(last_column_id, lm_schema_highest_id(schema)));
    lm_json_set_int(add_update(commit, "set-current-schema"), "schema-id", LAST_ADDED);
}

static cJSON *new_unsorted_order(void)
{
    cJSON *order = cJSON_CreateObject();
    lm_json_set_int(order, "order-id", 0);
    cJSON_AddArrayToObject(order, "fields");
    return order;
}

static cJSON *properties_to_json(GHashTable *properties)
{
    cJSON *json = cJSON_CreateObject();
    GList *keys =
        properties ? g_list_sort(g_hash_table_get_keys(properties), (GCompareFunc)strcmp) : NULL;
    for (const GList *key = keys; key; key = key->next)
        cJSON_AddStringToObject(json, key->data, g_hash_table_lookup(properties, key->data));
    g_list_free(keys);
    return json;
}

static void add_creation(struct lm_commit *commit, const struct lm_metadata *draft)
{
    add_requirement(commit, "assert-create", NULL);
    if (draft->uuid)
        lm_json_set_string(add_update(commit, "assign-uuid"), "uuid", draft->uuid);
    lm_json_set_int(add_update(commit, "upgrade-format-version"), "format-version",
                    draft->format_version);
    add_schema(commit, draft->schema, draft->last_column_id);
    lm_json_set(add_update(commit, "add-spec"), "spec", lm_spec_to_json(draft->spec));
    lm_json_set_int(add_update(commit, "set-default-spec"), "spec-id", LAST_ADDED);
    lm_json_set(add_update(commit, "add-sort-order"), "sort-order", new_unsorted_order());
    lm_json_set_int(add_update(commit, "set-default-sort-order"), "sort-order-id", LAST_ADDED);
    lm_json_set_string(add_update(commit, "set-location"), "location", draft->location);
    if (g_hash_table_size(draft->properties) > 0)
        lm_json_set(add_update(commit, "set-properties"), "updates",
                    properties_to_json(draft->properties));
}

struct lm_commit *lm_commit_new(const struct lm_table *base)
{
    struct lm_commit *commit = g_new0(struct lm_commit, 1);
    commit->requirements = cJSON_CreateArray();
    commit->updates = cJSON_CreateArray();
    if (base->draft)
        add_creation(commit, base->metadata);
    else if (base->metadata->uuid)
        lm_json_set_string(add_requirement(commit, "assert-table-uuid", NULL), "uuid",
                           base->metadata->uuid);
    return commit;
}

void lm_commit_free(struct lm_commit *commit)
{
    if (!commit)
        return;
    cJSON_Delete(commit->requirements);
    cJSON_Delete(commit->updates);
    g_free(commit);
}

void lm_commit_assert_ref(struct lm_commit *commit, const struct lm_table *base, const char *name)
{
    cJSON *requirement = add_requirement(commit, "assert-ref-snapshot-id", name);
    if (!requirement)
        return;
    int64_t head = lm_metadata_head(base->metadata, name);
    lm_json_set_string(requirement, "ref", name);
    lm_json_set(requirement, "snapshot-id",
                head == LM_NO_SNAPSHOT ? cJSON_CreateNull() : lm_json_new_int(head));
}

void lm_commit_assert_layout(struct lm_commit *commit, const struct lm_table *base)
{
    require_int(commit, "assert-current-schema-id", "current-schema-id",
                base->metadata->schema->id);
    require_int(commit, "assert-default-spec-id", "default-spec-id", base->metadata->spec->id);
}

void lm_commit_add_snapshot(struct lm_commit *commit, cJSON *snapshot)
{
    lm_json_set(add_update(commit, "add-snapshot"), "snapshot", snapshot);
}

void lm_commit_set_ref(struct lm_commit *commit, const struct lm_table *base, const char *name,
                       bool is_branch, int64_t snapshot_id)
{
    static const char *const retention[] = {"max-ref-age-ms", "max-snapshot-age-ms",
                                            "min-snapshots-to-keep"};
    lm_commit_assert_ref(commit, base, name);
    cJSON *update = add_update(commit, "set-snapshot-ref");
    lm_json_set_string(update, "ref-name", name);
    lm_json_set_int(update, "snapshot-id", snapshot_id);
    lm_json_set_string(update, "type", is_branch ? "branch" : "tag");
    const struct lm_snapshot_ref *ref = lm_metadata_ref(base->metadata, name);
    for (size_t i = 0; ref && i < (is_branch ? G_N_ELEMENTS(retention) : 1); i++) {
        const cJSON *setting = lm_json_get(ref->source, retention[i]);
        if (setting)
            lm_json_set(update, retention[i], cJSON_Duplicate(setting, true));
    }
}

void lm_commit_remove_ref(struct lm_commit *commit, const struct lm_table *base, const char *name)
{
    lm_commit_assert_ref(commit, base, name);
    lm_json_set_string(add_update(commit, "remove-snapshot-ref"), "ref-name", name);
}

void lm_commit_set_schema(struct lm_commit *commit, const struct lm_table *base,
                          const struct lm_schema *schema)
{
    require_int(commit, "assert-current-schema-id", "current-schema-id",
                base->metadata->schema->id);
    require_int(commit, "assert-last-assigned-field-id", "last-assigned-field-id",
                base->metadata->last_column_id);
    add_schema(commit, schema, base->metadata->last_column_id);
}

void lm_commit_set_property(struct lm_commit *commit, const char *key, const char *value)
{
    lm_json_set_string(cJSON_AddObjectToObject(add_update(commit, "set-properties"), "updates"),
                       key, value);
}

void lm_commit_remove_property(struct lm_commit *commit, const char *key)
{
    lm_json_set(add_update(commit, "remove-properties"), "removals",
                cJSON_CreateStringArray(&key, 1));
}

void lm_commit_remove_snapshots(struct lm_commit *commit, const struct lm_table *base,
                                const int64_t *ids, size_t count)
{
    const struct lm_metadata *metadata = base->metadata;
    for (size_t i = 0; i < metadata->ref_count; i++)
        lm_commit_assert_ref(commit, base, metadata->refs[i].name);
    g_autoptr(GHashTable) removed = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = 0; i < count; i++) {
        /* Servers built on older Java releases refuse more than one id in an update. */
        cJSON *list =
            cJSON_AddArrayToObject(add_update(commit, "remove-snapshots"), "snapshot-ids");
        cJSON_AddItemToArray(list, lm_json_new_int(ids[i]));
        g_hash_table_add(removed, (void *)&ids[i]);
    }
    for (size_t i = 0; i < metadata->statistics_count; i++) {
        const struct lm_statistics_file *file = &metadata->statistics[i];
        const char *action =
            file->of_partitions ? "remove-partition-statistics" : "remove-statistics";
        if (g_hash_table_contains(removed, &file->snapshot_id))
            lm_json_set_int(add_update(commit, action), "snapshot-id", file->snapshot_id);
    }
}

enum lm_code lm_metadata_create(const struct lm_table_definition *definition, const char *location,
                                struct lm_metadata **metadata, struct lm_error *err)
{
    int last_partition_id = LM_FIRST_PARTITION_FIELD_ID - 1;
    for (size_t i = 0; i < definition->spec->count; i++)
        last_partition_id = MAX(last_partition_id, definition->spec->fields[i].field_id);

    g_autoptr(cJSON) json = cJSON_CreateObject();
    lm_json_set_int(json, "format-version", 2);
    lm_json_set_string(json, "table-uuid", lm_uuid_random().text);
    lm_json_set_string(json, "location", location);
    lm_json_set_int(json, "last-sequence-number", 0);
    lm_json_set_int(json, "last-updated-ms", lm_time_now_ms());
    lm_json_set_int(json, "last-column-id", lm_schema_highest_id(definition->schema));
    lm_json_set_int(json, "current-schema-id", definition->schema->id);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "schemas"),
                         lm_schema_to_json(definition->schema));
    lm_json_set_int(json, "default-spec-id", definition->spec->id);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "partition-specs"),
                         lm_spec_to_json(definition->spec));
    lm_json_set_int(json, "last-partition-id", last_partition_id);
    lm_json_set_int(json, "default-sort-order-id", 0);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "sort-orders"), new_unsorted_order());
    lm_json_set(json, "properties", properties_to_json(definition->properties));
    lm_json_set_int(json, "current-snapshot-id", LM_NO_SNAPSHOT);
    cJSON_AddObjectToObject(json, "refs");
    cJSON_AddArrayToObject(json, "snapshots");
    cJSON_AddArrayToObject(json, "snapshot-log");
    cJSON_AddArrayToObject(json, "metadata-log");
    g_autofree char *text = lm_json_print(json, false);
    return lm_metadata_parse(text, strlen(text), metadata, err);
}
