/* What a publish says of itself: to the writer, and in the snapshot. */
#include "lakemount/base/text.h"
#include "lakemount/base/user.h"
#include "lakemount/iceberg/datafile/placement.h"
#include "lakemount/iceberg/provenance.h"
#include "publish/job.h"

enum {
    SKIPPED_NAMES_SHOWN = 5
};

static void describe_skipped(const GPtrArray *skipped, GString *outcome)
{
    if (skipped->len == 0)
        return;
    lm_outcome_add_int(outcome, "skipped", skipped->len);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(skipped->len, SKIPPED_NAMES_SHOWN); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", (const char *)skipped->pdata[i]);
    if (skipped->len > SKIPPED_NAMES_SHOWN)
        g_string_append_printf(names, " and %u more", skipped->len - SKIPPED_NAMES_SHOWN);
    lm_outcome_note(outcome, "skipped %s", names->str);
}

void lm_job_describe(const struct lm_job *job, GString *outcome)
{
    lm_outcome_add(outcome, "branch", job->options.branch);
    lm_outcome_add(outcome, "mode", lm_mode_name(job->plan.mode));
    lm_outcome_add(outcome, "kind", lm_kind_name(job->contents.kind));
    lm_outcome_add_int(outcome, "files", (int64_t)job->contents.count);
    int64_t rows = 0;
    int64_t reused = 0;
    for (size_t i = 0; i < job->file_count; i++) {
        rows += job->entries ? job->entries[i].records : 0;
        reused += job->plan.kept && job->plan.kept[i];
    }
    if (job->plan.spec)
        lm_outcome_add_int(outcome, "rows", rows);
    lm_outcome_add_int(outcome, "bytes", (int64_t)job->contents.bytes);
    if (job->plan.removed_count >= 0)
        lm_outcome_add_int(outcome, "removed", job->plan.unchanged ? 0 : job->plan.removed_count);
    if (reused > 0)
        lm_outcome_add_int(outcome, "reused", reused);
    if (job->plan.unchanged)
        lm_outcome_add(outcome, "unchanged", "yes");
    if (job->sources->len > 0)
        lm_outcome_add_int(outcome, "converted", job->sources->len);
    if (job->inspection->types)
        lm_outcome_add(outcome, "types", job->inspection->types);
    describe_skipped(job->contents.skipped, outcome);
    if (job->conversion && job->plan.mode == LM_MODE_UPDATE)
        lm_outcome_note(outcome, "converted files get new names, so they replace none; use remove= "
                                 "or mode=partitions for that");
    const GPtrArray *notes = job->inspection->notes;
    for (guint i = 0; i < notes->len; i++)
        lm_outcome_note(outcome, "%s", (const char *)notes->pdata[i]);
    for (guint i = 0; job->conversion && i < job->conversion->notes->len; i++) {
        const char *note = job->conversion->notes->pdata[i];
        if (!g_ptr_array_find_with_equal_func(job->inspection->notes, note, g_str_equal, NULL))
            lm_outcome_note(outcome, "%s", note);
    }
}

enum lm_code lm_job_describe_changes(const struct lm_job *job, GString *outcome,
                                     struct lm_error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (job->plan.spec)
        LM_TRY(lm_describe_bounds(lm_job_schema(job), job->entries, job->file_count, text, err));
    const GPtrArray *changes = job->inspection->changes;
    for (guint i = 0; i < changes->len; i++)
        g_string_append_printf(text, "%s%s", text->len ? "; " : "", (char *)changes->pdata[i]);
    if (text->len > 0)
        lm_outcome_add(outcome, "changes", text->str);
    return LM_OK;
}

/* A JSON array of input= and of what the caller's run has read; NULL if that is nothing. */
static char *inputs_text(const struct lm_job *job)
{
    const struct lm_request *request = job->request;
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; job->options.inputs && i < job->options.inputs->len; i++)
        g_ptr_array_add(inputs, g_strdup(job->options.inputs->pdata[i]));
    lm_pins_inputs(request->publisher->pins, request->caller, inputs);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(cJSON) array = cJSON_CreateArray();
    for (guint i = 0; i < inputs->len; i++) {
        if (g_hash_table_add(seen, inputs->pdata[i]))
            cJSON_AddItemToArray(array, cJSON_CreateString(inputs->pdata[i]));
    }
    return inputs->len > 0 ? lm_json_print(array, false) : NULL;
}

GHashTable *lm_job_provenance(const struct lm_job *job)
{
    const struct lm_publish_options *options = &job->options;
    g_autofree char *user = lm_user_name(job->request->caller->uid);
    g_autofree char *host = lm_host_name();
    g_autofree char *inputs = inputs_text(job);
    const char *entries[][2] = {
        {LM_SUMMARY_FORMAT, "1"},
        {LM_SUMMARY_STAGE_ID, job->stage ? job->stage->id : NULL},
        {LM_SUMMARY_STAGE, job->stage_name},
        {LM_SUMMARY_UPLOAD, job->upload.name},
        {LM_SUMMARY_USER, user},
        {LM_SUMMARY_HOST, host},
        {LM_SUMMARY_MESSAGE, options->message},
        {LM_SUMMARY_CODE, options->code},
        {LM_SUMMARY_INPUTS, inputs},
    };
    GHashTable *summary = lm_properties_new();
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        if (entries[i][1] && *entries[i][1])
            lm_properties_set(summary, entries[i][0], entries[i][1]);
    }
    return summary;
}
