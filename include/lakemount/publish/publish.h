/* Makes a stage the next version of its dataset. docs/reference/publishing.md explains each option.
 */
#pragma once

#include "lakemount/commit/expect.h"
#include "lakemount/stage/contents.h"
#include "lakemount/stage/publisher.h"

enum lm_mode {
    LM_MODE_UNSTATED,
    LM_MODE_REPLACE,
    LM_MODE_APPEND,
    LM_MODE_PARTITIONS,
    LM_MODE_UPDATE,
};

/* The names of the modes from LM_MODE_REPLACE on; ends with NULL. */
extern const char *const lm_mode_names[];

struct lm_file_count {
    bool given;
    int64_t count;
};

/* All zeros, with empty arrays, are the defaults. */
struct lm_publish_options {
    enum lm_mode mode;
    enum lm_kind kind;
    struct lm_file_count files;
    struct lm_expectation expect;
    const char *branch;
    const char *message;
    const char *code;
    const char *partition;
    GPtrArray *inputs;
    GPtrArray *removals;
    bool force;
    bool empty;
    bool evolve;
    bool breaking;
    bool convert;
    bool deep;
    bool if_changed;
    bool must_exist; /* create=no */
};

struct lm_restore_options {
    struct lm_publish_options publish; /* of which expect, branch, message and force count */
    GPtrArray *paths;
};

enum lm_code lm_publish(const struct lm_request *request, const char *stage,
                        const struct lm_publish_options *options, struct lm_error *err);
/* Makes every check of a publish, and reports what it would change. */
enum lm_code lm_publish_check(const struct lm_request *request, const char *stage,
                              const struct lm_publish_options *options, struct lm_error *err);
/* Makes a version in which these paths are as they were in snapshot. Safe to repeat. */
enum lm_code lm_restore(const struct lm_request *request, const char *snapshot,
                        const struct lm_restore_options *options, struct lm_error *err);
/* Discards a stage, and the uploads of it that no commit can use. */
enum lm_code lm_abort(const struct lm_request *request, const char *name, struct lm_error *err);
