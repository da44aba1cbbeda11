/* The health of datasets: .lakemount/status, .lakemount/metrics, and the requests about it. */
#include <inttypes.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"
#include "lakemount/contract/history.h"
#include "lakemount/query/history.h"
#include "lakemount/query/request.h"
#include "lakemount/stage/stage.h"

enum {
    LOAD_WIDTH = 8
};

struct health {
    struct lm_dataset *dataset;
    struct lm_table *table; /* a reference, or NULL */
    struct lm_error failure;
    const struct lm_snapshot *head;
    char *freshness;      /* as the contract spells it, or NULL */
    int64_t freshness_ms; /* -1 if none */
    int64_t age_ms;       /* -1 without a head */
    const char *state;
};

static void health_clear(void *data)
{
    struct health *health = data;
    lm_unref(health->table);
    g_free(health->freshness);
}

static void read_freshness(struct health *health)
{
    const struct lm_table *table = health->table;
    const char *text = lm_contract_in_force(table, table->metadata->current_snapshot_id, NULL);
    g_autoptr(cJSON) contract = NULL;
    struct lm_error err;
    if (!text || lm_json_parse(text, strlen(text), &contract, &err) != LM_OK)
        return;
    const char *freshness = lm_json_string(contract, "freshness");
    if (freshness && lm_duration_parse(freshness, &health->freshness_ms))
        health->freshness = g_strdup(freshness);
}

/* Fills in the rest from table and failure. */
static void judge(struct health *health)
{
    health->freshness_ms = health->age_ms = -1;
    if (health->table) {
        const struct lm_metadata *metadata = health->table->metadata;
        health->head = lm_metadata_snapshot(metadata, metadata->current_snapshot_id);
        read_freshness(health);
    }
    if (health->head)
        health->age_ms = MAX(0, lm_time_now_ms() - MAX(0, health->head->timestamp_ms));
    if (health->failure.code != LM_OK)
        health->state = "broken";
    else if (!health->head)
        health->state = "empty";
    else
        health->state = health->freshness && health->age_ms > health->freshness_ms ? "stale" : "ok";
}

static GArray *healths_new(void)
{
    GArray *healths = g_array_new(FALSE, TRUE, sizeof(struct health));
    g_array_set_clear_func(healths, health_clear);
    return healths;
}

/* The datasets that something has loaded, or failed to. */
static GArray *known_healths(const struct lm_query_context *context)
{
    GArray *healths = healths_new();
    g_autoptr(GPtrArray) datasets = lm_lake_known(context->lake);
    for (guint i = 0; i < datasets->len; i++) {
        struct health health = {.dataset = datasets->pdata[i]};
        health.table = lm_dataset_peek(health.dataset, &health.failure);
        bool is_gone = health.failure.code == LM_NOT_FOUND;
        if (is_gone || (!health.table && health.failure.code == LM_OK)) {
            health_clear(&health);
            continue;
        }
        judge(&health);
        g_array_append_val(healths, health);
    }
    return healths;
}

static GPtrArray *stages_of(const struct lm_query_context *context, struct lm_dataset *dataset)
{
    return context->publisher ? lm_stage_list(context->publisher, dataset) : g_ptr_array_new();
}

static guint stage_count(const struct lm_query_context *context, struct lm_dataset *dataset)
{
    g_autoptr(GPtrArray) stages = stages_of(context, dataset);
    return stages->len;
}

/* .lakemount/status */

static void append_printable(GString *out, const char *label, const char *text)
{
    g_autofree char *printable = lm_text_printable(text);
    g_string_append_printf(out, "%s%s", label, printable);
}

static void append_dataset_status(const struct lm_query_context *context,
                                  const struct health *health, GString *out)
{
    append_printable(out, "dataset: ", lm_dataset_name(health->dataset));
    g_string_append_printf(out, " state=%s", health->state);
    if (health->head)
        g_string_append_printf(out, " snapshot=%" PRId64 " time=%s", health->head->id,
                               lm_time_format(health->head->timestamp_ms).text);
    if (health->freshness)
        append_printable(out, " freshness=", health->freshness);
    g_string_append_printf(out, " stages=%u", stage_count(context, health->dataset));
    if (health->failure.code != LM_OK)
        append_printable(out, " error: ", health->failure.text);
    else if (health->table->caveat)
        append_printable(out, " guessed: ", health->table->caveat);
    g_string_append_c(out, '\n');
}

void lm_query_append_status(const struct lm_query_context *context, GString *out)
{
    g_string_append(out, "version: " LM_VERSION);
    append_printable(out, "\nsource: ", context->source);
    append_printable(out, "\nmountpoint: ", context->mountpoint);
    g_string_append_printf(out, "\npid: %d\nstarted: %s\nruns: %u\n", getpid(),
                           lm_time_format(context->started_ms).text,
                           lm_pins_run_count(context->pins));
    g_autoptr(GArray) healths = known_healths(context);
    for (guint i = 0; i < healths->len; i++)
        append_dataset_status(context, &g_array_index(healths, struct health, i), out);
}

/* .lakemount/metrics */

enum dataset_gauge {
    GAUGE_BROKEN,
    GAUGE_STALE,
    GAUGE_COMMITTED,
    GAUGE_SNAPSHOTS,
    GAUGE_STAGES,
    GAUGE_COUNT,
};

static const struct {
    const char *name;
    const char *help;
} dataset_gauges[GAUGE_COUNT] = {
    [GAUGE_BROKEN] = {"lakemount_dataset_broken", "1 if the dataset's last load failed."},
    [GAUGE_STALE] = {"lakemount_dataset_stale", "1 if it is older than its contract's freshness."},
    [GAUGE_COMMITTED] = {"lakemount_dataset_commit_time_seconds",
                         "When its current snapshot was committed."},
    [GAUGE_SNAPSHOTS] = {"lakemount_dataset_snapshots", "Its retained snapshots."},
    [GAUGE_STAGES] = {"lakemount_dataset_stages", "Its stages on this mount."},
};

/* Negative if there is no such sample. */
static int64_t gauge_value(const struct lm_query_context *context, const struct health *health,
                           enum dataset_gauge gauge)
{
    switch (gauge) {
    case GAUGE_BROKEN:
        return g_str_equal(health->state, "broken");
    case GAUGE_STALE:
        return health->freshness && health->age_ms > health->freshness_ms;
    case GAUGE_COMMITTED:
        return health->head ? health->head->timestamp_ms / 1000 : -1;
    case GAUGE_SNAPSHOTS:
        return health->table ? (int64_t)health->table->metadata->snapshot_count : -1;
    default:
        return stage_count(context, health->dataset);
    }
}

static void append_gauge_header(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

static void append_gauge(GString *out, const char *name, const char *help, int64_t value)
{
    append_gauge_header(out, name, help);
    g_string_append_printf(out, "%s %" PRId64 "\n", name, value);
}

static void append_sample(GString *out, const char *name, const struct lm_dataset *dataset,
                          int64_t value)
{
    g_autofree char *printable = lm_text_printable(lm_dataset_name(dataset));
    g_autoptr(GString) label = g_string_new(printable);
    g_string_replace(label, "\\", "\\\\", 0);
    g_string_replace(label, "\"", "\\\"", 0);
    g_string_append_printf(out, "%s{dataset=\"%s\"} %" PRId64 "\n", name, label->str, value);
}

void lm_query_append_metrics(const struct lm_query_context *context, GString *out)
{
    lm_metrics_append(out);
    append_gauge(out, "lakemount_start_time_seconds", "When the mount was made.",
                 context->started_ms / 1000);
    append_gauge(out, "lakemount_runs", "Commands under \"lakemount run\".",
                 lm_pins_run_count(context->pins));
    g_autoptr(GArray) healths = known_healths(context);
    for (enum dataset_gauge gauge = 0; gauge < GAUGE_COUNT && healths->len > 0; gauge++) {
        append_gauge_header(out, dataset_gauges[gauge].name, dataset_gauges[gauge].help);
        for (guint i = 0; i < healths->len; i++) {
            const struct health *health = &g_array_index(healths, struct health, i);
            int64_t value = gauge_value(context, health, gauge);
            if (value >= 0)
                append_sample(out, dataset_gauges[gauge].name, health->dataset, value);
        }
    }
}

/* Requests */

static bool may_see(const struct lm_caller *caller, const struct lm_stage *stage)
{
    return caller->uid == 0 || caller->uid == lm_stage_owner(stage).uid;
}

static void describe_stage(struct lm_stage *stage, cJSON *row)
{
    g_autofree char *name = lm_stage_name(stage);
    struct lm_stage_status status = lm_stage_status(stage);
    lm_json_set_string(row, "name", name);
    lm_json_set_string(row, "state", status.state);
    lm_json_set_string(row, "created", lm_time_format(status.created_ms).text);
    lm_json_set_int(row, "bytes_sent", (int64_t)status.bytes_sent);
    lm_json_set_int(row, "bytes_total", (int64_t)status.bytes_total);
}

enum lm_code lm_answer_check_name(struct lm_query_request *request, struct lm_error *err)
{
    const char *name = lm_json_string(request->arguments, "dataset");
    if (!name || !*name || strchr(name, '/') || strlen(name) > NAME_MAX)
        return lm_fail(err, LM_INVALID, "a dataset's name has 1 to %d bytes, and no slash",
                       NAME_MAX);
    return lm_publisher_check_dataset(request->context->publisher, name, err);
}

enum lm_code lm_answer_stage(struct lm_query_request *request, struct lm_error *err)
{
    struct lm_dataset *dataset = NULL;
    LM_TRY(lm_query_dataset(request, request->arguments, &dataset, err));
    const char *name = lm_json_string(request->arguments, "stage");
    struct lm_publisher *publisher = request->context->publisher;
    LM_SCOPED struct lm_stage *stage =
        name && publisher ? lm_stage_find(publisher, dataset, name) : NULL;
    if (!stage || !may_see(request->caller, stage))
        return lm_fail(err, LM_NOT_FOUND, "you have no such stage");
    describe_stage(stage, request->answer);
    return LM_OK;
}

static void describe_stages(const struct lm_query_request *request, struct lm_dataset *dataset,
                            cJSON *row)
{
    g_autoptr(GPtrArray) stages = stages_of(request->context, dataset);
    cJSON *own = lm_json_set(row, "stages", cJSON_CreateArray());
    int64_t others = 0;
    for (guint i = 0; i < stages->len; i++) {
        if (may_see(request->caller, stages->pdata[i]))
            describe_stage(stages->pdata[i], lm_json_append_object(own));
        else
            others++;
    }
    lm_json_set_int(row, "other_stages", others);
}

static void describe_health(const struct health *health, cJSON *row)
{
    const struct lm_snapshot *head = health->head;
    lm_json_set_string(row, "dataset", lm_dataset_name(health->dataset));
    lm_json_set_string(row, "state", health->state);
    lm_json_set_id(row, "snapshot", head ? head->id : LM_NO_SNAPSHOT);
    lm_json_set_string(row, "time", head ? lm_time_format(head->timestamp_ms).text : NULL);
    lm_json_set_count(row, "age_seconds", head ? health->age_ms / 1000 : -1);
    lm_json_set_string(row, "freshness", health->freshness);
    lm_json_set_string(row, "error", health->failure.code ? health->failure.text : NULL);
    lm_json_set_string(row, "caveat", health->table ? health->table->caveat : NULL);
    lm_json_set_string(row, "read_only", health->table ? health->table->read_only : NULL);
}

static enum lm_code load_head(struct health *health, struct lm_error *err)
{
    LM_TRY(lm_dataset_table(health->dataset, LM_FRESH, &health->table, err));
    const struct lm_metadata *metadata = health->table ? health->table->metadata : NULL;
    const struct lm_snapshot *head =
        metadata ? lm_metadata_snapshot(metadata, metadata->current_snapshot_id) : NULL;
    if (!head)
        return LM_OK;
    const struct lm_loader *loader = &lm_lake_options(lm_dataset_lake(health->dataset))->loader;
    LM_SCOPED struct lm_manifest_list *list = NULL;
    return lm_load_manifest_list(loader, health->table, head, &list, err);
}

struct survey {
    const struct lm_query_request *request;
    GPtrArray *datasets;
    GPtrArray *rows; /* one JSON object for each, borrowed from the answer */
};

/* Holds one table at a time, however many there are. */
static enum lm_code survey_dataset(void *context, size_t index, struct lm_error *err)
{
    const struct survey *survey = context;
    __attribute__((cleanup(health_clear))) struct health health = {
        .dataset = survey->datasets->pdata[index]};
    enum lm_code code = load_head(&health, err);
    if (code == LM_CANCELLED)
        return code;
    if (code != LM_OK)
        health.failure = *err;
    judge(&health);
    describe_health(&health, survey->rows->pdata[index]);
    describe_stages(survey->request, health.dataset, survey->rows->pdata[index]);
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
    struct survey survey = {request, datasets, rows};
    return lm_parallel(datasets->len, LOAD_WIDTH, survey_dataset, &survey, err);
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
