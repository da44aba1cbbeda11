/* The requests of .lakemount/query, each a line of JSON. docs/internals/query-file.md lists them.
 */
#pragma once

#include "lakemount/query/query.h"

enum {
    LM_QUERY_VERSION = 1,
    LM_QUERY_PAGE = 4096, /* rows in one answer */
};

struct lm_query_request {
    const struct lm_query_context *context;
    const struct lm_caller *caller;
    const cJSON *arguments;
    cJSON *answer;
    /* An lm_shared that the handle keeps from one page of an answer to the next, or NULL. */
    void **kept;
    /* GStrings to send as they are after the answer's line, which then counts them in "bytes". */
    GQueue body;
};

/* A snapshot that a request names. snapshot is NULL for the empty version before the first. */
struct lm_version {
    struct lm_dataset *dataset;
    struct lm_table *table; /* a reference; NULL before a first publish */
    const struct lm_snapshot *snapshot;
    const struct lm_schema *schema; /* of its rows; NULL before a first publish */
};

void lm_version_clear(struct lm_version *version);
#define LM_SCOPED_VERSION __attribute__((cleanup(lm_version_clear)))
/* Its row of the log, with "dataset". */
cJSON *lm_version_describe(const struct lm_version *version);

/* These read "dataset" from naming, and the second "snapshot", "schema_id" and "table_uuid" too. */
enum lm_code lm_query_dataset(const struct lm_query_request *request, const cJSON *naming,
                              struct lm_dataset **dataset, struct lm_error *err);
enum lm_code lm_query_version(const struct lm_query_request *request, const cJSON *naming,
                              struct lm_version *version, struct lm_error *err);
/* Where the page that "offset" asks for starts, among count rows. */
size_t lm_query_offset(const struct lm_query_request *request, size_t count);
/* Tells the client where the next page starts, unless end is the last of count rows. */
void lm_query_set_next(struct lm_query_request *request, size_t end, size_t count);
/* Whether path is the directory or file that within names, or is below it. "" holds everything. */
bool lm_path_is_within(const char *path, const char *within);

enum lm_code lm_answer_log(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_lineage(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_files(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_diff(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_diff_rows(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_rows(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_stored_path(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_verify(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_datasets(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_summary(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_status(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_check_name(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_stage(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_progress(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_begin_run(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_end_run(struct lm_query_request *request, struct lm_error *err);
enum lm_code lm_answer_run_inputs(struct lm_query_request *request, struct lm_error *err);
