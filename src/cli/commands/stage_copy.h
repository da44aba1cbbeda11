/* The local files that "lakemount publish" copies into a stage. */
#pragma once

#include "cli/client/output.h"

struct lm_local_files {
    char *directory;
    GPtrArray *paths; /* below directory, sorted; a subdirectory's ends with a slash */
    uint64_t bytes;
};

void lm_local_files_clear(struct lm_local_files *files);
/* source is a directory or one file. Follows symlinks, and refuses loops and special files. */
enum lm_code lm_local_files_scan(const char *source, struct lm_local_files *files,
                                 struct lm_error *err);
/* Gives LM_CANCELLED soon after interrupted is set. */
enum lm_code lm_copy_to_stage(const struct lm_local_files *files, const char *stage,
                              struct lm_progress *progress, const _Atomic int *interrupted,
                              struct lm_error *err);
