/* The conversion step of a publish, and the record of the files that it read. */
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"
#include "lakemount/iceberg/provenance.h"
#include "lakemount/stage/early_checksums.h"
#include "publish/job.h"

enum {
    MOST_SOURCES = 10000 /* each is recorded in the table's metadata */
};

void lm_job_stop_checksums(const struct lm_job *job)
{
    for (size_t i = 0; i < job->contents.count; i++) {
        const struct lm_staged_file *file = &job->contents.files[i];
        LM_SCOPED_FD int fd = -1;
        struct lm_error ignored;
        if (lm_input_is_text(file->path) &&
            lm_staged_open(job->stage->fd, file, &fd, &ignored) == LM_OK)
            lm_early_checksums_forget(job->stage->publisher->checksums, fd);
    }
}

static enum lm_code convert(struct lm_job *job, struct lm_error *err)
{
    const struct lm_table *table = job->plan.table;
    struct lm_conversion_request request = {
        .stage = job->stage,
        .sources = job->sources,
        .schema = lm_job_schema(job),
        .spec = table ? table->metadata->spec : job->inspection->spec,
        .properties = table ? table->metadata->properties : NULL,
        .is_new_table = !table || table->draft,
        .contract = job->inspection->contract,
        .budget = lm_dataset_options(job->request->dataset)->budget,
    };
    if (job->conversion && lm_conversion_serves(job->conversion, &request))
        return LM_OK;
    g_clear_pointer(&job->conversion, lm_conversion_free);
    lm_upload_clear(&job->upload);
    return job->sources->len > 0 ? lm_as_refusal(lm_convert(&request, &job->conversion, err), err)
                                 : LM_OK;
}

static void gather_files(struct lm_job *job)
{
    const struct lm_conversion *conversion = job->conversion;
    size_t most = job->contents.count + (conversion ? conversion->files->len : 0);
    job->gathered_files = job->files = g_renew(struct lm_staged_file, job->gathered_files, most);
    job->gathered_entries = g_renew(struct lm_new_file, job->gathered_entries, most);
    job->entries = job->gathered_entries;
    job->file_count = 0;
    for (size_t i = 0; i < most && !job->plan.unchanged; i++) {
        bool is_staged = i < job->contents.count;
        size_t output = i - job->contents.count;
        if (is_staged && job->inspection->converts[i])
            continue;
        job->files[job->file_count] =
            is_staged ? job->contents.files[i]
                      : g_array_index(conversion->files, struct lm_staged_file, output);
        job->gathered_entries[job->file_count++] =
            is_staged ? job->inspection->files[i]
                      : g_array_index(conversion->entries, struct lm_new_file, output);
    }
}

enum lm_code lm_job_convert(struct lm_job *job, struct lm_error *err)
{
    if (!job->options.convert || job->plan.placed)
        return LM_OK;
    g_ptr_array_set_size(job->sources, 0);
    for (size_t i = 0; i < job->contents.count; i++) {
        if (job->inspection->converts[i])
            g_ptr_array_add(job->sources, &job->contents.files[i]);
    }
    if (job->sources->len > MOST_SOURCES)
        return lm_fail(
            err, LM_INVALID,
            "%u files need converting, which is over the limit of %d; publish them in parts",
            job->sources->len, MOST_SOURCES);
    if (job->sources->len > 0)
        LM_TRY(lm_job_check_fresh(job, err));
    if (!job->plan.unchanged && (job->sources->len > 0 || job->conversion)) {
        LM_TRY(convert(job, err));
        lm_job_note_twins(job);
    }
    gather_files(job);
    return LM_OK;
}

void lm_job_record_sources(const struct lm_job *job, GHashTable *summary)
{
    if (!job->conversion)
        return;
    g_autoptr(cJSON) sources = cJSON_CreateArray();
    for (guint i = 0; i < job->sources->len; i++) {
        const struct lm_staged_file *file = job->sources->pdata[i];
        cJSON *source = lm_json_append_object(sources);
        lm_json_set_string(source, "name", file->path);
        lm_json_set_int(source, "size", (int64_t)file->size);
        lm_json_set_string(source, "sha256", file->sha256);
        lm_json_set_int(source, "rows", g_array_index(job->conversion->source_rows, int64_t, i));
    }
    g_autofree char *text = lm_json_print(sources, false);
    lm_properties_set(summary, LM_SUMMARY_SOURCES, text);
    if (lm_schema_highest_id(job->conversion->schema) < lm_schema_highest_id(lm_job_schema(job)))
        lm_properties_set(summary, LM_SUMMARY_STORED_COLUMNS,
                          "the newest columns are not in every file");
}
