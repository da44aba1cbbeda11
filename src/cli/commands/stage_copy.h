/* The local files that "lakemount publish" copies into a stage. */
#pragma once

#include "cli/client/output.h"

struct lm_delivery {
    char *directory;
    GPtrArray *paths; /* of the files, below directory */
    uint64_t bytes;
};

void lm_delivery_clear(struct lm_delivery *delivery);
/* source is a directory or one file. Follows symlinks, and refuses loops and special files. */
enum lm_code lm_delivery_scan(const char *source, struct lm_delivery *delivery,
                              struct lm_error *err);
/* Gives LM_CANCELLED soon after interrupted is set. */
enum lm_code lm_delivery_copy(const struct lm_delivery *delivery, const char *stage,
                              struct lm_progress *progress, const _Atomic int *interrupted,
                              struct lm_error *err);
