/* The files of the state directory: JSON objects that carry the version of their format. */
#pragma once

#include "lakemount/base/json.h"

cJSON *lm_record_new(void);
/* Replaces the file in one step; it is on disk when this returns. */
enum lm_code lm_record_write(const char *directory, const char *name, const cJSON *record,
                             struct lm_error *err);
/* The same without waiting for the disk, so a power cut may leave it unreadable. */
enum lm_code lm_record_write_unsynced(const char *directory, const char *name, const cJSON *record,
                                      struct lm_error *err);
/* LM_NOT_FOUND if there is none, and LM_UNSUPPORTED for another version. */
enum lm_code lm_record_read(const char *directory, const char *name, cJSON **record,
                            struct lm_error *err);
bool lm_record_exists(const char *directory, const char *name);
/* It is gone from the disk when this returns. A missing one is fine. */
enum lm_code lm_record_remove(const char *directory, const char *name, struct lm_error *err);

/* Passes on the result of a change to the state directory, adding the remedy for a full disk. */
enum lm_code lm_state_failure(enum lm_code code, struct lm_error *err);
