#include "iceberg/snapshot/summary.h"

#include <string.h>

#include "iceberg/manifest/read.h"
#include "lakemount/base/text.h"

static const struct {
    const char *added;
    const char *removed;
    const char *total;
} keys[LM_MEASURE_COUNT] = {
    [LM_DATA_FILES] = {"added-data-files", "deleted-data-files", "total-data-files"},
    [LM_RECORDS] = {"added-records", "deleted-records", "total-records"},
    [LM_FILES_SIZE] = {"added-files-size", "removed-files-size", "total-files-size"},
    [LM_DELETE_FILES] = {NULL, "removed-delete-files", "total-delete-files"},
    [LM_POSITION_DELETE_FILES] = {NULL, "removed-position-delete-files", NULL},
    [LM_EQUALITY_DELETE_FILES] = {NULL, "removed-equality-delete-files", NULL},
    [LM_VECTORS] = {NULL, "removed-dvs", NULL},
    [LM_DELETED_POSITIONS] = {NULL, "removed-position-deletes", "total-position-deletes"},
    [LM_DELETED_KEYS] = {NULL, "removed-equality-deletes", "total-equality-deletes"},
};

void lm_summary_init(struct lm_summary *summary)
{
    *summary = (struct lm_summary){
        .partitions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void lm_summary_clear(struct lm_summary *summary)
{
    g_hash_table_destroy(summary->partitions);
}

static void increase(int64_t *measure, int64_t amount)
{
    *measure = lm_add_clamped(*measure, MAX(amount, 0));
}

static void note_partition(struct lm_summary *summary, const char *key)
{
    if (!g_hash_table_contains(summary->partitions, key))
        g_hash_table_add(summary->partitions, g_strdup(key));
}

void lm_summary_add(struct lm_summary *summary, const char *partition_key, int64_t records,
                    int64_t size)
{
    summary->added[LM_DATA_FILES]++;
    increase(&summary->added[LM_RECORDS], records);
    increase(&summary->added[LM_FILES_SIZE], size);
    note_partition(summary, partition_key);
}

void lm_summary_remove(struct lm_summary *summary, const struct lm_entry *entry)
{
    int64_t *removed = summary->removed;
    note_partition(summary, entry->partition->key);
    bool is_vector = entry->content == LM_POSITION_DELETES && entry->format == LM_FORMAT_PUFFIN;
    increase(&removed[LM_FILES_SIZE], is_vector && entry->scope->content_size > 0
                                          ? entry->scope->content_size
                                          : entry->size);
    removed[entry->content == LM_DATA ? LM_DATA_FILES : LM_DELETE_FILES]++;
    if (entry->content == LM_DATA) {
        increase(&removed[LM_RECORDS], entry->records);
    } else if (entry->content == LM_EQUALITY_DELETES) {
        removed[LM_EQUALITY_DELETE_FILES]++;
        increase(&removed[LM_DELETED_KEYS], entry->records);
    } else {
        removed[is_vector ? LM_VECTORS : LM_POSITION_DELETE_FILES]++;
        increase(&removed[LM_DELETED_POSITIONS], entry->records);
    }
}

static const char *operation(const struct lm_summary *summary)
{
    if (summary->keeps_rows)
        return "replace";
    if (summary->removed[LM_DATA_FILES] + summary->removed[LM_DELETE_FILES] == 0)
        return "append";
    return summary->added[LM_DATA_FILES] == 0 ? "delete" : "overwrite";
}

/* Negative if it can't be known. */
static int64_t total_of(const struct lm_summary *summary, const struct lm_snapshot *parent,
                        size_t measure)
{
    if (!parent || summary->starts_afresh)
        return summary->added[measure];
    int64_t before = -1;
    if (!lm_parse_int64(lm_snapshot_summary(parent, keys[measure].total), &before) ||
        before < summary->removed[measure])
        return -1;
    return lm_add_clamped(before - summary->removed[measure], summary->added[measure]);
}

cJSON *lm_summary_to_json(const struct lm_summary *summary, const struct lm_snapshot *parent,
                          GHashTable *extra)
{
    cJSON *json = cJSON_CreateObject();
    lm_json_set_string(json, "operation", operation(summary));
    for (size_t i = 0; i < LM_MEASURE_COUNT; i++) {
        if (summary->added[i] > 0)
            lm_json_set_int_text(json, keys[i].added, summary->added[i]);
        if (summary->removed[i] > 0)
            lm_json_set_int_text(json, keys[i].removed, summary->removed[i]);
        int64_t total = keys[i].total ? total_of(summary, parent, i) : -1;
        if (total >= 0)
            lm_json_set_int_text(json, keys[i].total, total);
    }
    lm_json_set_int_text(json, "changed-partition-count", g_hash_table_size(summary->partitions));
    lm_json_set_string(json, "engine-name", "lakemount");
    lm_json_set_string(json, "engine-version", LM_VERSION);

    GList *names = extra ? g_list_sort(g_hash_table_get_keys(extra), (GCompareFunc)strcmp) : NULL;
    for (const GList *name = names; name; name = name->next) {
        if (!lm_json_get(json, name->data))
            lm_json_set_string(json, name->data, g_hash_table_lookup(extra, name->data));
    }
    g_list_free(names);
    return json;
}
