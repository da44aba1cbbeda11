#include "query/stages.h"

#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/stage/state.h"

static GPtrArray *stages_of(const struct lm_query_context *context, struct lm_dataset *dataset)
{
    return context->publisher ? lm_stage_list(context->publisher, dataset) : g_ptr_array_new();
}

guint lm_query_stage_count(const struct lm_query_context *context, struct lm_dataset *dataset)
{
    g_autoptr(GPtrArray) stages = stages_of(context, dataset);
    return stages->len;
}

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

enum lm_code lm_answer_progress(struct lm_query_request *request, struct lm_error *err)
{
    struct lm_dataset *dataset = NULL;
    LM_TRY(lm_query_dataset(request, request->arguments, &dataset, err));
    struct lm_request asking = {.publisher = request->context->publisher, .dataset = dataset};
    const struct lm_task_progress *progress = &lm_request_activity(&asking)->progress;
    lm_json_set_string(request->answer, "phase", progress->phase);
    lm_json_set_int(request->answer, "done", (int64_t)progress->done);
    lm_json_set_int(request->answer, "total", (int64_t)progress->total);
    return LM_OK;
}

void lm_query_describe_stages(const struct lm_query_request *request, struct lm_dataset *dataset,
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
