/* The requests of "lakemount run". A run's root is always the caller, never a process it names. */
#include "lakemount/query/history.h"
#include "lakemount/query/request.h"

/* The pin borrows from recorded. */
static enum lm_code find_recorded(const struct lm_query_request *request, const cJSON *recorded,
                                  struct lm_pin *pin, struct lm_error *err)
{
    const char *ref = lm_json_string(recorded, "ref");
    if (!ref)
        return lm_fail(err, LM_INVALID, "a recorded snapshot names no ref");
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, recorded, &version, err));
    *pin = (struct lm_pin){
        .dataset = version.dataset,
        .ref = (char *)ref,
        .version = {version.snapshot ? version.snapshot->id : LM_NO_SNAPSHOT,
                    version.schema ? version.schema->id : LM_OWN_SCHEMA},
    };
    return LM_OK;
}

/* A record may span mounts, so what this one lacks is reported and left to the client to judge. */
enum lm_code lm_answer_begin_run(struct lm_query_request *request, struct lm_error *err)
{
    const cJSON *replay = lm_json_get(request->arguments, "replay");
    if (replay && !cJSON_IsArray(replay))
        return lm_fail(err, LM_INVALID, "replay is an array of recorded snapshots");
    g_autoptr(GArray) pins = replay ? g_array_new(FALSE, FALSE, sizeof(struct lm_pin)) : NULL;
    cJSON *problems = lm_json_set(request->answer, "problems", cJSON_CreateArray());
    for (const cJSON *recorded = replay ? replay->child : NULL; recorded;
         recorded = recorded->next) {
        struct lm_pin pin;
        enum lm_code code = find_recorded(request, recorded, &pin, err);
        if (code == LM_CANCELLED)
            return code;
        if (code == LM_OK)
            g_array_append_val(pins, pin);
        cJSON_AddItemToArray(problems,
                             code == LM_OK ? cJSON_CreateNull() : cJSON_CreateString(err->text));
    }
    return lm_pins_begin(request->context->pins, request->caller, pins, err);
}

static cJSON *string_array(const GPtrArray *strings)
{
    cJSON *array = cJSON_CreateArray();
    for (guint i = 0; i < strings->len; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(strings->pdata[i]));
    return array;
}

enum lm_code lm_answer_end_run(struct lm_query_request *request, struct lm_error *err)
{
    struct lm_run_report *report = NULL;
    LM_TRY(lm_pins_end(request->context->pins, request->caller, &report, err));
    cJSON *rows = lm_json_set(request->answer, "snapshots", cJSON_CreateArray());
    for (guint i = 0; i < report->pins->len; i++) {
        const struct lm_pin *pin = &g_array_index(report->pins, struct lm_pin, i);
        cJSON *row = lm_json_append_object(rows);
        lm_json_set_string(row, "dataset", lm_dataset_name(pin->dataset));
        lm_json_set_string(row, "ref", pin->ref);
        lm_json_set_id(row, "snapshot", pin->version.snapshot_id);
        if (pin->version.schema_id != LM_OWN_SCHEMA)
            lm_json_set_int(row, "schema_id", pin->version.schema_id);
        lm_json_set_string(row, "table_uuid", pin->table_uuid);
        lm_json_set_string(row, "source", request->context->source);
    }
    lm_json_set(request->answer, "refusals", string_array(report->refusals));
    lm_run_report_free(report);
    return LM_OK;
}

enum lm_code lm_answer_run_inputs(struct lm_query_request *request,
                                  G_GNUC_UNUSED struct lm_error *err)
{
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func(g_free);
    lm_pins_inputs(request->context->pins, request->caller, inputs);
    lm_json_set(request->answer, "inputs", string_array(inputs));
    return LM_OK;
}
