/* The file of "run --record" and "run --replay": the snapshots that a command read. */
#pragma once

#include "lakemount/base/json.h"

/* Has an empty array of "snapshots". */
cJSON *lm_run_record_new(char **command);
/* Each of its snapshots has a dataset, a ref, and an id or null. */
enum lm_code lm_run_record_read(const char *path, cJSON **record, struct lm_error *err);
/* Finds out before a long run that its record could not be written. */
enum lm_code lm_run_record_check_writable(const char *path, struct lm_error *err);
enum lm_code lm_run_record_write(const char *path, const cJSON *record, struct lm_error *err);
/* Tags each snapshot, and notes the tag in it. A dataset's further ones get NAME-2, NAME-3... */
enum lm_code lm_run_record_tag(cJSON *record, const char *name, struct lm_error *err);
