/* What a stage holds: the files to publish, those to skip, and the contract. */
#pragma once

#include "lakemount/iceberg/datafile/parquet_file.h"
#include "lakemount/stage/stage.h"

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

/* Opens the fd of a claimed stage. With LM_KIND_UNSTATED the files decide the kind. Clear contents
 * afterwards, also on failure. */
enum lm_code lm_contents_scan(struct lm_stage *stage, enum lm_kind kind,
                              struct lm_contents *contents, struct lm_error *err);
void lm_contents_clear(struct lm_contents *contents);

/* Opens a staged file for reading. */
enum lm_code lm_staged_open(int stage_fd, const struct lm_staged_file *file, int *fd,
                            struct lm_error *err);
/* Sets its sha256, unless that is known. */
enum lm_code lm_staged_hash(int stage_fd, struct lm_staged_file *file, struct lm_error *err);
enum lm_code lm_staged_hash_each(int stage_fd, GPtrArray *files, struct lm_error *err);
enum lm_code lm_staged_hash_all(int stage_fd, struct lm_staged_file *files, size_t count,
                                struct lm_error *err);
bool lm_is_parquet_name(const char *path);
/* By its name or its first bytes. */
bool lm_staged_is_parquet(int stage_fd, const struct lm_staged_file *file);
void lm_staged_file_clear(struct lm_staged_file *file);
