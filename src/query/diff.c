#include "query/diff.h"

#include "lakemount/lake/fileset.h"
#include "lakemount/query/history.h"

static cJSON *describe_version(const struct lm_version *version, int64_t rows, bool has_deletes)
{
    cJSON *row = lm_version_describe(version);
    if (rows >= 0)
        lm_json_set_int(row, "rows", rows);
    cJSON_AddBoolToObject(row, "rows_before_deletes",
                          has_deletes && !lm_table_is_fileset(version->table));
    return row;
}

static cJSON *describe_state(struct lm_file_state state)
{
    if (state.size < 0)
        return cJSON_CreateNull();
    cJSON *row = cJSON_CreateObject();
    lm_json_set_int(row, "size", state.size);
    lm_json_set_count(row, "rows", state.rows);
    return row;
}

static void describe_change(const struct lm_file_change *change, cJSON *row)
{
    const char *verb = change->from.size < 0 ? "added" : "changed";
    lm_json_set_string(row, "change", change->to.size < 0 ? "removed" : verb);
    lm_json_set_string(row, "path", change->path);
    lm_json_set_string(row, "content", change->is_deletes ? "deletes" : "data");
    lm_json_set(row, "from", describe_state(change->from));
    lm_json_set(row, "to", describe_state(change->to));
}

/* Answers all but the files, which the handle keeps for the pages. */
static enum lm_code compare(struct lm_query_request *request, struct lm_error *err)
{
    LM_SCOPED_VERSION struct lm_version from = {0};
    LM_SCOPED_VERSION struct lm_version to = {0};
    lm_unref(g_steal_pointer(request->kept));
    LM_TRY(lm_query_version(request, lm_json_get(request->arguments, "from"), &from, err));
    LM_TRY(lm_query_version(request, lm_json_get(request->arguments, "to"), &to, err));
    struct lm_file_changes *files = NULL;
    LM_TRY(lm_diff_files(request->context->lake, &from, &to,
                         lm_json_string(request->arguments, "within"), &files, err));
    *request->kept = files;
    lm_json_set(request->answer, "from",
                describe_version(&from, files->from_rows, files->from_has_deletes));
    lm_json_set(request->answer, "to",
                describe_version(&to, files->to_rows, files->to_has_deletes));
    lm_diff_provenance(&from, &to, lm_json_set(request->answer, "changes", cJSON_CreateArray()));
    return LM_OK;
}

enum lm_code lm_answer_diff(struct lm_query_request *request, struct lm_error *err)
{
    if (lm_query_offset(request, SIZE_MAX) == 0)
        LM_TRY(compare(request, err));
    const struct lm_file_changes *files = lm_file_changes_cast(*request->kept);
    if (!files)
        return lm_fail(err, LM_INVALID, "ask for a diff's first page first, on the same handle");
    size_t start = lm_query_offset(request, files->changes->len);
    size_t end = MIN(start + LM_QUERY_PAGE, files->changes->len);
    cJSON *rows = lm_json_set(request->answer, "files", cJSON_CreateArray());
    for (size_t i = start; i < end; i++)
        describe_change(&g_array_index(files->changes, struct lm_file_change, i),
                        lm_json_append_object(rows));
    lm_query_set_next(request, end, files->changes->len);
    return LM_OK;
}
