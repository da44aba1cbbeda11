#include "lakemount/query/history.h"

#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/links.h"
#include "lakemount/lake/mismatch.h"
#include "lakemount/lake/version.h"

struct lm_history {
    const struct lm_table *table;
    struct lm_mismatches *mismatches;
    GHashTable *once_current; /* a set of snapshots */
    GHashTable *refs;         /* by snapshot: a JSON array of names */
    bool has_contract;
    bool current_has_deletes; /* seen in its manifests, whatever its summary says */
};

void lm_json_set_count(cJSON *object, const char *key, int64_t count)
{
    lm_json_set(object, key, count < 0 ? cJSON_CreateNull() : lm_json_new_int(count));
}

static const char *scalar_text(const cJSON *node)
{
    if (cJSON_IsBool(node))
        return cJSON_IsTrue(node) ? "true" : "false";
    return node && node->valuestring ? node->valuestring : "";
}

char *lm_json_text(const cJSON *node, const char *separator)
{
    if (!cJSON_IsArray(node))
        return g_strdup(scalar_text(node));
    GString *text = g_string_new(NULL);
    for (const cJSON *item = node->child; item; item = item->next)
        g_string_append_printf(text, "%s%s", item == node->child ? "" : separator,
                               scalar_text(item));
    return g_string_free(text, FALSE);
}

static void find_once_current(struct lm_history *history)
{
    const struct lm_metadata *metadata = history->table->metadata;
    const struct lm_snapshot *ancestor =
        lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
    while (ancestor && g_hash_table_add(history->once_current, (void *)ancestor))
        ancestor = lm_metadata_snapshot(metadata, ancestor->ancestor_id);
    for (size_t i = 0; i < metadata->log_count; i++)
        g_hash_table_add(history->once_current,
                         (void *)lm_metadata_snapshot(metadata, metadata->log[i].snapshot_id));
}

static void find_refs(struct lm_history *history)
{
    const struct lm_metadata *metadata = history->table->metadata;
    for (size_t i = 0; i < metadata->ref_count; i++) {
        const void *snapshot = lm_metadata_snapshot(metadata, metadata->refs[i].snapshot_id);
        cJSON *names = g_hash_table_lookup(history->refs, snapshot);
        if (!names) {
            names = cJSON_CreateArray();
            g_hash_table_insert(history->refs, (void *)snapshot, names);
        }
        cJSON_AddItemToArray(names, cJSON_CreateString(metadata->refs[i].name));
    }
}

struct lm_history *lm_history_new(const struct lm_table *table)
{
    struct lm_history *history = g_new(struct lm_history, 1);
    *history = (struct lm_history){
        .table = table,
        .mismatches = lm_mismatches_new(table),
        .once_current = g_hash_table_new(NULL, NULL),
        .refs = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cJSON_Delete),
        .has_contract = lm_contract_in_force(table, table->metadata->current_snapshot_id, NULL),
    };
    find_once_current(history);
    find_refs(history);
    return history;
}

void lm_history_note_deletes(struct lm_history *history)
{
    history->current_has_deletes = !lm_table_is_fileset(history->table);
}

void lm_history_free(struct lm_history *history)
{
    lm_mismatches_free(history->mismatches);
    g_hash_table_unref(history->once_current);
    g_hash_table_unref(history->refs);
    g_free(history);
}

cJSON *lm_snapshot_inputs(const struct lm_snapshot *snapshot)
{
    cJSON *inputs = cJSON_CreateArray();
    const char *text = lm_snapshot_summary(snapshot, LM_SUMMARY_INPUTS);
    g_autoptr(cJSON) recorded = NULL;
    struct lm_error err;
    if (!text)
        return inputs;
    if (lm_json_parse(text, strlen(text), &recorded, &err) != LM_OK || !cJSON_IsArray(recorded)) {
        cJSON_AddItemToArray(inputs, cJSON_CreateString(text));
        return inputs;
    }
    for (const cJSON *input = recorded->child; input; input = input->next) {
        if (cJSON_IsString(input))
            cJSON_AddItemToArray(inputs, cJSON_CreateString(input->valuestring));
    }
    return inputs;
}

const char *lm_input_snapshot(const char *input)
{
    const char *at = strrchr(input, '@');
    int64_t id = 0;
    return at && at > input && !strchr(input, '/') && lm_parse_int64(at + 1, &id) ? at + 1 : NULL;
}

LM_PRINTF(2) static void add_note(cJSON *notes, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *note = g_strdup_vprintf(format, args);
    va_end(args);
    cJSON_AddItemToArray(notes, cJSON_CreateString(note));
}

void lm_history_add_warnings(const struct lm_history *history, const struct lm_snapshot *snapshot,
                             cJSON *notes)
{
    const struct lm_metadata *metadata = history->table->metadata;
    bool is_current = snapshot->id == metadata->current_snapshot_id;
    /* Engines read the current snapshot with the current schema, which may be later. */
    const char *columns = lm_mismatch_of_snapshot(
        history->mismatches, snapshot,
        is_current ? metadata->schema : lm_snapshot_schema(metadata, snapshot));
    if (columns)
        add_note(notes, "schema: %s (see rows/)", columns);
    if ((is_current && history->current_has_deletes) ||
        lm_mismatch_has_deletes(history->mismatches, snapshot))
        add_note(notes, "deletes: has row-level deletes (see rows/)");
    int64_t time_ms = is_current ? lm_current_since_ms(metadata) : snapshot->timestamp_ms;
    if (lm_time_is_future(time_ms))
        add_note(notes, "future: dated %s, which is in the future, so a clock is wrong",
                 lm_time_format(time_ms).text);
}

static cJSON *notes_on(const struct lm_history *history, const struct lm_snapshot *snapshot)
{
    const struct lm_table *table = history->table;
    cJSON *notes = cJSON_CreateArray();
    if (table->caveat && snapshot->id == table->metadata->current_snapshot_id)
        add_note(notes, "guessed: %s", table->caveat);
    lm_history_add_warnings(history, snapshot, notes);
    if (history->has_contract && lm_contract_version_of(snapshot) == 0)
        add_note(notes, "unchecked: not checked against a contract");
    return notes;
}

static const char *status_of(const struct lm_history *history, const struct lm_snapshot *snapshot)
{
    if (snapshot->id == history->table->metadata->current_snapshot_id)
        return "published";
    return g_hash_table_contains(history->once_current, snapshot) ? "superseded" : "unpublished";
}

void lm_json_set_totals(cJSON *row, const struct lm_table *table,
                        const struct lm_snapshot *snapshot)
{
    bool fileset = lm_table_is_fileset(table);
    const char *totals[][2] = {{"files", fileset ? LM_SUMMARY_FILES : "total-data-files"},
                               {"rows", fileset ? NULL : "total-records"},
                               {"bytes", fileset ? LM_SUMMARY_BYTES : "total-files-size"}};
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
        int64_t count = snapshot && totals[i][1] ? lm_snapshot_count(snapshot, totals[i][1]) : 0;
        lm_json_set_count(row, totals[i][0], totals[i][1] ? count : -1);
    }
}

/* Each engine has keys of its own in a summary. keys ends with NULL. */
static const char *first_recorded(const struct lm_snapshot *snapshot, const char *const *keys)
{
    const char *value = NULL;
    for (; !value && *keys; keys++)
        value = lm_snapshot_summary(snapshot, *keys);
    return value;
}

cJSON *lm_history_describe(const struct lm_history *history, const struct lm_snapshot *snapshot)
{
    cJSON *row = cJSON_CreateObject();
    lm_json_set_id(row, "id", snapshot->id);
    lm_json_set_id(row, "parent", snapshot->parent_id);
    lm_json_set_string(row, "time", lm_time_format(snapshot->timestamp_ms).text);
    lm_json_set_string(row, "status", status_of(history, snapshot));
    lm_json_set_string(row, "operation", lm_snapshot_summary(snapshot, "operation"));
    lm_json_set_string(row, "mode", lm_snapshot_summary(snapshot, LM_SUMMARY_MODE));
    lm_json_set_totals(row, history->table, snapshot);
    const cJSON *refs = g_hash_table_lookup(history->refs, snapshot);
    lm_json_set(row, "refs", refs ? cJSON_Duplicate(refs, true) : cJSON_CreateArray());
    const char *author = lm_snapshot_summary(snapshot, LM_SUMMARY_USER);
    lm_json_set_string(row, "author",
                       author ? author : lm_snapshot_summary(snapshot, "trino_user"));
    lm_json_set_string(row, "host", lm_snapshot_summary(snapshot, LM_SUMMARY_HOST));
    lm_json_set_string(row, "engine", lm_snapshot_summary(snapshot, "engine-name"));
    lm_json_set_string(
        row, "query_id",
        first_recorded(snapshot, (const char *[]){"trino_query_id", "spark.app.id", "flink.job-id",
                                                  "dremio-job-id", NULL}));
    lm_json_set_string(row, "message", lm_snapshot_summary(snapshot, LM_SUMMARY_MESSAGE));
    lm_json_set_string(row, "code", lm_snapshot_summary(snapshot, LM_SUMMARY_CODE));
    lm_json_set(row, "inputs", lm_snapshot_inputs(snapshot));
    int contract = lm_contract_version_of(snapshot);
    lm_json_set_count(row, "contract", contract > 0 ? contract : -1);
    lm_json_set(row, "notes", notes_on(history, snapshot));
    return row;
}

cJSON *lm_snapshot_describe(const struct lm_table *table, const struct lm_snapshot *snapshot)
{
    struct lm_history *history = lm_history_new(table);
    cJSON *row = lm_history_describe(history, snapshot);
    lm_history_free(history);
    return row;
}

/* Sequence numbers are in commit order whatever the writers' clocks said; in v1 they are all 0. */
static int compare_snapshots(const void *a, const void *b)
{
    const struct lm_snapshot *left = *(const struct lm_snapshot *const *)a;
    const struct lm_snapshot *right = *(const struct lm_snapshot *const *)b;
    if (left->sequence_number != right->sequence_number)
        return left->sequence_number < right->sequence_number ? -1 : 1;
    return (left->timestamp_ms > right->timestamp_ms) - (left->timestamp_ms < right->timestamp_ms);
}

GPtrArray *lm_snapshots_by_time(const struct lm_table *table)
{
    GPtrArray *snapshots = g_ptr_array_new();
    for (size_t i = 0; i < table->metadata->snapshot_count; i++)
        g_ptr_array_add(snapshots, &table->metadata->snapshots[i]);
    g_ptr_array_sort(snapshots, compare_snapshots);
    return snapshots;
}
