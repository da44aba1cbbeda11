/* One control command being carried out, and the commands themselves. */
#pragma once

#include "lakemount/control/command.h"
#include "lakemount/stage/publisher.h"

struct lm_request {
    struct lm_publisher *publisher;
    struct lm_dataset *dataset;
    const struct lm_caller *caller;
    const struct lm_command *command;
    GString *outcome; /* what follows "ok VERB SUBJECT" */
};

/* These append " key=value". */
void lm_outcome_add(GString *outcome, const char *key, const char *value);
void lm_outcome_add_int(GString *outcome, const char *key, int64_t value);
void lm_outcome_note(GString *outcome, const char *format, ...) LM_PRINTF(2);

/* Passes on the result of a store or catalog call. Their refusals become LM_IO, since ENOENT,
 * EACCES, EINVAL and ESTALE would tell the writer that the command was at fault. */
enum lm_code lm_as_io_error(enum lm_code code, struct lm_error *err);

const struct lm_lake_options *lm_request_lake(const struct lm_request *request);
/* The dataset as it is now; NULL before its first publish. */
enum lm_code lm_request_load(const struct lm_request *request, struct lm_table **table,
                             struct lm_error *err);
/* LM_CONFLICT unless head, that of branch, is what expect= names. */
enum lm_code lm_request_check_expected(const struct lm_request *request, const char *branch,
                                       int64_t head, struct lm_error *err);

struct lm_id_text {
    char text[32];
};

/* "snapshot 123" or "no snapshot" */
struct lm_id_text lm_snapshot_phrase(int64_t snapshot_id);

enum lm_code lm_run_publish(const struct lm_request *request, struct lm_error *err);
enum lm_code lm_run_check(const struct lm_request *request, struct lm_error *err);
enum lm_code lm_run_abort(const struct lm_request *request, struct lm_error *err);
/* promote, rollback, tag and drop-ref */
enum lm_code lm_run_ref_change(const struct lm_request *request, struct lm_error *err);
enum lm_code lm_run_refresh(const struct lm_request *request, struct lm_error *err);
