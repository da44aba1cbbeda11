#include "lakemount/iceberg/ref_log.h"

#include <inttypes.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"

/* Then a number that counts up, whatever the writers' clocks say, and a random suffix. */
#define KEY_PREFIX "lakemount.move."

enum {
    FORMAT_VERSION = 1
};

/* Oldest first, in an array that borrows them. */
static GPtrArray *move_keys(const struct lm_metadata *metadata)
{
    GPtrArray *keys = g_ptr_array_new();
    GHashTableIter properties;
    g_hash_table_iter_init(&properties, metadata->properties);
    for (void *key = NULL; g_hash_table_iter_next(&properties, &key, NULL);) {
        if (g_str_has_prefix(key, KEY_PREFIX))
            g_ptr_array_add(keys, key);
    }
    g_ptr_array_sort(keys, lm_text_compare_indirect);
    return keys;
}

static cJSON *describe(const struct lm_ref_move *move)
{
    cJSON *row = cJSON_CreateObject();
    lm_json_set_string(row, "operation", move->operation);
    lm_json_set_string(row, "ref", move->ref);
    lm_json_set_id(row, "from", move->from);
    lm_json_set_id(row, "to", move->to);
    lm_json_set_string(row, "time", lm_time_format(move->time_ms).text);
    lm_json_set_string(row, "author", move->author);
    lm_json_set_string(row, "host", move->host);
    lm_json_set_string(row, "message", move->message && *move->message ? move->message : NULL);
    return row;
}

void lm_ref_log_add(struct lm_commit *commit, const struct lm_table *base,
                    const struct lm_ref_move *move)
{
    g_autoptr(GPtrArray) keys = move_keys(base->metadata);
    for (guint i = 0; i + LM_REF_LOG_KEPT <= keys->len; i++)
        lm_commit_remove_property(commit, keys->pdata[i]);
    const char *newest = keys->len > 0 ? keys->pdata[keys->len - 1] : KEY_PREFIX;
    uint64_t number = g_ascii_strtoull(newest + strlen(KEY_PREFIX), NULL, 10) + 1;
    g_autofree char *key =
        g_strdup_printf(KEY_PREFIX "%010" PRIu64 "-%.8s", number, lm_uuid_random().text);
    g_autoptr(cJSON) row = describe(move);
    lm_json_set_int(row, "version", FORMAT_VERSION);
    g_autofree char *text = lm_json_print(row, false);
    lm_commit_set_property(commit, key, text);
}

/* NULL for a record that is damaged, or of a later format. */
static cJSON *parse_move(const char *text)
{
    g_autoptr(cJSON) row = NULL;
    struct lm_error ignored;
    if (lm_json_parse(text, strlen(text), &row, &ignored) != LM_OK ||
        lm_json_int(row, "version", 0) != FORMAT_VERSION || !lm_json_string(row, "time"))
        return NULL;
    cJSON_DeleteItemFromObjectCaseSensitive(row, "version");
    return g_steal_pointer(&row);
}

/* Takes out of unmatched the newest record of this same move of main, if there is one. */
static bool take_record(GPtrArray *unmatched, const cJSON *move)
{
    for (guint i = 0; i < unmatched->len; i++) {
        const cJSON *record = unmatched->pdata[i];
        if (lm_text_equal(lm_json_string(record, "ref"), LM_MAIN_BRANCH) &&
            lm_text_equal(lm_json_string(record, "from"), lm_json_string(move, "from")) &&
            lm_text_equal(lm_json_string(record, "to"), lm_json_string(move, "to")))
            return g_ptr_array_remove_index(unmatched, i) != NULL;
    }
    return false;
}

static void insert_by_time(cJSON *moves, cJSON *move)
{
    int index = 0;
    for (const cJSON *later = moves->child;
         later && strcmp(lm_json_string(later, "time"), lm_json_string(move, "time")) >= 0;
         later = later->next)
        index++;
    cJSON_InsertItemInArray(moves, index, move);
}

/* Main has been rolled back wherever the snapshot-log returns to a snapshot that it had before. */
static void add_unrecorded_rollbacks(const struct lm_metadata *metadata, cJSON *moves)
{
    g_autoptr(GPtrArray) unmatched = g_ptr_array_new();
    for (cJSON *record = moves->child; record; record = record->next)
        g_ptr_array_add(unmatched, record);
    g_autoptr(GHashTable) first_entries = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (size_t i = metadata->log_count; i-- > 0;)
        g_hash_table_insert(first_entries, &metadata->log[i].snapshot_id, &metadata->log[i]);
    for (size_t i = metadata->log_count, added = 0; i-- > 1 && added < LM_REF_LOG_KEPT;) {
        const struct lm_log_entry *entry = &metadata->log[i];
        if (g_hash_table_lookup(first_entries, &entry->snapshot_id) == entry ||
            entry[-1].snapshot_id == entry->snapshot_id)
            continue;
        g_autoptr(cJSON) move = describe(&(struct lm_ref_move){.operation = "rollback",
                                                               .ref = LM_MAIN_BRANCH,
                                                               .from = entry[-1].snapshot_id,
                                                               .to = entry->snapshot_id,
                                                               .time_ms = entry->timestamp_ms});
        if (!take_record(unmatched, move)) {
            insert_by_time(moves, g_steal_pointer(&move));
            added++;
        }
    }
}

cJSON *lm_ref_log_read(const struct lm_metadata *metadata)
{
    cJSON *moves = cJSON_CreateArray();
    g_autoptr(GPtrArray) keys = move_keys(metadata);
    for (guint i = keys->len; i-- > 0;)
        cJSON_AddItemToArray(moves,
                             parse_move(g_hash_table_lookup(metadata->properties, keys->pdata[i])));
    add_unrecorded_rollbacks(metadata, moves);
    return moves;
}
