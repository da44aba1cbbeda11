/* The requests "status" and "datasets". */
#include "lakemount/base/clock.h"
#include "lakemount/lake/tree.h"
#include "lakemount/query/history.h"
#include "query/health.h"
#include "query/object_check.h"
#include "query/stages.h"

enum {
    LOAD_WIDTH = 8,
    SAMPLED_FILES = 4
};

static void describe_health(const struct lm_health *health, cJSON *row)
{
    const struct lm_snapshot *head = health->head;
    lm_json_set_string(row, "dataset", lm_dataset_name(health->dataset));
    lm_json_set_string(row, "state", health->state);
    lm_json_set_id(row, "snapshot", head ? head->id : LM_NO_SNAPSHOT);
    lm_json_set_string(row, "time", head ? lm_time_format(head->timestamp_ms).text : NULL);
    lm_json_set_count(row, "age_seconds", health->age_ms < 0 ? -1 : health->age_ms / 1000);
    lm_json_set_string(row, "freshness", health->freshness);
    lm_json_set_string(row, "error", health->failure.code ? health->failure.text : NULL);
    lm_json_set_string(row, "caveat", health->table ? health->table->caveat : NULL);
    lm_json_set_string(row, "read_only", health->table ? health->table->read_only : NULL);
    lm_json_set(row, "notes", lm_health_notes(health));
}

/* A few files show the faults that they all share: a denied path, a lost directory, wrongly
 * recorded sizes. */
static enum lm_code sample_files(const struct lm_tree *tree, struct lm_error *err)
{
    size_t count = MIN(tree->file_count, SAMPLED_FILES);
    for (size_t i = 0; i < count; i++) {
        const struct lm_file *file = &tree->files[i * tree->file_count / count];
        g_autofree char *location = lm_tree_location(tree, file);
        struct lm_expected_object expected = {location, lm_tree_size(tree, file), .rows = -1};
        if (lm_object_check(tree->table->store, &expected, false, err))
            return lm_fail(err, err->code == LM_CANCELLED ? LM_CANCELLED : LM_IO,
                           "%s: %s; \"lakemount verify\" checks every file", location, err->text);
    }
    return LM_OK;
}

static enum lm_code read_current(struct lm_health *health, struct lm_error *err)
{
    LM_TRY(lm_dataset_table(health->dataset, LM_FRESH, &health->table, err));
    const struct lm_metadata *metadata = health->table ? health->table->metadata : NULL;
    const struct lm_snapshot *head =
        metadata ? lm_metadata_snapshot(metadata, metadata->current_snapshot_id) : NULL;
    if (!head)
        return LM_OK;
    struct lm_lake *lake = lm_dataset_lake(health->dataset);
    LM_SCOPED struct lm_tree *tree = NULL;
    LM_TRY(lm_tree_get(lake, health->table, head, &tree, err));
    enum lm_code code = sample_files(tree, err);
    lm_lake_note_reading(lake, health->table, head, code == LM_OK ? NULL : err);
    return code;
}

struct status_job {
    const struct lm_query_request *request;
    GPtrArray *datasets;
    GPtrArray *rows; /* one JSON object for each, borrowed from the answer */
};

/* Holds one table at a time, however many there are. */
static enum lm_code check_dataset(void *context, size_t index, struct lm_error *err)
{
    const struct status_job *job = context;
    __attribute__((cleanup(lm_health_clear))) struct lm_health health = {
        .dataset = job->datasets->pdata[index]};
    enum lm_code code = read_current(&health, err);
    if (code == LM_CANCELLED)
        return code;
    if (code != LM_OK)
        health.failure = *err;
    lm_health_assess(&health);
    describe_health(&health, job->rows->pdata[index]);
    lm_query_describe_stages(job->request, health.dataset, job->rows->pdata[index]);
    return LM_OK;
}

/* The one that the request names, or else all. */
static enum lm_code chosen_datasets(const struct lm_query_request *request, GPtrArray **datasets,
                                    struct lm_error *err)
{
    if (!lm_json_get(request->arguments, "dataset"))
        return lm_lake_list(request->context->lake, datasets, err);
    struct lm_dataset *dataset = NULL;
    LM_TRY(lm_query_dataset(request, request->arguments, &dataset, err));
    *datasets = g_ptr_array_new();
    g_ptr_array_add(*datasets, dataset);
    return LM_OK;
}

enum lm_code lm_answer_status(struct lm_query_request *request, struct lm_error *err)
{
    g_autoptr(GPtrArray) datasets = NULL;
    LM_TRY(chosen_datasets(request, &datasets, err));
    lm_json_set_string(request->answer, "source", request->context->source);
    lm_json_set_string(request->answer, "started",
                       lm_time_format(request->context->started_ms).text);
    lm_json_set_int(request->answer, "runs", lm_pins_run_count(request->context->pins));
    cJSON *array = lm_json_set(request->answer, "datasets", cJSON_CreateArray());
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (guint i = 0; i < datasets->len; i++)
        g_ptr_array_add(rows, lm_json_append_object(array));
    struct status_job job = {request, datasets, rows};
    return lm_parallel(datasets->len, LOAD_WIDTH, check_dataset, &job, err);
}

enum lm_code lm_answer_datasets(struct lm_query_request *request, struct lm_error *err)
{
    g_autoptr(GPtrArray) datasets = NULL;
    LM_TRY(chosen_datasets(request, &datasets, err));
    lm_json_set_string(request->answer, "source", request->context->source);
    cJSON *names = lm_json_set(request->answer, "datasets", cJSON_CreateArray());
    for (guint i = 0; i < datasets->len; i++)
        cJSON_AddItemToArray(names, cJSON_CreateString(lm_dataset_name(datasets->pdata[i])));
    return LM_OK;
}
