/* What a stage holds: the files to publish, those to skip, and the contract. */
#pragma once

#include "lakemount/iceberg/datafile/parquet_file.h"

enum lm_kind {
    LM_KIND_UNSTATED,
    LM_KIND_TABLE,
    LM_KIND_FILES
};

/* The names of the kinds from LM_KIND_TABLE on; ends with NULL. */
extern const char *const lm_kind_names[];

struct lm_contents {
    struct lm_staged_file *files; /* sorted by path */
    size_t count;
    uint64_t bytes;
    GPtrArray *skipped; /* paths */
    GString *contract;  /* or NULL */
    enum lm_kind kind;
};

/* With LM_KIND_UNSTATED the files decide the kind. Clear contents afterwards, also on failure. */
enum lm_code lm_contents_scan(int stage_fd, enum lm_kind kind, struct lm_contents *contents,
                              struct lm_error *err);
void lm_contents_clear(struct lm_contents *contents);
/* Opens a staged file for reading. */
enum lm_code lm_staged_open(int stage_fd, const char *path, int *fd, struct lm_error *err);
