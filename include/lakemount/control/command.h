/* One control command, parsed and checked as far as it can be without the dataset. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lakemount/base/error.h"

enum lm_verb {
    LM_VERB_PUBLISH,
    LM_VERB_CHECK,
    LM_VERB_ABORT,
    LM_VERB_PROMOTE,
    LM_VERB_ROLLBACK,
    LM_VERB_TAG,
    LM_VERB_DROP_REF,
    LM_VERB_REFRESH,
};

enum lm_mode {
    LM_MODE_UNSTATED,
    LM_MODE_REPLACE,
    LM_MODE_APPEND,
    LM_MODE_PARTITIONS
};

enum lm_kind {
    LM_KIND_UNSTATED,
    LM_KIND_TABLE,
    LM_KIND_FILES
};

enum {
    LM_INPUT_LIMIT = 1000
};

/* Its strings are borrowed from the words that it was parsed from. */
struct lm_command {
    enum lm_verb verb;
    const char *subject; /* a stage, a ref or a snapshot id; NULL for refresh */
    const char *target;  /* what a tag is to point at, or NULL */
    enum lm_mode mode;
    enum lm_kind kind;
    int64_t files; /* or -1 */
    bool expects;
    int64_t expected; /* LM_NO_SNAPSHOT for expect=none */
    const char *branch;
    const char *message;
    const char *code;
    const char *partition;
    GPtrArray *inputs;
    bool force;
    bool empty;
    bool evolve;
    bool breaking;
};

/* words is not empty. Clear command afterwards, also on failure. */
enum lm_code lm_command_parse(GPtrArray *words, struct lm_command *command, struct lm_error *err);
void lm_command_clear(struct lm_command *command);

const char *lm_mode_name(enum lm_mode mode);
const char *lm_kind_name(enum lm_kind kind);
/* Whether name can be shown as one directory entry. what is "stage", "branch" or "tag". */
enum lm_code lm_name_check(const char *what, const char *name, struct lm_error *err);
