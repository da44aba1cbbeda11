/* Requests that describe snapshots: log, lineage and files. */
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/iceberg/ref_log.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/tree.h"
#include "lakemount/query/history.h"
#include "lakemount/query/request.h"

/* Pages must come from one state of the table, which the handle therefore keeps. */
struct kept_log {
    struct lm_shared shared;
    struct lm_dataset *dataset;
    struct lm_table *table;
};

static void kept_log_destroy(void *object)
{
    struct kept_log *log = object;
    lm_unref(log->table);
    g_free(log);
}

static enum lm_code table_for_log(struct lm_query_request *request, struct lm_dataset *dataset,
                                  const struct lm_table **table, struct lm_error *err)
{
    struct kept_log *log = *request->kept;
    if (lm_query_offset(request, SIZE_MAX) == 0 || !log ||
        log->shared.destroy != kept_log_destroy || log->dataset != dataset) {
        lm_unref(*request->kept);
        *request->kept = log = g_new0(struct kept_log, 1);
        lm_shared_init(&log->shared, kept_log_destroy);
        LM_TRY(lm_dataset_table(dataset, LM_FRESH, &log->table, err));
        log->dataset = dataset;
    }
    *table = log->table;
    return LM_OK;
}

/* Some writers keep no totals, so only the manifest list tells. "status" reports a failure. */
static bool has_uncounted_deletes(struct lm_lake *lake, const struct lm_table *table)
{
    const struct lm_snapshot *current =
        lm_metadata_snapshot(table->metadata, table->metadata->current_snapshot_id);
    if (!current || lm_snapshot_summary(current, "total-delete-files"))
        return false;
    LM_SCOPED struct lm_manifest_list *list = NULL;
    struct lm_error ignored;
    return lm_load_manifest_list(&lm_lake_options(lake)->loader, table, current, &list, &ignored) ==
               LM_OK &&
           lm_manifest_list_has_deletes(list);
}

static void add_moves(struct lm_query_request *request, const struct lm_table *table,
                      int64_t since_ms)
{
    cJSON *rows = lm_json_set(request->answer, "moves", cJSON_CreateArray());
    g_autoptr(cJSON) moves = table ? lm_ref_log_read(table->metadata) : NULL;
    struct lm_time_text since = lm_time_format(MAX(since_ms, 0));
    for (int64_t left = lm_json_int(request->arguments, "limit", INT64_MAX);
         left > 0 && moves && moves->child;) {
        g_autoptr(cJSON) move = cJSON_DetachItemFromArray(moves, 0);
        if (g_strcmp0(lm_json_string(move, "time"), since.text) >= 0)
            left -= cJSON_AddItemToArray(rows, g_steal_pointer(&move));
    }
}

static void keep_since(GPtrArray *snapshots, int64_t since_ms)
{
    guint kept = 0;
    for (guint i = 0; i < snapshots->len; i++) {
        if (((const struct lm_snapshot *)snapshots->pdata[i])->timestamp_ms >= since_ms)
            snapshots->pdata[kept++] = snapshots->pdata[i];
    }
    g_ptr_array_set_size(snapshots, (gint)kept);
}

enum lm_code lm_answer_log(struct lm_query_request *request, struct lm_error *err)
{
    struct lm_dataset *dataset = NULL;
    const struct lm_table *table = NULL;
    LM_TRY(lm_query_dataset(request, request->arguments, &dataset, err));
    LM_TRY(table_for_log(request, dataset, &table, err));
    lm_json_set_string(request->answer, "dataset", lm_dataset_name(dataset));
    lm_json_set_id(request->answer, "current",
                   table ? table->metadata->current_snapshot_id : LM_NO_SNAPSHOT);
    lm_json_set_string(request->answer, "caveat", table ? table->caveat : NULL);
    cJSON *rows = lm_json_set(request->answer, "snapshots", cJSON_CreateArray());
    int64_t since_ms = lm_json_int(request->arguments, "since_ms", INT64_MIN);
    if (cJSON_IsTrue(lm_json_get(request->arguments, "moves")))
        add_moves(request, table, since_ms);
    if (!table)
        return LM_OK;

    struct lm_history *history = lm_history_new(table);
    if (has_uncounted_deletes(request->context->lake, table))
        lm_history_note_deletes(history);
    g_autoptr(GPtrArray) snapshots = lm_snapshots_by_time(table);
    keep_since(snapshots, since_ms);
    size_t count = MIN((uint64_t)lm_json_int(request->arguments, "limit", -1), snapshots->len);
    size_t start = lm_query_offset(request, count);
    size_t end = MIN(start + LM_QUERY_PAGE, count);
    for (size_t i = start; i < end; i++)
        cJSON_AddItemToArray(
            rows, lm_history_describe(history, snapshots->pdata[snapshots->len - 1 - i]));
    lm_query_set_next(request, end, count);
    lm_history_free(history);
    return LM_OK;
}

static bool keeps_parent_files(const struct lm_snapshot *snapshot)
{
    return snapshot->parent_id != LM_NO_SNAPSHOT &&
           !lm_text_equal(lm_snapshot_summary(snapshot, LM_SUMMARY_MODE), "replace");
}

/* The files that the version converted; sets nothing if there were none. */
static void add_sources(const struct lm_snapshot *snapshot, cJSON *row)
{
    const char *text = lm_snapshot_summary(snapshot, LM_SUMMARY_SOURCES);
    cJSON *sources = NULL;
    struct lm_error ignored;
    if (text && lm_json_parse(text, strlen(text), &sources, &ignored) == LM_OK)
        lm_json_set(row, "sources", sources);
}

/* A version that adds to its parent rests on the parent's inputs too. */
static void add_earlier_inputs(const struct lm_version *version, cJSON *answer)
{
    const struct lm_metadata *metadata = version->table->metadata;
    cJSON *earlier = lm_json_set(answer, "earlier", cJSON_CreateArray());
    const struct lm_snapshot *snapshot = version->snapshot;
    for (size_t i = 0; i < metadata->snapshot_count && keeps_parent_files(snapshot); i++) {
        const struct lm_snapshot *parent = lm_metadata_snapshot(metadata, snapshot->parent_id);
        if (!parent) {
            lm_json_set_id(answer, "expired_parent", snapshot->parent_id);
            return;
        }
        snapshot = parent;
        if (lm_snapshot_summary(snapshot, LM_SUMMARY_INPUTS) ||
            lm_snapshot_summary(snapshot, LM_SUMMARY_SOURCES)) {
            cJSON *row = lm_json_append_object(earlier);
            lm_json_set_id(row, "id", snapshot->id);
            lm_json_set(row, "inputs", lm_snapshot_inputs(snapshot));
            add_sources(snapshot, row);
        }
    }
}

enum lm_code lm_answer_lineage(struct lm_query_request *request, struct lm_error *err)
{
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, request->arguments, &version, err));
    if (!version.snapshot)
        return lm_fail(err, LM_NOT_FOUND, "%s has no snapshot yet",
                       lm_dataset_name(version.dataset));
    lm_json_set(request->answer, "snapshot", lm_snapshot_describe(version.table, version.snapshot));
    add_sources(version.snapshot, lm_json_get(request->answer, "snapshot"));
    add_earlier_inputs(&version, request->answer);
    return LM_OK;
}

static void describe_file(const struct lm_tree *tree, const struct lm_file *file, cJSON *row)
{
    const struct lm_entry *entry = file->entry;
    g_autofree char *path = lm_tree_path(tree, file);
    g_autofree char *location = lm_tree_location(tree, file);
    lm_json_set_string(row, "path", path);
    lm_json_set_int(row, "size", lm_tree_size(tree, file));
    lm_json_set_count(row, "rows", entry->records);
    lm_json_set_string(row, "content", entry->content == LM_DATA ? "data" : "deletes");
    lm_json_set_string(row, "location", location);
    cJSON_AddBoolToObject(row, "has_deletes", lm_tree_deletes(tree, file) != 0);
    if (tree->is_fileset) {
        lm_json_set_string(row, "sha256", ((const struct lm_fileset_row *)entry)->sha256);
    } else {
        lm_json_set_string(row, "format", lm_file_format_name(entry->format));
        lm_json_set_string(row, "partition", entry->partition->path);
    }
}

enum lm_code lm_answer_files(struct lm_query_request *request, struct lm_error *err)
{
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, request->arguments, &version, err));
    cJSON *rows = lm_json_set(request->answer, "files", cJSON_CreateArray());
    if (!version.snapshot)
        return LM_OK;
    struct lm_tree *tree = NULL;
    LM_TRY(lm_tree_get(request->context->lake, version.table, version.snapshot, &tree, err));
    /* Held so that the next page finds it unevicted. */
    lm_unref(*request->kept);
    *request->kept = tree;

    size_t start = lm_query_offset(request, tree->file_count);
    size_t end = MIN(start + LM_QUERY_PAGE, tree->file_count);
    for (size_t i = start; i < end; i++)
        describe_file(tree, &tree->files[i], lm_json_append_object(rows));
    lm_query_set_next(request, end, tree->file_count);
    return LM_OK;
}
